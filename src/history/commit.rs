//! Adds the present state of a lake to its store.
//!
//! The data goes first, under names that nothing refers to yet. One last write, which fails if its name is taken,
//! makes the version.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Timelike, Utc};
use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::Serialize;

use super::coverage::SchemaConflict;
use super::line::heads;
use super::sharing::Writer;
use super::unread::{find_incomplete_tables, have_same_omissions, list_unread_paths};
use crate::error::{InputError, error_message, input_error};
use crate::lake::archive::{Archive, Entry, FILES_AT_ONCE, Home, Id, Kind, MARKER, Marker, Put, Reference, Version};
use crate::lake::{DataFile, Lake, Listing, Selection, list_table_names, local_path, mask_partition_values, stem};
use crate::phrases::some_of;

/// A manifest ends after one in so many files, as their names decide, so that a change rewrites few of them.
const FILES_IN_MANIFEST: u128 = 32;
const MAX_MESSAGE_BYTES: usize = 1 << 16;

/// What to commit.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    /// A lake, or a folder into which a version was checked out.
    pub lake: String,
    /// What [`log`](super::log) will show.
    pub message: String,
    /// Make no version if the files have the content of the last one.
    pub only_if_changed: bool,
}

/// What a commit did.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Committed {
    /// The version that the lake now is.
    pub version: u64,
    /// Whether this commit made it.
    pub is_new: bool,
    /// The versions that it was made from.
    pub parents: Vec<u64>,
    /// The tables that differ from those of the first parent. A sub-folder counts as one.
    pub changed: Vec<String>,
    /// The size of the data that was written.
    pub stored_bytes: u64,
}

/// Why each of some tables was left as the last version has it.
pub(crate) type Failures = BTreeMap<String, String>;

/// A commit of what was listed, which leaves out the tables that have failed or that fail.
#[cfg(feature = "watch")]
pub(crate) struct Lenience {
    pub listing: Listing,
    /// Just before the listing.
    pub time: DateTime<Utc>,
    pub failures: Failures,
}

/// The top-level file or folder that a path belongs to. It is committed whole or not at all.
pub(crate) fn table_of<'a>(listing: &'a Listing, path: &'a str) -> &'a str {
    if listing.is_one_table { stem(&listing.name) } else { list_table_names(path).next().unwrap_or(path) }
}

impl Commit {
    /// It makes a version even if nothing has changed.
    pub fn new(lake: impl Into<String>, message: impl Into<String>) -> Self {
        Self { lake: lake.into(), message: message.into(), only_if_changed: false }
    }

    /// Reads the files that have changed, and stores what is new in them.
    pub async fn run(&self, ctx: &SessionContext) -> Result<Committed> {
        let (home, time) = (Home::of(ctx, &self.lake).await?, Utc::now());
        self.check(&home)?;
        let listing = Listing::of(ctx, &self.lake).await?.select(&Selection::default())?;
        let committed = self.commit(ctx, &home, &listing, time, None).await?;
        if !listing.passed_over.is_empty() {
            let files = some_of(listing.passed_over.iter().map(|file| listing.shown(file)), 1);
            log::warn!("not tables, and so not in the version: {files}");
        }
        Ok(committed)
    }

    #[cfg(feature = "watch")]
    pub(crate) async fn run_leniently(&self, ctx: &SessionContext, lenience: &mut Lenience) -> Result<Committed> {
        let Lenience { listing, time, failures } = lenience;
        for (path, cause) in &listing.refused {
            failures.entry(table_of(listing, path).to_owned()).or_insert(format!("{}: {cause}", listing.shown(path)));
        }
        if listing.refused.is_empty() {
            listing.clone().select(&Selection::default())?;
        }
        self.commit(ctx, &Home::of(ctx, &self.lake).await?, listing, *time, Some(failures)).await
    }

