//! Opens `s3://`, `gs://` and `az://` URLs with the user's credentials and settings.

mod aws_credentials;
mod azure;
mod conditional_put;
mod credentials;
mod environment;
mod google;
mod keys;
mod region;
mod s3;
mod transport;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry, ObjectStoreUrl};
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::ObjectStore;
use object_store::path::Path;
use url::Url;

pub(super) use self::conditional_put::check_conditional_put;
use self::environment::Environment;
pub(super) use self::keys::{parse_key, unescape_key};
pub(super) use crate::error::describe_store_error as describe;
use crate::error::{error_message, input_error};

/// Lets DataFusion's own statements, such as `COPY`, reach the same stores as lakes do.
#[derive(Debug, Default)]
pub(crate) struct Stores(DefaultObjectStoreRegistry);

impl ObjectStoreRegistry for Stores {
    fn register_store(&self, url: &Url, store: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        self.0.register_store(&get_registry_key(url), store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        open(&self.0, url)
    }
}

/// The file or folder that a path or a `file://` URL names.
pub(crate) fn local(path: &str) -> PathBuf {
    let url = Url::parse(path).ok().filter(|_| path.starts_with("file://"));
    url.and_then(|url| url.to_file_path().ok()).unwrap_or_else(|| path.into())
}

pub(super) type Remote = (ObjectStoreUrl, Arc<dyn ObjectStore>, Path);

/// `None` for a local path. The key is taken as it is typed, with no escapes, as the stores' own tools take it.
pub(super) fn remote(runtime: &RuntimeEnv, path: &str) -> Result<Option<Remote>> {
    let Some((scheme, rest)) = path.split_once("://").filter(|(scheme, _)| *scheme != "file") else {
        return Ok(None);
    };
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    // A secret key may contain `/`, so the `@` can come after the first one.
    let has_password = rest.contains('@') && bucket.split('@').take(1).any(|user| user.contains(':'));
    let has_sas_token = rest.split_once('?').is_some_and(|(_, query)| query.contains("sig="));
    if has_password || has_sas_token {
        return Err(input_error(&format!("{scheme}://…"), "credentials belong in the environment, not in the URL"));
    }
    let url = ObjectStoreUrl::parse(format!("{scheme}://{bucket}")).map_err(|_| input_error(path, "is not a URL"))?;
    let store = open(&*runtime.object_store_registry, url.as_ref());
    let store = store.map_err(|error| input_error(path, error_message(&error)))?;
    Ok(Some((url, store, parse_key(key.trim_matches('/')).map_err(|cause| input_error(path, cause))?)))
}

/// Returns the store that `registry` has for `url`. If there is none, builds one and registers it.
pub(super) fn open(registry: &dyn ObjectStoreRegistry, url: &Url) -> Result<Arc<dyn ObjectStore>> {
    let key = get_registry_key(url);
    let registered = registry.get_store(url).ok().filter(|store| !azure::is_other_container(store, url));
    registered.map_or_else(|| registry.get_store(&key), Ok).or_else(|_| {
        let store = build_store(url).map_err(|cause| DataFusionError::External(cause.into()))?;
        registry.register_store(&key, Arc::clone(&store));
        Ok(store)
    })
}

/// DataFusion's registry ignores a URL's user name, which in `abfss://CONTAINER@ACCOUNT…` selects the container.
/// The key has it in the host name.
fn get_registry_key(url: &Url) -> Cow<'_, Url> {
    let mut key = Cow::Borrowed(url);
    if let Some(host) = url.host_str().filter(|_| !url.username().is_empty()) {
        key.to_mut().set_host(Some(&format!("{}.{host}", url.username()))).ok();
    }
    key
}

fn build_store(url: &Url) -> Result<Arc<dyn ObjectStore>, String> {
    let environment = Environment::load();
    Ok(match url.scheme() {
        "s3" | "s3a" => Arc::new(s3::build_store(url, environment)?),
        "gs" => Arc::new(google::build_store(url, &environment)?),
        "az" | "azure" | "abfs" | "abfss" => Arc::new(azure::build_store(url, &environment)?),
        other => {
            return Err(format!("{other}:// is not an object store that lakediff knows; try s3://, gs:// or az://"));
        }
    })
}
