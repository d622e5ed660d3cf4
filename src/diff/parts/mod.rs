//! Finds a column that became several, or several that became one.
//!
//! Values are compared by their *skeletons*, which leave out case, punctuation and zeros. So the
//! search need not know the separator, nor how a number or a date was padded.

mod template;

use std::cmp::Reverse;

use itertools::Itertools;

pub(super) use self::template::Template;
use super::agreement::{Agreement, Link, Trial};
use super::compare::Rows;
use crate::planner::{Cell, ColumnRef};

const PROBED_ROWS: usize = 48;
/// Of the columns that could be wholes, and of those that could be parts, so many are looked at.
const MAX_COLUMNS: usize = 128;
const MAX_CANDIDATES: usize = 10;
const MAX_PARTS: usize = 8;
const MAX_ORDERS: usize = 2000;
const MIN_EVIDENCE: f64 = 1.0;

#[derive(Clone, Debug)]
pub(super) struct Parts {
    /// Whether the whole is the old column.
    pub is_split: bool,
    pub whole: ColumnRef,
    /// In the order in which the whole holds them.
    pub parts: Vec<ColumnRef>,
    pub agreement: Agreement,
    pub template: Option<Template>,
}

impl Parts {
    pub fn columns(&self) -> impl Iterator<Item = &ColumnRef> {
        self.parts.iter().chain([&self.whole])
    }
}

/// A column, with its value on each shared row.
struct Aligned<'a> {
    column: &'a ColumnRef,
    cells: Vec<&'a Cell>,
}

/// The splits and merges among these old and new columns, the best first. They may overlap.
pub(super) fn find(old: &[&ColumnRef], new: &[&ColumnRef], rows: &Rows, threshold: f64) -> Vec<Parts> {
    let [old, new] = [(old, &rows.old, true), (new, &rows.new, false)].map(|(columns, sample, is_old)| {
        let row = |link: &Link| if is_old { link.sources[0] } else { link.target };
        let aligned = |column| Aligned {
            column,
            cells: rows.links.iter().map(|link| &sample.cells(column)[row(link)]).collect(),
        };
        columns.iter().copied().filter(|column| column.distinct >= 2.0).take(MAX_COLUMNS).map(aligned).collect_vec()
    });
    let splits = old.iter().filter_map(|whole| parts_of(whole, &new, true));
    let merges = new.iter().filter_map(|whole| parts_of(whole, &old, false));
    let holds = |parts: &Parts| parts.agreement.strength >= threshold && parts.agreement.evidence >= MIN_EVIDENCE;
    splits.chain(merges).filter(holds).sorted_by(|a, b| b.agreement.strength.total_cmp(&a.agreement.strength)).collect()
}

fn skeleton(cell: &Cell) -> String {
    match cell.items() {
        Some(items) => items.iter().map(skeleton).collect(),
        None => {
            cell.spelled().unwrap_or_default().to_lowercase().replace(|c: char| c == '0' || !c.is_alphanumeric(), "")
        }
    }
}

fn parts_of(whole: &Aligned, others: &[Aligned], is_split: bool) -> Option<Parts> {
    if others.len() < 2 {
        return None;
    }
    let filled = whole.cells.iter().positions(|cell| !cell.is_null()).take(PROBED_ROWS).collect_vec();
    let probe = |column: &Aligned| filled.iter().map(|&row| skeleton(column.cells[row])).collect_vec();
    let wholes = probe(whole);
    let contained = others.iter().map(|other| (other, probe(other))).filter_map(|(other, pieces)| {
        let found = pieces.iter().zip(&wholes).filter(|(piece, whole)| !piece.is_empty() && whole.contains(*piece));
        let (rows, letters) = found.fold((0, 0), |(rows, letters), (piece, _)| (rows + 1, letters + piece.len()));
        (rows > 0 && 2 * rows > pieces.iter().filter(|piece| !piece.is_empty()).count())
            .then_some((letters, other, pieces))
    });
    let (candidates, pieces): (Vec<_>, Vec<_>) = contained
        .sorted_by_key(|(letters, ..)| Reverse(*letters))
        .take(MAX_CANDIDATES)
        .map(|(_, other, pieces)| (other, pieces))
        .unzip();
    let (order, glue) = best_order(&wholes, &pieces).filter(|(order, _)| order.len() >= 2)?;
    let parts = order.iter().map(|&index| candidates[index]).collect_vec();

    let as_cell = |text: String, is_null: bool| if is_null { Cell::default() } else { Cell::of_text(&text) };
    let glued = |row: usize| {
        let text = glue.iter().cloned().interleave(parts.iter().map(|part| skeleton(part.cells[row]))).collect();
        as_cell(text, parts.iter().chain([&whole]).all(|column| column.cells[row].is_null()))
    };
    let source = (0..whole.cells.len()).map(glued).collect_vec();
    let target = whole.cells.iter().map(|cell| as_cell(skeleton(cell), cell.is_null())).collect_vec();
    let links = (0..target.len()).map(|row| Link { target: row, sources: vec![row] }).collect_vec();
    let agreement = Trial { source: &source, target: &target, links: &links }.measure(|a, b| a.hash == b.hash);

    let agreeing = (0..target.len()).filter(|&row| !target[row].is_null() && source[row].hash == target[row].hash);
    let examples =
        agreeing.map(|row| (whole.cells[row], parts.iter().map(|part| part.cells[row]).collect())).collect_vec();
    let parts = parts.iter().map(|part| part.column.clone()).collect_vec();
    let template = Template::learn(whole.column, &parts, &examples);
    Some(Parts { is_split, whole: whole.column.clone(), parts, agreement, template })
}

/// The pieces, in order, that leave the same text between them on the most rows, and that text.
fn best_order(wholes: &[String], pieces: &[Vec<String>]) -> Option<(Vec<usize>, Vec<String>)> {
    let (mut orders, mut best) = (vec![Vec::<usize>::new()], None);
    // Shorter orders come first, and win ties.
    for tried in 0..MAX_ORDERS {
        let Some(order) = orders.get(tried).cloned() else {
            break;
        };
        let row_gaps =
            |(row, whole): (usize, &String)| gaps(whole, order.iter().map(|&piece| pieces[piece][row].as_str()));
        let found = wholes.iter().enumerate().filter_map(row_gaps).collect_vec();
        if 2 * found.len() <= wholes.len() {
            continue;
        }
        if let Some((rows, glue)) = most_common(found).filter(|(rows, _)| *rows >= 2 && !order.is_empty())
            && best.as_ref().is_none_or(|&(most, _)| rows > most)
        {
            best = Some((rows, (order.clone(), glue)));
        }
        let unused = (0..pieces.len()).filter(|piece| !order.contains(piece) && order.len() < MAX_PARTS);
        orders.extend(unused.map(|piece| [&order[..], &[piece]].concat()));
    }
    best.filter(|(rows, _)| 5 * rows >= 2 * wholes.len()).map(|(_, best)| best)
}

/// What stands before, between and after the pieces, if the whole has them in this order.
fn gaps<'a>(mut whole: &str, pieces: impl Iterator<Item = &'a str>) -> Option<Vec<String>> {
    let mut gaps = Vec::new();
    for piece in pieces {
        let (gap, rest) = whole.split_once(piece)?;
        gaps.push(gap.to_owned());
        whole = rest;
    }
    gaps.push(whole.to_owned());
    Some(gaps)
}

fn most_common<T: Ord>(items: Vec<T>) -> Option<(usize, T)> {
    items.into_iter().sorted().dedup_with_count().min_by_key(|(count, _)| Reverse(*count))
}
