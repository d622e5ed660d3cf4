//! What happened to the tables and columns between two versions of a lake.
//!
//! Similarity proposes, and rows decide. This file runs the steps in order.

mod agreement;
mod align;
mod columns;
mod compare;
mod conclude;
mod counterparts;
mod disclosure;
mod distribution;
mod explain;
mod glance;
mod hints;
mod labels;
mod lineage;
mod operation;
mod parts;
mod predicate;
mod regroup;
mod rule;
mod shortlist;
mod sql;
mod study;
mod tables;
mod trace;
mod types;
mod views;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use futures::TryFutureExt;
use itertools::Itertools;

use self::compare::{Comparison, EarlySamples, Namesakes};
pub(crate) use self::counterparts::{Counterpart, Successor, counterparts};
pub use self::explain::{Contest, Explanation, FilterCount, Rival, TableKey, Verdict};
use self::hints::Hints;
use self::lineage::Lineage;
pub use self::operation::{Basis, Equality, JoinKind, Op, Operation};
use self::study::{Journal, Study};
use crate::Options;
use crate::error::input_error;
use crate::lake::{FieldPath, Lake, Omission, OmissionKind, Purpose, Selection, Table, Twins};
use crate::planner::{Planner, Profile};

/// The most edits for each character of the longer key in a pattern join.
const PATTERN_DISTANCE: f64 = 0.4;
const PROFILING: &str = "profile and align the tables";

/// The result of comparing two lakes.
#[derive(Clone, Debug, PartialEq)]
pub struct Diff {
    /// By table, with the breaking ones first. The same input gives the same order.
    pub operations: Vec<Operation>,
    /// How many tables there are, counting once each that is in both lakes.
    pub tables: usize,
    /// The files of either lake that hold no data, such as documentation.
    pub passed_over: Vec<String>,
    /// What may hold data and was not compared. Those that fail the gate come first.
    pub omissions: Vec<Omission>,
}

impl Diff {
    /// How many of the operations could break a query.
    pub fn breaking(&self) -> usize {
        self.operations.iter().filter(|operation| operation.breaking).count()
    }

    /// Returns whether everything that may hold data was compared, or was excluded on request.
    pub fn is_complete(&self) -> bool {
        !self.omissions.iter().any(|omission| omission.fails_gate)
    }

    /// Returns the rows of `schema_diff`: the operations, and then the omissions that were not requested.
    pub fn to_rows(&self) -> Vec<Operation> {
        let omissions = self.omissions.iter().filter(|omission| !omission.is_requested());
        self.operations.iter().cloned().chain(omissions.map(Operation::from)).collect()
    }

    /// Returns the rows of a JSON report: the operations, and then the omissions but for excluded tables.
    pub fn to_report_rows(&self) -> Vec<Operation> {
        let omissions = self.omissions.iter().filter(|omission| !omission.is_excluded_table());
        self.operations.iter().cloned().chain(omissions.map(Operation::from)).collect()
    }
}

/// What to compare.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The name of a table that the session knows, or else a path or a URL.
    pub old: String,
    /// Likewise.
    pub new: String,
    /// Patterns such as `sales_*`. If there are any, other tables are not read.
    pub tables: Vec<String>,
    /// The path of a file that states or forbids matches, keys and joins.
    pub hints: Option<String>,
}

/// A diff, with what it takes to explain it and to undo it.
pub struct Analysis {
    /// The operations.
    pub diff: Diff,
    /// The old and the new lake, as they were named.
    pub lakes: [String; 2],
    study: Arc<Study>,
    outline: Outline,
    traced: Vec<Lineage>,
}

/// Compares two lakes. Each is the name of a table that `ctx` knows, or else a path or a URL.
pub async fn schema_diff(ctx: &SessionContext, old: &str, new: &str) -> Result<Diff> {
    Ok(Request::new(old, new).run(ctx).await?.diff)
}

/// Compares two lakes that are open already.
pub(crate) async fn compare_lakes(ctx: &SessionContext, old: &Lake, new: &Lake) -> Result<Analysis> {
    let (options, (hints, journal)) = (Options::of(&ctx.copied_config()), Default::default());
    options.check()?;
    analyse(Arc::new(Study { planner: Planner::new(ctx), options, hints, journal }), old, new).await
}

impl Request {
    /// All tables, and no hints.
    pub fn new(old: impl Into<String>, new: impl Into<String>) -> Self {
        Self { old: old.into(), new: new.into(), ..Self::default() }
    }

