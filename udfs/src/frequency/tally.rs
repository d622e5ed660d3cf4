//! Counts how often each distinct value occurs on each of two sides.

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use hashbrown::HashMap;

use super::Spectrum;
use super::side::{Side, spectrum};
use crate::aggregate::{Call, StateReader, StateWriter, Summary, insert_all};
use crate::value::{Key, Value, for_each_count};

#[derive(Debug)]
pub(crate) struct Tally {
    sides: [Side; 2],
    /// While it is there, it has all the values.
    running: Option<Box<Running>>,
}

/// Slower for each row, but its spectrum is always up to date, as a window needs it.
#[derive(Debug, Default)]
struct Running {
    counts: HashMap<Key, [u64; 2]>,
    spectrum: Spectrum,
}

impl Running {
    fn change(&mut self, key: Key, side: usize, change: impl FnOnce(u64) -> u64) {
        let counts = self.counts.entry(key).or_default();
        self.spectrum.remove(*counts, 1);
        counts[side] = change(counts[side]);
        self.spectrum.add(*counts, 1);
        if *counts == [0, 0] {
            self.counts.remove(&key);
        }
    }
}

impl Tally {
    /// A side that need only tell which values it has takes less time and memory.
    pub fn new(keeps_counts: [bool; 2]) -> Self {
        Self { sides: keeps_counts.map(Side::new), running: None }
    }

    pub fn spectrum(&mut self) -> Spectrum {
        self.running.as_ref().map_or_else(|| spectrum(&mut self.sides), |running| running.spectrum.clone())
    }

    /// Adds a value in either mode.
    pub fn add(&mut self, side: usize, key: Key, count: u64) {
        match &mut self.running {
            Some(running) => running.change(key, side, |known| known + count),
            None => self.sides[side].insert(key, count),
        }
    }

    fn stop_running(&mut self) {
        for (key, counts) in self.running.take().into_iter().flat_map(|running| running.counts) {
            let sides = self.sides.iter_mut().zip(counts);
            sides.filter(|(_, count)| *count > 0).for_each(|(side, count)| side.insert(key, count));
        }
    }
}

impl Summary for Tally {
    const CAN_RETRACT: bool = true;
    const CAN_TOUCH: bool = true;

    #[inline(always)]
    fn touch(&self, call: &Call, side: usize, value: Value) -> bool {
        call.line.place(&value).is_some_and(|key| self.sides[side].dense.contains(key))
    }

    #[inline(always)]
    fn insert(&mut self, call: &Call, side: usize, value: Value, count: u64) {
        self.sides[side].insert(call.line.key(&value), count);
    }

    fn update(&mut self, call: &Call, side: usize, column: &ArrayRef) -> Result<()> {
        match self.running {
            None => insert_all(self, call, side, column),
            Some(_) => visit_keys(call, column, &mut |key, count| self.add(side, key, count)),
        }
    }

    fn expect_many_results(&mut self) {
        let running = self.running.get_or_insert_default();
        for (index, side) in self.sides.iter_mut().enumerate().filter(|(_, side)| side.heap_size() > 0) {
            side.drain(|key, count| running.change(key, index, |known| known + count));
        }
    }

    fn retract(&mut self, call: &Call, side: usize, column: &ArrayRef) -> Result<()> {
        let running = self.running.get_or_insert_default();
        visit_keys(call, column, &mut |key, count| running.change(key, side, |known| known.saturating_sub(count)))
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.stop_running();
        self.sides.iter_mut().try_for_each(|side| side.save(state))
    }

    fn merge(&mut self, state: &mut StateReader) -> Result<()> {
        self.stop_running();
        self.sides.iter_mut().try_for_each(|side| side.merge(state))
    }

    fn heap_size(&self) -> usize {
        let running = self.running.as_ref().map_or(0, |running| running.counts.allocation_size());
        running + self.sides.iter().map(Side::heap_size).sum::<usize>()
    }
}

fn visit_keys(call: &Call, column: &ArrayRef, visit: &mut dyn FnMut(Key, u64)) -> Result<()> {
    for_each_count(column, call.text, |value, count| visit(call.line.key(&value), count))
}
