//! Ranks sources and joins from the sketches alone.

use std::sync::Arc;

use itertools::Itertools;
use lakediff_udfs::sketch::Kind;

use super::Scene;
use super::frame::{Direction, Frame, Known};
use super::lookup::{Inquiry, Join};
use crate::diff::shortlist::shortlist;
use crate::diff::study::{Filter, Study};
use crate::names;
use crate::planner::{Column, ColumnRef, Profile};

/// For each target, among the columns that are gone, the recoded ones, and the others.
const MAX_SOURCES: usize = 8;
const MAX_JOINS: usize = 24;
/// A small table is fetched once, however many joins are tried.
const MAX_JOINS_OF_SMALL_TABLE: usize = 96;
const SMALL_TABLE: u64 = 2048;
/// Joins that are too coarse to start from, but may complete a key, as a line number does.
const MAX_COMPLETIONS: usize = 8;
const MAX_MIDDLE_TABLES: usize = 8;
/// The most rows for each value of a far column that is only part of a key.
const MAX_PARTIAL_FAN_OUT: f64 = 1024.0;
/// The most children of a parent that took the value of one of them.
const MAX_CHILDREN: f64 = 8192.0;
/// With fewer comparable values, finding none of them in the other sketch means little.
const MIN_COMPARABLE: usize = 24;
/// The least share of a target's values that its source must have. Typos make many new ones.
const MIN_CONTAINMENT: f64 = 0.25;

/// In a wide lake, a glance picks so many sources, joins and tables for the sketches to rank.
const GLANCED_SOURCES: usize = 256;
const GLANCED_JOINS: usize = 1024;
const GLANCED_TABLES: usize = 32;
const GLANCED_HASHES: usize = 32;
/// Of a wide table, so many columns are tried as keys.
const MAX_KEYS: usize = 128;

/// The rounds of the search, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    /// Sources that are gone.
    Moved,
    /// Sources whose sketch shows the target's values.
    Likely,
    /// Sources too large for their sketch to tell.
    Possible,
    /// Any of these, through a middle table.
    TwoJoins,
    /// Sources that are gone, and whose values the target could have in another form.
    Recoded,
    /// The moved and the likely, over keys that are only nearly equal.
    Pattern,
}

pub(super) struct Candidate {
    pub table: Arc<Profile>,
    pub column: ColumnRef,
    reach: Reach,
    /// Whether it may have the values as they are, and not only in another unit.
    shares_values: bool,
}

impl Candidate {
    pub fn is_within(&self, reach: Reach) -> bool {
        match (reach, self.reach) {
            (Reach::TwoJoins, Reach::Moved | Reach::Likely) => true,
            (Reach::Pattern, Reach::Moved | Reach::Likely) => self.shares_values,
            (wanted, own) => wanted == own,
        }
    }
}

/// What the sketches say of whether one column has the values of another.
#[derive(Clone, Copy)]
enum Containment {
    Share(f64),
    /// The other has so many more values that the samples hardly meet, but kinds and ranges fit.
    Unknown,
}

impl Containment {
    fn of(part: &Column, whole: &Column) -> Self {
        Self::of_first(part, whole, usize::MAX)
    }

    fn of_first(part: &Column, whole: &Column, hashes: usize) -> Self {
        if !ranges_meet(part, whole) {
            return Self::Share(0.0);
        }
        let overlap = part.sketch.overlap_of_first(&whole.sketch, hashes);
        let is_telling = overlap.left >= MIN_COMPARABLE || overlap.left as f64 >= part.distinct || overlap.shared >= 2;
        if is_telling { Self::Share(overlap.shared as f64 / overlap.left.max(1) as f64) } else { Self::Unknown }
    }

    fn guess(self) -> f64 {
        if let Self::Share(share) = self { share } else { MIN_CONTAINMENT }
    }
}

/// A quick and rough measure of whether `whole` has the values of `part`.
fn glance(part: &Column, whole: &Column) -> f64 {
    let containment = Containment::of_first(part, whole, GLANCED_HASHES).guess();
    containment + 0.5 * size_likeness(part, whole) * containment.ceil() + 0.5 * f64::from(part.name == whole.name)
}

fn size_likeness(a: &Column, b: &Column) -> f64 {
    a.distinct.min(b.distinct) / a.distinct.max(b.distinct).max(1.0)
}

/// The columns of a table on which joins are tried. Keys tend to stand first, or to be named as such.
pub(super) fn likely_keys<T>(scene: &Scene, columns: impl Iterator<Item = T>, column: fn(&T) -> &ColumnRef) -> Vec<T> {
    let promise = |item: &T| {
        let (column, endings) = (column(item), ["id", "key", "no", "nr", "number", "code", "ref"]);
        let is_named = endings.iter().any(|ending| column.name.to_lowercase().ends_with(ending));
        f64::from(is_named) + 2.0 * f64::from(scene.row_keys.contains(column) || scene.study.hints.joins_on(column))
    };
    shortlist(columns.collect(), MAX_KEYS, promise)
}

