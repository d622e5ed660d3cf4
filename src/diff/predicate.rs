//! Learns a short condition that picks some rows and not the others.

use chrono::{Datelike, NaiveDateTime, NaiveTime, Timelike};
use hashbrown::HashMap;
use itertools::Itertools;

use super::disclosure::{Constant, Disclosure};
use super::sql;
use crate::planner::{Cell, Column, ColumnRef, Content};

const MAX_TESTS: usize = 3;
const MAX_LABELS: f64 = 64.0;
const MIN_ROWS_PER_LABEL: usize = 3;
/// Of picked rows and of others, there must be so many.
const MIN_ROWS: usize = 4;
/// The most rows that a condition may get wrong, as a share of the smaller of the two groups.
const MAX_WRONG: f64 = 0.15;
/// A later test can turn more rows away, but cannot bring one back.
const LOSS: i64 = 4;
/// A bound that needs more digits is some row's own value.
const MAX_BOUND_DIGITS: i32 = 4;

/// A column, with its value on each example.
pub(super) type Feature<'a> = (&'a ColumnRef, Vec<&'a Cell>);

#[derive(Clone, Debug)]
pub(super) enum Predicate {
    All(Vec<(ColumnRef, Test)>),
    /// The rows that the table's old version lacks, by these old and new columns of its key.
    Arrived(Vec<[ColumnRef; 2]>),
}

#[derive(Clone, Debug)]
pub(super) enum Test {
    IsNull(bool),
    Among(Vec<Cell>),
    /// From a bound on, or below it. The text is its spelling in SQL.
    Bound {
        is_lower: bool,
        at: f64,
        text: String,
    },
}

/// Whether `chosen` is nearly the same as `picked`, and that is no accident.
pub(super) fn explains(chosen: &[bool], picked: &[bool]) -> bool {
    let count = picked.iter().filter(|&&is_picked| is_picked).count();
    let (smaller, wrong) = (count.min(picked.len() - count), chosen.iter().zip(picked).filter(|(a, b)| a != b).count());
    smaller >= MIN_ROWS && wrong as f64 <= MAX_WRONG * smaller as f64
}

impl Predicate {
    /// The condition, and the examples that meet it.
    pub fn learn(features: &[Feature], picked: &[bool]) -> Option<(Self, Vec<bool>)> {
        let (mut tests, mut chosen) = (Vec::new(), vec![true; picked.len()]);
        while tests.len() < MAX_TESTS {
            let candidates = features.iter().flat_map(|(column, cells)| {
                let rows =
                    chosen.iter().positions(|&is_chosen| is_chosen).map(|row| (cells[row], picked[row])).collect_vec();
                let scored =
                    Test::candidates(column, &rows).into_iter().map(|test| (test.gain(&rows), *column, cells, test));
                scored.collect_vec()
            });
            // Of equal tests, a label is likelier to be the cause than a bound.
            let rank = |gain: i64, test: &Test| (-gain, matches!(test, Test::Bound { .. }));
            let best = candidates.min_by_key(|(gain, .., test)| rank(*gain, test));
            let Some((_, column, cells, test)) =
                best.filter(|&(gain, ..)| gain >= MIN_ROWS.max(picked.len() / 100) as i64)
            else {
                break;
            };
            chosen.iter_mut().zip(cells).for_each(|(is_chosen, cell)| *is_chosen &= test.holds(cell));
            tests.push((column.clone(), test));
        }
        explains(&chosen, picked).then_some((Self::All(tests), chosen))
    }

    /// The cell values that it names, each with its column.
    pub fn list_values(&self) -> impl Iterator<Item = (&Cell, &Column)> {
        let tests = if let Self::All(tests) = self { &tests[..] } else { &[] };
        tests.iter().flat_map(|(column, test)| {
            let labels = if let Test::Among(labels) = test { &labels[..] } else { &[] };
            labels.iter().map(|label| (label, &**column))
        })
    }

    /// Writes `?` in place of each value that `disclosure` withholds.
    pub fn to_sql(&self, disclosure: Disclosure, name: impl Fn(&ColumnRef) -> String) -> String {
        let name = |column: &ColumnRef| match disclosure.allows_paths(&[column]) {
            true => name(column),
            false => disclosure.format_name(column),
        };
        match self {
            Self::All(tests) => {
                tests.iter().map(|(column, test)| test.to_sql(&name(column), column, disclosure)).join(" AND ")
            }
            Self::Arrived(key) => {
                let equal =
                    |[old, new]: &[ColumnRef; 2]| format!("earlier.{} = {}", sql::Operand::of(old).sql, name(new));
                let table = key.first().map(|[old, _]| sql::name(&old.table.name)).unwrap_or_default();
                format!(
                    "NOT EXISTS (SELECT 1 FROM old.{table} AS earlier WHERE {})",
                    key.iter().map(equal).join(" AND ")
                )
            }
        }
    }
}

