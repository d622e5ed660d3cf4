//! Why a diff says what it says.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;

use super::compare::Comparison;
use super::distribution::MIN_VALUES;
use super::lineage::{Lineage, Support};
use super::study::Filter;
use super::{Analysis, Basis};
use crate::planner::{Column, ColumnRef};

const MAX_RIVALS: usize = 3;

/// How the conclusions of a diff were reached. It holds no cell values.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The tables that were not read, as both lakes have the same files.
    pub identical: Vec<String>,
    /// One for each other table that both lakes have.
    pub keys: Vec<TableKey>,
    /// One for each new column that had a candidate which lost.
    pub contests: Vec<Contest>,
    /// In the order in which they apply.
    pub filters: Vec<FilterCount>,
    /// Each stage's name and time, in order.
    pub stages: Vec<(&'static str, Duration)>,
    /// One for each column of the old lake, and then of the new.
    pub verdicts: Vec<Verdict>,
}

/// How the rows of a table's two versions were paired.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TableKey {
    /// Its name in the new lake.
    pub table: String,
    /// Empty if no row was found in both versions.
    pub columns: Vec<String>,
    /// How many sampled rows were.
    pub shared_rows: usize,
}

/// The origins that were measured for a new column.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Contest {
    /// As `table.column`.
    pub column: String,
    /// `None` if no origin was good enough.
    pub winner: Option<Rival>,
    /// The strongest first.
    pub losers: Vec<Rival>,
}

/// A source, with its join.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rival {
    /// In words.
    pub origin: String,
    /// Its agreement above chance, from 0 to 1.
    pub strength: f64,
}

/// The work of one filter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FilterCount {
    /// What it filters, and how.
    pub name: &'static str,
    /// The pairs that it saw.
    pub seen: usize,
    /// Those that it turned away.
    pub ruled_out: usize,
}

/// Whether the values of a column could speak for it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// Whether the column is in the old lake.
    pub is_old: bool,
    /// As `table.column`.
    pub column: String,
    /// What it was judged on, or else why it could not be.
    pub basis: Result<Basis, &'static str>,
}

pub(super) fn explain(analysis: &Analysis) -> Explanation {
    let (Analysis { outline, traced, study, .. }, notes) = (analysis, analysis.study.journal.notes());
    let within = outline.kept.iter().flat_map(|table| table.columns.copies.iter().chain(&table.columns.successors));
    let lineages: HashMap<&ColumnRef, &Lineage> =
        traced.iter().chain(within).flat_map(|lineage| lineage.ends().map(|end| (end, lineage))).collect();

    let contests = notes.candidates.iter().filter_map(|(target, candidates)| {
        let winner =
            lineages.get(target).map(|lineage| Rival { origin: lineage.origin(), strength: lineage.strength() });
        let ranked =
            candidates.iter().sorted_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))).unique_by(|(origin, _)| origin);
        let losers = ranked.filter(|(origin, _)| winner.as_ref().is_none_or(|winner| winner.origin != *origin));
        let losers =
            losers.take(MAX_RIVALS).cloned().map(|(origin, strength)| Rival { origin, strength }).collect_vec();
        (!losers.is_empty()).then(|| Contest { column: target.to_string(), winner, losers })
    });
    let filters = notes.filters.iter().sorted().filter(|(_, [seen, _])| *seen > 0);

    let mut verdicts = Vec::new();
    for (is_old, unpaired) in [(true, &outline.dropped), (false, &outline.added)] {
        let kept = outline.kept.iter().map(|table| (if is_old { &table.old } else { &table.new }, Some(table)));
        let tables =
            kept.chain(unpaired.iter().map(|table| (table, None))).sorted_by_key(|(table, _)| &table.table.name);
        for (table, comparison) in tables.unique_by(|(table, _)| &table.table.name) {
            verdicts.extend(table.columns.iter().map(|column| {
                let lineage = lineages.get(column).copied();
                let is_stated = lineage.is_some_and(|lineage| study.hints.states(&lineage.source, &lineage.target));
                let basis = if is_stated { Ok(Basis::Hint) } else { basis(column, lineage, comparison) };
                Verdict { is_old, column: column.to_string(), basis }
            }));
        }
    }
    Explanation {
        identical: outline.identical.iter().map(|(_, new)| new.name.clone()).collect(),
        keys: outline.kept.iter().map(table_key).sorted_by(|a, b| a.table.cmp(&b.table)).collect(),
        contests: contests.sorted_by(|a, b| a.column.cmp(&b.column)).collect(),
        filters: filters
            .map(|(&filter, &[seen, passed])| FilterCount { name: name(filter), seen, ruled_out: seen - passed })
            .collect(),
        stages: notes.stages.iter().map(|(&name, &time)| (name, time)).collect(),
        verdicts,
    }
}

fn table_key(table: &Comparison) -> TableKey {
    let columns = table.key.iter().filter(|_| table.shared_rows > 0).sorted_by_key(|[_, new]| new.position);
    let columns = columns.map(|[_, new]| new.table.format_path_for_report(&new.path)).collect();
    TableKey { table: table.new.table.name.clone(), columns, shared_rows: table.shared_rows }
}

fn basis(column: &Column, lineage: Option<&Lineage>, table: Option<&Comparison>) -> Result<Basis, &'static str> {
    let has_shared_rows = table.is_some_and(|table| table.shared_rows > 0);
    match lineage.map(|lineage| &lineage.support) {
        _ if table.is_some_and(Comparison::is_blind) => Err("the table's other version has no records"),
        _ if column.sketch.values() == 0 => Err("it has no values"),
        Some(Support::Rows(fit)) if fit.agreement.strength_where_filled > 0.0 || column.distinct > 1.0 => {
            Ok(Basis::Rows)
        }
        Some(Support::Distribution { .. }) => Ok(Basis::Distribution),
        _ if column.distinct <= 1.0 => Err("it has one value on all its rows"),
        Some(Support::Name) if has_shared_rows => Err("none of the sampled rows has a value"),
        _ if has_shared_rows || table.is_none() => Ok(Basis::Rows),
        _ if column.sketch.values() >= MIN_VALUES as u64 => Ok(Basis::Distribution),
        _ => Err("the versions share no rows, and it has too few values for a distribution"),
    }
}

fn name(filter: Filter) -> &'static str {
    match filter {
        Filter::Glance => "columns of one table, by a glance at a few rows",
        Filter::RowsInTable => "columns of one table, by the sampled rows",
        Filter::SourceSketch => "sources, by range and sketch",
        Filter::SourceRank => "sources, by rank",
        Filter::JoinSketch => "joins, by class, range and sketch",
        Filter::JoinRank => "joins, by rank",
        Filter::RowsOverJoin => "sources with a join, by the sampled rows",
    }
}
