//! What can still be said where rows cannot decide: by distributions, names and positions.

use std::collections::HashSet;

use itertools::Itertools;
use lakediff_udfs::sketch::Kind;

use super::agreement::Link;
use super::compare::{Comparison, Rows};
use super::hints::Hints;
use super::lineage::{Lineage, Support};
use super::rule::{Unit, median};
use crate::names;
use crate::planner::{Cell, Column, ColumnRef, Content};

/// Fewer values than this have no distribution to speak of.
pub(super) const MIN_VALUES: usize = 20;
const ALIKE: f64 = 0.8;
/// In a wide table, a column is compared with the so many that stand nearest.
const MAX_COMPARED: usize = 64;

/// Renames among the columns of a table that nothing else has explained.
pub(super) fn renames(hints: &Hints, comparison: &Comparison, traced: &[Lineage]) -> Vec<Lineage> {
    let Some(rows) = &comparison.rows else {
        return Vec::new();
    };
    let explained = traced.iter().chain(&comparison.columns.copies).flat_map(Lineage::ends);
    let mut used: HashSet<ColumnRef> = explained.cloned().collect();
    let [gone, appeared] =
        [(comparison.gone(), &rows.old), (comparison.appeared(), &rows.new)].map(|(columns, sample)| {
            let open = columns.into_iter().filter(|column| !used.contains(*column));
            open.map(|column| (column, magnitudes(sample.cells(column)))).collect_vec()
        });

    let mut candidates = Vec::new();
    for (target, new) in &appeared {
        for (source, old) in gone
            .iter()
            .filter(|(source, _)| hints.allows(source, target))
            .k_smallest_by_key(MAX_COMPARED, |(source, _)| source.position.abs_diff(target.position))
        {
            let likeness = likeness(source, target, old, new);
            let name = names::likeness(&source.name, &target.name);
            let is_in_place = source.position == target.position;
            let is_same_kind = source.kind == target.kind || (source.is_number() && target.is_number());
            // In a large table, the shared rows may all have missed a sparse column.
            let trial = rows.trial(source, target);
            let has_value =
                |link: &Link| trial.sources(link).chain([&trial.target[link.target]]).any(|cell| !cell.is_null());
            let is_untested = !rows.links.iter().any(has_value);
            let support = if name == 1.0 && likeness < ALIKE && (is_same_kind || source.kind.and(target.kind).is_none())
            {
                Support::Name
            } else if (name >= names::RESPELLED && likeness >= 0.5)
                // Shared rows that disagree outweigh any likeness of the whole.
                || (is_untested && likeness >= ALIKE)
                || (rows.links.is_empty() && is_same_kind && is_in_place && name >= 0.4)
            {
                Support::Distribution { confidence: 0.3 + 0.3 * likeness + 0.25 * name, unit: None }
            } else {
                continue;
            };
            candidates
                .push((likeness + 0.5 * name + 0.02 * f64::from(is_in_place), Lineage::new(source, target, support)));
        }
    }
    let ranked = candidates.into_iter().sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, rename)| rename);
    let is_free = |rename: &Lineage| {
        !used.contains(&rename.target) && used.insert(rename.source.clone()) && used.insert(rename.target.clone())
    };
    ranked.filter(is_free).collect()
}

/// Notices that a column's values have grown or shrunk by a power of ten, and kept their shape.
pub(super) fn detect_unit(lineage: &mut Lineage, rows: &Rows) {
    if !lineage.source.is_number() || !lineage.target.is_number() {
        return;
    }
    let (old, new) = (magnitudes(rows.old.cells(&lineage.source)), magnitudes(rows.new.cells(&lineage.target)));
    let typical =
        |numbers: &[f64]| median(numbers.iter().map(|number| number.abs()).filter(|number| number.is_normal()));
    let Some((before, after)) = typical(&old).zip(typical(&new)) else {
        return;
    };
    let exponent = (after / before).log10().round() as i32;
    let scaled = old.iter().map(|number| number * 10f64.powi(exponent)).collect_vec();
    let gap = ks_statistic(&scaled, &new);
    // A counter that has run on for ten times as long has the same shape too.
    let is_measure = lineage.source.is_distinctive() || !lineage.source.is_unique();
    let has_shape = lineage.source.distinct.min(lineage.target.distinct) >= MIN_VALUES as f64;
    let spreads =
        lineage.source.kind == Some(Kind::Fraction) || lineage.target.distinct < 3.0 * lineage.source.distinct;
    if exponent.abs() >= 2 && is_measure && has_shape && spreads && gap <= 0.15 && ks_statistic(&old, &new) >= 0.5 {
        lineage.support = Support::Distribution { confidence: 0.8 - gap, unit: Some(Unit::power_of_ten(exponent)) };
    }
}

/// How alike two columns are as wholes, from 0 to 1.
fn likeness(source: &Column, target: &Column, old: &[f64], new: &[f64]) -> f64 {
    let shared = source.sketch.overlap(&target.sketch).jaccard();
    if source.kind != target.kind && !(source.is_number() && target.is_number()) {
        return 0.0;
    }
    if old.len().min(new.len()) < MIN_VALUES {
        return if source.is_distinctive() { shared } else { 0.5 * shared };
    }
    let shape = 1.0 - ks_statistic(old, new);
    match source.kind {
        // Labels come back in new rows, and free text only keeps its length.
        Some(Kind::Text) if source.fan_out().min(target.fan_out()) >= 4.0 => shared.sqrt().min(0.5 + 0.5 * shape),
        Some(Kind::Text) => {
            let repetition = source.fan_out().min(target.fan_out()) / source.fan_out().max(target.fan_out());
            (0.9 * shape * repetition.powf(0.25)).max(shared)
        }
        // Any two flags or counters look alike.
        _ if source.distinct <= 2.0 => 0.7 * shape,
        _ => shape,
    }
}

/// Each value as a number, or the length of a text, in ascending order.
fn magnitudes(cells: &[Cell]) -> Vec<f64> {
    let magnitude = |cell: &Cell| match &cell.content {
        Content::Null => None,
        &Content::Boolean(flag) => Some(f64::from(flag)),
        &Content::Number(number) | &Content::Instant(number) | &Content::Clock(number) => {
            Some(number).filter(|number| !number.is_nan())
        }
        Content::Text(text) => Some(text.len() as f64),
        Content::List(items) => Some(items.len() as f64),
        &Content::Opaque(length) => Some(length as f64),
    };
    cells.iter().filter_map(magnitude).sorted_by(f64::total_cmp).collect()
}

/// The widest gap between the cumulative distributions of two sorted samples.
fn ks_statistic(a: &[f64], b: &[f64]) -> f64 {
    let share = |sorted: &[f64], limit: f64| {
        sorted.partition_point(|&number| number <= limit) as f64 / sorted.len().max(1) as f64
    };
    let limits = a.iter().step_by(a.len().div_ceil(128).max(1)).chain(b.iter().step_by(b.len().div_ceil(128).max(1)));
    limits.map(|&limit| (share(a, limit) - share(b, limit)).abs()).fold(0.0, f64::max)
}
