//! Finds the strings within a Levenshtein distance, without comparing all pairs.
//!
//! Cut a string into k + 1 segments, and k edits leave one of them intact and close to its place.
//! So only strings that share such a segment need comparing, and of those only the ones that have
//! nearly the same letters.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use hashbrown::HashMap;
use itertools::Itertools;
use rapidfuzz::distance::levenshtein::{Args, distance_with_args};

use crate::value::mix;

/// An index of strings for one greatest distance, in characters.
#[derive(Debug)]
pub struct NearIndex<S> {
    strings: Vec<S>,
    max_distance: usize,
    /// For each length, whether its strings are found by their segments, or else all together.
    lengths: BTreeMap<usize, bool>,
    /// By the hash of a length and a segment, a range of `numbers` and `letters`.
    postings: HashMap<u64, (u32, u32)>,
    /// Ascending within each posting.
    numbers: Vec<u32>,
    letters: Vec<u64>,
}

/// A string to look for.
pub(super) struct Query<'a> {
    text: &'a str,
    characters: Vec<char>,
    letters: u64,
}

impl<'a> Query<'a> {
    pub fn new(text: &'a str) -> Self {
        let characters = text.chars().collect_vec();
        Self { text, letters: letters(&characters), characters }
    }
}

impl NearIndex<()> {
    /// About what the index takes for each string at the default distance.
    pub const BYTES_PER_STRING: usize = 192;
}

impl<S: AsRef<str>> NearIndex<S> {
    /// A string's position in `strings` is its number.
    pub fn new(strings: Vec<S>, max_distance: usize) -> Self {
        let counts = strings.iter().map(|string| string.as_ref().chars().count()).counts();
        let is_worth_cutting = |length, count| length > max_distance && count > (max_distance + 1).saturating_pow(2);
        let lengths: BTreeMap<_, _> =
            counts.into_iter().map(|(length, count)| (length, is_worth_cutting(length, count))).collect();

        let mut entries = Vec::new();
        for (number, string) in (0u32..).zip(&strings) {
            let Query { characters, letters, .. } = Query::new(string.as_ref());
            let length = characters.len();
            if lengths[&length] {
                entries.extend(
                    segments(length, max_distance)
                        .map(|(part, range)| (hash(length, part, &characters[range]), number, letters)),
                );
            } else {
                entries.push((hash(length, 0, &[]), number, letters));
            }
        }
        entries.sort_unstable_by_key(|&(hash, number, _)| (hash, number));
        let mut end = 0;
        let postings = entries.chunk_by(|a, b| a.0 == b.0).map(|posting| {
            end += posting.len() as u32;
            (posting[0].0, (end - posting.len() as u32, end))
        });
        let postings = postings.collect();
        let (numbers, letters) = entries.into_iter().map(|(_, number, letters)| (number, letters)).unzip();
        Self { strings, max_distance, lengths, postings, numbers, letters }
    }

    /// Whether any string is near `text`.
    pub fn has_near(&self, text: &str) -> bool {
        let query = Query::new(text);
        let search = |posting| match self.candidates(&query, posting).any(|number| self.is_near(&query, number)) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        self.for_each_posting(&query, search).is_break()
    }

    /// Sets the mark of each string that is near `text`.
    pub fn mark_near(&self, text: &str, marks: &mut [bool]) {
        let query = Query::new(text);
        let _ = self.for_each_posting(&query, |posting| {
            self.candidates(&query, posting)
                .for_each(|number| marks[number] = marks[number] || self.is_near(&query, number));
            ControlFlow::Continue(())
        });
    }

