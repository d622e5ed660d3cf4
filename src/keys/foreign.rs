//! Finds the columns that refer to the key of a table.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::Result;
use indexmap::IndexMap;
use itertools::{Itertools, iproduct};

use super::reference::{self, Named};
use super::unique::{Key, can_be_key};
use super::{ForeignKey, names_of};
use crate::planner::{Cell, Column, ColumnRef, Planner, Profile, Sample, SampleRequest, combine};

const MIN_CONFIDENCE: f64 = 0.5;
/// The share of child rows that must have a parent. Where the names leave no doubt, fewer will do.
const MIN_INCLUSION: f64 = 0.95;
const MIN_NAMED_INCLUSION: f64 = 0.8;
const CLEARLY_NAMED: f64 = 0.75;
/// So many parents of each column are looked up, and so many columns for each part of a key.
const MAX_PARENTS: usize = 4;
const MAX_LOOKED_UP_ROWS: usize = 1 << 16;
/// What a column that forms a tree with its own table's key earns for that.
const TREE: f64 = 0.6;
/// Values that merely spread over the range of a key earn less than this.
const BY_SPREAD: f64 = 0.75;

struct Candidate<'a> {
    child_table: usize,
    child: Key,
    parent_table: usize,
    parent: &'a Key,
    by_names: f64,
    by_values: f64,
    /// Whether the parent's columns are the likeliest key of their table.
    is_primary: bool,
}

impl Candidate<'_> {
    fn confidence(&self) -> f64 {
        let either = 1.0 - (1.0 - 0.9 * self.by_names) * (1.0 - self.by_values);
        either * if self.is_primary { 1.0 } else { 0.9 }
    }

    fn is_self_reference(&self) -> bool {
        self.child_table == self.parent_table
    }

    /// Whether a likelier reference rules this one out.
    fn yields_to(&self, other: &Self) -> bool {
        let columns = |key: &Key| key.iter().map(|column| column.position).sorted().collect_vec();
        let has_same_child = other.child_table == self.child_table && columns(&other.child) == columns(&self.child);
        let is_reverse = other.child == *self.parent && *other.parent == self.child;
        let has_same_tables = (other.child_table, other.parent_table) == (self.child_table, self.parent_table);
        // Beside a customer's number, the customer's address is a copy and no reference.
        let is_copy = other.is_primary && !self.is_primary;
        // Where one reference is named for its parent, a second would be too. A quantity may span the same range.
        let is_quantity = other.by_names >= CLEARLY_NAMED
            && self.by_names == 0.0
            && self.by_values < BY_SPREAD
            && self.child.iter().all(|column| column.is_number());
        has_same_child || is_reverse || (has_same_tables && (is_copy || is_quantity))
    }
}

pub(super) async fn find(planner: &Planner, tables: &[Arc<Profile>], keys: &[Vec<Key>]) -> Result<Vec<ForeignKey>> {
    let candidates = candidates(tables, keys);
    let children = candidates.iter().map(|candidate| candidate.child_table).unique().collect_vec();
    let sample = |planner: Planner, table: Arc<Profile>| async move {
        planner.sample_one(&table.table, SampleRequest::new(Vec::new(), table.paths(), planner.sample_rows)).await
    };
    let samples = planner.for_each(children.iter().map(|&table| Arc::clone(&tables[table])).collect(), sample).await?;
    let samples: HashMap<usize, Sample> = children.into_iter().zip(samples).collect();
    let references =
        candidates.iter().map(|candidate| references(&samples[&candidate.child_table], &candidate.child)).collect_vec();
    let present = look_up(planner, &candidates, &references).await?;

    let mut found = Vec::new();
    for (mut candidate, references) in candidates.into_iter().zip(references) {
        let parented = references.iter().filter(|hash| present[candidate.parent].contains(hash)).count();
        let inclusion = (!references.is_empty()).then(|| parented as f64 / references.len() as f64);
        if candidate.is_self_reference() && is_tree(&samples[&candidate.child_table], &candidate) {
            candidate.by_values = candidate.by_values.max(TREE);
        }
        let needed = if candidate.by_names >= CLEARLY_NAMED { MIN_NAMED_INCLUSION } else { MIN_INCLUSION };
        let confidence = candidate.confidence() * inclusion.unwrap_or(0.7);
        if inclusion.is_none_or(|share| share >= needed) && confidence >= MIN_CONFIDENCE {
            found.push((confidence, inclusion, candidate));
        }
    }
    Ok(choose(found, keys))
}

