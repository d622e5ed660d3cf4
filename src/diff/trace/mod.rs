//! Follows values from one table to another.
//!
//! A *frame* is a sample of one table's rows. Sketches propose where its unexplained columns came
//! from, and over which joins. The keys of the frame are then looked up in those tables, all in
//! one pass over each, and the joins are judged by whether the values agree.
//!
//! Cheap and likely explanations are tried first, and a column that they explain well is settled.

mod condition;
mod decide;
mod frame;
mod lookup;
mod pattern;
mod propose;
mod verify;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::Result;
use itertools::Itertools;
use rayon::prelude::*;

use self::decide::Finding;
use self::frame::{Direction, Frame, Known};
use self::lookup::{Found, Inquiry};
use self::propose::{Candidate, Reach};
use super::Outline;
use super::lineage::Lineage;
use super::study::Study;
use crate::planner::{ColumnRef, Planner, Profile, SampleRequest};

/// A finding of this strength ends the search for its target.
const SETTLED: f64 = 0.9;
/// A column with fewer values than this in its table's sample gets a sample of its own.
const SPARSE: usize = 64;
const MAX_SPARSE_COLUMNS: usize = 16;

/// What the comparison of each table with itself has left open.
struct Scene<'a> {
    study: &'a Study,
    old_tables: Vec<Arc<Profile>>,
    new_tables: Vec<Arc<Profile>>,
    /// The addresses of the two versions of each table.
    kept_tables: HashSet<[usize; 2]>,
    /// Old columns that are no longer in their table.
    gone: HashSet<ColumnRef>,
    /// New columns that were not in their table.
    appeared: HashSet<ColumnRef>,
    /// The columns of tables that were dropped or added as a whole.
    in_unpaired_table: HashSet<ColumnRef>,
    /// The old and new columns by which the rows of a table were recognised.
    row_keys: HashSet<ColumnRef>,
    predecessors: HashMap<ColumnRef, ColumnRef>,
    successors: HashMap<ColumnRef, ColumnRef>,
}

impl<'a> Scene<'a> {
    fn new(study: &'a Study, outline: &Outline) -> Self {
        let kept = || outline.kept.iter();
        let columns = |tables: &[Arc<Profile>]| tables.iter().flat_map(|table| table.columns.clone()).collect_vec();
        let (dropped, added) = (columns(&outline.dropped), columns(&outline.added));
        let lineages = kept().flat_map(|table| &table.columns.successors).map(|lineage| lineage.ends().map(Arc::clone));
        let once =
            |tables: Vec<&Arc<Profile>>| tables.into_iter().unique_by(|table| &table.table.name).cloned().collect();
        Self {
            study,
            old_tables: once(kept().map(|table| &table.old).chain(&outline.dropped).collect()),
            new_tables: once(kept().map(|table| &table.new).chain(&outline.added).collect()),
            kept_tables: kept().map(|table| [&table.old, &table.new].map(|version| version.table.address())).collect(),
            gone: kept().flat_map(|table| table.gone()).chain(&dropped).cloned().collect(),
            appeared: kept().flat_map(|table| table.appeared()).chain(&added).cloned().collect(),
            in_unpaired_table: dropped.into_iter().chain(added).collect(),
            row_keys: kept().flat_map(|table| table.key.iter().flatten()).cloned().collect(),
            predecessors: lineages.clone().map(|[source, target]| (target, source)).collect(),
            successors: lineages.map(Into::into).collect(),
        }
    }

    fn hint_on_join(&self, a: &ColumnRef, b: &ColumnRef) -> Option<bool> {
        if self.study.hints.is_empty() {
            return None;
        }
        let other_version = |column| self.predecessors.get(column).or(self.successors.get(column)).unwrap_or(column);
        self.study.hints.on_join([a, b].map(|column| [&**column, other_version(column)]))
    }

    /// Whether an old and a new column are in two versions of one table.
    fn is_one_table(&self, source: &ColumnRef, target: &ColumnRef) -> bool {
        self.kept_tables.contains(&[source, target].map(|column| column.table.address()))
    }
}