    /// The near string with the least `cost` among those that are `free`, and that cost.
    ///
    /// The cost must not fall with the distance of a number from `pivot`, on either side.
    pub(super) fn cheapest_near(
        &self,
        query: &Query,
        pivot: usize,
        cost: impl Fn(usize) -> usize,
        free: &[bool],
    ) -> Option<(usize, usize)> {
        let mut best: Option<(usize, usize)> = None;
        let _ = self.for_each_posting(query, |posting| {
            let middle =
                posting.start + self.numbers[posting.clone()].partition_point(|&number| (number as usize) < pivot);
            let mut search = |outwards: &mut dyn Iterator<Item = usize>| {
                let priced = outwards.map(|entry| (entry, self.numbers[entry] as usize));
                let mut cheaper =
                    priced.take_while(|&(_, number)| best.is_none_or(|best| (cost(number), number) < best));
                let found = cheaper.find(|&(entry, number)| {
                    free[number] && self.may_be_near(query, self.letters[entry]) && self.is_near(query, number)
                });
                best = found.map(|(_, number)| (cost(number), number)).or(best);
            };
            search(&mut (posting.start..middle).rev());
            search(&mut (middle..posting.end));
            ControlFlow::Continue(())
        });
        best
    }

    fn candidates(&self, query: &Query, posting: Range<usize>) -> impl Iterator<Item = usize> {
        let entries = self.letters[posting.clone()].iter().zip(&self.numbers[posting]);
        entries.filter(|(letters, _)| self.may_be_near(query, **letters)).map(|(_, &number)| number as usize)
    }

    /// An edit takes at most one letter away and brings at most one.
    #[inline(always)]
    fn may_be_near(&self, query: &Query, letters: u64) -> bool {
        (query.letters & !letters).count_ones() as usize <= self.max_distance
            && (letters & !query.letters).count_ones() as usize <= self.max_distance
    }

    fn is_near(&self, query: &Query, number: usize) -> bool {
        let (string, cutoff) = (self.strings[number].as_ref(), Args::default().score_cutoff(self.max_distance));
        match query.characters.len() == query.text.len() && string.is_ascii() {
            true => distance_with_args(query.text.bytes(), string.bytes(), &cutoff).is_some(),
            false => distance_with_args(query.characters.iter().copied(), string.chars(), &cutoff).is_some(),
        }
    }

    fn for_each_posting(
        &self,
        query: &Query,
        mut visit: impl FnMut(Range<usize>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let (k, query) = (self.max_distance, &query.characters);
        let mut look_up = |hash| {
            self.postings
                .get(&hash)
                .map_or(ControlFlow::Continue(()), |&(start, end)| visit(start as usize..end as usize))
        };
        for (&length, &is_cut) in self.lengths.range(query.len().saturating_sub(k)..=query.len().saturating_add(k)) {
            if !is_cut {
                look_up(hash(length, 0, &[]))?;
                continue;
            }
            for (part, range) in segments(length, k) {
                // Some intact segment has at most `part` edits before it, and the others after it.
                let (start, from_end) = (range.start as isize, (range.start + query.len()) as isize - length as isize);
                let (before, after) = (part as isize, (k - part) as isize);
                let places = (start - before).max(from_end - after).max(0)..=(start + before).min(from_end + after);
                let mut segments = places.filter_map(|at| query.get(at as usize..at as usize + range.len()));
                segments.try_for_each(|segment| look_up(hash(length, part, segment)))?;
            }
        }
        ControlFlow::Continue(())
    }
}

fn segments(length: usize, max_distance: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    let count = max_distance + 1;
    (0..count).map(move |part| (part, part * length / count..(part + 1) * length / count))
}

/// A collision only costs a comparison.
fn hash(length: usize, part: usize, segment: &[char]) -> u64 {
    let start = mix((length as u64) << 32 | part as u64);
    segment.iter().fold(start, |hash, &c| (hash ^ u64::from(c)).wrapping_mul(0x100_0000_01b3))
}

/// For each of 32 classes of characters, a bit if the string has one, and another if it has two.
fn letters(characters: &[char]) -> u64 {
    characters.iter().fold(0, |bits, &c| {
        let first = 1 << (u32::from(c) % 32);
        bits | first | (bits & first) << 32
    })
}
