//! One look at the lake: wait until it is at rest, commit, and compare.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tokio::sync::mpsc::Receiver;

use super::results::{self, Failure, WatchResult};
use super::status::{COVERAGE, Coverage, Status};
use crate::diff::Operation;
use crate::error::{error_message, input_error};
use crate::history::{
    Commit, Comparer, Failures, Lenience, changed_tables, find_baseline, heads, open_readable_tables, stream_ancestors,
    table_of,
};
use crate::lake::archive::{Archive, Home, Id, Put, Version};
use crate::lake::{Listing, Omission};
use crate::report;

/// A table that has not come to rest after so many waits no longer holds up the others.
const MAX_WAITS: usize = 10;
const STILL_CHANGING: &str = "its files keep changing";

pub(super) struct Looker {
    ctx: SessionContext,
    home: Home,
    settle: Duration,
    status: Arc<Status>,
    last: Option<WatchResult>,
    /// The lake as the last look left it, if that went well.
    seen: Option<Listing>,
    announced: BTreeSet<String>,
    /// That of the last version that was compared.
    coverage: Coverage,
}

impl Looker {
    pub async fn new(ctx: &SessionContext, home: Home, settle: Duration, status: Arc<Status>) -> Result<Self> {
        let last = Self::last_result(&home).await?;
        let coverage = home.archive.read(COVERAGE).await.unwrap_or_else(|error| {
            Archive::warn(&error, "it is written again with the next version");
            None
        });
        let coverage = coverage.unwrap_or_default();
        Ok(Self { ctx: ctx.clone(), home, settle, status, last, seen: None, announced: BTreeSet::new(), coverage })
    }

    async fn last_result(home: &Home) -> Result<Option<WatchResult>> {
        let last = home.archive.numbers(results::FOLDER).await?.pop();
        Ok(results::read_all(&home.archive, Vec::from_iter(last)).await?.pop())
    }

    /// That of the last result.
    pub fn sequence(&self) -> u64 {
        self.last.as_ref().map_or(0, |last| last.sequence)
    }

    /// Returns what the last result has as not covered.
    pub fn get_failures(&self) -> &[Failure] {
        self.last.as_ref().map_or(&[], |last| &last.failures)
    }

    /// Whether some table was left out.
    pub fn is_waiting(&self) -> bool {
        self.seen.is_none()
    }

    /// A failure is also shown on the page, and told as a result.
    pub async fn look(&mut self, messages: &mut Receiver<String>, announced: Vec<String>) -> Result<()> {
        let started = Utc::now();
        let outcome = self.try_look(messages, announced).await;
        let failure = outcome.as_ref().err().map(|error| Failure::new(None, &error_message(error)));
        self.status.looked(started, failure.as_ref().map(|failure| failure.cause.clone()));
        if let Some(failure) = failure {
            self.seen = None;
            if let Err(error) = self.tell_failures(vec![failure]).await {
                self.status.fail(&error_message(&error));
            }
        }
        outcome
    }

    async fn try_look(&mut self, messages: &mut Receiver<String>, mut announced: Vec<String>) -> Result<()> {
        // A checkout into the lake changes its line of versions.
        self.home = Home::of(&self.ctx, &self.home.lake).await?;
        let mut lenience = self.at_rest().await?;
        announced.extend(std::iter::from_fn(|| messages.try_recv().ok()));
        self.note(&lenience.listing, announced);
        if self.last.is_none() {
            // Versions that were committed before the first look are the baseline, if they can be read.
            if let Err(error) = self.catch_up(&[]).await {
                Archive::warn(&error, "the watch starts with the next version");
            }
        }
        let is_same = self.seen.as_ref().is_some_and(|seen| is_same(seen, &lenience.listing));
        if !is_same {
            let commit = Commit { only_if_changed: true, ..Commit::new(&self.home.lake, "Seen by the watch") };
            commit.run_leniently(&self.ctx, &mut lenience).await?;
        }
        let Lenience { listing, failures, .. } = lenience;
        let is_committed = failures.is_empty();
        let failures = failures.into_iter().map(|(table, cause)| Failure::new(Some(table), &cause)).collect_vec();
        let failures = add_omissions(&failures, &listing.list_omissions());
        self.catch_up(&failures).await?;
        self.seen = is_committed.then_some(listing);
        self.tell_failures(add_omissions(&failures, &self.coverage.omissions)).await
    }

