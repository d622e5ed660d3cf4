//! The values of two ordered columns, and the search for their widest gap.
//!
//! A histogram gives the gap at the edges of its bins, and a bound on it inside each. Only the
//! values in bins that could hold a wider gap are sorted, and those are usually few.

use std::collections::BTreeMap;

use datafusion::common::Result;
use itertools::Itertools;

use super::Gap;
use super::bins::Bins;
use crate::aggregate::{Call, StateReader, StateWriter, Summary};
use crate::bag::{Bag, Chunk};
use crate::parallel::on_both_sides;
use crate::value::Value;

/// Fewer values than this are simply sorted.
const MIN_BINNED: usize = 4096;
const VALUES_PER_BIN: usize = 64;
const MAX_BINS: usize = 1 << 15;
/// What a value beside the line takes, with its share of the tree.
const BYTES_BESIDE: usize = 160;

#[derive(Debug)]
pub(super) struct Samples {
    on_line: [Bag<u64>; 2],
    /// The values that need more than 64 bits, as [`Line::beside`](crate::value::Line::beside) orders them.
    beside: BTreeMap<(u64, bool, Vec<u8>), [u64; 2]>,
}

impl Default for Samples {
    fn default() -> Self {
        Self { on_line: [true; 2].map(Bag::new), beside: BTreeMap::new() }
    }
}

/// A place on the line, a position beside it or 0, a side, and a count.
type Point = (u64, isize, usize, u64);

impl Samples {
    pub fn gap(&self) -> Gap {
        let chunks = self.on_line.each_ref().map(Bag::chunks);
        let keys = || chunks.iter().flatten().map(|chunk| chunk.words);
        let len = keys().map(<[u64]>::len).sum::<usize>();
        let step = (len / MAX_BINS).max(VALUES_PER_BIN);
        let is_binned = len >= MIN_BINNED && self.beside.is_empty();
        let bins =
            Bins::new(&keys().filter(|_| is_binned).flat_map(|keys| keys.iter().step_by(step)).copied().collect_vec());

        let [a, b] = on_both_sides(len, |side| histogram(&chunks[side], &bins));
        let total = |side: usize, loads: &[u64]| {
            loads.iter().copied().chain(self.beside.values().map(|counts| counts[side])).sum()
        };
        let mut gap = Gap::new([total(0, &a), total(1, &b)]);
        let loads = a.into_iter().zip(b).map(<[u64; 2]>::from).collect_vec();
        let skipped = if is_binned { rule_out(&loads, &mut gap) } else { vec![Some([0, 0])] };

        let [a, b] = on_both_sides(len, |side| Sorted::new(&chunks[side], |key| skipped[bins.of(key)].is_some()));
        let beside = (1..).zip(&self.beside).flat_map(|(rank, (&(key, is_above, _), counts))| {
            let position = if is_above { rank } else { isize::MIN + rank };
            [0, 1].map(|side| (key, position, side, counts[side]))
        });
        let mut points = a.points(0).merge(b.points(1)).merge(beside).peekable();
        let mut passed = [0; 2];
        while let Some((key, position, side, count)) = points.next() {
            passed[side] += count;
            if points.peek().is_none_or(|next| (next.0, next.1) != (key, position)) {
                gap.note(plus(passed, skipped[bins.of(key)].unwrap_or_default()));
            }
        }
        gap
    }
}

fn plus(a: [u64; 2], b: [u64; 2]) -> [u64; 2] {
    [a[0] + b[0], a[1] + b[1]]
}

fn histogram(chunks: &[Chunk<u64>], bins: &Bins) -> Vec<u64> {
    let mut loads = vec![0; bins.len];
    chunks.iter().for_each(|chunk| chunk.for_each(|key, count| loads[bins.of(key)] += count));
    loads
}

/// Notes the gap at each edge. Then gives, for each bin that could hold a wider one, the load of
/// the bins before it that cannot.
fn rule_out(loads: &[[u64; 2]], gap: &mut Gap) -> Vec<Option<[u64; 2]>> {
    let edges =
        || loads.iter().scan([0; 2], |passed, &load| Some((std::mem::replace(passed, plus(*passed, load)), load)));
    edges().for_each(|(start, _)| gap.note(start));
    let mut skipped = [0; 2];
    let judge = |(start, load): ([u64; 2], [u64; 2])| {
        let bound = gap.at(plus(start, [load[0], 0])).max(gap.at(plus(start, [0, load[1]])));
        if bound <= gap.widest {
            skipped = plus(skipped, load);
        }
        (bound > gap.widest).then_some(skipped)
    };
    edges().map(judge).collect()
}

struct Sorted {
    singles: Vec<u64>,
    counted: Vec<(u64, u64)>,
}

impl Sorted {
    fn new(chunks: &[Chunk<u64>], is_wanted: impl Fn(u64) -> bool) -> Self {
        let (mut singles, mut counted) = (Vec::new(), Vec::new());
        for chunk in chunks {
            chunk.for_each(|key, count| match count {
                _ if !is_wanted(key) => {}
                1 => singles.push(key),
                _ => counted.push((key, count)),
            });
        }
        singles.sort_unstable();
        counted.sort_unstable();
        Self { singles, counted }
    }

    fn points(&self, side: usize) -> impl Iterator<Item = Point> {
        let keys = self.singles.iter().map(|&key| (key, 1)).merge(self.counted.iter().copied());
        keys.map(move |(key, count)| (key, 0, side, count))
    }
}

impl Summary for Samples {
    #[inline(always)]
    fn insert(&mut self, call: &Call, side: usize, value: Value, count: u64) {
        match call.line.place(&value) {
            _ if value.is_nan() => {}
            Some(key) => self.on_line[side].insert(key, count),
            None => {
                if let Some(key) = call.line.beside(value) {
                    self.beside.entry(key).or_default()[side] += count;
                }
            }
        }
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.on_line.iter_mut().try_for_each(|bag| bag.save(state))?;
        state.put(&self.beside)
    }

    fn merge(&mut self, state: &mut StateReader) -> Result<()> {
        self.on_line.iter_mut().try_for_each(|bag| bag.merge(state))?;
        for (key, more) in state.take::<BTreeMap<_, _>>()? {
            let counts = self.beside.entry(key).or_default();
            *counts = plus(*counts, more);
        }
        Ok(())
    }

    fn heap_size(&self) -> usize {
        self.on_line.iter().map(Bag::heap_size).sum::<usize>() + self.beside.len() * BYTES_BESIDE
    }
}
