//! Keeps what was worked out about files, for as long as they stay the same.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::seal::FORMAT;
use super::{Archive, Id, Put};
use crate::error::error_message;
use crate::wire;

const TABLES: &str = "cache/tables";
const COMPARISONS: &str = "cache/comparisons";
const CHECKSUM_BYTES: usize = size_of::<u128>();

/// The cache in a store. An entry that is missing, damaged or of another release is worked out again.
#[derive(Debug)]
pub(crate) struct Memo {
    archive: Archive,
    /// The tables and files that were asked about since the last comparison began.
    used: Mutex<HashSet<Id>>,
}

impl Memo {
    /// A session like `ctx` whose stages use the cache of `archive`.
    pub fn attach(ctx: &SessionContext, archive: &Archive) -> (SessionContext, Arc<Self>) {
        let memo = Arc::new(Self { archive: archive.clone(), used: Mutex::default() });
        let config =
            ctx.copied_config().with_extension(Arc::clone(&memo)).with_create_default_catalog_and_schema(false);
        let state = SessionStateBuilder::new_from_existing(ctx.state()).with_session_id(ctx.session_id());
        (SessionContext::new_with_state(state.with_config(config).build()), memo)
    }

    pub fn of(ctx: &SessionContext) -> Option<Arc<Self>> {
        ctx.state_ref().read().config().get_extension()
    }

    /// The name of the answer to a question about a table or a file.
    pub fn about(&self, subject: Id, question: &str) -> String {
        self.used().insert(subject);
        format!("{TABLES}/{subject}-{}", of_this_release(question))
    }

    /// The name of a finished comparison.
    pub fn comparison(question: &str) -> String {
        format!("{COMPARISONS}/{}", of_this_release(question))
    }

    pub async fn recall<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let bytes = self.archive.get(name).await.ok()??;
        let (checksum, answer) = bytes.split_first_chunk::<CHECKSUM_BYTES>()?;
        (u128::from_le_bytes(*checksum) == Id::of(answer).0).then(|| wire::decode(answer).ok())?
    }

    /// A lake may well be read-only, so a failure to write is none of the run.
    pub async fn keep<T: Serialize>(&self, name: &str, answer: &T) -> Result<()> {
        let answer = wire::encode(answer)?;
        let bytes = [&Id::of(&answer).0.to_le_bytes(), answer.as_slice()].concat();
        if let Err(error) = self.archive.put(name, bytes.into(), Put::Cache).await {
            log::info!("not cached: {}", error_message(&error));
        }
        Ok(())
    }

    pub fn begin_comparison(&self) {
        self.used().clear();
    }

    /// Forgets the tables and files that are not among these, and that the last comparison did not use.
    pub async fn keep_only(&self, subjects: Vec<Id>) {
        let used = self.used().clone();
        let kept: HashSet<String> = subjects.into_iter().chain(used).map(String::from).collect();
        for name in self.archive.names(TABLES).await.unwrap_or_default() {
            if name.split_once('-').is_some_and(|(subject, _)| !kept.contains(subject)) {
                self.archive.remove(&format!("{TABLES}/{name}")).await.ok();
            }
        }
    }

    fn used(&self) -> std::sync::MutexGuard<'_, HashSet<Id>> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn of_this_release(question: &str) -> Id {
    Id::of(format!("{} {FORMAT} {question}", env!("CARGO_PKG_VERSION")))
}