    async fn at_rest(&self) -> Result<Lenience> {
        let list = async || {
            Ok::<_, datafusion::common::DataFusionError>((Utc::now(), Listing::of(&self.ctx, &self.home.lake).await?))
        };
        let ((mut time, mut listing), mut restless) = (list().await?, Vec::new());
        for _ in 0..MAX_WAITS {
            if self.seen.as_ref().is_some_and(|seen| is_same(seen, &listing)) {
                restless.clear();
                break;
            }
            tokio::time::sleep(self.settle).await;
            let before;
            (before, (time, listing)) = (listing, list().await?);
            restless = before.differences(&listing);
            if restless.is_empty() {
                break;
            }
        }
        let failures: Failures =
            restless.iter().map(|path| (table_of(&listing, path).to_owned(), STILL_CHANGING.to_owned())).collect();
        Ok(Lenience { listing, time, failures })
    }

    /// Only the names of tables are kept, as a message could hold anything.
    fn note(&mut self, listing: &Listing, announced: Vec<String>) {
        let tables: BTreeSet<&str> = listing.files.iter().map(|file| table_of(listing, &file.relative)).collect();
        for name in announced {
            match tables.iter().find(|table| table.eq_ignore_ascii_case(table_of(listing, &name))) {
                Some(&table) => drop(self.announced.insert(table.to_owned())),
                None => self.status.fail("a message named no table of the lake"),
            }
        }
    }

    /// Gives each version since the last result a result, whoever committed it.
    ///
    /// A version whose comparison fails gets none. The next is then compared with the last one that has a result,
    /// so that no change is lost.
    async fn catch_up(&mut self, failures: &[Failure]) -> Result<()> {
        let archive = self.home.archive.clone();
        let mut line = heads(&self.home, archive.latest().await?).await?.into_iter().take(1).collect_vec();
        let told = self.get_reported_version();
        while let Some(told) = told
            && let Some(&parent) = line
                .last()
                .and_then(|last| last.parents.first().filter(|&&parent| parent > told && parent < last.number))
        {
            line.push(archive.version(parent).await?);
        }
        let (mut failed_version, mut outcome) = (None, Ok(()));
        for version in line.into_iter().rev().filter(|version| Some(version.number) != told) {
            let mut result = self.compare(self.get_reported_version(), &version, failures).await;
            if let (Err(error), Some(parent)) = (&result, failed_version) {
                // The version that has a result may be the damaged one, which would block all later comparisons.
                let cause = format!("the changes up to version {parent} were not compared: {}", error_message(error));
                let failures = [failures, &[Failure::new(None, &cause)]].concat();
                result = self.compare(Some(parent), &version, &failures).await.or(result);
            }
            (failed_version, outcome) = match result {
                Ok(result) => (None, Ok(self.tell(result).await?)),
                Err(error) => (Some(version.number), Err(error)),
            };
        }
        outcome
    }

    fn get_reported_version(&self) -> Option<u64> {
        self.last.as_ref().and_then(|last| last.to_version)
    }

