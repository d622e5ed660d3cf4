"""The sources of credentials for object stores, with mocks of the services that issue them."""

import hashlib
import json
import sys

import pytest
from mock_cloud import Response, create_error, start_mock_cloud

SECRET = "secret-0123456789"
FUTURE = "2100-01-01T00:00:00Z"
KEYS = f"aws_access_key_id = static\naws_secret_access_key = {SECRET}\n"
ROLE = "role_arn = arn:aws:iam::123456789012:role/{}\n".format
OPT_IN = {"LAKEDIFF_INSTANCE_CREDENTIALS": "true"}


def assume_role(request):
    """Issues credentials whose key id is the role's name, padded to the length of a real one."""
    parameters = request.get_parameters()
    action, key_id = parameters["Action"], get_role_key_id(parameters["RoleArn"].split("/")[-1])
    return Response(200, f"<{action}Response><{action}Result><Credentials><AccessKeyId>{key_id}</AccessKeyId>"
                         f"<SecretAccessKey>{SECRET}</SecretAccessKey><SessionToken>{SECRET}</SessionToken>"
                         f"<Expiration>{FUTURE}</Expiration></Credentials></{action}Result></{action}Response>")


def get_role_key_id(role):
    return role.ljust(20, "0")


@pytest.fixture
def cloud(tmp_path):
    with start_mock_cloud(tmp_path) as server:
        server.objects["b/t.csv"] = b"n\n7\n"
        instance_keys = {"Code": "Success", "AccessKeyId": "instance", "SecretAccessKey": SECRET, "Token": SECRET,
                         "Expiration": FUTURE}
        server.routes = {
            "/sts/": assume_role,
            "/latest/api/token": lambda request: Response(200, "token"),
            "/latest/meta-data/iam/security-credentials/": lambda request: Response(200, "role"),
            "/latest/meta-data/iam/security-credentials/role": lambda request: Response(200, json.dumps(instance_keys)),
            "/container": lambda request: Response(200, json.dumps(instance_keys | {"AccessKeyId": "container"})),
            "/google/token": lambda request: Response(200, json.dumps({"access_token": "federated", "expires_in": 3600})),
        }
        yield server


def read_table(cloud, environment, scheme="s3"):
    done = cloud.query(environment, f"SELECT n FROM '{scheme}://b'")
    assert SECRET not in done.stderr
    return done.stdout or done.stderr


def read_with_profile(cloud, config, **environment):
    (cloud.home / ".aws").mkdir(exist_ok=True)
    (cloud.home / ".aws/config").write_text(config)
    endpoints = {"AWS_ENDPOINT": cloud.url, "AWS_ENDPOINT_URL_STS": f"{cloud.url}/sts", "AWS_ENDPOINT_URL_SSO": cloud.url}
    return read_table(cloud, endpoints | environment)


def get_key_ids(cloud):
    return [request.get_signing_scope()[0] for request in cloud.requests if "authorization" in request.headers]


def write_credential_process(cloud, expiration=FUTURE):
    """The key id counts the runs."""
    (cloud.home / "process.py").write_text(
        "import json\nwith open('runs', 'a') as runs:\n    runs.write('x')\n"
        f"    print(json.dumps(dict(Version=1, AccessKeyId=f'run{{runs.tell()}}', SecretAccessKey='{SECRET}',"
        f" Expiration='{expiration}')))")
    return f'credential_process = "{sys.executable}" process.py\n'


def test_profile_gives_keys_and_region(cloud):
    (cloud.home / ".aws").mkdir()
    (cloud.home / ".aws/credentials").write_text(f"[default]\n{KEYS.replace('static', 'other')}[dev]\n{KEYS}")
    empty_keys = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    assert read_with_profile(cloud, "[profile dev]\nregion = eu-west-2\n", AWS_PROFILE="dev", **empty_keys) == "n\n7\n"
    assert {request.get_signing_scope() for request in cloud.requests} == {("static", "eu-west-2")}


@pytest.mark.parametrize("setting", ["endpoint_url = {}\n", "services = local\n[services local]\ns3 =\n  endpoint_url = {}\n"])
def test_profile_gives_the_endpoint(cloud, setting):
    """With this region, the default endpoint is no valid URL and cannot be contacted."""
    config = f"[default]\n{KEYS}{setting.format(cloud.url)}"
    assert read_with_profile(cloud, config, AWS_ENDPOINT="", AWS_REGION="no host") == "n\n7\n"


@pytest.mark.parametrize("config", [f"[default]\n{KEYS}region = eu-west-2\nendpoint_url = http://127.0.0.1:1\n", SECRET])
def test_environment_takes_precedence_over_the_profile(cloud, config):
    assert read_with_profile(cloud, config, **cloud.aws) == "n\n7\n"
    assert {request.get_signing_scope() for request in cloud.requests} == {("env", "us-east-1")}


