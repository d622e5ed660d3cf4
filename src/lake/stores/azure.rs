//! Builds the client of an Azure Storage container.

use object_store::ObjectStore;
use object_store::azure::{AzureConfigKey as Key, MicrosoftAzure, MicrosoftAzureBuilder};
use url::Url;

use super::describe;
use super::environment::{Environment, INSTANCE_CREDENTIALS, describe_missing_credentials, is_true};
use super::transport::{Connector, RETRY_CONFIG};

const PREFIX: &str = "AZURE_";
/// Each entry has the options of one way to authenticate. Without one, `object_store` asks the metadata service.
const AUTHENTICATION_OPTIONS: [&[Key]; 6] = [
    &[Key::AccessKey],
    &[Key::SasKey],
    &[Key::Token],
    &[Key::ClientId, Key::AuthorityId, Key::ClientSecret],
    &[Key::ClientId, Key::AuthorityId, Key::FederatedTokenFile],
    &[Key::FabricTokenServiceUrl, Key::FabricWorkloadHost, Key::FabricSessionToken, Key::FabricClusterIdentifier],
];

pub(super) fn build_store(url: &Url, environment: &Environment) -> Result<MicrosoftAzure, String> {
    let identity_endpoint = environment.get("IDENTITY_ENDPOINT").map(|endpoint| (Key::MsiEndpoint, endpoint));
    let options = environment.get_options(PREFIX).chain(identity_endpoint);
    let mut builder =
        options.fold(MicrosoftAzureBuilder::new(), |builder, (key, value)| builder.with_config(key, value));
    if !has_credentials(&builder) {
        for (key, value) in get_azure_cli_options(environment) {
            if builder.get_config_value(&key).is_none() {
                builder = builder.with_config(key, value);
            }
        }
    }
    if !environment.allows_instance_credentials() {
        if environment.get("AZURE_CREDENTIAL_TYPE") == Some("managed_identity") {
            return Err(format!("managed_identity is a metadata service; set {INSTANCE_CREDENTIALS}=true to allow it"));
        } else if !has_credentials(&builder) {
            let variables = "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY";
            return Err(describe_missing_credentials(variables, PREFIX));
        }
    }
    let mut client_options = environment.get_client_options(PREFIX);
    if let Some(endpoint) = builder.get_config_value(&Key::Endpoint) {
        check_endpoint_account(url, &endpoint, builder.get_config_value(&Key::AccountName))?;
        if endpoint.starts_with("http://") {
            client_options = client_options.with_allow_http(true);
        }
    }
    builder = builder.with_url(url.as_str()).with_client_options(client_options).with_http_connector(Connector);
    builder.with_retry(RETRY_CONFIG).build().map_err(|error| describe(&error))
}

/// Whether `store` is a client for another container than the user name of `url`. A host application's registry
/// returns one store for all containers of an account.
pub(super) fn is_other_container(store: &dyn ObjectStore, url: &Url) -> bool {
    !url.username().is_empty()
        && store
            .to_string()
            .split_once(", container: ")
            .is_some_and(|(_, rest)| rest.split(' ').next() != Some(url.username()))
}

fn has_credentials(builder: &MicrosoftAzureBuilder) -> bool {
    let get_option = |key: &Key| builder.get_config_value(key);
    AUTHENTICATION_OPTIONS.iter().any(|keys| keys.iter().all(|key| get_option(key).is_some()))
        || [Key::SkipSignature, Key::UseAzureCli, Key::UseEmulator].iter().map(get_option).any(is_true)
        || get_option(&Key::CredentialType).is_some_and(|name| name == "azure_cli")
}

/// Returns the options in the variables of the `az` command, those of its connection string first.
fn get_azure_cli_options(environment: &Environment) -> Vec<(Key, String)> {
    let get_field = |name: &str| {
        let mut fields = environment.get("AZURE_STORAGE_CONNECTION_STRING")?.split(';');
        fields.find_map(|field| field.trim().strip_prefix(name)?.strip_prefix('='))
    };
    let account = get_field("AccountName").or(environment.get("AZURE_STORAGE_ACCOUNT"));
    let default_endpoint =
        account.zip(get_field("EndpointSuffix")).map(|(name, suffix)| format!("https://{name}.blob.{suffix}"));
    let options = [
        (Key::AccountName, account),
        (Key::AccessKey, get_field("AccountKey").or(environment.get("AZURE_STORAGE_KEY"))),
        (Key::SasKey, get_field("SharedAccessSignature")),
        (Key::Endpoint, get_field("BlobEndpoint").or(default_endpoint.as_deref())),
    ];
    options.into_iter().filter_map(|(key, value)| Some((key, value?.to_owned()))).collect()
}

/// An endpoint serves one account, and takes precedence over the account in `url`. So the two must agree.
fn check_endpoint_account(url: &Url, endpoint: &str, configured_account: Option<String>) -> Result<(), String> {
    let Some((account, _)) = url.host_str().and_then(|host| host.split_once('.')) else {
        return Ok(());
    };
    let endpoint = Url::parse(endpoint).map_err(|cause| format!("the Azure endpoint is not a URL: {cause}"))?;
    let host = endpoint.host_str().filter(|host| host.contains(".blob.") || host.contains(".dfs."));
    let in_host = host.and_then(|host| host.split('.').next());
    let in_path = endpoint.path().split('/').find(|segment| !segment.is_empty());
    match in_host.or(configured_account.as_deref()).or(in_path) {
        Some(served) if served != account => {
            Err(format!("the configured Azure endpoint serves account '{served}', but the URL names '{account}'"))
        }
        _ => Ok(()),
    }
}
