//! Picks, on a few rows, the old columns that are worth measuring against a new one.

use std::cmp::Reverse;

use hashbrown::HashMap;
use itertools::Itertools;

use super::compare::Rows;
use crate::planner::{Cell, Column, ColumnRef};

const GLANCED_ROWS: usize = 48;

pub(super) fn shortlist<'a>(
    sources: impl Iterator<Item = &'a ColumnRef>,
    target: &Column,
    rows: &Rows,
    length: usize,
) -> Vec<&'a ColumnRef> {
    let cells = rows.new.cells(target);
    // Rows with different values tell the most, above all in a column that is nearly constant.
    let filled =
        rows.links.iter().map(|link| (link.sources[0], &cells[link.target])).filter(|(_, cell)| !cell.is_null());
    let mut seen = HashMap::<u64, usize>::new();
    let is_fresh = |(_, cell): &(usize, &Cell)| {
        *seen.entry(cell.hash).and_modify(|count| *count += 1).or_insert(1) <= GLANCED_ROWS / 3
    };
    let glanced = filled.filter(is_fresh).take(GLANCED_ROWS).collect_vec();
    if glanced.is_empty() {
        return Vec::new();
    }
    let promise = |source: &Column| {
        (Reverse(hits(rows.old.cells(source), &glanced)), source.position.abs_diff(target.position), source.position)
    };
    let ranked = sources.map(|source| (promise(source), source)).k_smallest_by_key(length, |&(promise, _)| promise);
    ranked.map(|(_, source)| source).collect()
}

/// On how many rows the source is equal but for its case, or lies on one line with the two rows before.
fn hits(source: &[Cell], rows: &[(usize, &Cell)]) -> usize {
    let is_equal =
        |a: &Cell, b: &Cell| a.hash == b.hash || a.text().zip(b.text()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b));
    let equal = rows.iter().filter(|(row, target)| is_equal(&source[*row], target)).count();
    let number = |cell: &Cell| cell.number().or_else(|| cell.text()?.trim().parse().ok());
    let points = rows.iter().map_while(|(row, target)| number(&source[*row]).zip(number(target)));
    let is_straight = |[(x0, y0), (x1, y1), (x2, y2)]: &[(f64, f64); 3]| {
        let (a, b) = ((x1 - x0) * (y2 - y0), (x2 - x0) * (y1 - y0));
        (a - b).abs() < 0.02 * a.abs()
    };
    equal.max(points.tuple_windows::<(_, _, _)>().map(Into::into).filter(is_straight).count())
}
