"""Object stores that throttle, stall, have odd keys or ETags, or share an endpoint."""

import hashlib
import io
import time

import pytest
from mock_cloud import Response, create_error, start_mock_cloud

OLD, NEW = (f"id,{column}\n".encode() + b"".join(b"%d,%d\n" % (n, n * 7919) for n in range(100)) for column in ("aaaa", "bbbb"))
PROD, DEV = (f"abfss://{container}@acme.dfs.core.windows.net" for container in ("prod", "dev"))


@pytest.fixture
def cloud(tmp_path):
    with start_mock_cloud(tmp_path) as server:
        yield server


def test_containers_of_one_azure_account_are_separate_stores(cloud):
    cloud.objects = {"prod/lake/t.csv": OLD, "dev/lake/t.csv": NEW}
    assert "aaaa → bbbb" in cloud.run(cloud.azure, "diff", f"{PROD}/lake", f"{DEV}/lake").stdout

    assert cloud.query(cloud.azure, f"COPY (SELECT id FROM '{PROD}/lake/t.csv' WHERE id = 7) TO '{DEV}/lake/t.csv'").stderr == ""
    assert cloud.objects == {"prod/lake/t.csv": OLD, "dev/lake/t.csv": b"id\n7\n"}

    assert cloud.run(cloud.azure, "commit", f"{PROD}/lake", "-m", "x", "--store", f"{DEV}/store").stderr == ""
    assert [name for name in cloud.objects if name.startswith("prod/")] == ["prod/lake/t.csv"]
    assert "dev/store/versions/1" in cloud.objects


def test_azure_endpoint_is_not_used_for_another_account(cloud):
    cloud.objects = {"prod/t.csv": OLD}
    done = cloud.run(cloud.azure, "diff", f"{PROD}/t.csv", "abfss://prod@other.dfs.core.windows.net/t.csv")
    assert done.returncode == 2 and "serves account 'acme', but the URL names 'other'" in done.stderr


@pytest.mark.parametrize("etag", ["0" * 32 + "-1", "0" * 32, "f" * 32, hashlib.md5(b"").hexdigest()])
@pytest.mark.parametrize("suffix", ["", "/t.csv"])
def test_placeholder_etag_does_not_hide_a_change(cloud, etag, suffix):
    cloud.objects, cloud.compute_etag = {"b/old/t.csv": OLD, "b/new/t.csv": NEW}, lambda content: etag
    assert "aaaa → bbbb" in cloud.run(cloud.aws, "diff", f"s3://b/old{suffix}", f"s3://b/new{suffix}").stdout


def test_etag_of_files_of_different_sizes_is_no_digest(cloud):
    cloud.objects = {"b/old/t.csv": OLD, "b/new/t.csv": NEW, "b/old/u.csv": b"n\n1\n", "b/new/u.csv": b"n\n1\n"}
    cloud.compute_etag = lambda content: hashlib.md5(b"constant").hexdigest()
    assert "aaaa → bbbb" in cloud.run(cloud.aws, "diff", "s3://b/old", "s3://b/new").stdout


