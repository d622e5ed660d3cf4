//! JSON documents that carry their format version and their own checksum.

use std::fmt::{self, Display, Formatter};
use std::io;

use datafusion::common::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Id;

/// The version of the store's format that this release writes, and the newest that it reads.
pub(super) const FORMAT: u64 = 2;

pub(crate) enum Unsealed {
    Damaged,
    Newer(u64),
}

impl Display for Unsealed {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Damaged => f.write_str("is damaged: it does not match its checksum"),
            Self::Newer(format) => {
                write!(f, "has store format {format}, but this lakediff reads only up to format {FORMAT}; upgrade it")
            }
        }
    }
}

pub(super) fn close(document: &impl Serialize) -> Result<Vec<u8>> {
    Ok(envelope(FORMAT, &serde_json::to_vec(document).map_err(io::Error::from)?))
}

fn envelope(format: u64, body: &[u8]) -> Vec<u8> {
    [format!("{{\"format\":{format},\"checksum\":\"{}\",\"body\":", Id::of(body)).as_bytes(), body, b"}\n"].concat()
}

pub(super) fn open<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unsealed> {
    #[derive(Deserialize)]
    struct Head {
        format: u64,
    }
    let body = bytes.get(envelope(FORMAT, b"").len() - 2..bytes.len().saturating_sub(2));
    if let Some(body) = body.filter(|body| (1..=FORMAT).rev().any(|format| envelope(format, body) == bytes)) {
        return serde_json::from_slice(body).map_err(|_| Unsealed::Damaged);
    }
    match serde_json::from_slice(bytes) {
        Ok(Head { format }) if format > FORMAT => Err(Unsealed::Newer(format)),
        _ => Err(Unsealed::Damaged),
    }
}
