//! Sampled rows from which joins are followed.

use itertools::Itertools;

use super::lookup::{Found, Inquiry, Join};
use super::propose::can_join;
use crate::diff::compare::Comparison;
use crate::planner::{Cell, Cells, ColumnRef, Profile, Sample};

/// Which end of a move or copy is looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    ToSource,
    ToTarget,
}

/// A column, with its value on each row of a frame.
#[derive(Clone)]
pub(super) struct Known {
    pub column: ColumnRef,
    pub cells: Cells,
}

pub(super) struct Frame {
    pub direction: Direction,
    /// The columns to explain.
    pub subjects: Vec<Known>,
    /// The columns on which the next join can start.
    pub keys: Vec<Known>,
    /// The join that led from the subjects' table to that of the keys, if they differ.
    pub via: Option<Join>,
}

impl Known {
    pub fn new(column: &ColumnRef, sample: &Sample) -> Self {
        Self { column: column.clone(), cells: sample.cells(column).clone() }
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_null()).count()
    }
}

impl Frame {
    pub fn of_sample(table: &Profile, sample: &Sample, subjects: &[ColumnRef]) -> Self {
        let known = |column| Known::new(column, sample);
        Self::new(Direction::ToSource, subjects.iter().map(known).collect(), table.columns.iter().map(known).collect())
    }

    /// The new rows, beside their old values in the columns that are gone.
    pub fn of_kept_table(table: &Comparison, direction: Direction) -> Option<Self> {
        let rows = table.rows.as_ref()?;
        let new = |column| Known::new(column, &rows.new);
        let old = |column: &ColumnRef| {
            let pairs = rows.links.iter().map(|link| (link.target, link.sources[0]));
            Known { column: column.clone(), cells: gather(rows.old.cells(column), rows.new.len(), pairs) }
        };
        let (keys, gone) = (table.new.columns.iter().map(new), table.gone().into_iter().map(old));
        Some(match direction {
            Direction::ToTarget => Self::new(direction, gone.collect(), keys.collect()),
            Direction::ToSource => {
                let subjects = table.without_source().into_iter();
                Self::new(direction, subjects.map(new).collect(), keys.chain(gone).collect())
            }
        })
    }

    fn new(direction: Direction, mut subjects: Vec<Known>, mut keys: Vec<Known>) -> Self {
        subjects.retain(|subject| subject.filled() > 0);
        keys.retain(|key| can_join(&key.column) && key.filled() > 0);
        Self { direction, subjects, keys, via: None }
    }
}

/// The frame that results from following a join into a middle table.
pub(super) fn through(inquiry: &Inquiry, join: &Join, found: &Found) -> Option<Frame> {
    let pairs = found.links.iter().map(|link| (link.target, link.sources[0])).collect_vec();
    let keys = inquiry.pairs.iter().filter(|(_, column)| *column != join.far).map(|(_, column)| Known {
        column: column.clone(),
        cells: gather(found.sample.cells(column), join.near.cells.len(), pairs.iter().copied()),
    });
    let frame = Frame::new(Direction::ToSource, inquiry.frame.subjects.clone(), keys.collect());
    (!pairs.is_empty()).then(|| Frame { via: Some(join.clone()), ..frame })
}

/// A column of `rows` cells that is null but for the given (row, row of `cells`).
fn gather(cells: &[Cell], rows: usize, pairs: impl Iterator<Item = (usize, usize)>) -> Cells {
    let mut gathered = vec![Cell::default(); rows];
    pairs.for_each(|(to, from)| gathered[to] = cells[from].clone());
    gathered.into()
}
