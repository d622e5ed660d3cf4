//! The distinct strings of two columns, with their counts.

use std::cmp::Reverse;

use datafusion::common::Result;
use hashbrown::HashTable;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::NearIndex;
use crate::aggregate::{Call, StateReader, StateWriter, Summary};
use crate::parallel::{map_range, on_both_sides};
use crate::value::Value;

#[derive(Debug, Default)]
pub(super) struct Vocabulary {
    /// All the strings, one after another.
    text: Vec<u8>,
    entries: HashTable<Entry>,
}

#[derive(Debug)]
struct Entry {
    start: usize,
    end: usize,
    counts: [u64; 2],
}

impl Vocabulary {
    fn counts_of(&mut self, string: &[u8]) -> &mut [u64; 2] {
        let bytes = |entry: &Entry| &self.text[entry.start..entry.end];
        let entry = self.entries.entry(xxh3_64(string), |entry| bytes(entry) == string, |entry| xxh3_64(bytes(entry)));
        let entry = entry.or_insert_with(|| {
            self.text.extend_from_slice(string);
            Entry { start: self.text.len() - string.len(), end: self.text.len(), counts: [0; 2] }
        });
        &mut entry.into_mut().counts
    }

    fn side(&self, side: usize) -> impl Iterator<Item = (&str, [u64; 2])> {
        let entries = self.entries.iter().filter(move |entry| entry.counts[side] > 0);
        // Only columns of text and spelled values come here.
        entries.map(|entry| (str::from_utf8(&self.text[entry.start..entry.end]).unwrap_or_default(), entry.counts))
    }

    /// Each side's strings, the most frequent first.
    pub fn by_frequency(&self) -> [Vec<&str>; 2] {
        on_both_sides(self.entries.len(), |side| {
            let ranked = self.side(side).sorted_unstable_by_key(|&(string, counts)| (Reverse(counts[side]), string));
            ranked.map(|(string, _)| string).collect()
        })
    }

    pub fn edit_similarity(&self, max_distance: usize) -> Option<f64> {
        let [a, b] = on_both_sides(self.entries.len(), |side| {
            let (shared, lonely): (Vec<_>, Vec<_>) = self.side(side).partition(|(_, counts)| counts[1 - side] > 0);
            let others = self.side(1 - side).map(|(string, _)| string).filter(|_| !lonely.is_empty());
            let index = NearIndex::new(others.collect(), max_distance);
            let partnered = map_range(lonely.len(), |number| index.has_near(lonely[number].0));
            (shared.len() + partnered.into_iter().filter(|&found| found).count(), shared.len() + lonely.len())
        });
        (a.1 + b.1 > 0).then(|| (a.0 + b.0) as f64 / (a.1 + b.1) as f64)
    }
}

impl Summary for Vocabulary {
    fn insert(&mut self, _call: &Call, side: usize, value: Value, count: u64) {
        self.counts_of(&value.to_text())[side] += count;
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        state.put(&self.entries.len())?;
        self.entries.iter().try_for_each(|entry| state.put(&(&self.text[entry.start..entry.end], entry.counts)))
    }

    fn merge(&mut self, state: &mut StateReader) -> Result<()> {
        for _ in 0..state.take::<usize>()? {
            let (string, more): (&[u8], [u64; 2]) = state.take()?;
            let counts = self.counts_of(string);
            *counts = [counts[0] + more[0], counts[1] + more[1]];
        }
        Ok(())
    }

    fn heap_size(&self) -> usize {
        // The index is built for the result only, but the memory pool must have room for it.
        self.text.capacity() + self.entries.allocation_size() + self.entries.len() * NearIndex::BYTES_PER_STRING
    }
}