@pytest.mark.parametrize(("expiration", "expected_key_ids"),
                         [(FUTURE, ["run1", "run1"]), ("2000-01-01T00:00:00Z", ["run1", "run2"])])
def test_credential_process_runs_again_only_after_expiry(cloud, expiration, expected_key_ids):
    assert read_with_profile(cloud, f"[default]\n{write_credential_process(cloud, expiration)}") == "n\n7\n"
    assert get_key_ids(cloud) == expected_key_ids


def test_chain_of_roles_is_assumed_in_order(cloud):
    config = (f"[profile outer]\n{ROLE('outer')}source_profile = inner\nexternal_id = tenant\nduration_seconds = 900\n"
              f"[profile inner]\n{ROLE('inner')}source_profile = base\n[profile base]\n{write_credential_process(cloud)}")
    assert read_with_profile(cloud, config, AWS_PROFILE="outer") == "n\n7\n"
    assert get_key_ids(cloud) == ["run1", *map(get_role_key_id, ["inner", "outer", "outer"])]
    assert cloud.requests[1].get_parameters().items() >= {"ExternalId": "tenant", "DurationSeconds": "900"}.items()
    assert cloud.requests[-1].headers["x-amz-security-token"] == SECRET


def test_role_can_be_its_own_source_profile(cloud):
    assert read_with_profile(cloud, f"[default]\n{KEYS}{ROLE('own')}source_profile = default\n") == "n\n7\n"
    assert get_key_ids(cloud) == ["static", *map(get_role_key_id, ["own", "own"])]


@pytest.mark.parametrize("is_in_profile", [True, False])
def test_web_identity_token_is_exchanged(cloud, is_in_profile):
    (cloud.home / "token").write_text(SECRET)
    config = f"[default]\n{ROLE('web')}web_identity_token_file = token\n" if is_in_profile else ""
    environment = {} if is_in_profile else {"AWS_ROLE_ARN": ROLE("web").split()[-1], "AWS_WEB_IDENTITY_TOKEN_FILE": "token"}
    assert read_with_profile(cloud, config, **environment) == "n\n7\n"
    assert cloud.requests[0].get_parameters()["WebIdentityToken"] == SECRET
    assert set(get_key_ids(cloud)) == {get_role_key_id("web")}

    cloud.routes["/sts/"] = lambda request: Response(403, f"<html>Blocked: {request.get_parameters()}</html>")
    assert "403" in read_with_profile(cloud, config, **environment)


def test_sso_token_is_exchanged(cloud):
    config = ("[default]\nsso_session = work\nsso_account_id = 123456789012\nsso_role_name = Reader\n"
              "[sso-session work]\nsso_region = eu-west-1\nsso_start_url = https://sso.localhost/start\n")
    keys = {"accessKeyId": "sso", "secretAccessKey": SECRET, "sessionToken": SECRET, "expiration": 4102444800000}
    cloud.routes["/federation/credentials"] = lambda request: Response(200, json.dumps({"roleCredentials": keys}))
    assert "aws sso login" in read_with_profile(cloud, config)

    (cache := cloud.home / ".aws/sso/cache").mkdir(parents=True)
    (cache / f"{hashlib.sha1(b'work').hexdigest()}.json").write_text(json.dumps({"accessToken": SECRET, "expiresAt": FUTURE}))
    assert read_with_profile(cloud, config) == "n\n7\n"
    assert cloud.requests[0].headers["x-amz-sso_bearer_token"] == SECRET
    assert get_key_ids(cloud) == ["sso", "sso"]


@pytest.mark.parametrize(("config", "cause"), [
    (f"[default]\ncredential_process = /bin/sh -c \"echo {SECRET}; echo {SECRET} >&2; exit 3\"\n", "failed with status 3"),
    (f"[default]\n{ROLE('a')}source_profile = b\n[profile b]\ncredential_process = /bin/echo {SECRET}\n", "failed to parse"),
    (f"[default]\n{ROLE('a')}source_profile = b\n[profile b]\n{ROLE('b')}source_profile = default\n", "part of a cycle"),
    (f"[default]\n{ROLE('a')}source_profile = absent\n", "source_profile 'absent' does not exist"),
    (f"[default]\n{ROLE('a')}source_profile = b\nmfa_serial = device\n[profile b]\n{KEYS}", "mfa_serial is not supported"),
    (f"[default]\naws_secret_access_key = {SECRET}\n", "must be set together"),
    (f"[default]\n{SECRET}\n", "line 2"),
])
def test_broken_profile_is_an_error_and_selects_no_other_identity(cloud, config, cause):
    error = read_with_profile(cloud, config, **OPT_IN)
    assert error.startswith("error: s3://b: ") and cause in error
    assert cloud.requests == []


def test_missing_profile_is_named(cloud):
    assert "AWS profile 'typo' does not exist" in read_with_profile(cloud, f"[default]\n{KEYS}", AWS_PROFILE="typo")