    /// Reads the lakes and compares them.
    pub async fn run(&self, ctx: &SessionContext) -> Result<Analysis> {
        let (options, selection, journal) =
            (Options::of(&ctx.copied_config()), Selection::new(&self.tables)?, Journal::default());
        options.check()?;
        log::info!("reading the schemas");
        let lakes = Lake::resolve_both(ctx, [&self.old, &self.new], &selection, Purpose::SchemaDiff);
        let [old, new] = journal.stage("read the schemas", lakes).await?;
        let read_hints = |path: &String| {
            Hints::parse(&std::fs::read_to_string(path).map_err(|cause| input_error(path, cause))?, path, &old, &new)
        };
        let hints = self.hints.as_ref().map(read_hints).transpose()?.unwrap_or_default();
        analyse(Arc::new(Study { planner: Planner::new(ctx), options, hints, journal }), &old, &new).await
    }
}

impl Analysis {
    /// How the conclusions were reached, and where none could be.
    pub fn explanation(&self) -> Explanation {
        explain::explain(self)
    }

    /// A script that creates the schema `old`, with a view for each old table over the new lake's tables.
    pub async fn views(&self) -> Result<String> {
        let script = self.study.journal.stage("write the views", views::script(self)).await?;
        Ok(crate::report::format_omissions(&self.diff.omissions, "-- ") + &script)
    }

    /// By old table, the views whose constants a report may contain.
    pub(crate) async fn public_views(&self) -> Result<HashMap<String, String>> {
        let views = views::views(self).await?.into_iter().filter(|view| view.is_public);
        Ok(views.map(|view| (view.table, view.sql)).collect())
    }

    /// Each table's old and new version. A table that was split or merged stands once.
    pub(crate) fn shapes(&self) -> Vec<[Option<Shape>; 2]> {
        let Outline { kept, dropped, added, identical, .. } = &self.outline;
        let of = |profile: &Arc<Profile>| Some(Shape::of(&profile.table, Some(profile.rows)));
        let pairs = (kept.iter().map(|table| [of(&table.old), of(&table.new)]))
            .chain(identical.iter().map(|(old, new)| [old, new].map(|table| Some(Shape::of(table, None)))))
            .chain(dropped.iter().map(|table| [of(table), None]))
            .chain(added.iter().map(|table| [None, of(table)]));
        let mut seen = HashSet::new();
        let mut first = |side, shape: Option<Shape>| shape.filter(|shape| seen.insert((side, shape.name.clone())));
        pairs.map(|[old, new]| [first(0, old), first(1, new)]).collect()
    }
}

/// The size of one version of a table.
pub(crate) struct Shape {
    pub name: String,
    /// Unknown if it was not read.
    pub rows: Option<u64>,
    pub columns: usize,
}

impl Shape {
    fn of(table: &Table, rows: Option<u64>) -> Self {
        Self { name: table.name.clone(), rows, columns: FieldPath::leaves(&table.provider.schema()).len() }
    }
}

async fn analyse(study: Arc<Study>, old: &Lake, new: &Lake) -> Result<Analysis> {
    let (is_one_table, journal) = (old.is_one_table && new.is_one_table, &study.journal);
    let mut outline = journal.stage(PROFILING, namesakes(&study, old, new, is_one_table)).await?;
    journal.stage("pair renamed, split and merged tables", pair_the_rest(&study, &mut outline)).await?;
    outline.dropped.iter().try_for_each(|dropped| new.check_readable(&dropped.table.name))?;
    outline.added.iter().try_for_each(|added| old.check_readable(&added.table.name))?;
    // A table whose files did not change matters only as a source of copies.
    if !outline.added.is_empty() || outline.kept.iter().any(|table| !table.without_source().is_empty()) {
        let identical = std::mem::take(&mut outline.identical);
        journal.stage(PROFILING, outline.compare(&study, identical, true)).await?;
    }
    outline.kept.sort_by(|a, b| a.old.table.name.cmp(&b.old.table.name));

    let traced = journal.stage("trace moves and copies", trace::trace(&study, &outline)).await?;
    for comparison in &mut outline.kept {
        comparison.confirm(&traced);
        let renames = distribution::renames(&study.hints, comparison, &traced);
        comparison.columns.successors.extend(renames);
    }
    let mut omissions = [old, new].map(Lake::list_omissions);
    for comparison in outline.kept.iter().filter(|comparison| comparison.is_blind()) {
        let (name, is_emptied) = (&comparison.new.table.name, comparison.new.columns.is_empty());
        let omission = Omission::new(OmissionKind::EmptyTable, name, "has no records, so its columns are not known");
        // A table that had no columns had no queries that could break.
        omissions[usize::from(is_emptied)].push(Omission { fails_gate: is_emptied, ..omission });
    }
    let diff = Diff {
        operations: conclude::operations(&study, &outline, &traced, is_one_table),
        tables: outline.kept.len() + outline.identical.len() + outline.dropped.len() + outline.added.len(),
        passed_over: old.list_dataless_files().chain(new.list_dataless_files()).sorted().dedup().collect(),
        omissions: Omission::merge_versions(omissions),
    };
    Ok(Analysis { diff, lakes: [old, new].map(|lake| lake.path.clone()), study, outline, traced })
}