fn ranges_meet(part: &Column, whole: &Column) -> bool {
    let numbers = part.sketch.range().zip(whole.sketch.range()).is_some_and(|([a, b], [c, d])| a <= d && c <= b);
    let lengths = part.sketch.lengths().zip(whole.sketch.lengths()).is_some_and(|([a, b], [c, d])| a <= d && c <= b);
    numbers || lengths || [part, whole].iter().all(|column| column.sketch.count(Kind::Boolean) > 0)
}

/// The old columns from which a target's values could have come.
pub(super) fn sources(scene: &Scene, target: &ColumnRef) -> Vec<Candidate> {
    let Study { hints, journal, .. } = scene.study;
    let columns = scene.old_tables.iter().flat_map(|table| table.columns.iter().map(move |column| (table, column)));
    let allowed = columns.clone().filter(|(_, column)| hints.allows(column, target));
    let (gone, others): (Vec<_>, Vec<_>) = allowed.partition(|(_, column)| scene.gone.contains(*column));
    let promise =
        |(_, column): &(_, &ColumnRef)| glance(target, column) + 4.0 * f64::from(hints.states(column, target));
    let likely = [gone, others].into_iter().flat_map(|columns| shortlist(columns, GLANCED_SOURCES, promise));
    let scored = likely.filter_map(|(table, column)| {
        let containment = Containment::of(target, column);
        // Where most parents are not loaded, it is the target that has the source's values.
        let is_part =
            || matches!(Containment::of(column, target), Containment::Share(0.5..)) && column.is_distinctive();

        let is_gone = scene.gone.contains(column);
        let shares_values = containment.guess() >= MIN_CONTAINMENT || is_part() || hints.states(column, target);
        let reach = match containment {
            // A move may change the unit, and then no value is the same.
            _ if hints.states(column, target) || (is_gone && column.is_number() && target.is_number()) => Reach::Moved,
            _ if !shares_values => {
                let may_be_recoded =
                    is_gone && column.distinct >= 2.0 && (2.0..=2.0 * column.distinct).contains(&target.distinct);
                may_be_recoded.then_some(Reach::Recoded)?
            }
            _ if is_gone => Reach::Moved,
            Containment::Share(_) => Reach::Likely,
            Containment::Unknown => Reach::Possible,
        };
        let score = containment.guess()
            + 0.5 * size_likeness(target, column)
            + 0.5 * names::likeness(&column.name, &target.name);
        Some((score, Candidate { table: Arc::clone(table), column: column.clone(), reach, shares_values }))
    });
    let ranked = scored.sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, candidate)| candidate).collect_vec();
    let (count, mut places) = (ranked.len(), [0; 3]);
    let has_place = |candidate: &Candidate| {
        let group = [Reach::Moved, Reach::Recoded].iter().position(|&reach| reach == candidate.reach).unwrap_or(2);
        places[group] += 1;
        places[group] <= MAX_SOURCES
    };
    let candidates =
        ranked.into_iter().filter(has_place).sorted_by_key(|candidate| candidate.reach != Reach::Moved).collect_vec();
    journal.filter(Filter::SourceSketch, columns.count(), count);
    journal.filter(Filter::SourceRank, count, candidates.len());
    candidates
}

pub(super) fn can_join(column: &Column) -> bool {
    !column.path.is_repeated()
        && column.distinct >= 2.0
        && matches!(column.kind, Some(Kind::Whole | Kind::Text | Kind::Time))
}

/// How much the names suggest a foreign key, as `customer_id` and `customers.id` do.
pub(super) fn name_affinity(a: &Column, b: &Column) -> f64 {
    let refers = |child: &Column, parent: &Column| {
        names::likeness(&child.name, &format!("{} {}", parent.table.name, parent.name))
    };
    // Every table has an `id`, so sharing that name is weaker than naming the other table.
    (0.8 * names::likeness(&a.name, &b.name)).max(refers(a, b)).max(refers(b, a))
}

/// Gives the inquiry the joins worth trying between its frame and its far table.
pub(super) fn add_joins(scene: &Scene, inquiry: &mut Inquiry) {
    let Inquiry { frame, far, .. } = &*inquiry;
    let is_own_table =
        |near: &ColumnRef| far.has(near) || far.columns.first().is_some_and(|old| scene.is_one_table(old, near));
    let needs_unique = frame.direction == Direction::ToTarget
        || frame.via.is_some()
        || frame.keys.iter().any(|key| is_own_table(&key.column));
    let ranked = rank_joins(scene, frame, far, |near, far| {
        let is_same_row = near == far || scene.predecessors.get(near) == Some(far);
        // Within a table, any column that resembles another would join each row to itself.
        let is_reference = !is_own_table(near) || scene.row_keys.contains(far);
        !is_same_row && is_reference && (far.is_unique() || !needs_unique)
    });
    let (fine, coarse): (Vec<_>, Vec<_>) = ranked.into_iter().map(|(_, join)| join).partition(|join| {
        join.far.fan_out() <= if join.near.column.is_unique() { MAX_CHILDREN } else { MAX_PARTIAL_FAN_OUT }
    });
    let limit = if far.rows <= SMALL_TABLE { MAX_JOINS_OF_SMALL_TABLE } else { MAX_JOINS };
    scene.study.journal.filter(Filter::JoinRank, fine.len() + coarse.len(), fine.len().min(limit));
    inquiry.joins = fine.into_iter().take(limit).collect();
    inquiry.completions = coarse.into_iter().take(MAX_COMPLETIONS).collect();
}