    async fn commit(
        &self,
        ctx: &SessionContext,
        home: &Home,
        listing: &Listing,
        time: DateTime<Utc>,
        mut failures: Option<&mut Failures>,
    ) -> Result<Committed> {
        home.prepare_write(ctx, listing).await?;
        let latest = home.archive.latest().await?;
        let parents = heads(home, latest).await?;
        let before = match parents.first() {
            Some(parent) => home.archive.entries(parent).await.unwrap_or_else(|error| {
                Archive::warn(&error, "the tables are stored afresh");
                Vec::new()
            }),
            None => Vec::new(),
        };
        if let Some(failures) = &mut failures {
            failures.extend(find_incomplete_tables(listing, &before));
        }
        let job = Job { ctx, listing, time, writer: Writer::new(ctx, &home.archive, before) };
        let entries = job.entries(failures.as_deref_mut()).await?;
        let passed_over = list_unread_paths(listing, failures.as_deref().unwrap_or(&Failures::new()));
        let previously_passed_over = parents.first().map_or(&[][..], |parent| &parent.passed_over);
        let [old, new] = [job.writer.before(), &entries]
            .map(|entries| entries.iter().map(|entry| (entry.path.as_str(), entry.identity())));
        let changed = changed_tables(listing, old, new);
        let is_unchanged = changed.is_empty() && have_same_omissions(previously_passed_over, &passed_over);
        let mut committed = Committed {
            version: parents.first().map_or(0, |parent| parent.number),
            is_new: !(self.only_if_changed && is_unchanged && parents.len() <= 1),
            parents: parents.first().map(|parent| parent.parents.clone()).unwrap_or_default(),
            changed,
            stored_bytes: job.writer.stored_bytes(),
        };
        if committed.is_new {
            let version = Version {
                number: latest + 1,
                parents: parents.iter().map(|parent| parent.number).collect(),
                time,
                message: self.message.clone(),
                checkout: home.checkout.as_ref().map(|checkout| checkout.id),
                is_one_table: listing.is_one_table,
                passed_over,
                manifests: write_manifests(&home.archive, &entries, parents.first()).await?,
            };
            Version { number: committed.version, parents: committed.parents, .. } = publish(home, version).await?;
        }
        Ok(committed)
    }

    pub(crate) fn check(&self, home: &Home) -> Result<()> {
        let real = |path: &std::path::Path| path.canonicalize().ok();
        let (lake, store) = (real(&local_path(&self.lake)), home.archive.address());
        let inside = match (&lake, home.archive.folder()) {
            (Some(lake), Some(store)) => store
                .ancestors()
                .find(|folder| real(folder).as_ref() == Some(lake))
                .and_then(|lake| store.strip_prefix(lake).ok()?.to_str()),
            _ => store
                .strip_prefix(self.lake.trim_end_matches('/'))
                .filter(|rest| rest.is_empty() || rest.starts_with('/')),
        };
        let cause = if Reference::parse(&self.lake).is_some() && !self.lake.contains("://") {
            "is a version already; check it out, and commit that folder"
        } else if self.message.len() > MAX_MESSAGE_BYTES {
            "the message is longer than 64 KiB"
        } else if inside.is_some() && lake.is_some_and(|lake| lake.is_file()) {
            "is one file, and has no room for its versions; name a store with --store"
        } else if inside.is_some_and(|rest| !rest.split('/').any(|name| name.starts_with('.'))) {
            "its store would be read as tables; put it elsewhere, or start its name with a dot"
        } else {
            return Ok(());
        };
        Err(input_error(&self.lake, cause))
    }
}

struct Job<'a> {
    ctx: &'a SessionContext,
    listing: &'a Listing,
    /// Just before the listing.
    time: DateTime<Utc>,
    writer: Arc<Writer>,
}

