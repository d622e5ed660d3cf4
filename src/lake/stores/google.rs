//! Builds the client of a Google Cloud Storage bucket.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::gcp::{GcpCredential, GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey as Key};
use reqsign::google::{Credential, FileCredentialProvider};
use serde_json::Value;
use url::Url;

use super::credentials::CredentialCache;
use super::describe;
use super::environment::{Environment, describe_missing_credentials, is_true};
use super::transport::{Connector, RETRY_CONFIG};

const PREFIX: &str = "GOOGLE_";
/// The types of credential file that `object_store` cannot read.
const FEDERATED_TYPES: [&str; 2] = ["external_account", "impersonated_service_account"];

pub(super) fn build_store(url: &Url, environment: &Environment) -> Result<GoogleCloudStorage, String> {
    let service_account = environment.get("SERVICE_ACCOUNT").map(|path| (Key::ServiceAccount, path));
    let options = service_account.into_iter().chain(environment.get_options(PREFIX));
    let mut builder =
        options.fold(GoogleCloudStorageBuilder::new(), |builder, (key, value)| builder.with_config(key, value));
    let get_option = |key| builder.get_config_value(&key);
    // The error for a missing file would print the path.
    if [Key::ServiceAccount, Key::ApplicationCredentials].map(get_option).iter().flatten().any(|path| is_key(path)) {
        return Err("GOOGLE_APPLICATION_CREDENTIALS and GOOGLE_SERVICE_ACCOUNT take the path of a file; \
                    set GOOGLE_SERVICE_ACCOUNT_KEY to the key itself"
            .into());
    }
    let mut client_options = environment.get_client_options(PREFIX);
    if environment.get("GOOGLE_ALLOW_HTTP").is_none() {
        client_options = client_options.with_allow_http(true);
    }

    let has_explicit_credentials =
        [Key::BearerToken, Key::ServiceAccount, Key::ServiceAccountKey].map(get_option).iter().any(Option::is_some);
    let may_lack_credentials = is_true(get_option(Key::SkipSignature)) || environment.allows_instance_credentials();
    let default_file = get_option(Key::ApplicationCredentials).or_else(|| find_gcloud_credentials(environment));
    match default_file {
        _ if has_explicit_credentials => {}
        Some(path) if is_federated(&path)? => {
            let provider = Arc::new(FileCredentialProvider::new(&path));
            let credentials = CredentialCache::new(path, provider, convert_credential, environment, &client_options);
            builder = builder.with_credentials(Arc::new(credentials));
        }
        Some(path) => builder = builder.with_application_credentials(path),
        None if may_lack_credentials => {}
        None => {
            return Err(describe_missing_credentials("GOOGLE_APPLICATION_CREDENTIALS, GOOGLE_BEARER_TOKEN", PREFIX));
        }
    }
    builder = builder.with_url(url.as_str()).with_client_options(client_options).with_http_connector(Connector);
    builder.with_retry(RETRY_CONFIG).build().map_err(|error| describe(&error))
}

/// Whether `value` is a JSON key, plain or in Base64, and not the path of one.
fn is_key(value: &str) -> bool {
    ["{", "ewo", "eyJ"].iter().any(|start| value.trim_start().starts_with(start)) && !Path::new(value).exists()
}

/// Returns the path of the file that `gcloud auth application-default login` writes, if it exists.
fn find_gcloud_credentials(environment: &Environment) -> Option<String> {
    let (variable, subdirectory) = if cfg!(windows) { ("APPDATA", "gcloud") } else { ("HOME", ".config/gcloud") };
    let directory = environment.get("CLOUDSDK_CONFIG").map(PathBuf::from);
    let directory = directory.or_else(|| Some(Path::new(environment.get(variable)?).join(subdirectory)))?;
    let path = directory.join("application_default_credentials.json");
    path.exists().then(|| path.display().to_string())
}

fn is_federated(path: &str) -> Result<bool, String> {
    let bytes = fs::read(path).map_err(|cause| format!("cannot read the credential file {path}: {cause}"))?;
    let file: Value = serde_json::from_slice(&bytes).map_err(|cause| format!("{path} is not valid JSON: {cause}"))?;
    let file_type = file["type"].as_str().ok_or_else(|| format!("the credential file {path} has no \"type\""))?;
    Ok(FEDERATED_TYPES.contains(&file_type))
}

fn convert_credential(credential: &Credential) -> Option<GcpCredential> {
    Some(GcpCredential { bearer: credential.token()?.access_token().to_owned() })
}