/// The moves and copies between tables.
pub(super) async fn trace(study: &Study, outline: &Outline) -> Result<Vec<Lineage>> {
    let (scene, planner) = (Scene::new(study, outline), &study.planner);
    let frames = target_frames(planner, outline).await?;
    let targets = frames.iter().flat_map(|frame| &frame.subjects).map(|Known { column, .. }| column).unique();
    let candidates: HashMap<ColumnRef, Vec<Candidate>> = targets
        .collect_vec()
        .into_par_iter()
        .map(|target| (target.clone(), propose::sources(&scene, target)))
        .collect();

    let mut findings: Vec<Finding> = Vec::new();
    for reach in [Reach::Moved, Reach::Likely, Reach::Possible, Reach::TwoJoins, Reach::Recoded, Reach::Pattern] {
        let settles = |finding: &&Finding| {
            finding.lineage.strength() >= SETTLED && (reach != Reach::Pattern || !pattern::may_do_better(finding))
        };
        let settled: HashSet<&ColumnRef> =
            findings.iter().filter(settles).flat_map(|finding| finding.lineage.ends()).collect();
        let is_open = |candidate: &&Candidate| {
            candidate.is_within(reach) && !(reach == Reach::Recoded && settled.contains(&candidate.column))
        };
        let open = |target: &ColumnRef| {
            let sources =
                candidates.get(target).into_iter().flatten().filter(is_open).filter(|_| !settled.contains(target));
            sources.map(|candidate| (Arc::clone(&candidate.table), candidate.column.clone())).collect_vec()
        };
        let mut inquiries = Vec::new();
        if reach == Reach::TwoJoins {
            let steps = frames
                .par_iter()
                .flat_map_iter(|frame| propose::middle_tables(&scene, frame, &Inquiry::about(frame, open)));
            let extend = |inquiry: &_, join: &_, found: &Found| Vec::from_iter(frame::through(inquiry, join, found));
            let extended = lookup::run(planner, steps.collect(), extend).await?;
            inquiries.extend(extended.into_iter().flat_map(|frame| Inquiry::about(&Arc::new(frame), open)));
        } else {
            inquiries.extend(frames.iter().flat_map(|frame| Inquiry::about(frame, open)));
        }
        if matches!(reach, Reach::Moved | Reach::Recoded) {
            inquiries.extend(inquiries_from_sources(&scene, outline, open));
        }
        let judge = |inquiry: &_, join: &_, found: &Found| verify::judge(&scene, reach, inquiry, join, found);
        let found = if reach == Reach::Pattern {
            pattern::run(&scene, inquiries, judge).await?
        } else {
            inquiries.par_iter_mut().for_each(|inquiry| propose::add_joins(&scene, inquiry));
            lookup::run(planner, inquiries, judge).await?
        };
        findings.extend(found);
    }
    let mut lineages = decide::decide(&scene, findings, &candidates);
    condition::add(&scene, outline, &mut lineages).await?;
    Ok(lineages)
}

/// A frame for each table that has new columns to explain, and one for each sparse column of those.
async fn target_frames(planner: &Planner, outline: &Outline) -> Result<Vec<Arc<Frame>>> {
    let sample = |planner: Planner, table: Arc<Profile>| async move {
        let request = SampleRequest::new(Vec::new(), table.paths(), planner.sample_rows);
        let frame = Frame::of_sample(&table, &planner.sample_one(&table.table, request).await?, &table.columns);
        Ok((frame, table.columns.clone(), table))
    };
    let added = outline.added.iter().filter(|table| !table.columns.is_empty()).cloned().collect();
    let added = planner.for_each(added, sample).await?;
    let kept = outline.kept.iter().filter_map(|table| {
        let open = table.without_source().into_iter().cloned().collect_vec();
        Some((Frame::of_kept_table(table, Direction::ToSource)?, open, Arc::clone(&table.new)))
    });

    let with_sparse = |planner: Planner, (frame, mut sparse, table): (Frame, Vec<ColumnRef>, Arc<Profile>)| async move {
        sparse.retain(|column| {
            let filled = frame.subjects.iter().find(|subject| subject.column == *column).map_or(0, Known::filled);
            filled < SPARSE
                && column.null_share() > 0.9
                && table.rows > planner.sample_rows as u64
                && column.sketch.values() > 2 * filled as u64
        });
        sparse.truncate(MAX_SPARSE_COLUMNS);
        let request = |column: &ColumnRef| SampleRequest {
            filled: Some(column.path.clone()),
            ..SampleRequest::new(Vec::new(), table.paths(), 4 * SPARSE)
        };
        let samples = planner.sample(&table.table, &sparse.iter().map(request).collect_vec()).await?;
        let own = sparse.into_iter().zip(samples).map(|(column, sample)| Frame::of_sample(&table, &sample, &[column]));
        Ok([frame].into_iter().chain(own).map(Arc::new).collect_vec())
    };
    Ok(planner.for_each(kept.chain(added).collect(), with_sparse).await?.concat())
}

/// Starts from the columns that are gone. This finds a join whose key is new in the source's
/// table, as when text gives way to a key into a new lookup table.
fn inquiries_from_sources(
    scene: &Scene,
    outline: &Outline,
    sources: impl Fn(&ColumnRef) -> Vec<(Arc<Profile>, ColumnRef)>,
) -> Vec<Inquiry> {
    let mut targets = HashMap::<ColumnRef, Vec<_>>::new();
    for table in &scene.new_tables {
        for target in &table.columns {
            for (_, source) in sources(target) {
                targets.entry(source).or_default().push((Arc::clone(table), target.clone()));
            }
        }
    }
    let frames = outline.kept.iter().filter_map(|table| Frame::of_kept_table(table, Direction::ToTarget));
    frames
        .flat_map(|frame| Inquiry::about(&Arc::new(frame), |source| targets.get(source).cloned().unwrap_or_default()))
        .collect()
}