fn candidates<'a>(tables: &[Arc<Profile>], keys: &'a [Vec<Key>]) -> Vec<Candidate<'a>> {
    let named = tables.iter().map(|table| Named::all(table)).collect_vec();
    let mut candidates = Vec::new();
    for (child_table, (parent_table, keys)) in iproduct!(0..tables.len(), keys.iter().enumerate()) {
        for (rank, parent) in keys.iter().enumerate().filter(|(_, key)| key.len() == 1 || child_table != parent_table) {
            let parts = parent.iter().map(|part| {
                let columns =
                    tables[child_table].columns.iter().filter(|column| *column != part && may_refer(column, part));
                let scored = columns.filter(|column| parent.len() == 1 || !column.path.is_repeated()).map(|column| {
                    let (own, other) = (&named[child_table][column.position], &named[parent_table][part.position]);
                    (if parent.len() == 1 { own.points_at(other) } else { own.likeness(other) }, column)
                });
                scored
                    .sorted_by(|a, b| b.0.total_cmp(&a.0))
                    .take(if parent.len() == 1 { usize::MAX } else { MAX_PARENTS })
                    .collect_vec()
            });
            for parts in
                parts.multi_cartesian_product().filter(|parts| parts.iter().map(|(_, column)| column).all_unique())
            {
                let by_names = parts.iter().map(|&(by_name, _)| by_name).fold(1.0, f64::min);
                let child = parts.into_iter().map(|(_, column)| column.clone()).collect_vec();
                let by_values = reference::by_all_values(&child, parent, &tables[parent_table]);
                candidates.push(Candidate {
                    child_table,
                    child,
                    parent_table,
                    parent,
                    by_names,
                    by_values,
                    is_primary: rank == 0,
                });
            }
        }
    }
    candidates.retain(|candidate| {
        candidate.confidence() >= MIN_CONFIDENCE || (candidate.is_self_reference() && candidate.is_primary)
    });
    candidates.sort_by(|a, b| b.confidence().total_cmp(&a.confidence()));
    let mut places = HashMap::<Key, usize>::new();
    candidates.retain(|candidate| {
        *places.entry(candidate.child.clone()).and_modify(|taken| *taken += 1).or_insert(1) <= MAX_PARENTS
    });
    candidates
}

/// A column without values can still be named for its parent.
fn may_refer(child: &Column, parent: &Column) -> bool {
    if child.kind.is_none() {
        return child.data_type.is_null() || child.data_type.is_string() == parent.data_type.is_string();
    }
    let overlap = || child.sketch.overlap(&parent.sketch);
    can_be_key(child)
        && child.kind == parent.kind
        && child.distinct <= 1.5 * parent.distinct
        && 2 * overlap().shared + 1 >= overlap().left
}

/// The hash of the reference on each row that has one, or of each item of a list of them.
fn references(sample: &Sample, child: &[ColumnRef]) -> Vec<u64> {
    if let [only] = child {
        let cells = sample.cells(only).iter().flat_map(|cell| cell.items().unwrap_or(std::slice::from_ref(cell)));
        let hashes = cells.filter(|cell| !cell.is_null()).map(|cell| cell.hash).collect_vec();
        // The sample may have missed a sparse column, which its sketch has not.
        return if hashes.is_empty() { only.sketch.sample().iter().map(|&(hash, _)| hash).collect() } else { hashes };
    }
    let cells = |row: usize| child.iter().map(move |column| &sample.cells(column)[row]);
    let filled = (0..sample.len()).filter(|&row| !cells(row).any(Cell::is_null));
    filled.filter_map(|row| cells(row).map(|cell| cell.hash).reduce(combine)).collect()
}

