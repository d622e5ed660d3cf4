//! Gives `object_store` the credentials of a `reqsign` provider, and renews them before they expire.

use std::fmt::{self, Debug, Formatter};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use object_store::client::HttpConnector;
use object_store::{ClientOptions, CredentialProvider};
use reqsign::{Context, FileRead, HttpSend, ProvideCredentialDyn, RustCryptoProvider, SigningCredential};
use reqsign_command_execute_tokio::TokioCommandExecute;
use tokio::sync::Mutex;
use url::{Host, Url};

use super::environment::{Environment, INSTANCE_CREDENTIALS};
use super::transport::Connector;
use crate::error::describe_root_cause;

/// The delays before the retries of a transient failure.
const RETRY_DELAYS: [Duration; 3] = [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(3)];
const METADATA_PATHS: [&str; 4] = ["/latest/api/token", "/latest/meta-data", "/computeMetadata", "/metadata/identity"];
const METADATA_HEADERS: [&str; 2] = ["metadata", "metadata-flavor"];

pub(super) type Provider<C> = Arc<dyn ProvideCredentialDyn<Credential = C>>;

/// Returns a context that reads files and runs commands, but has no network access.
pub(super) fn create_context(environment: &Environment) -> Context {
    Context::new()
        .with_env(environment.to_static_env())
        .with_file_read(BlockingFileReader)
        .with_command_execute(TokioCommandExecute)
        .with_crypto(RustCryptoProvider::new())
}

/// Its futures are ready at once, so that DataFusion's synchronous registry can load configuration files.
#[derive(Debug)]
struct BlockingFileReader;

impl FileRead for BlockingFileReader {
    async fn file_read(&self, path: &str) -> reqsign::Result<Vec<u8>> {
        std::fs::read(path).map_err(|cause| reqsign::Error::config_invalid(format!("cannot read {path}: {cause}")))
    }
}

/// Caches a `reqsign` credential of type `C` as an `object_store` credential of type `T`.
pub(super) struct CredentialCache<C, T> {
    /// Names the origin of the credentials in errors, such as `AWS profile 'dev'`.
    origin: String,
    provider: Provider<C>,
    convert: fn(&C) -> Option<T>,
    context: Context,
    sender: CredentialRequestSender,
    cached: Mutex<Option<(C, Arc<T>)>>,
}

impl<C: SigningCredential, T> CredentialCache<C, T> {
    pub fn new(
        origin: String,
        provider: Provider<C>,
        convert: fn(&C) -> Option<T>,
        environment: &Environment,
        options: &ClientOptions,
    ) -> Self {
        let sender = CredentialRequestSender {
            options: options.clone().with_allow_http(true),
            allows_metadata: environment.allows_instance_credentials(),
            failure: Arc::default(),
        };
        Self { origin, provider, convert, context: create_context(environment), sender, cached: Mutex::new(None) }
    }

    async fn load_credential(&self) -> Result<(C, Arc<T>), String> {
        let mut retry_delays = RETRY_DELAYS.into_iter();
        loop {
            let sender = CredentialRequestSender { failure: Arc::default(), ..self.sender.clone() };
            let context = self.context.clone().with_http_send(sender.clone());
            let error = match self.provider.provide_credential_dyn(&context).await {
                Ok(credential) => {
                    let converted = credential.as_ref().and_then(self.convert).map(Arc::new);
                    return credential.zip(converted).ok_or_else(|| "none were found".to_owned());
                }
                Err(error) => error,
            };
            match retry_delays.next().filter(|_| error.is_retryable()) {
                Some(delay) => tokio::time::sleep(delay).await,
                None => {
                    return Err(sender.failure.get().map_or(error.to_string(), |cause| format!("{error}: {cause}")));
                }
            }
        }
    }
}

#[async_trait]
impl<C: SigningCredential, T: Send + Sync> CredentialProvider for CredentialCache<C, T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let mut cached = self.cached.lock().await;
        let entry = match cached.take().filter(|(credential, _)| credential.is_valid()) {
            Some(entry) => entry,
            None => self.load_credential().await.map_err(|cause| object_store::Error::Generic {
                store: crate::error::OWN_STORE_NAME,
                source: format!("cannot get credentials from {}: {cause}", self.origin).into(),
            })?,
        };
        Ok(Arc::clone(&cached.insert(entry).1))
    }
}

impl<C, T> Debug for CredentialCache<C, T> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.debug_struct("CredentialCache").field("origin", &self.origin).finish_non_exhaustive()
    }
}

/// Sends all requests of the providers, and so enforces [`INSTANCE_CREDENTIALS`] whatever a credential file names.
#[derive(Clone, Debug)]
struct CredentialRequestSender {
    options: ClientOptions,
    allows_metadata: bool,
    /// Why a request failed. The providers replace this cause with a fixed message.
    failure: Arc<OnceLock<String>>,
}

impl CredentialRequestSender {
    async fn send_request(&self, request: Request<Bytes>) -> Result<Response<Bytes>, String> {
        let url = Url::parse(&request.uri().to_string()).map_err(|cause| format!("invalid URL: {cause}"))?;
        let origin = url.origin().ascii_serialization();
        let has_metadata_header = METADATA_HEADERS.iter().any(|name| request.headers().contains_key(*name));
        if !self.allows_metadata && (has_metadata_header || is_metadata_url(&url)) {
            return Err(format!("{origin} is a metadata service; set {INSTANCE_CREDENTIALS}=true to allow it"));
        }
        let describe = |error: &dyn std::error::Error| format!("{origin}: {}", describe_root_cause(error));
        let client = Connector.connect(&self.options).map_err(|error| describe(&error))?;
        let response = client.execute(request.map(Into::into)).await.map_err(|error| describe(&error))?;
        let (parts, body) = response.into_parts();
        if !parts.status.is_success() {
            self.failure.get_or_init(|| format!("{origin} answered {}", parts.status));
        }
        Ok(Response::from_parts(parts, body.bytes().await.map_err(|error| describe(&error))?))
    }
}

impl HttpSend for CredentialRequestSender {
    async fn http_send(&self, request: Request<Bytes>) -> reqsign::Result<Response<Bytes>> {
        self.send_request(request).await.map_err(|cause| {
            self.failure.get_or_init(|| cause);
            reqsign::Error::unexpected("the request failed")
        })
    }
}

/// Whether `url` has the address or a path of the metadata service of AWS, Google Cloud or Azure.
fn is_metadata_url(url: &Url) -> bool {
    let is_metadata_host = match url.host() {
        Some(Host::Ipv4(address)) => address.is_link_local(),
        Some(Host::Ipv6(address)) => {
            matches!(address.segments(), [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..])
                || address.is_unicast_link_local()
                || address.to_ipv4_mapped().is_some_and(|address| address.is_link_local())
        }
        Some(Host::Domain(name)) => {
            ["metadata", "metadata.goog", "metadata.google.internal"].contains(&name.trim_end_matches('.'))
        }
        None => false,
    };
    is_metadata_host || METADATA_PATHS.iter().any(|path| url.path().starts_with(path))
}
