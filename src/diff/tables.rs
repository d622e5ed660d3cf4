//! Pairs old and new tables by their content and their columns' names.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use lakediff_udfs::sketch::Kind;

use super::compare::Comparison;
use super::hints::Hints;
use super::shortlist::shortlist;
use crate::planner::{Cell, Column, ColumnRef, Profile};

/// The least likeness of two tables with different names.
const RENAMED: f64 = 0.55;
/// By how much another table must suit better than the one of the same name.
const NAME_BONUS: f64 = 0.25;
/// The weight of the values in the likeness; the rest is on the names of the columns.
const CONTENT: f64 = 0.65;
/// So many of a table's most telling columns stand for it.
const MAX_COMPARED: usize = 48;
/// Among many tables, a glance at so many values of each column picks the few that are compared.
const GLANCED_HASHES: usize = 16;
const MAX_PARTNERS: usize = 6;

/// Whether two tables of one name have so much in common that no other pairing need be considered.
pub(super) fn is_clearly_same(old: &Profile, new: &Profile) -> bool {
    let by_name: HashMap<&str, &ColumnRef> = new.columns.iter().map(|column| (column.name.as_str(), column)).collect();
    let with_namesake =
        |column: &Column| by_name.get(column.name.as_str()).map_or(0.0, |other| value_likeness(column, other));
    old.columns.is_empty() || new.columns.is_empty() || weighted_mean(&telling(old), with_namesake) >= 0.7
}

pub(super) fn pair(hints: &Hints, old: &[Arc<Profile>], new: &[Arc<Profile>]) -> Vec<(Arc<Profile>, Arc<Profile>)> {
    let mut candidates = Vec::new();
    for (i, j) in likely_pairs(old, new) {
        let (old, new) = (&old[i], &new[j]);
        let (forward, backward) = (coverage(old, new), coverage(new, old));
        if !hints.allows_tables(&old.table.name, &new.table.name) {
            continue;
        } else if old.table.name == new.table.name {
            // A table that lost or gained most of its columns is still covered one way.
            candidates.push((forward.max(backward) + NAME_BONUS, i, j));
        } else if forward.midpoint(backward) >= RENAMED {
            candidates.push((forward.midpoint(backward), i, j));
        }
    }
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    loop {
        let (mut olds, mut news) = (HashSet::new(), HashSet::new());
        let is_free = |&(_, i, j): &(f64, usize, usize)| !news.contains(&j) && olds.insert(i) && news.insert(j);
        let chosen = candidates.iter().copied().filter(is_free).collect_vec();
        // Where last week's rows went to an archive, the table that still has the name and the
        // columns is the successor, as queries on it keep working.
        let is_archive = |&&(_, i, _): &&(f64, usize, usize)| {
            let mut unpaired = new.iter().enumerate().filter(|(j, _)| !news.contains(j));
            unpaired.any(|(_, heir)| heir.table.name == old[i].table.name && shared_names(&old[i], heir) >= 0.8)
        };
        match chosen.iter().find(is_archive) {
            Some(archive) => candidates.retain(|candidate| candidate != archive),
            None => return chosen.into_iter().map(|(_, i, j)| (Arc::clone(&old[i]), Arc::clone(&new[j]))).collect(),
        }
    }
}

/// For each old table, the new ones that share the most names and sampled values with it.
fn likely_pairs(old: &[Arc<Profile>], new: &[Arc<Profile>]) -> Vec<(usize, usize)> {
    let marks = |table: &Profile| {
        let of_column = |column: &ColumnRef| {
            let values = column.sketch.sample().iter().take(if column.is_distinctive() { GLANCED_HASHES } else { 0 });
            values.map(|&(hash, _)| hash).chain([Cell::of_text(&column.name.to_lowercase()).hash]).collect_vec()
        };
        telling(table).into_iter().flat_map(of_column).collect_vec()
    };
    let holders = new.iter().enumerate().flat_map(|(j, table)| marks(table).into_iter().map(move |mark| (mark, j)));
    let holders = holders.into_group_map();
    let partners = old.iter().enumerate().flat_map(|(i, table)| {
        let mut shared =
            new.iter().map(|other| f64::from(other.table.name == table.table.name) * f64::MAX).collect_vec();
        for tables in marks(table).iter().filter_map(|mark| holders.get(mark)) {
            tables.iter().for_each(|&j| shared[j] += 1.0 / tables.len() as f64);
        }
        shortlist((0..new.len()).collect(), MAX_PARTNERS, |&j| shared[j]).into_iter().map(move |j| (i, j))
    });
    partners.collect()
}

/// Whether the rows bear out a pairing, or else the names do.
pub(super) fn is_confirmed(comparison: &Comparison) -> bool {
    let Comparison { old, new, shared_rows, .. } = comparison;
    old.table.name == new.table.name || *shared_rows > 0 || shared_names(old, new) >= 0.5
}

/// How much of `table` is found in `other`, from 0 to 1.
fn coverage(table: &Profile, other: &Profile) -> f64 {
    let others = telling(other);
    let best = |column: &Column| others.iter().map(|other| value_likeness(column, other)).fold(0.0, f64::max);
    CONTENT * weighted_mean(&telling(table), best) + (1.0 - CONTENT) * shared_names(table, other)
}

pub(super) fn shared_names(table: &Profile, other: &Profile) -> f64 {
    let names: HashSet<String> = other.columns.iter().map(|column| column.name.to_lowercase()).collect();
    let shared = table.columns.iter().filter(|column| names.contains(&column.name.to_lowercase()));
    shared.count() as f64 / table.columns.len().max(1) as f64
}

fn telling(table: &Profile) -> Vec<&ColumnRef> {
    table.columns.iter().sorted_by(|a, b| weight(b).total_cmp(&weight(a))).take(MAX_COMPARED).collect()
}

fn weighted_mean(columns: &[&ColumnRef], value: impl Fn(&Column) -> f64) -> f64 {
    let total: f64 = columns.iter().map(|column| weight(column)).sum();
    columns.iter().map(|column| weight(column) * value(column)).sum::<f64>() / total.max(f64::MIN_POSITIVE)
}

/// How much it says about a table that another has this column's values.
fn weight(column: &Column) -> f64 {
    match column.kind {
        None => 0.0,
        _ if column.distinct <= 2.0 && !column.is_distinctive() => 0.1,
        _ if !column.is_distinctive() => 0.3,
        Some(Kind::Time) => 0.5,
        _ => 1.0,
    }
}

fn value_likeness(a: &Column, b: &Column) -> f64 {
    let overlap = a.sketch.overlap(&b.sketch);
    let contained = overlap.shared as f64 / overlap.left.min(overlap.right).max(1) as f64;
    // A table may have grown a lot, but a short counter lies inside any long one.
    if a.is_distinctive() && b.is_distinctive() { overlap.jaccard().midpoint(contained) } else { overlap.jaccard() }
}
