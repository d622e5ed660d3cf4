//! Decides whether the first row of a CSV file holds headings or data.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::csv::Row;
use super::values::{Source, Spelling, Values, marker};
use crate::sensitive::is_identifier;

/// The first row is compared with this many rows below it, in this many columns.
const MAX_ASSESSED_ROWS: usize = 30;
const MAX_ASSESSED_COLUMNS: usize = 128;
const YEARS: RangeInclusive<i64> = 1700..=2200;

/// What the content of a file says about its first row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum HeaderEvidence {
    /// A heading is unlike the values below it, or an option says so.
    Present,
    /// All columns are text, and nothing speaks against a header.
    Assumed,
    /// The row is read as the header, but could be data: `0,1,2` or one year above other numbers, for example.
    Doubtful,
    /// All columns are text, and a value of the row recurs in its column.
    Ambiguous,
    /// The row has the types of the rows below it.
    Absent,
}

/// The first rows of a file, by which the parts and the versions of a table are checked for a missing header.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::lake) struct FirstRows {
    evidence: HeaderEvidence,
    /// Whether an option gave the evidence, which then says nothing of other files.
    is_stated: bool,
    width: usize,
    hashes: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum CellKind {
    Number,
    Date,
    Boolean,
    Identifier,
    Text,
}

impl FirstRows {
    pub(super) fn new(evidence: HeaderEvidence, is_stated: bool, rows: &[Row]) -> Self {
        let hashes = rows.iter().map(|row| xxh3_64(row.fields.join("\0").as_bytes())).collect();
        Self { evidence, is_stated, width: rows.first().map_or(0, |row| row.fields.len()), hashes }
    }

    pub fn is_header_assumed(&self) -> bool {
        self.evidence == HeaderEvidence::Assumed
    }

    pub fn is_headerless(&self) -> bool {
        self.evidence == HeaderEvidence::Absent
    }

    /// Whether `other`, another part or version of the table, suggests that the assumed header is a row of data.
    pub fn is_contradicted_by(&self, other: &Self) -> bool {
        let is_row_of_other = match (&self.hashes[..], &other.hashes[..]) {
            ([header, ..], [other_header, other_rows @ ..]) => header != other_header && other_rows.contains(header),
            _ => false,
        };
        self.is_header_assumed()
            && !other.is_stated
            && (is_row_of_other || (other.is_headerless() && self.width == other.width))
    }
}

/// Compares the first of `rows` with the others, column by column.
pub(super) fn assess_first_row(rows: &[Row]) -> HeaderEvidence {
    let Some((first_row, others)) = rows.split_first() else {
        return HeaderEvidence::Present;
    };
    // Concatenated exports repeat their header.
    let body = others.iter().filter(|row| row.fields != first_row.fields).take(MAX_ASSESSED_ROWS).collect_vec();
    let headings = first_row.fields.iter().take(MAX_ASSESSED_COLUMNS).map(|heading| heading.trim());
    let headings = headings.map(|heading| (heading, classify_cell(heading))).collect_vec();
    let has_only_words = headings.iter().all(|&(heading, kind)| kind == CellKind::Text || is_missing(heading));
    // The headings that are like their columns, and the number of those that are not.
    let (mut matching, mut unlike_count) = (Vec::new(), 0);
    let (mut years_in_range, mut has_recurring_value) = (Vec::new(), false);
    for (index, &(heading, kind)) in headings.iter().enumerate() {
        let cells = body.iter().filter_map(|row| Some(row.fields.get(index)?.trim()));
        let cells = cells.filter(|cell| !is_missing(cell)).collect_vec();
        // pandas and R leave the heading of their row labels empty.
        if index == 0 && heading.is_empty() && !body.is_empty() && cells.len() == body.len() {
            return HeaderEvidence::Present;
        } else if is_missing(heading) {
            continue;
        }
        match find_column_kind(&cells) {
            _ if is_year(heading) && 2 * cells.iter().filter(|cell| is_year(cell)).count() <= cells.len() => {
                years_in_range.push(is_in_range(heading, &cells));
            }
            None if kind != CellKind::Text && kind != CellKind::Date => matching.push(heading),
            None => {}
            // A word above some numbers is a heading, even if it recurs among them.
            Some(CellKind::Text) => {
                has_recurring_value |=
                    cells.contains(&heading) && !cells.iter().all_equal() && !cells.iter().any(|cell| is_number(cell));
            }
            Some(column_kind) if column_kind == kind => matching.push(heading),
            Some(_) if has_only_words => return HeaderEvidence::Present,
            Some(_) => unlike_count += 1,
        }
    }
    if unlike_count > 0 {
        if matching.len() > unlike_count { HeaderEvidence::Doubtful } else { HeaderEvidence::Present }
    } else if is_sequence(&matching) || (matching.is_empty() && years_in_range == [true]) {
        HeaderEvidence::Doubtful
    } else if matching.len() >= years_in_range.len().max(1) {
        HeaderEvidence::Absent
    } else if !years_in_range.is_empty() {
        HeaderEvidence::Present
    } else if has_recurring_value {
        HeaderEvidence::Ambiguous
    } else {
        HeaderEvidence::Assumed
    }
}

