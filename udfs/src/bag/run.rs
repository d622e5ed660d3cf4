//! Words that are sorted into buckets by their hash.

use std::ops::Range;

use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::common::Result;

use super::interner::{Interner, Word};
use crate::aggregate::{StateReader, StateWriter};

const BUCKET_BITS: u32 = 10;
pub(crate) const BUCKETS: usize = 1 << BUCKET_BITS;

/// Words with their counts. Where `counts` is empty, each is 1.
#[derive(Clone, Copy)]
pub(crate) struct Chunk<'a, W> {
    pub words: &'a [W],
    pub counts: &'a [u64],
}

impl<W: Word> Chunk<'_, W> {
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(W, u64)) {
        if self.counts.is_empty() {
            self.words.iter().for_each(|&word| visit(word, 1));
        } else {
            self.words.iter().zip(self.counts).for_each(|(&word, &count)| visit(word, count));
        }
    }
}

/// Adds up the counts of each word on each of `N` sides. Its buffers serve many buckets in turn.
#[derive(Default)]
pub(crate) struct Counter<W, const N: usize> {
    interner: Interner<W>,
    counts: Vec<[u64; N]>,
}

impl<W: Word, const N: usize> Counter<W, N> {
    pub fn count(&mut self, sides: [&[Chunk<W>]; N]) -> (&[W], &[[u64; N]]) {
        let room = sides.iter().copied().flatten().map(|chunk| chunk.words.len()).sum();
        let (mut interner, mut counts) = (std::mem::take(&mut self.interner), std::mem::take(&mut self.counts));
        interner.reset(room);
        counts.clear();
        counts.resize(room, [0; N]);
        for (side, chunks) in sides.into_iter().enumerate() {
            for chunk in chunks {
                chunk.for_each(
                    #[inline(always)]
                    |word, count| counts[interner.intern(word)][side] += count,
                );
            }
        }
        *self = Self { interner, counts };
        (self.interner.words(), &self.counts[..self.interner.words().len()])
    }
}

#[derive(Debug)]
pub(super) struct Run<W: Word> {
    words: ScalarBuffer<W>,
    counts: ScalarBuffer<u64>,
    /// Where each bucket starts, and the last ends.
    starts: ScalarBuffer<u64>,
}

#[inline(always)]
fn bucket_of(word: impl Word) -> usize {
    (word.scramble() >> (64 - BUCKET_BITS)) as usize
}

impl<W: Word> Run<W> {
    pub fn scatter(chunk: Chunk<W>) -> Self {
        let mut next = [0; BUCKETS];
        chunk.words.iter().for_each(|&word| next[bucket_of(word)] += 1);
        let mut starts = vec![0];
        for slot in &mut next {
            let start = starts[starts.len() - 1];
            starts.push(start + std::mem::replace(slot, start as u32) as u64);
        }
        let (mut words, mut counts) = (vec![W::default(); chunk.words.len()], vec![0; chunk.counts.len()]);
        chunk.for_each(
            #[inline(always)]
            |word, count| {
                let next = &mut next[bucket_of(word)];
                words[*next as usize] = word;
                counts.get_mut(*next as usize).into_iter().for_each(|slot| *slot = count);
                *next += 1;
            },
        );
        Self { words: words.into(), counts: counts.into(), starts: starts.into() }
    }

    /// Each distinct word of these buckets of `runs`, once.
    pub fn compact(runs: &[Self], buckets: Range<usize>, keeps_counts: bool) -> Self {
        let (mut words, mut counts, mut starts) = (Vec::new(), Vec::new(), vec![0; buckets.start + 1]);
        let mut counter = Counter::default();
        for bucket in buckets {
            let (distinct, sums) = counter.count([&Self::chunks(runs, bucket)]);
            words.extend_from_slice(distinct);
            counts.extend_from_slice(if keeps_counts { sums.as_flattened() } else { &[] });
            starts.push(words.len() as u64);
        }
        starts.resize(BUCKETS + 1, words.len() as u64);
        words.shrink_to_fit();
        counts.shrink_to_fit();
        Self { words: words.into(), counts: counts.into(), starts: starts.into() }
    }

    /// What each of the runs has in one bucket.
    pub fn chunks(runs: &[Self], bucket: usize) -> Vec<Chunk<'_, W>> {
        runs.iter().map(|run| run.slice(run.starts[bucket] as usize..run.starts[bucket + 1] as usize)).collect()
    }

    pub fn whole(&self) -> Chunk<'_, W> {
        self.slice(0..self.words.len())
    }

    fn slice(&self, range: Range<usize>) -> Chunk<'_, W> {
        Chunk { words: &self.words[range.clone()], counts: self.counts.get(range).unwrap_or_default() }
    }

    pub fn save(&self, state: &mut StateWriter) -> Result<()> {
        state.put_buffer(&self.words)?;
        state.put_buffer(&self.counts)?;
        state.put_buffer(&self.starts)
    }

    pub fn load(state: &mut StateReader) -> Result<Self> {
        Ok(Self { words: state.take_buffer()?, counts: state.take_buffer()?, starts: state.take_buffer()? })
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + self.words.inner().len() + self.counts.inner().len() + self.starts.inner().len()
    }
}