@pytest.mark.parametrize("host", ["127.0.0.1", "s3.localhost"])
def test_virtual_hosted_buckets_at_one_endpoint_are_separate(cloud, host):
    cloud.objects = {"old/t.csv": OLD, "new/t.csv": NEW}
    environment = cloud.aws | {"AWS_ENDPOINT": f"http://{host}:{cloud.server_port}", "AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "true"}
    assert "aaaa → bbbb" in cloud.run(environment, "diff", "s3://old", "s3://new").stdout
    expected_hosts = {host} if host == "127.0.0.1" else {f"old.{host}", f"new.{host}"}
    assert {request.host.split(":")[0] for request in cloud.requests} == expected_hosts


@pytest.mark.parametrize("endpoint", ["http://old.s3.localhost:{}", "http://127.0.0.1:{}/old"])
def test_virtual_hosted_endpoint_of_one_bucket_serves_no_other(cloud, endpoint):
    cloud.objects = {"old/t.csv": OLD, "new/t.csv": NEW}
    environment = cloud.aws | {"AWS_ENDPOINT": endpoint.format(cloud.server_port), "AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "true"}
    assert cloud.query(environment, "SELECT count(aaaa) n FROM 's3://old/t.csv'").stdout == "n\n100\n"
    done = cloud.run(environment, "diff", "s3://old", "s3://new")
    assert done.returncode == 2 and done.stderr.startswith("error: s3://new: ")


def test_region_in_the_host_name_follows_the_bucket(cloud):
    cloud.objects = {"far/t.csv": OLD}
    redirect = Response(301, headers={"x-amz-bucket-region": "eu-west-1"})
    cloud.intercept = lambda request: None if request.host.startswith("s3.eu-west-1.") else redirect
    environment = cloud.aws | {"AWS_ENDPOINT": f"http://s3.us-east-1.localhost:{cloud.server_port}"}
    assert cloud.query(environment, "SELECT count(*) n FROM 's3://far'").stdout == "n\n100\n"
    assert [request.get_signing_scope()[1] for request in cloud.requests] == ["us-east-1", "eu-west-1", "eu-west-1"]


@pytest.mark.parametrize(("scheme", "store", "status"), [("s3", "aws", 503), ("gs", "google", 429), ("az", "azure", 503)])
def test_throttled_request_is_retried(cloud, scheme, store, status):
    """The test with more retries is for S3 alone, as their delays add up."""
    cloud.objects, throttled_count = {"b/t.csv": OLD}, 6 if scheme == "s3" else 2
    cloud.intercept = lambda request: create_error(status, "SlowDown") if len(cloud.requests) <= throttled_count else None
    assert cloud.query(getattr(cloud, store), f"SELECT count(*) n FROM '{scheme}://b'").stdout == "n\n100\n"


def test_slow_download_outlasts_the_read_timeout(cloud):
    def write_slowly(stream, request, body):
        for start in range(0, len(body), 100):
            stream.write(body[start:start + 100])
            time.sleep(0.2)

    cloud.objects, cloud.write_body = {"b/t.csv": OLD}, write_slowly
    assert cloud.query(cloud.aws | {"AWS_READ_TIMEOUT": "1s"}, "SELECT sum(id) n FROM 's3://b'").stdout == "n\n4950\n"
    assert len(cloud.requests) == 2


def test_interrupted_download_resumes_while_it_makes_progress(cloud):
    """`object_store` itself resumes no download without an ETag."""
    cloud.objects, cloud.compute_etag = {"b/t.csv": OLD}, lambda content: None
    cloud.write_body = lambda stream, request, body: stream.write(body[:50] if "range" in request.headers else body)
    assert cloud.query(cloud.aws, "SELECT sum(aaaa) n FROM 's3://b'").stdout == f"n\n{4950 * 7919}\n"

    cloud.write_body = lambda stream, request, body: "range" in request.headers or stream.write(body)
    done = cloud.query(cloud.aws, "SELECT sum(aaaa) n FROM 's3://b'")
    assert done.returncode == 2 and done.stderr.startswith("error: s3://b/t.csv: ")


def test_slow_upload_outlasts_the_read_timeout(cloud):
    def read_slowly(stream, size):
        body = io.BytesIO()
        while body.tell() < size and body.write(stream.read(min(10_000, size - body.tell()))):
            time.sleep(0.2)
        return body.getvalue()

    cloud.read_body = read_slowly
    done = cloud.query(cloud.aws | {"AWS_READ_TIMEOUT": "1s"}, "COPY (SELECT * FROM range(20000)) TO 's3://b/t.csv'")
    assert (done.stderr, len(cloud.requests)) == ("", 1)
    assert sorted(map(int, cloud.objects["b/t.csv"].split()[1:])) == list(range(20000))


@pytest.mark.parametrize(("scheme", "store"), [("s3", "aws"), ("gs", "google"), ("az", "azure")])
def test_keys_with_repeated_slashes_are_read(cloud, scheme, store):
    cloud.objects = {"b/lake/t/part-0.csv": b"n\n1\n", "b/lake/t//part-1.csv": b"n\n20\n", "b/lake//t/part-2.csv": b"n\n300\n",
                     "b/lake/t//": b"", "b/lake/empty.csv/": b"", "b/lake/t/Icon\r": b"", "b/out//u/a&b.csv": b"n\n5\n"}
    environment = getattr(cloud, store)
    done = cloud.run(environment, "sql", "--lake", f"{scheme}://b/lake", "--format", "csv", "-c", "SELECT sum(n) s FROM t")
    assert (done.stdout, done.stderr) == ("s\n321\n", "")
    for path in ("out//u", "out//u/a&b.csv"):
        assert cloud.query(environment, f"SELECT n FROM '{scheme}://b/{path}'").stdout == "n\n5\n"


@pytest.mark.parametrize(("key", "cause"),
                         [("t//part-0.csv", "only in repeated slashes"), ("t/./part-1.csv", "cannot be requested")])
def test_key_that_cannot_be_read_is_named(cloud, key, cause):
    cloud.objects = {"b/t/part-0.csv": b"n\n1\n", f"b/{key}": b"n\n2\n"}
    done = cloud.query(cloud.aws, "SELECT sum(n) FROM 's3://b/t'")
    assert done.returncode == 2 and f"'{key}'" in done.stderr and cause in done.stderr


@pytest.mark.parametrize("behavior", ["ignores", "does not implement"])
def test_store_without_conditional_puts_gets_no_version(cloud, behavior):
    cloud.objects, cloud.supports_conditional_put = {"b/lake/t.csv": OLD}, False
    if behavior == "does not implement":
        cloud.intercept = lambda request: "if-none-match" in request.headers and create_error(501, "NotImplemented")
    done = cloud.run(cloud.aws, "commit", "s3://b/lake", "-m", "x")
    assert done.returncode == 2 and f"s3://b/lake/.lakediff: the object store {behavior} conditional writes" in done.stderr
    assert not any("/versions/" in name for name in cloud.objects)


@pytest.mark.parametrize("name", ["t.csv", "t.json", "t.parquet", "t.csv.gz"])
def test_failed_copy_names_the_file_and_the_cause(cloud, tmp_path, name):
    cloud.intercept = lambda request: create_error(403, "AccessDenied", "Access Denied")
    options = "STORED AS CSV OPTIONS (compression gzip)" if name.endswith(".gz") else ""
    done = cloud.query(cloud.aws, f"COPY (SELECT 1 AS n) TO 's3://b/{name}' {options}")
    assert done.stderr == f"error: s3://b/{name}: cannot be written: the store answered AccessDenied: Access Denied\n"

    (tmp_path / "file").touch()
    done = cloud.query({}, f"COPY (SELECT 1 AS n) TO 'file/{name}' {options}")
    assert done.stderr.startswith(f"error: {tmp_path}/file/{name}: cannot be written: Not a directory")