/// Whether the number `heading` is between the least and the greatest of `cells`, and so could be one of them.
fn is_in_range(heading: &str, cells: &[&str]) -> bool {
    let (value, numbers) = (heading.parse::<f64>().ok(), cells.iter().filter_map(|cell| cell.parse().ok()));
    numbers.clone().any(|number| Some(number) <= value) && numbers.clone().any(|number| Some(number) >= value)
}

/// Returns the kind of nine in ten of `cells`, or else text. `None` if there are no cells.
fn find_column_kind(cells: &[&str]) -> Option<CellKind> {
    let (kind, count) = cells.iter().map(|cell| classify_cell(cell)).counts().into_iter().max_by_key(|&(_, n)| n)?;
    Some(if 10 * count >= 9 * cells.len() { kind } else { CellKind::Text })
}

fn classify_cell(text: &str) -> CellKind {
    let mut values = Values::new(Source::Csv { separator: b';' });
    values.observe(text);
    match values.first_possible_spelling() {
        Some(Spelling::Boolean) => CellKind::Boolean,
        Some(Spelling::Date(_)) => CellKind::Date,
        Some(Spelling::Number(_)) => CellKind::Number,
        None if is_number(text) => CellKind::Number,
        None if is_identifier(text) => CellKind::Identifier,
        None => CellKind::Text,
    }
}

fn is_missing(cell: &str) -> bool {
    cell.is_empty() || marker(cell).is_some() || cell.eq_ignore_ascii_case("nan")
}

fn is_year(cell: &str) -> bool {
    cell.parse().is_ok_and(|year| YEARS.contains(&year))
}

/// Whether `headings` are three or more integers that rise by a constant step.
fn is_sequence(headings: &[&str]) -> bool {
    let numbers: Vec<i32> = headings.iter().map(|heading| heading.parse()).try_collect().unwrap_or_default();
    let mut steps = numbers.array_windows().map(|&[a, b]| i64::from(b) - i64::from(a));
    numbers.len() >= 3 && steps.all_equal_value().is_ok_and(|step| step > 0)
}

pub(super) fn is_number(field: &str) -> bool {
    field.contains(|c: char| c.is_ascii_digit()) && field.trim().parse::<f64>().is_ok()
}

/// Returns a distinct, non-empty name for each of `fields`, and whether its heading was empty.
pub(super) fn name_columns(fields: &[Cow<str>]) -> (Vec<String>, Vec<bool>) {
    // A byte-order mark ends up inside a header when a tool that does not know it reorders the columns.
    let headings = fields.iter().map(|field| field.trim_start_matches('\u{feff}').trim()).collect_vec();
    let given: HashSet<&str> = headings.iter().copied().collect();
    let (mut names, mut copies) = (Vec::new(), HashMap::<String, usize>::new());
    for (index, &heading) in headings.iter().enumerate() {
        let base = if heading.is_empty() { format!("column_{}", index + 1) } else { heading.to_owned() };
        let copy = copies.entry(base.clone()).or_default();
        names.push(loop {
            *copy += 1;
            let name = if *copy == 1 { base.clone() } else { format!("{base}_{copy}") };
            if name == heading || !given.contains(name.as_str()) {
                break name;
            }
        });
    }
    (names, headings.iter().map(|heading| heading.is_empty()).collect())
}
