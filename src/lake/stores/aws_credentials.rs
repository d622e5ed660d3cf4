//! Selects the source of AWS credentials, in the order of the AWS CLI.
//!
//! `reqsign`'s default chain is not used. It falls through to another identity when a `credential_process` fails,
//! ignores the configured STS endpoint for roles, and rejects a role that is its own `source_profile`.

use std::sync::Arc;

use futures::FutureExt;
use reqsign::aws::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential, ECSCredentialProvider,
    IMDSv2CredentialProvider, ProcessCredentialProvider, Profile, RequestSigner, SSOCredentialProvider, SharedConfig,
    StaticCredentialProvider,
};
use reqsign::{Context, ProvideCredential, Signer};

use super::credentials::{Provider, create_context};
use super::environment::{Environment, INSTANCE_CREDENTIALS, describe_missing_credentials, is_true};

const DEFAULT_SESSION_NAME: &str = "lakediff";

/// Parses the shared configuration files, `~/.aws/config` and `~/.aws/credentials`.
pub(super) fn load_profile(config: &SharedConfig, environment: &Environment) -> Result<Profile, String> {
    let profile = config.load(&create_context(environment)).now_or_never();
    profile.ok_or("cannot read the AWS configuration files")?.map_err(|error| error.to_string())
}

pub(super) struct CredentialChain<'a> {
    pub environment: &'a Environment,
    /// The region of STS.
    pub region: &'a str,
}

impl CredentialChain<'_> {
    /// Returns the first source that is configured, and its name for errors. No request is sent yet.
    pub fn select_provider(&self, profile: Option<&Profile>) -> Result<(String, Provider<Credential>), String> {
        if let Some(provider) = self.get_environment_keys()?.or_else(|| self.get_environment_web_identity()) {
            return Ok(("the environment".to_owned(), provider));
        }
        if let Some(profile) = profile {
            let origin = format!("AWS profile '{}'", profile.name());
            let provider = self.resolve_profile(profile, &mut Vec::new());
            if let Some(provider) = provider.map_err(|cause| format!("{origin}: {cause}"))? {
                return Ok((origin, provider));
            }
        }
        if !self.environment.allows_instance_credentials() {
            return Err(match self.environment.get("AWS_PROFILE") {
                Some(name) => format!("no credentials: AWS profile '{name}' does not exist or has none"),
                None => {
                    describe_missing_credentials("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE", "AWS_")
                }
            });
        }
        let container_variables = ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];
        Ok(match container_variables.iter().any(|name| self.environment.get(name).is_some()) {
            true => ("the container".to_owned(), Arc::new(ECSCredentialProvider::new())),
            false => ("the instance".to_owned(), self.get_instance_provider()),
        })
    }

    fn get_environment_keys(&self) -> Result<Option<Provider<Credential>>, String> {
        let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
        read_static_keys(names, |name| self.environment.get(name))
    }

    fn get_environment_web_identity(&self) -> Option<Provider<Credential>> {
        let get = |name| self.environment.get(name);
        let endpoint = get("AWS_ENDPOINT_URL_STS").map(str::to_owned);
        // AWS_ENDPOINT_URL does not apply, since `object_store` defines it as the endpoint of S3 alone.
        let endpoint = endpoint.unwrap_or_else(|| format!("https://sts.{}.amazonaws.com", self.region));
        let (role_arn, token_file) = get("AWS_ROLE_ARN").zip(get("AWS_WEB_IDENTITY_TOKEN_FILE"))?;
        let provider = self.create_web_identity(role_arn, token_file, get("AWS_ROLE_SESSION_NAME"));
        Some(Arc::new(provider.with_sts_endpoint(endpoint)))
    }

    fn create_web_identity(
        &self,
        role_arn: &str,
        token_file: &str,
        session_name: Option<&str>,
    ) -> AssumeRoleWithWebIdentityCredentialProvider {
        AssumeRoleWithWebIdentityCredentialProvider::with_config(role_arn.to_owned(), token_file.into())
            .with_role_session_name(session_name.unwrap_or(DEFAULT_SESSION_NAME).to_owned())
            .with_region(self.region.to_owned())
            .with_regional_sts_endpoint()
    }

    fn get_instance_provider(&self) -> Provider<Credential> {
        let provider = IMDSv2CredentialProvider::new();
        let has_fallback = is_true(self.environment.get("AWS_IMDSV1_FALLBACK"));
        Arc::new(if has_fallback { provider.with_imdsv1_fallback() } else { provider })
    }

    /// `roles` has the names of the role profiles whose source is `profile`, directly or not.
    fn resolve_profile(
        &self,
        profile: &Profile,
        roles: &mut Vec<String>,
    ) -> Result<Option<Provider<Credential>>, String> {
        let names = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
        let static_keys = read_static_keys(names, |name| profile.get(name))?;
        // In a source profile, keys take precedence over a role. So a profile can be its own source.
        if let Some(role_arn) = profile.get("role_arn").filter(|_| roles.is_empty() || static_keys.is_none()) {
            return self.resolve_role(profile, role_arn, roles).map(Some);
        }
        if profile.get("sso_role_name").or(profile.get("sso_account_id")).is_some() {
            let mut provider = SSOCredentialProvider::new().with_profile(profile.name());
            if let Some(endpoint) = self.environment.get("AWS_ENDPOINT_URL_SSO") {
                provider = provider.with_endpoint(format!("{}/federation/credentials", endpoint.trim_end_matches('/')));
            }
            return Ok(Some(Arc::new(provider)));
        }
        let create_process = |command| Arc::new(ProcessCredentialProvider::new().with_command(command)) as _;
        Ok(static_keys.or_else(|| profile.get("credential_process").map(create_process)))
    }

    fn resolve_role(
        &self,
        profile: &Profile,
        role_arn: &str,
        roles: &mut Vec<String>,
    ) -> Result<Provider<Credential>, String> {
        if let Some(token_file) = profile.get("web_identity_token_file") {
            return Ok(Arc::new(self.create_web_identity(role_arn, token_file, profile.get("role_session_name"))));
        } else if profile.get("mfa_serial").is_some() {
            return Err("mfa_serial is not supported; set the output of `aws configure export-credentials`".into());
        } else if roles.iter().any(|name| name == profile.name()) {
            return Err(format!("source_profile '{}' is part of a cycle", profile.name()));
        }
        roles.push(profile.name().to_owned());
        let source = match (profile.get("source_profile"), profile.get("credential_source")) {
            (Some(name), None) => {
                let source = load_profile(&SharedConfig::new().with_profile(name), self.environment)?;
                let provider = self.resolve_profile(&source, roles)?;
                provider.ok_or_else(|| format!("source_profile '{name}' does not exist or has no credentials"))?
            }
            (None, Some(name)) => self.resolve_credential_source(name)?,
            _ => return Err("role_arn needs either source_profile or credential_source".into()),
        };
        let duration_seconds = profile.get("duration_seconds").map(str::parse).transpose();
        Ok(Arc::new(AssumedRole {
            source,
            role_arn: role_arn.to_owned(),
            region: self.region.to_owned(),
            session_name: profile.get("role_session_name").unwrap_or(DEFAULT_SESSION_NAME).to_owned(),
            external_id: profile.get("external_id").map(str::to_owned),
            duration_seconds: duration_seconds.map_err(|cause| format!("invalid duration_seconds: {cause}"))?,
        }))
    }

    fn resolve_credential_source(&self, name: &str) -> Result<Provider<Credential>, String> {
        match name {
            "Environment" => self.get_environment_keys()?.ok_or_else(|| "AWS_ACCESS_KEY_ID is not set".into()),
            "Ec2InstanceMetadata" | "EcsContainer" if !self.environment.allows_instance_credentials() => Err(format!(
                "credential_source {name} is a metadata service; set {INSTANCE_CREDENTIALS}=true to allow it"
            )),
            "Ec2InstanceMetadata" => Ok(self.get_instance_provider()),
            "EcsContainer" => Ok(Arc::new(ECSCredentialProvider::new())),
            _ => Err(format!("unknown credential_source '{name}'")),
        }
    }
}

