//! Discovers the region of an S3 bucket from the response to a request for another region.
//!
//! A bucket in the configured region costs no extra request, and no host but the configured endpoint is asked.

use std::error::Error;
use std::sync::OnceLock;

use async_trait::async_trait;
use http::StatusCode;
use http::header::AUTHORIZATION;
use object_store::ClientOptions;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};

use super::transport::{Connector, map_body};
use crate::error::find_xml_element;

#[derive(Clone, Debug)]
pub(super) struct RegionConnector {
    pub configured_region: String,
    /// `None` if requests are not signed.
    pub credentials: Option<AwsCredentialProvider>,
}

impl HttpConnector for RegionConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = Connector.connect(options)?;
        Ok(HttpClient::new(RegionRedirector { client, config: self.clone(), bucket_region: OnceLock::new() }))
    }
}

#[derive(Debug)]
struct RegionRedirector {
    client: HttpClient,
    config: RegionConnector,
    /// Set once the bucket is known not to be in the configured region.
    bucket_region: OnceLock<String>,
}

#[async_trait]
impl HttpService for RegionRedirector {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let region = match self.bucket_region.get() {
            Some(region) => region,
            None => match find_bucket_region(self.client.execute(request.clone()).await?).await? {
                (Some(region), _) if region != self.config.configured_region => {
                    self.bucket_region.get_or_init(|| region)
                }
                (_, response) => return Ok(response),
            },
        };
        let request = self.redirect_request(request, region).await;
        self.client.execute(request.map_err(|cause| HttpError::new_boxed(HttpErrorKind::InvalidRequest, cause))?).await
    }
}

impl RegionRedirector {
    /// Replaces the configured region in the host name and in the signature of `request`.
    async fn redirect_request(
        &self,
        mut request: HttpRequest,
        region: &str,
    ) -> Result<HttpRequest, Box<dyn Error + Send + Sync>> {
        let mut uri = request.uri().clone().into_parts();
        let label = format!(".{}.", self.config.configured_region);
        if let Some((before, after)) = uri.authority.as_ref().and_then(|host| host.as_str().rsplit_once(&label)) {
            uri.authority = Some(format!("{before}.{region}.{after}").parse()?);
        }
        *request.uri_mut() = uri.try_into()?;

        if let Some(credentials) = &self.config.credentials {
            let digest = request.headers().get("x-amz-content-sha256").and_then(|value| hex::decode(value).ok());
            request.headers_mut().remove(AUTHORIZATION);
            AwsAuthorizer::new(&*credentials.get_credential().await?, "s3", region)
                .with_sign_payload(digest.is_some())
                .try_authorize(&mut request, digest.as_deref())?;
        }
        Ok(request)
    }
}

/// Returns the region that a redirect or a rejected signature names, and `response` itself.
async fn find_bucket_region(response: HttpResponse) -> Result<(Option<String>, HttpResponse), HttpError> {
    if ![StatusCode::MOVED_PERMANENTLY, StatusCode::BAD_REQUEST].contains(&response.status()) {
        return Ok((None, response));
    }
    let header = response.headers().get("x-amz-bucket-region");
    let mut region = header.and_then(|value| value.to_str().ok()).map(str::to_owned);
    let response = map_body(response, |body| {
        region = region.take().or_else(|| Some(find_xml_element(str::from_utf8(&body).ok()?, "Region")?.to_owned()));
        body
    });
    let response = response.await?;
    // The region becomes part of a host name.
    let is_label =
        |region: &String| !region.is_empty() && region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    Ok((region.filter(is_label), response))
}
