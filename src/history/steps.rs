//! Compares each version with the next.

use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::coverage::{find_baseline, open_comparable_tables};
use super::follow::follow;
use super::timeline::{Timeline, VersionsBy};
use crate::Options;
use crate::diff::{self, Analysis, Diff, Operation};
use crate::lake::archive::{Archive, Id, Memo};
use crate::lake::{Lake, Listing, Omission, OmissionKind};

/// Whose history to tell.
#[derive(Clone, Debug, Default)]
pub struct HistoryRequest {
    /// A path or a URL. `LAKE@3` ends the history at that commit.
    pub lake: String,
    /// `table.column` or `column`, which is followed through its renames and moves, in both directions.
    pub column: Option<String>,
    /// By default the first kind that the lake has.
    pub by: Option<VersionsBy>,
    /// A regular expression whose two groups are a table's name and its version.
    pub pattern: Option<String>,
    /// The partition keys that make a version. By default those with times, or else those with numbers.
    pub partition: Vec<String>,
    /// How many of the newest steps to report. By default all of them.
    pub last: Option<NonZeroUsize>,
}

/// The versions of a lake, which are not compared yet.
#[derive(Clone)]
pub struct History {
    ctx: SessionContext,
    timeline: Arc<Timeline>,
    column: Option<String>,
    last: Option<NonZeroUsize>,
}

/// What happened from one version to the next.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The number of a commit, the version in a name, or a partition.
    pub from_version: String,
    /// Likewise.
    pub to_version: String,
    /// The operations.
    pub diff: Diff,
}

impl HistoryRequest {
    /// Of all columns, by whichever versions the lake has.
    pub fn new(lake: impl Into<String>) -> Self {
        Self { lake: lake.into(), ..Self::default() }
    }

    /// Finds the versions, and reads no data.
    pub async fn open(&self, ctx: &SessionContext) -> Result<History> {
        Ok(History {
            ctx: ctx.clone(),
            timeline: Arc::new(Timeline::find(ctx, self).await?),
            column: self.column.clone(),
            last: self.last,
        })
    }
}

impl History {
    /// In order.
    pub fn versions(&self) -> &[String] {
        &self.timeline.labels
    }

    /// One for each version but the first. A lake's only version has a step to itself if it has omissions.
    pub async fn steps(&self) -> Result<Vec<Step>> {
        let (timeline, comparer) = (&self.timeline, Comparer::new(&self.ctx, &self.timeline.home.archive));
        let step_count = timeline.labels.len() - 1;
        let first_reported = self.last.map_or(0, |last| step_count.saturating_sub(last.get()));
        // A column is followed through all steps, as it may have been renamed before those that are reported.
        let first_compared = if self.column.is_some() { 0 } else { first_reported };
        let (mut steps, mut old) = (Vec::new(), timeline.listing(first_compared).await?);
        for (version, [from, to]) in timeline.labels.array_windows().enumerate().skip(first_compared) {
            log::info!("comparing version {from} with {to}");
            let new = timeline.listing(version + 1).await?;
            let mut diff = comparer.diff([old.clone(), new.clone()]).await?;
            let earlier_versions = || stream::iter((0..version).rev()).then(|index| timeline.listing(index)).boxed();
            if let Some(baseline) = find_baseline(&comparer.ctx, &diff, [&old, &new], earlier_versions).await? {
                diff = comparer.diff([baseline, new.clone()]).await?;
            }
            // The next step either compares such a table, or omits it again. An emptied table is a change of its own.
            for omission in diff.omissions.iter_mut().filter(|_| version + 1 < step_count) {
                omission.fails_gate &= !omission.in_new || omission.kind == OmissionKind::EmptyTable;
            }
            steps.push(Step { from_version: from.clone(), to_version: to.clone(), diff });
            old = new;
        }
        if let Some(column) = &self.column {
            follow(&comparer.ctx, timeline, column, &mut steps).await?;
        }
        steps.drain(..first_reported - first_compared);
        if let [only] = timeline.labels.as_slice() {
            let omissions = old.list_omissions();
            let diff = Diff { operations: Vec::new(), tables: 0, passed_over: Vec::new(), omissions };
            steps.extend((!diff.is_complete()).then(|| Step {
                from_version: only.clone(),
                to_version: only.clone(),
                diff,
            }));
        }
        comparer.tidy().await;
        Ok(steps)
    }
}

/// Makes comparisons, and keeps them and the sketches behind them in the store's cache.
pub(crate) struct Comparer {
    pub ctx: SessionContext,
    memo: Arc<Memo>,
    /// The newest version that was read.
    newest: std::sync::Mutex<Option<Lake>>,
}

/// A [`Diff`] with the fields that its public form leaves out.
type Kept = (Vec<(Operation, String)>, usize, Vec<String>, Vec<Omission>);

impl Comparer {
    pub fn new(ctx: &SessionContext, archive: &Archive) -> Self {
        let (ctx, memo) = Memo::attach(ctx, archive);
        Self { ctx, memo, newest: Default::default() }
    }

    fn name(&self, listings: &[Listing; 2]) -> String {
        let options = Options { store: None, tables_at_once: None, ..Options::of(&self.ctx.copied_config()) };
        let contents = listings.each_ref().map(|listing| {
            let files = listing.contents().collect_vec();
            let Listing { is_one_table, name, passed_over, omissions, .. } = listing;
            Id::of(format!("{:?} {files:?} {passed_over:?} {omissions:?}", is_one_table.then_some(name)))
        });
        Memo::comparison(&format!("{options:?} {contents:?}"))
    }

    async fn diff(&self, listings: [Listing; 2]) -> Result<Diff> {
        let Some((operations, tables, passed_over, omissions)) = self.memo.recall::<Kept>(&self.name(&listings)).await
        else {
            return Ok(self.analyse(listings).await?.0.diff);
        };
        let operations = operations.into_iter().map(|(operation, table)| Operation { table, ..operation }).collect();
        Ok(Diff { operations, tables, passed_over, omissions })
    }

    /// Also gives the newer version.
    pub async fn analyse(&self, listings: [Listing; 2]) -> Result<(Analysis, Lake)> {
        self.memo.begin_comparison();
        let name = self.name(&listings);
        let [old, new] = open_comparable_tables(&self.ctx, listings).await?;
        let analysis = diff::compare_lakes(&self.ctx, &old, &new).await?;
        let Diff { operations, tables, passed_over, omissions } = analysis.diff.clone();
        let operations = operations.into_iter().map(|operation| (operation.clone(), operation.table)).collect();
        self.memo.keep::<Kept>(&name, &(operations, tables, passed_over, omissions)).await?;
        *self.newest.lock().unwrap_or_else(std::sync::PoisonError::into_inner) = Some(new.clone());
        Ok((analysis, new))
    }

    /// Once versions are compared, only the sketches of the newest can be of use again.
    pub async fn tidy(&self) {
        let newest = self.newest.lock().unwrap_or_else(std::sync::PoisonError::into_inner).take();
        if let Some(Lake { tables, .. }) = newest {
            let files = tables.iter().flat_map(|table| table.files()).map(|file| Id(file.identity));
            self.memo.keep_only(files.chain(tables.iter().filter_map(|table| table.fingerprint())).collect()).await;
        }
    }
}