/// `names` are the settings for the key id, the secret key and the session token.
fn read_static_keys<'a>(
    names: [&str; 3],
    get_setting: impl Fn(&str) -> Option<&'a str>,
) -> Result<Option<Provider<Credential>>, String> {
    match names.map(get_setting) {
        [Some(key_id), Some(secret_key), token] => {
            Ok(Some(Arc::new(create_static_provider(key_id, secret_key, token))))
        }
        [None, None, _] => Ok(None),
        _ => Err(format!("{} and {} must be set together", names[0], names[1])),
    }
}

fn create_static_provider(key_id: &str, secret_key: &str, token: Option<&str>) -> StaticCredentialProvider {
    let provider = StaticCredentialProvider::new(key_id, secret_key);
    token.into_iter().fold(provider, StaticCredentialProvider::with_session_token)
}

/// Loads the source's credentials itself, because [`AssumeRoleCredentialProvider`] would hide their error.
#[derive(Debug)]
struct AssumedRole {
    source: Provider<Credential>,
    role_arn: String,
    region: String,
    session_name: String,
    external_id: Option<String>,
    duration_seconds: Option<u32>,
}

impl ProvideCredential for AssumedRole {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> reqsign::Result<Option<Credential>> {
        let Some(source) = self.source.provide_credential(context).await? else {
            return Ok(None);
        };
        let keys =
            create_static_provider(&source.access_key_id, &source.secret_access_key, source.session_token.as_deref());
        let signer = Signer::new(context.clone(), keys, RequestSigner::new("sts", &self.region));
        let mut role = AssumeRoleCredentialProvider::new(self.role_arn.clone(), signer)
            .with_role_session_name(self.session_name.clone())
            .with_region(self.region.clone())
            .with_regional_sts_endpoint();
        if let Some(external_id) = &self.external_id {
            role = role.with_external_id(external_id.clone());
        }
        if let Some(seconds) = self.duration_seconds {
            role = role.with_duration_seconds(seconds);
        }
        role.provide_credential(context).await
    }
}