    /// Compares `version` with `from_version`, and writes the report and the coverage.
    async fn compare(
        &mut self,
        from_version: Option<u64>,
        version: &Version,
        failures: &[Failure],
    ) -> Result<WatchResult> {
        let (home, mut result) = (&self.home, self.next_result(Vec::new()));
        let (archive, new) = (&home.archive, home.listing(version).await?);
        let comparer = Comparer::new(&self.ctx, archive);
        let coverage = match from_version {
            None => self.coverage.advance(version.number, &open_readable_tables(&comparer.ctx, new).await?, None),
            Some(from_version) => {
                let from = archive.version(from_version).await?;
                let old = home.listing(&from).await?;
                result.changed_tables = changed_tables(&new, old.contents(), new.contents());
                let (mut analysis, mut lake) = comparer.analyse([old.clone(), new.clone()]).await?;
                let earlier_versions = || {
                    stream_ancestors(archive, &from)
                        .and_then(|version| async move { home.listing(&version).await })
                        .boxed()
                };
                if let Some(baseline) =
                    find_baseline(&comparer.ctx, &analysis.diff, [&old, &new], earlier_versions).await?
                {
                    (analysis, lake) = comparer.analyse([baseline, new]).await?;
                }
                let page = report::html(&analysis).await?;
                archive.put(&results::report_name(result.sequence), page.into(), Put::Replace).await?;
                comparer.tidy().await;
                // The others are failures, which last until the table is covered.
                let omissions =
                    analysis.diff.omissions.iter().filter(|omission| !(omission.in_new && omission.fails_gate));
                result.operations =
                    analysis.diff.operations.iter().cloned().chain(omissions.map(Operation::from)).collect();
                result.breaking = result.operations.iter().any(|operation| operation.breaking);
                self.coverage.advance(version.number, &lake, Some(&analysis))
            }
        };
        archive.write(COVERAGE, &coverage, Put::Replace).await?;
        let failures = add_omissions(failures, &coverage.omissions);
        self.coverage = coverage;
        Ok(WatchResult { from_version, to_version: Some(version.number), failures, ..result })
    }

    fn next_result(&self, failures: Vec<Failure>) -> WatchResult {
        let (sequence, time) = (self.sequence() + 1, Utc::now());
        WatchResult {
            id: Id::of(format!("{} {sequence} {time}", self.home.archive.address())).to_string(),
            sequence,
            lake: self.home.lake.clone(),
            time,
            from_version: None,
            to_version: self.get_reported_version(),
            changed_tables: Vec::new(),
            announced_tables: self.announced.iter().cloned().collect(),
            breaking: false,
            operations: Vec::new(),
            failures,
        }
    }

    /// A failure is told when it starts and when it ends, and not at every look.
    async fn tell_failures(&mut self, failures: Vec<Failure>) -> Result<()> {
        if self.get_failures() == failures { Ok(()) } else { self.tell(self.next_result(failures)).await }
    }

    async fn tell(&mut self, result: WatchResult) -> Result<()> {
        let is_new = |failure: &&Failure| self.last.as_ref().is_none_or(|last| !last.failures.contains(failure));
        for Failure { table, cause } in result.failures.iter().filter(is_new) {
            self.status
                .fail(&table.iter().map(|table| format!("{table} is not covered")).chain([cause.clone()]).join(": "));
        }
        if !self.home.archive.write(&results::name(result.sequence), &result, Put::Create).await? {
            self.last = Self::last_result(&self.home).await?;
            return Err(input_error(&self.home.archive.shown, "another process is watching this lake"));
        }
        self.announced.clear();
        self.last = Some(result);
        Ok(())
    }
}

fn is_same(a: &Listing, b: &Listing) -> bool {
    a.refused == b.refused && a.passed_over == b.passed_over && a.differences(b).is_empty()
}

/// Returns `failures`, and one more for each other table that has an omission which fails the gate.
fn add_omissions(failures: &[Failure], omissions: &[Omission]) -> Vec<Failure> {
    let omissions = omissions.iter().filter(|omission| omission.fails_gate);
    let added = omissions.map(|omission| Failure::new(Some(omission.table.clone()), &omission.description));
    failures.iter().cloned().chain(added).unique_by(|failure| failure.table.clone()).collect()
}