@pytest.mark.parametrize("source", ["instance", "container"])
@pytest.mark.parametrize("is_in_profile", [True, False])
def test_aws_metadata_service_needs_the_opt_in(cloud, source, is_in_profile):
    credential_source = {"instance": "Ec2InstanceMetadata", "container": "EcsContainer"}[source]
    config = f"[default]\n{ROLE('a')}credential_source = {credential_source}\n" if is_in_profile else ""
    environment = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{cloud.url}/container"} if source == "container" else {}
    assert "LAKEDIFF_INSTANCE_CREDENTIALS=true" in read_with_profile(cloud, config, **environment)
    assert cloud.requests == []
    assert read_with_profile(cloud, config, **environment, **OPT_IN) == "n\n7\n"
    assert get_key_ids(cloud)[0] == source


def test_azure_managed_identity_needs_the_opt_in(cloud):
    environment = cloud.azure | {"AZURE_CREDENTIAL_TYPE": "managed_identity"}
    assert "LAKEDIFF_INSTANCE_CREDENTIALS=true" in read_table(cloud, environment, "az")
    assert cloud.requests == []


def test_azure_connection_string_gives_account_key_and_endpoint(cloud):
    connection = f"DefaultEndpointsProtocol=http;AccountName=acme;AccountKey=a2V5cw==;BlobEndpoint={cloud.url};"
    assert read_table(cloud, {"AZURE_STORAGE_CONNECTION_STRING": connection}, "az") == "n\n7\n"
    assert cloud.requests[0].headers["authorization"].startswith("SharedKey acme:")


def read_with_external_account(cloud, credential_source, **environment):
    (cloud.home / "account.json").write_text(json.dumps({
        "type": "external_account", "token_url": f"{cloud.url}/google/token", "credential_source": credential_source,
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/ci",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt"}))
    return read_table(cloud, {"GOOGLE_BASE_URL": cloud.url, "GOOGLE_APPLICATION_CREDENTIALS": "account.json"} | environment, "gs")


def test_google_bearer_token_is_sent(cloud):
    assert read_table(cloud, cloud.google, "gs") == "n\n7\n"
    assert {request.headers["authorization"] for request in cloud.requests} == {"Bearer google-token"}


@pytest.mark.parametrize("source", ["file", "url"])
def test_google_external_account_token_is_exchanged_once(cloud, source):
    (cloud.home / "token").write_text(SECRET)
    cloud.routes["/oidc"] = lambda request: Response(200, SECRET)
    assert read_with_external_account(cloud, {source: {"file": "token", "url": f"{cloud.url}/oidc"}[source]}) == "n\n7\n"
    assert [request.get_parameters()["subject_token"] for request in cloud.requests if request.method == "POST"] == [SECRET]
    assert [request.headers["authorization"] for request in cloud.requests[-2:]] == ["Bearer federated"] * 2


@pytest.mark.parametrize(("path", "headers"),
                         [("/metadata/identity/oauth2/token", {}), ("/token", {"Metadata-Flavor": "Google"})])
def test_google_external_account_needs_the_opt_in_for_a_metadata_service(cloud, path, headers):
    cloud.routes[path] = lambda request: Response(200, SECRET)
    source = {"url": cloud.url + path, "headers": headers}
    assert "LAKEDIFF_INSTANCE_CREDENTIALS=true" in read_with_external_account(cloud, source)
    assert cloud.requests == []
    assert read_with_external_account(cloud, source, **OPT_IN) == "n\n7\n"


def test_google_key_in_place_of_its_path_is_not_printed(cloud):
    environment = {"GOOGLE_BASE_URL": cloud.url, "GOOGLE_APPLICATION_CREDENTIALS": json.dumps({"private_key": SECRET})}
    assert "take the path of a file" in read_table(cloud, environment, "gs")


@pytest.mark.parametrize("body_format", ["xml", "json", "html"])
def test_error_response_that_quotes_the_request_leaks_no_token(cloud, body_format):
    def quote_request(request):
        text, is_html = json.dumps(request.headers | request.query), body_format == "html"
        return create_error(403, "AccessDenied", text) if is_xml else Response(403, f"<p>{text}</p>" if is_html else text)

    is_xml = body_format == "xml"
    cloud.intercept = quote_request
    environments = {
        "s3": cloud.aws | {"AWS_SESSION_TOKEN": SECRET},
        "gs": cloud.google | {"GOOGLE_BEARER_TOKEN": SECRET},
        "az": cloud.azure | {"AZURE_STORAGE_ACCOUNT_KEY": "", "AZURE_STORAGE_SAS_TOKEN": f"sv=1&sig={SECRET}"},
    }
    for scheme, environment in environments.items():
        assert ("AccessDenied" if is_xml else "403 Forbidden") in read_table(cloud, environment, scheme)