/// Which of the references each key has, in one pass over each parent table.
async fn look_up<'a>(
    planner: &Planner,
    candidates: &[Candidate<'a>],
    references: &[Vec<u64>],
) -> Result<HashMap<&'a Key, HashSet<u64>>> {
    let mut wanted = IndexMap::<usize, IndexMap<&Key, Vec<u64>>>::new();
    for (candidate, references) in candidates.iter().zip(references) {
        wanted.entry(candidate.parent_table).or_default().entry(candidate.parent).or_default().extend(references);
    }
    let request = |(key, hashes): (&&Key, &Vec<u64>)| {
        let paths = key.iter().map(|column| column.path.clone()).collect_vec();
        let hashes = hashes.iter().copied().sorted().dedup().collect_vec();
        let rows = MAX_LOOKED_UP_ROWS.max(hashes.len());
        SampleRequest { wanted: Some(hashes), ..SampleRequest::new(paths.clone(), paths, rows) }
    };
    let jobs = wanted
        .values()
        .filter_map(|keys| Some((Arc::clone(&keys.first()?.0[0].table), keys.iter().map(request).collect_vec())));
    let fetch =
        |planner: Planner, (table, requests): (Arc<_>, Vec<_>)| async move { planner.sample(&table, &requests).await };
    let samples = planner.for_each(jobs.collect(), fetch).await?;
    let keys = wanted.values().flat_map(IndexMap::keys).zip(samples.iter().flatten());
    Ok(keys.map(|(&key, sample)| (key, (0..sample.len()).map(|row| sample.key_of(key, row)).collect())).collect())
}

/// Whether following the column from any sampled row ends at a row without a parent. An unrelated
/// column of small numbers has no such roots, or runs in a circle.
fn is_tree(sample: &Sample, candidate: &Candidate) -> bool {
    let (child, key) = (&candidate.child[0], &candidate.parent[0]);
    let parents: HashMap<u64, u64> =
        sample.cells(key).iter().zip(sample.cells(child).iter()).map(|(key, parent)| (key.hash, parent.hash)).collect();
    let ends = |start: &u64| {
        std::iter::successors(Some(start), |hash| parents.get(hash)).nth(parents.len().min(256) + 1).is_none()
    };
    let is_most_of_range = child
        .sketch
        .range()
        .zip(key.sketch.range())
        .is_none_or(|([least, most], [low, high])| 4.0 * (most - least) >= high - low);
    child.null_share() > 0.0 && child.distinct >= 2.0 && is_most_of_range && parents.keys().all(ends)
}

/// Each child gets its likeliest parent. Of two keys that refer to each other, only one is the child.
fn choose(mut found: Vec<(f64, Option<f64>, Candidate)>, keys: &[Vec<Key>]) -> Vec<ForeignKey> {
    let rank = |(confidence, _, candidate): &(f64, _, Candidate)| confidence + 0.1 * f64::from(candidate.is_primary);
    found.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
    let mut chosen = Vec::<(f64, Option<f64>, Candidate)>::new();
    for (confidence, inclusion, candidate) in found {
        if !chosen.iter().any(|(.., other)| candidate.yields_to(other)) {
            chosen.push((confidence, inclusion, candidate));
        }
    }
    chosen.sort_by_key(|(.., found)| (found.child_table, found.child[0].position, found.child.len()));
    let hundredths = |share: f64| (100.0 * share + 1e-9).floor() / 100.0;
    let describe = |(confidence, inclusion, found): (f64, Option<f64>, Candidate)| ForeignKey {
        child_table: found.child[0].table.name.clone(),
        child_columns: names_of(&found.child),
        parent_table: found.parent[0].table.name.clone(),
        parent_columns: names_of(found.parent),
        confidence: hundredths(confidence),
        inclusion: inclusion.map(hundredths),
        is_one_to_one: keys[found.child_table].contains(&found.child),
    };
    chosen.into_iter().map(describe).collect()
}
