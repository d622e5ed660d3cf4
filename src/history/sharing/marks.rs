//! Recognises a column by runs of its values, whatever it is called and wherever its rows now are.

use std::collections::HashMap;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use itertools::Itertools;
use rayon::prelude::*;

use crate::lake::archive::Entry;

/// The hash of a run shifts by this for each value, so that it depends on the last 16.
const SHIFT: u32 = 4;
/// So many of the smallest hashes of its runs stand for a column.
const SIGNATURE: usize = 24;
const MARKS_OF_COLUMN: usize = 2;
const MARKED_COLUMNS: usize = 8;
/// A mark that more segments have says nothing.
const MAX_HOLDERS: usize = 16;

/// An entry, and one of its segments.
pub(super) type Place = (usize, usize);

pub(super) struct Hashed {
    pub columns: Vec<ArrayRef>,
    pub cells: Vec<Vec<u64>>,
    pub signatures: Vec<Vec<u64>>,
}

impl Hashed {
    pub fn new(columns: Vec<ArrayRef>) -> Result<Self> {
        let cells: Vec<_> = columns.par_iter().map(hashes).collect::<Result<_>>()?;
        let signatures = cells.par_iter().map(|cells| smallest_runs(cells, SIGNATURE)).collect();
        Ok(Self { columns, cells, signatures })
    }
}

fn hashes(column: &ArrayRef) -> Result<Vec<u64>> {
    let mut hashes = vec![0; column.len()];
    create_hashes([column], &RandomState::with_seed(0), &mut hashes)?;
    Ok(hashes)
}

fn smallest_runs(cells: &[u64], count: usize) -> Vec<u64> {
    let (mut smallest, mut ceiling, mut run) = (Vec::with_capacity(count + 1), u64::MAX, 0_u64);
    for &cell in cells {
        run = (run << SHIFT).wrapping_add(cell);
        if run < ceiling
            && let Err(at) = smallest.binary_search(&run)
        {
            smallest.insert(at, run);
            smallest.truncate(count);
            ceiling = smallest.get(count - 1).copied().unwrap_or(u64::MAX);
        }
    }
    smallest
}

fn mark(run: u64) -> u32 {
    (run ^ (run >> 20)) as u32
}

/// The share of rows, in 256ths, in which the column differs from the row before. It is at least 1.
pub(super) fn liveliness(cells: &[u64]) -> u32 {
    1 + (255 * cells.array_windows().filter(|[a, b]| a != b).count() / cells.len().max(1)) as u32
}

pub(super) fn marks(columns: &[ArrayRef]) -> Result<Vec<u32>> {
    let glance =
        |column: &ArrayRef| hashes(&column.slice(0, column.len().min(512))).map_or(0, |cells| liveliness(&cells));
    let liveliest = columns.iter().sorted_by_cached_key(|column| std::cmp::Reverse(glance(column)));
    let runs = liveliest.take(MARKED_COLUMNS).map(|column| Ok(smallest_runs(&hashes(column)?, MARKS_OF_COLUMN)));
    runs.flatten_ok().map_ok(mark).collect()
}

/// The segments of a version, by their marks.
pub(super) struct Library(HashMap<u32, Vec<Place>>);

impl Library {
    pub fn new(entries: &[Entry]) -> Self {
        let marks = entries.iter().enumerate().flat_map(|(entry, Entry { segments, .. })| {
            let numbered = segments.iter().enumerate();
            numbered.flat_map(move |(number, segment)| segment.marks.iter().map(move |&mark| (mark, (entry, number))))
        });
        Self(marks.into_group_map())
    }

    /// The expected segment and the one that most marks speak for, the likelier first.
    pub fn find(&self, rows: &Hashed, expected: Option<Place>) -> Vec<Place> {
        let mut votes = HashMap::<Place, usize>::new();
        for holders in rows.signatures.iter().flatten().filter_map(|&run| self.0.get(&mark(run))) {
            holders.iter().for_each(|&place| *votes.entry(place).or_default() += MAX_HOLDERS / holders.len());
        }
        let own = expected.and_then(|place| votes.get(&place).copied()).unwrap_or(0);
        let best = votes.into_iter().max_by_key(|&(place, votes)| (votes, std::cmp::Reverse(place)));
        let best = best.filter(|&(_, votes)| votes > own);
        let places = [best.filter(|&(_, votes)| votes > 2 * own).map(|best| best.0), expected, best.map(|best| best.0)];
        places.into_iter().flatten().unique().collect()
    }
}
