//! The encoding of what passes between the stages of one run. Only caches store it.

use datafusion::common::{Result, exec_datafusion_err};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_vec(value).map_err(|error| exec_datafusion_err!("cannot encode a stage's data: {error}"))
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| {
        exec_datafusion_err!("cannot decode a stage's data; do all nodes run the same lakediff? ({error})")
    })
}