impl Test {
    fn candidates(column: &Column, rows: &[(&Cell, bool)]) -> Vec<Self> {
        let mut tests = vec![Self::IsNull(true), Self::IsNull(false)];
        if column.distinct <= MAX_LABELS && rows.len() >= MIN_ROWS_PER_LABEL * column.distinct as usize {
            let mut worth = HashMap::<u64, (&Cell, i64)>::new();
            for &(cell, is_picked) in rows.iter().filter(|(cell, _)| cell.spelled().is_some()) {
                worth.entry(cell.hash).or_insert((cell, 0)).1 += if is_picked { LOSS } else { -1 };
            }
            let labels =
                worth.into_values().filter(|&(_, worth)| worth > 0).map(|(cell, _)| cell.clone()).collect_vec();
            // Several numbers or dates in a row are better said by a bound.
            let is_ordered = labels.iter().all(|cell| position(cell).is_some());
            tests.extend((!is_ordered || labels.len() == 1).then_some(Self::Among(labels)));
        }
        tests.extend([true, false].into_iter().filter_map(|is_lower| Self::best_bound(rows, is_lower)));
        tests
    }

    fn best_bound(rows: &[(&Cell, bool)], is_lower: bool) -> Option<Self> {
        let sign = if is_lower { 1.0 } else { -1.0 };
        let ordered = rows.iter().filter_map(|&(cell, is_picked)| Some((sign * position(cell)?, cell, is_picked)));
        let ordered = ordered.sorted_by(|a, b| a.0.total_cmp(&b.0));
        let mut gain = 0;
        let cuts = ordered.tuple_windows().filter_map(|((at, outside, is_picked), (next, inside, _))| {
            gain += if is_picked { -LOSS } else { 1 };
            (at < next).then_some((gain, outside, inside))
        });
        let (_, outside, inside) = cuts.max_by_key(|&(gain, ..)| gain)?;
        let (below, above) = if is_lower { (outside, inside) } else { (inside, outside) };
        let (at, text) = match below.instant().zip(above.instant()) {
            Some((below, above)) => round_moment(below, above)?,
            None => round_number(below.number()?, above.number()?)?,
        };
        Some(Self::Bound { is_lower, at, text })
    }

    fn gain(&self, rows: &[(&Cell, bool)]) -> i64 {
        rows.iter().filter(|(cell, _)| !self.holds(cell)).map(|&(_, is_picked)| if is_picked { -LOSS } else { 1 }).sum()
    }

    fn holds(&self, cell: &Cell) -> bool {
        match self {
            Self::IsNull(is_null) => cell.is_null() == *is_null,
            Self::Among(labels) => labels.iter().any(|label| label.hash == cell.hash),
            Self::Bound { is_lower, at, .. } => position(cell).is_some_and(|position| (position >= *at) == *is_lower),
        }
    }

    fn to_sql(&self, name: &str, column: &Column, disclosure: Disclosure) -> String {
        let literal = |label: &Cell| match disclosure.allows(Constant::Value(label, column), &[column]) {
            true => sql::literal(label, &column.data_type),
            false => "?".to_owned(),
        };
        match self {
            Self::IsNull(true) => format!("{name} IS NULL"),
            Self::IsNull(false) => format!("{name} IS NOT NULL"),
            Self::Among(labels) if labels.len() == 1 => format!("{name} = {}", literal(&labels[0])),
            Self::Among(labels) => format!("{name} IN ({})", labels.iter().map(literal).sorted().join(", ")),
            Self::Bound { is_lower, text, .. } => format!("{name} {} {text}", if *is_lower { ">=" } else { "<" }),
        }
    }
}

fn position(cell: &Cell) -> Option<f64> {
    if let Content::Number(at) | Content::Instant(at) = cell.content { at.is_finite().then_some(at) } else { None }
}

/// The roundest number that is more than `below`, and at most `above`.
fn round_number(below: f64, above: f64) -> Option<(f64, String)> {
    let magnitude = below.abs().max(above.abs()).log10().floor() as i32;
    let rounded = (-1..MAX_BOUND_DIGITS).filter_map(|digits| {
        let exponent = magnitude - digits;
        format!("{}e{exponent}", (above / 10f64.powi(exponent) + 1e-9).floor()).parse::<f64>().ok()
    });
    rounded.into_iter().find(|&bound| below < bound && bound <= above).map(|bound| (bound, bound.to_string()))
}

/// Likewise the start of a year, a month, a day or an hour.
fn round_moment(below: NaiveDateTime, above: NaiveDateTime) -> Option<(f64, String)> {
    let days = [above.date().with_ordinal(1)?, above.date().with_day(1)?, above.date()];
    let starts =
        days.map(|day| day.and_time(NaiveTime::MIN)).into_iter().chain(above.date().and_hms_opt(above.hour(), 0, 0));
    let bound = starts.into_iter().find(|&start| start > below)?;
    Some((bound.and_utc().timestamp() as f64 * 1e9, sql::string(bound.to_string().trim_end_matches(" 00:00:00"))))
}
