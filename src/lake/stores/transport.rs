//! The HTTP client of all stores: timeouts, retries, and error responses without secrets.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{BackoffConfig, ClientConfigKey, ClientOptions, Result, RetryConfig};
use tokio::sync::OnceCell;
use url::form_urlencoded;

use super::keys;

pub(super) const DEFAULT_READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Throttling and outages are retried until `retry_timeout`, however many attempts that takes.
pub(super) const RETRY_CONFIG: RetryConfig = RetryConfig {
    max_retries: usize::MAX,
    retry_timeout: Duration::from_mins(1),
    // Each delay is random, up to `base` times the last one. With a base of 2 the delays would tend to shrink.
    backoff: BackoffConfig { init_backoff: Duration::from_millis(100), max_backoff: Duration::from_secs(8), base: 4.0 },
};

/// An endpoint that has never responded is probably mistyped, so it gets only this many retries.
const MAX_INITIAL_CONNECT_RETRIES: usize = 4;
/// A request body of at least this size is an upload.
const MIN_UPLOAD_BYTES: usize = 16 << 10;
/// Extends the timeout of an upload by its size. Several uploads share a link, so the rate is low.
const MIN_UPLOAD_BYTES_PER_SECOND: usize = 1 << 10;
const SECRET_HEADERS: [&str; 3] = ["authorization", "x-amz-security-token", "x-amz-sso_bearer_token"];
/// In a query string or a form.
const SECRET_PARAMETERS: [&str; 5] = ["sig", "WebIdentityToken", "client_assertion", "client_secret", "refresh_token"];

#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> Result<HttpClient> {
        let read_timeout = options.get_config_value(&ClientConfigKey::ReadTimeout);
        let read_timeout = read_timeout.and_then(|text| humantime::parse_duration(&text).ok());
        Ok(HttpClient::new(Transport {
            client: ReqwestConnector::default().connect(options)?,
            upload_client: OnceCell::new(),
            upload_options: options.clone().with_read_timeout_disabled(),
            read_timeout: read_timeout.unwrap_or(DEFAULT_READ_TIMEOUT),
            has_responded: AtomicBool::new(false),
            connect_failure_count: AtomicUsize::new(0),
        }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    /// Has no read timeout, because `reqwest` counts the time to send the request body against it.
    upload_client: OnceCell<HttpClient>,
    upload_options: ClientOptions,
    read_timeout: Duration,
    has_responded: AtomicBool,
    connect_failure_count: AtomicUsize,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = match request.body().content_length() {
            ..MIN_UPLOAD_BYTES => self.client.execute(request.clone()).await,
            _ => self.upload(request.clone()).await,
        };
        let response = response.map_err(|error| self.limit_connect_retries(error))?;
        self.has_responded.store(true, Ordering::Relaxed);
        match response.status().is_success() {
            true if keys::is_recursive_listing(&request) => map_body(response, keys::escape_listing).await,
            true => Ok(response),
            false => map_body(response, |body| redact_error_body(&body, &request)).await,
        }
    }
}

impl Transport {
    async fn upload(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let connect = async || ReqwestConnector::default().connect(&self.upload_options);
        let client = self.upload_client.get_or_try_init(connect).await;
        let client = client.map_err(|error| HttpError::new(HttpErrorKind::InvalidRequest, error))?;
        let send_time = Duration::from_secs((request.body().content_length() / MIN_UPLOAD_BYTES_PER_SECOND) as u64);
        let exchange = async { map_body(client.execute(request).await?, |body| body).await };
        let response = tokio::time::timeout(self.read_timeout.saturating_add(send_time), exchange).await;
        response.map_err(|elapsed| HttpError::new(HttpErrorKind::Timeout, elapsed))?
    }

    /// `object_store` does not retry an error of unknown kind.
    fn limit_connect_retries(&self, error: HttpError) -> HttpError {
        let is_final = error.kind() == HttpErrorKind::Connect
            && !self.has_responded.load(Ordering::Relaxed)
            && self.connect_failure_count.fetch_add(1, Ordering::Relaxed) >= MAX_INITIAL_CONNECT_RETRIES;
        if is_final { HttpError::new(HttpErrorKind::Unknown, error) } else { error }
    }
}

/// Reads the whole body of `response`, and replaces it with the result of `map`.
pub(super) async fn map_body(
    response: HttpResponse,
    map: impl FnOnce(Bytes) -> Bytes,
) -> Result<HttpResponse, HttpError> {
    let (parts, body) = response.into_parts();
    let body = body.bytes().await.map_err(|error| HttpError::new(HttpErrorKind::Interrupted, error))?;
    Ok(HttpResponse::from_parts(parts, map(body).into()))
}

/// Removes the request's tokens from an XML or JSON error. Any other body is dropped: a proxy's error page may
/// quote the whole request.
fn redact_error_body(body: &[u8], request: &HttpRequest) -> Bytes {
    let text = String::from_utf8_lossy(body).into_owned();
    if !text.contains("<Code>") && !text.trim_start().starts_with('{') {
        return Bytes::new();
    }
    find_secrets(request).iter().fold(text, |text, secret| text.replace(secret, "…")).into()
}

/// Returns the tokens in the headers of `request`, and those in its parameters both encoded and decoded.
fn find_secrets(request: &HttpRequest) -> Vec<String> {
    let headers = SECRET_HEADERS.iter().filter_map(|name| request.headers().get(*name)?.to_str().ok());
    let mut secrets: Vec<_> = headers.filter_map(|value| value.rsplit(' ').next()).map(str::to_owned).collect();
    let form = request.body().as_bytes().and_then(|body| str::from_utf8(body).ok());
    for parameter in request.uri().query().into_iter().chain(form).flat_map(|text| text.split('&')) {
        if let Some((_, value)) = parameter.split_once('=').filter(|(name, _)| SECRET_PARAMETERS.contains(name)) {
            secrets.push(value.to_owned());
            secrets.extend(form_urlencoded::parse(parameter.as_bytes()).map(|(_, decoded)| decoded.into_owned()));
        }
    }
    secrets.retain(|secret| !secret.is_empty());
    secrets
}