/// The fate of each table, and of the columns that stayed in theirs.
struct Outline {
    kept: Vec<Comparison>,
    dropped: Vec<Arc<Profile>>,
    added: Vec<Arc<Profile>>,
    /// The tables that were not read, as both versions have the same files.
    identical: Vec<Versions>,
    /// By name, for the tables that may or may not be the same as their namesakes.
    early_samples: HashMap<String, EarlySamples>,
}

type Versions = (Arc<Table>, Arc<Table>);

impl Outline {
    async fn compare(&mut self, study: &Arc<Study>, pairs: Vec<Versions>, are_same: bool) -> Result<()> {
        let compare = |_, (old, new)| compare::namesakes(Arc::clone(study), old, new, are_same);
        for namesakes in study.planner.for_each(pairs, compare).await? {
            match namesakes {
                Namesakes::Same(comparison) => self.kept.push(*comparison),
                Namesakes::Doubtful(old, new, early) => {
                    self.early_samples.extend(early.map(|early| (old.table.name.clone(), *early)));
                    self.dropped.push(old);
                    self.added.push(new);
                }
            }
        }
        Ok(())
    }
    fn keep(&mut self, comparison: Comparison) {
        self.dropped.retain(|table| !Arc::ptr_eq(table, &comparison.old));
        self.added.retain(|table| !Arc::ptr_eq(table, &comparison.new));
        self.kept.push(comparison.without_needless_rows());
    }
}

/// Profiles every table, and compares those that kept their names.
async fn namesakes(study: &Arc<Study>, old: &Lake, new: &Lake, is_one_table: bool) -> Result<Outline> {
    let Study { planner, hints, .. } = &**study;
    let are_partners = |old: &Table, new: &Table| {
        is_one_table
            || hints.states_tables(&old.name, &new.name)
            || (old.name == new.name && hints.allows_tables(&old.name, &new.name))
    };
    let (mut pairs, mut dropped, mut added) = (Vec::new(), Vec::new(), new.tables.clone());
    for table in &old.tables {
        match added.iter().position(|other| are_partners(table, other)) {
            Some(index) => pairs.push((Arc::clone(table), added.remove(index))),
            None => dropped.push(Arc::clone(table)),
        }
    }
    let is_identical =
        |(old, new): &Versions| hints.is_empty() && Twins::of(old, new).is_some_and(|twins| twins.is_whole());
    let mut outline = Outline {
        kept: Vec::new(),
        dropped: planner.profile_all(&dropped).await?,
        added: planner.profile_all(&added).await?,
        identical: pairs.extract_if(.., |pair| is_identical(pair)).collect(),
        early_samples: HashMap::new(),
    };
    outline.compare(study, pairs, is_one_table).await?;
    Ok(outline)
}

async fn pair_the_rest(study: &Arc<Study>, outline: &mut Outline) -> Result<()> {
    regroup::regroup(study, outline).await?;
    let mut early_samples = std::mem::take(&mut outline.early_samples);
    let pairs = tables::pair(&study.hints, &outline.dropped, &outline.added).into_iter().map(|(old, new)| {
        let early = early_samples.remove(&old.table.name).filter(|_| old.table.name == new.table.name);
        (old, new, early)
    });
    let pairs: Vec<_> = pairs.collect();
    let compare = |_, (old, new, early)| {
        compare::tables(Arc::clone(study), old, new, early).map_ok(Comparison::without_needless_rows)
    };
    let comparisons = study.planner.for_each(pairs, compare).await?;
    comparisons.into_iter().filter(tables::is_confirmed).for_each(|comparison| outline.keep(comparison));
    Ok(())
}
