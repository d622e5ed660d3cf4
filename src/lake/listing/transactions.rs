//! Finds the data files that a writer's commit log does not count as part of their table.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::Deserialize;

use super::{CONCURRENT_REQUESTS, Entry, split_file_name};
use crate::lake::stores;

const STARTED_PREFIX: &str = "_started_";
const COMMITTED_PREFIX: &str = "_committed_";
const STREAMING_LOG: &str = "_spark_metadata/";

/// The file names in a `_committed_<transaction>` marker of Databricks.
#[derive(Deserialize)]
struct CommitMarker {
    added: HashSet<String>,
    #[serde(default)]
    removed: Vec<String>,
}

/// One line of the log of Spark's streaming file sink.
#[derive(Deserialize)]
struct SinkRecord {
    path: String,
}

/// The result of reading the commit logs of a listing.
#[derive(Default)]
pub(super) struct Transactions {
    /// The files of unfinished or failed jobs, and those that a later job replaced.
    pub excluded_files: HashSet<String>,
    /// The log files that cannot be read, each with the cause.
    pub unreadable_logs: Vec<(String, String)>,
}

impl Transactions {
    /// `entries` must be in order of path. Nothing is requested unless they include a commit log.
    pub async fn read(store: &dyn ObjectStore, entries: &[Entry]) -> Self {
        let mut transactions = Self::default();
        transactions.apply_commit_markers(store, entries).await;
        let logs = entries.iter().filter_map(|entry| {
            let (directory, _) = split_file_name(&entry.relative);
            Some((directory.strip_suffix(STREAMING_LOG)?, entry))
        });
        for (directory, log) in logs.into_group_map() {
            match read_streaming_log(store, log).await {
                Ok(committed) => {
                    let paths = entries.iter().map(|entry| &entry.relative).filter(|path| path.starts_with(directory));
                    let is_uncommitted = |path: &&String| !committed.contains(split_file_name(path).1);
                    transactions.excluded_files.extend(paths.filter(is_uncommitted).cloned());
                }
                Err(cause) => transactions.unreadable_logs.push((format!("{directory}{STREAMING_LOG}"), cause)),
            }
        }
        transactions
    }

    /// Databricks writes `_started_<id>` and then `_committed_<id>` beside the parts that have `-tid-<id>-` in their name.
    async fn apply_commit_markers(&mut self, store: &dyn ObjectStore, entries: &[Entry]) {
        let list_markers = |prefix: &'static str| {
            entries.iter().filter_map(move |entry| {
                let (directory, name) = split_file_name(&entry.relative);
                Some(((directory, name.strip_prefix(prefix)?), entry))
            })
        };
        // The files that each transaction added to a directory: none, until it commits.
        let mut added: HashMap<_, _> = list_markers(STARTED_PREFIX).map(|(key, _)| (key, HashSet::new())).collect();
        let (keys, markers): (Vec<_>, Vec<_>) = list_markers(COMMITTED_PREFIX).unzip();
        let requests = markers.iter().map(|entry| read_text(store, entry)).collect_vec();
        let texts: Vec<_> = stream::iter(requests).buffered(CONCURRENT_REQUESTS).collect().await;
        for ((key @ (directory, _), entry), text) in keys.into_iter().zip(markers).zip(texts) {
            match text.and_then(|text| parse_record::<CommitMarker>(&text)) {
                Ok(marker) => {
                    self.excluded_files.extend(marker.removed.iter().map(|name| format!("{directory}{name}")));
                    added.insert(key, marker.added);
                }
                Err(cause) => self.unreadable_logs.push((entry.relative.clone(), cause)),
            }
        }
        if added.is_empty() {
            return;
        }
        for Entry { relative, .. } in entries {
            let (directory, name) = split_file_name(relative);
            let transaction = name.split_once("-tid-").and_then(|(_, rest)| rest.split(['-', '.']).next());
            if transaction.and_then(|id| added.get(&(directory, id))).is_some_and(|names| !names.contains(name)) {
                self.excluded_files.insert(relative.clone());
            }
        }
    }
}

/// Returns the names of the committed files. A batch `N.compact` repeats all batches before it.
async fn read_streaming_log(store: &dyn ObjectStore, log: Vec<&Entry>) -> Result<HashSet<String>, String> {
    let batches = log.into_iter().filter_map(|entry| {
        let (_, name) = split_file_name(&entry.relative);
        Some((name.trim_end_matches(".compact").parse::<u64>().ok()?, name.ends_with(".compact"), entry))
    });
    let batches = batches.collect_vec();
    let first_batch = batches.iter().filter(|(_, is_compact, _)| *is_compact).map(|(batch, ..)| *batch).max();
    let current = batches.iter().filter(|(batch, ..)| Some(*batch) >= first_batch);
    let requests = current.map(|(.., entry)| read_text(store, entry)).collect_vec();
    let texts: Vec<String> = stream::iter(requests).buffered(CONCURRENT_REQUESTS).try_collect().await?;
    // The first line is the log's version. Paths are absolute and the table may have moved, but names are unique.
    let records = texts.iter().flat_map(|text| text.lines().skip(1)).map(parse_record::<SinkRecord>);
    records.map_ok(|record| split_file_name(&record.path).1.to_owned()).collect()
}

async fn read_text(store: &dyn ObjectStore, entry: &Entry) -> Result<String, String> {
    let location = &entry.meta.as_ref()?.location;
    let bytes = async { store.get(location).await?.bytes().await }.await.map_err(|error| stores::describe(&error))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn parse_record<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    serde_json::from_str(text)
        .map_err(|error| format!("the commit log is malformed, so the committed files are not known: {error}"))
}
