//! The environment variables that configure object stores.

use std::collections::BTreeMap;
use std::env;
use std::str::FromStr;

use object_store::{ClientConfigKey, ClientOptions};
use reqsign::StaticEnv;

use super::transport::DEFAULT_READ_TIMEOUT;

/// Allows requests to a cloud's metadata service, which has the credentials of the machine or container.
pub(super) const INSTANCE_CREDENTIALS: &str = "LAKEDIFF_INSTANCE_CREDENTIALS";

/// A snapshot of the non-empty variables: CI systems define a missing secret as the empty string.
/// It has no `Debug`, as it holds secrets.
pub(super) struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn load() -> Self {
        let variables =
            env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self(variables.filter(|(_, value)| !value.is_empty()).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Gives the variable `name` the value of `alias`, unless it has one.
    pub fn add_alias(&mut self, name: &str, alias: &str) {
        if let Some(value) = self.0.get(alias).cloned() {
            self.0.entry(name.to_owned()).or_insert(value);
        }
    }

    /// Returns the variables that start with `prefix` and whose lowercase name is an `object_store` option.
    pub fn get_options<K: FromStr>(&self, prefix: &str) -> impl Iterator<Item = (K, &str)> {
        let variables = self.0.iter().filter(move |(name, _)| name.starts_with(prefix));
        variables.filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, value.as_str())))
    }

    /// Returns the HTTP options, such as `AWS_PROXY_URL` for the prefix `AWS_`. By default a request has no
    /// deadline, and times out only when no byte arrives.
    pub fn get_client_options(&self, prefix: &str) -> ClientOptions {
        let defaults = ClientOptions::new().with_timeout_disabled().with_read_timeout(DEFAULT_READ_TIMEOUT);
        let parse_key = |name: &str| name.strip_prefix(prefix)?.to_ascii_lowercase().parse::<ClientConfigKey>().ok();
        let options = self.0.iter().filter_map(|(name, value)| Some((parse_key(name)?, value)));
        options.fold(defaults, |options, (key, value)| options.with_config(key, value))
    }

    pub fn allows_instance_credentials(&self) -> bool {
        is_true(self.get(INSTANCE_CREDENTIALS))
    }

    pub fn to_static_env(&self) -> StaticEnv {
        StaticEnv { home_dir: env::home_dir(), envs: self.0.clone().into_iter().collect() }
    }
}

/// Accepts the spellings that `object_store` does.
pub(super) fn is_true(value: Option<impl AsRef<str>>) -> bool {
    value.is_some_and(|text| ["1", "true", "on", "yes", "y"].contains(&text.as_ref().to_lowercase().as_str()))
}

/// `variables` names the usual way to give credentials to the store whose variables start with `prefix`.
pub(super) fn describe_missing_credentials(variables: &str, prefix: &str) -> String {
    format!(
        "no credentials: set {variables}, or {prefix}SKIP_SIGNATURE=true for public data, \
         or {INSTANCE_CREDENTIALS}=true for those of this machine"
    )
}