/// The joins whose columns may share values, the likeliest first.
fn rank_joins(
    scene: &Scene,
    frame: &Frame,
    table: &Profile,
    allows: impl Fn(&ColumnRef, &ColumnRef) -> bool,
) -> Vec<(f64, Join)> {
    let nears = likely_keys(scene, frame.keys.iter(), |key| &key.column);
    let pairs = nears.into_iter().cartesian_product(likely_keys(scene, table.columns.iter(), |column| column));
    let promise = |(near, far): &(&Known, &ColumnRef)| match scene.hint_on_join(&near.column, far) {
        None if can_join(far) => glance(&near.column, far).max(glance(far, &near.column)) * (1.0 + 1.0 / far.fan_out()),
        hint => f64::from(hint.is_some()) * f64::MAX,
    };
    let scored = shortlist(pairs.collect(), GLANCED_JOINS, promise).into_iter().filter_map(|(near, far)| {
        let join = || Join { near: near.clone(), far: far.clone() };
        if let Some(holds) = scene.hint_on_join(&near.column, far) {
            return holds.then(|| (f64::INFINITY, join()));
        }
        if !can_join(far) || !allows(&near.column, far) {
            return None;
        }
        let contained = Containment::of(&near.column, far).guess();
        let contains = if let Containment::Share(share) = Containment::of(far, &near.column) { share } else { 0.0 };
        let keyness = 1.0 / far.fan_out() + 0.5 / near.column.fan_out();
        (contained > 0.0 || contains > 0.0)
            .then(|| (contained + contains + keyness + name_affinity(&near.column, far), join()))
    });
    let ranked = scored.sorted_by(|a, b| b.0.total_cmp(&a.0)).collect_vec();
    scene.study.journal.filter(Filter::JoinSketch, frame.keys.len() * table.columns.len(), ranked.len());
    ranked
}

/// Lookups into the tables that the frame refers to and that in turn refer to a candidate's table.
pub(super) fn middle_tables(scene: &Scene, frame: &Arc<Frame>, inquiries: &[Inquiry]) -> Vec<Inquiry> {
    let Some((subject, _)) = inquiries.first().and_then(|inquiry| inquiry.pairs.first()) else {
        return Vec::new();
    };
    let far_keys = inquiries
        .iter()
        .flat_map(|inquiry| likely_keys(scene, inquiry.far.columns.iter(), |column| column))
        .filter(|column| can_join(column) && column.is_unique())
        .collect_vec();
    let refers = |child: &Column, parent: &Column| {
        parent.is_unique() && Containment::of(child, parent).guess() >= MIN_CONTAINMENT
    };
    let nears = likely_keys(scene, frame.keys.iter(), |key| &key.column);
    let promise = |middle: &&Arc<Profile>| {
        let parents = middle.columns.iter().filter(|column| can_join(column) && column.is_unique()).take(MAX_KEYS);
        parents.cartesian_product(&nears).map(|(far, near)| glance(&near.column, far)).fold(0.0, f64::max)
    };
    let middles = shortlist(scene.old_tables.iter().collect(), GLANCED_TABLES, promise);
    let first_joins = middles.into_iter().flat_map(|middle| {
        let allows = |near: &ColumnRef, far: &ColumnRef| {
            scene.predecessors.get(near) != Some(far) && near != far && refers(near, far)
        };
        rank_joins(scene, frame, middle, allows).into_iter().map(move |(score, join)| (score, middle, join))
    });
    let steps = first_joins.sorted_by(|a, b| b.0.total_cmp(&a.0)).filter_map(|(_, middle, join)| {
        let leads_on = |column: &&ColumnRef| {
            can_join(column)
                && **column != join.far
                && far_keys.iter().any(|key| !key.is_in_table_of(column) && refers(column, key))
        };
        let columns = likely_keys(scene, middle.columns.iter(), |column| column);
        let pairs = columns.into_iter().filter(leads_on).map(|column| (subject.clone(), column.clone())).collect_vec();
        (!pairs.is_empty()).then(|| Inquiry {
            frame: Arc::clone(frame),
            far: Arc::clone(middle),
            pairs,
            joins: vec![join],
            completions: Vec::new(),
        })
    });
    steps.take(MAX_MIDDLE_TABLES).collect()
}
