//! Checks that a store refuses to create an object that exists, on which concurrent commits rely.

use object_store::path::Path;
use object_store::{Error, ObjectStore, PutMode, PutPayload};

use super::describe;

/// It stays in the store, so that later checks take one request.
const PROBE_NAME: &str = ".conditional-put-probe";
const REQUIREMENT: &str = "conditional writes (If-None-Match), without which concurrent commits would overwrite each \
                           other; use --store with a directory or another object store";

/// Creates an object under `prefix` until the store refuses. Some S3 servers ignore the condition.
pub(in crate::lake) async fn check_conditional_put(store: &dyn ObjectStore, prefix: &Path) -> Result<(), String> {
    let location = prefix.clone().join(PROBE_NAME);
    for _ in 0..2 {
        match store.put_opts(&location, PutPayload::from_static(b"\n"), PutMode::Create.into()).await {
            Ok(_) => {}
            Err(Error::AlreadyExists { .. }) => return Ok(()),
            Err(error) if is_not_implemented(&error) => {
                return Err(format!("the object store does not implement {REQUIREMENT}"));
            }
            Err(error) => return Err(describe(&error)),
        }
    }
    Err(format!("the object store ignores {REQUIREMENT}"))
}

/// `object_store` exposes the status of a response only in its message.
fn is_not_implemented(error: &Error) -> bool {
    matches!(error, Error::NotImplemented { .. } | Error::NotSupported { .. })
        || error.to_string().contains("501 Not Implemented")
}