impl Job<'_> {
    fn table<'a>(&'a self, path: &'a str) -> &'a str {
        table_of(self.listing, path)
    }

    async fn entries(&self, mut failures: Option<&mut Failures>) -> Result<Vec<Entry>> {
        let before = self.writer.before().iter().into_group_map_by(|entry| self.table(&entry.path));
        let tables = self.listing.files.iter().into_group_map_by(|file| self.table(&file.relative));
        let is_held = |table: &str| failures.as_ref().is_some_and(|failures| failures.contains_key(table));
        // The largest go first, as nothing could run beside one that is left for last.
        let tables = (tables.into_iter().filter(|(table, _)| !is_held(table))).sorted_by_key(|(table, files)| {
            (std::cmp::Reverse(files.iter().map(|file| file.size).sum::<u64>()), *table)
        });
        let jobs = tables.map(|(table, files)| self.store(table, files, before.get(table).map_or(&[], Vec::as_slice)));
        let mut outcomes = stream::iter(jobs.collect_vec()).buffer_unordered(FILES_AT_ONCE);

        let (mut entries, mut was_read) = (Vec::new(), false);
        while let Some((table, outcome)) = outcomes.next().await {
            match (outcome, &mut failures) {
                (Ok((more, is_read)), _) => {
                    entries.extend(more);
                    was_read |= is_read;
                }
                (Err(error), Some(failures)) if self.is_about_the_lake(&error) => {
                    failures.insert(table.to_owned(), error_message(&error));
                }
                (Err(error), _) => return Err(error),
            }
        }
        for path in if was_read { self.changed_meanwhile().await? } else { Vec::new() } {
            let error = input_error(
                &self.listing.shown(&path),
                "changed during the commit; commit again when the lake is at rest",
            );
            let Some(failures) = &mut failures else { return Err(error) };
            failures.entry(self.table(&path).to_owned()).or_insert(error_message(&error));
        }
        let failed: BTreeSet<&str> = failures.iter().flat_map(|failures| failures.keys()).map(String::as_str).collect();
        entries.retain(|entry| !failed.contains(self.table(&entry.path)));
        entries.extend(failed.iter().filter_map(|table| before.get(table)).flatten().copied().cloned());
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    /// As opposed to its store, or the machine.
    fn is_about_the_lake(&self, error: &datafusion::common::DataFusionError) -> bool {
        InputError::of(error).is_some_and(|error| !error.path.starts_with(&self.writer.archive.shown))
    }

    /// A table's entries, and whether any file had to be read.
    async fn store<'t>(
        &self,
        table: &'t str,
        files: Vec<&DataFile>,
        before: &[&Entry],
    ) -> (&'t str, Result<(Vec<Entry>, bool)>) {
        let by_path: HashMap<&str, &Entry> = before.iter().map(|entry| (entry.path.as_str(), *entry)).collect();
        let known = |file: &DataFile| by_path.get(file.relative.as_str()).copied();
        let unchanged = |file: &DataFile| known(file).filter(|entry| entry.is_settled && entry.stamp == file.stamp());
        if let Some(same) = files.iter().map(|file| unchanged(file).cloned()).collect::<Option<Vec<_>>>() {
            return (table, Ok((same, false)));
        }
        let entry = async |(position, file): (usize, &DataFile)| match unchanged(file) {
            Some(entry) => Ok(entry.clone()),
            None => {
                // Writers name their parts anew each time.
                let likely = known(file).or(before.get(position).copied()).map(|entry| entry.path.clone());
                Arc::clone(&self.writer).store(file.clone(), likely, is_settled(file, self.time)).await
            }
        };
        let work = async {
            self.check_readable(&files).await?;
            let entries = files.iter().copied().enumerate().map(entry).collect_vec();
            stream::iter(entries).buffer_unordered(FILES_AT_ONCE).try_collect().await
        };
        (table, work.await.map(|entries| (entries, true)))
    }

    /// Parts whose types conflict are accepted: each can be stored, and the change is worth a version.
    async fn check_readable(&self, files: &[&DataFile]) -> Result<()> {
        let files = files.iter().copied().cloned().collect();
        let listing = Listing::new(&self.listing.path, files, self.listing.is_one_table);
        if let Err(error) = Lake::of(self.ctx, listing.clone()).await {
            let conflict = SchemaConflict::from_error(self.ctx, &listing, &error).await.ok_or(error)?;
            let description = mask_partition_values(&conflict.description);
            log::warn!("{description}; {} is committed, but cannot be read as one table", conflict.table);
        }
        Ok(())
    }

    async fn changed_meanwhile(&self) -> Result<Vec<String>> {
        Ok(self.listing.differences(&Listing::of(self.ctx, &self.listing.path).await?))
    }
}

/// Each side has the paths of its files, in order, with their identities.
pub(crate) fn changed_tables<'a>(
    listing: &Listing,
    old: impl Iterator<Item = (&'a str, u128)>,
    new: impl Iterator<Item = (&'a str, u128)>,
) -> Vec<String> {
    let unmatched = old.merge_join_by(new, Ord::cmp).filter(|pair| !pair.is_both());
    unmatched.map(|pair| table_of(listing, pair.into_left().0).to_owned()).sorted().dedup().collect()
}

/// Whether a later change to the file is sure to show in its time. A file system's clock moves in ticks.
fn is_settled(file: &DataFile, listed: DateTime<Utc>) -> bool {
    let tick = if file.modified.nanosecond() == 0 { TimeDelta::seconds(2) } else { TimeDelta::milliseconds(20) };
    file.modified + tick < listed || (!file.is_local() && file.tag.is_some())
}

async fn write_manifests(archive: &Archive, entries: &[Entry], parent: Option<&Version>) -> Result<Vec<Id>> {
    let ends = |entry: &Entry| entry.segments.len() > 1 || Id::of(&entry.path).0.is_multiple_of(FILES_IN_MANIFEST);
    let write = async |page: &[Entry]| {
        let bytes = serde_json::to_vec(page).map_err(io::Error::from)?;
        match Id::of(&bytes) {
            id if parent.is_some_and(|parent| parent.manifests.contains(&id)) => Ok(id),
            _ => archive.add_object(bytes.into(), Kind::Manifest).await,
        }
    };
    let pages = entries.chunk_by(|last, next| !ends(last) && next.segments.len() <= 1).map(write).collect_vec();
    stream::iter(pages).buffered(FILES_AT_ONCE).try_collect().await
}

/// Of two commits at once, the one that finds its number taken goes after the other.
async fn publish(home: &Home, mut version: Version) -> Result<Version> {
    while !home.archive.write(&Version::name(version.number), &version, Put::Create).await? {
        let latest = home.archive.latest().await?.max(version.number);
        version.parents = heads(home, latest).await?.iter().map(|parent| parent.number).collect();
        version.number = latest + 1;
    }
    if let Err(error) = home.archive.write(MARKER, &Marker { latest: version.number }, Put::Replace).await {
        Archive::warn(&error, "the version is committed all the same");
    }
    Ok(version)
}
