//! Posts results to a URL.

use std::time::{Duration, SystemTime};

use datafusion::common::{Result, config_datafusion_err};
use reqwest::header::{CONTENT_TYPE, DATE, HeaderMap, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Client, Url};

use super::Watch;
use super::outbox::DeliveryError;
use crate::error::describe_root_cause;

const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Webhook {
    /// Without the path, which is often the secret.
    pub shown: String,
    url: Url,
    token: Option<String>,
    client: Client,
}

impl Webhook {
    pub fn new(url: &str, watch: &Watch) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| config_datafusion_err!("the webhook must be an http:// or https:// URL"))?;
        // A redirect would turn the post into a get, which would then count as delivered.
        let client = Client::builder().redirect(Policy::none()).timeout(TIMEOUT).build();
        let client = client.map_err(|error| config_datafusion_err!("cannot start an HTTP client: {error}"))?;
        Ok(Self { shown: url.origin().ascii_serialization(), url, token: watch.webhook_token.clone(), client })
    }

    pub async fn post(&self, id: &str, result: String) -> Result<(), DeliveryError> {
        let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        let request = self.token.iter().fold(request, |request, token| request.bearer_auth(token));
        match request.header("Idempotency-Key", id).body(result).send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(DeliveryError {
                cause: format!("it answered {}", response.status()),
                retry_after: parse_retry_after(response.headers()),
            }),
            Err(error) => Err(describe_root_cause(&error.without_url()).into()),
        }
    }
}

/// `Retry-After` is a number of seconds or a date. A date is relative to the server's clock, if the response has that.
fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let get_text = |name| headers.get(name)?.to_str().ok();
    let get_date = |name| httpdate::parse_http_date(get_text(name)?).ok();
    match get_text(RETRY_AFTER)?.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => get_date(RETRY_AFTER)?.duration_since(get_date(DATE).unwrap_or_else(SystemTime::now)).ok(),
    }
}
