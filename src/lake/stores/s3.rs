//! Builds the client of an S3 bucket from the environment and the AWS profile.

use std::net::IpAddr;
use std::sync::Arc;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, AwsCredentialProvider};
use reqsign::aws::{Credential, Profile, SharedConfig};
use url::Url;

use super::aws_credentials::{CredentialChain, load_profile};
use super::credentials::CredentialCache;
use super::describe;
use super::environment::{Environment, is_true};
use super::region::RegionConnector;
use super::transport::{Connector, RETRY_CONFIG};

const PREFIX: &str = "AWS_";
const DEFAULT_REGION: &str = "us-east-1";

pub(super) fn build_store(url: &Url, mut environment: Environment) -> Result<AmazonS3, String> {
    environment.add_alias("AWS_PROFILE", "AWS_DEFAULT_PROFILE");
    environment.add_alias("AWS_SESSION_TOKEN", "AWS_TOKEN");
    environment.add_alias("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_ENDPOINT");
    let options = environment.get_options(PREFIX);
    let mut builder = options.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
    let get_option = |key| builder.get_config_value(&key);
    let [is_unsigned, is_express] = [Key::SkipSignature, Key::S3Express].map(get_option).map(is_true);

    let profile = match load_profile(&SharedConfig::new(), &environment) {
        Err(cause) if is_unsigned || get_option(Key::AccessKeyId).is_some() => {
            log::warn!("{cause}; only the environment is used");
            None
        }
        profile => Some(profile?),
    };
    let region = get_option(Key::Region).or_else(|| Some(profile.as_ref()?.region()?.to_owned()));
    let region = region.unwrap_or_else(|| DEFAULT_REGION.to_owned());
    let endpoint = match (get_option(Key::S3Endpoint).or(get_option(Key::Endpoint)), &profile) {
        (None, Some(profile)) => get_profile_endpoint(profile, &environment)?,
        (endpoint, _) => endpoint,
    };
    let addressing_style = profile.as_ref().and_then(|profile| get_s3_setting(profile, "addressing_style"));
    let is_virtual_hosted = match environment.get("AWS_VIRTUAL_HOSTED_STYLE_REQUEST") {
        None => addressing_style == Some("virtual"),
        value => is_true(value),
    };

    let mut client_options = environment.get_client_options(PREFIX);
    let credentials = (!is_unsigned).then(|| {
        let chain = CredentialChain { environment: &environment, region: &region };
        chain.select_provider(profile.as_ref()).map(|(origin, provider)| -> AwsCredentialProvider {
            Arc::new(CredentialCache::new(origin, provider, convert_credential, &environment, &client_options))
        })
    });
    let credentials = credentials.transpose()?;
    if let Some(credentials) = &credentials {
        builder = builder.with_credentials(Arc::clone(credentials));
    }
    builder = builder.with_virtual_hosted_style_request(is_virtual_hosted);
    if let Some(endpoint) = endpoint {
        let endpoint = get_bucket_endpoint(&endpoint, url.host_str().unwrap_or_default(), is_virtual_hosted)?;
        if endpoint.starts_with("http://") {
            client_options = client_options.with_allow_http(true);
        }
        // In this style, `object_store` uses the endpoint as it is.
        builder = builder.with_config(Key::S3Endpoint, endpoint).with_virtual_hosted_style_request(true);
    }
    builder = builder.with_url(url.as_str()).with_region(&region).with_client_options(client_options);
    builder = match is_express {
        // The name of a directory bucket fixes its zone, and its requests are signed with other credentials.
        true => builder.with_http_connector(Connector),
        false => builder.with_http_connector(RegionConnector { configured_region: region, credentials }),
    };
    builder.with_retry(RETRY_CONFIG).build().map_err(|error| describe(&error))
}

fn convert_credential(credential: &Credential) -> Option<AwsCredential> {
    let Credential { access_key_id, secret_access_key, session_token, .. } = credential.clone();
    Some(AwsCredential { key_id: access_key_id, secret_key: secret_access_key, token: session_token })
}

/// Returns the S3 endpoint in the `services` section of `profile`, or else its `endpoint_url`.
fn get_profile_endpoint(profile: &Profile, environment: &Environment) -> Result<Option<String>, String> {
    let ignore_flag = environment.get("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");
    if is_true(ignore_flag.or(profile.get("ignore_configured_endpoint_urls"))) {
        return Ok(None);
    }
    // `reqsign` exposes only profiles. In a credentials file, every section is a profile with the section's name.
    let config_file = environment.get("AWS_CONFIG_FILE").unwrap_or("~/.aws/config");
    let load_services = |name| {
        let config = SharedConfig::new().with_credentials_file(config_file).with_profile(format!("services {name}"));
        load_profile(&config, environment)
    };
    let services = profile.get("services").map(load_services).transpose()?;
    let endpoint = services.as_ref().and_then(|services| get_s3_setting(services, "endpoint_url"));
    Ok(endpoint.or(profile.get("endpoint_url")).map(str::to_owned))
}

/// Returns the setting `name` from the indented lines below `s3 =`.
fn get_s3_setting<'a>(section: &'a Profile, name: &str) -> Option<&'a str> {
    let mut settings = section.get("s3")?.lines().filter_map(|line| line.split_once('='));
    settings.rfind(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

/// Returns the URL of `bucket` at `endpoint`. It always names the bucket, so that two buckets never share a URL.
fn get_bucket_endpoint(endpoint: &str, bucket: &str, is_virtual_hosted: bool) -> Result<String, String> {
    let invalid = || "the S3 endpoint must be an http:// or https:// URL".to_owned();
    let mut url =
        Url::parse(endpoint).ok().filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(invalid)?;
    let host = url.host_str().ok_or_else(invalid)?.to_owned();
    let path = url.path().trim_end_matches('/').to_owned();
    let has_subdomains = host != "localhost" && host.trim_matches(['[', ']']).parse::<IpAddr>().is_err();
    if is_virtual_hosted && !path.is_empty() {
        if !path.ends_with(&format!("/{bucket}")) && !host.starts_with(&format!("{bucket}.")) {
            return Err(format!("the virtual-hosted S3 endpoint ends in '{path}', which is not bucket '{bucket}'"));
        }
    } else if !is_virtual_hosted || !has_subdomains {
        url.set_path(&format!("{path}/{bucket}"));
    } else if !host.starts_with(&format!("{bucket}.")) {
        url.set_host(Some(&format!("{bucket}.{host}"))).map_err(|cause| format!("bucket '{bucket}': {cause}"))?;
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}
