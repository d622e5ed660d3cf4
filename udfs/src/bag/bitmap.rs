//! A set of keys that lie close together, as one bit for each possible key.

use std::ops::Range;

use datafusion::common::Result;
use itertools::Itertools;

use crate::aggregate::{StateReader, StateWriter};

/// A bitmap may take this many 64-bit blocks for each key that it stands for.
const MAX_BLOCKS_PER_KEY: u64 = 2;

#[derive(Debug, Default)]
pub(crate) struct Bitmap {
    /// The number of the first block, counted from key 0.
    first: u64,
    blocks: Box<[u64]>,
}

impl Bitmap {
    /// Adds the key, and says so, if it lies in the bitmap's range.
    #[inline(always)]
    pub fn try_insert(&mut self, key: u64) -> bool {
        let block =
            usize::try_from((key / 64).wrapping_sub(self.first)).ok().and_then(|index| self.blocks.get_mut(index));
        block.map(|block| *block |= 1 << (key % 64)).is_some()
    }

    #[inline(always)]
    pub fn contains(&self, key: u64) -> bool {
        self.block(key / 64) >> (key % 64) & 1 == 1
    }

    #[inline(always)]
    fn block(&self, number: u64) -> u64 {
        let index = usize::try_from(number.wrapping_sub(self.first)).ok();
        index.and_then(|index| self.blocks.get(index)).copied().unwrap_or(0)
    }

    /// Takes all the keys, if it stays dense. `others` more are known to have come before.
    pub fn absorb(&mut self, keys: &mut Vec<u64>, others: usize) {
        let new_keys = (keys.len() + others) as u64;
        let blocks_of =
            |keys: &[u64]| keys.iter().minmax().into_option().map(|(least, greatest)| least / 64..greatest / 64 + 1);
        // A few keys are enough to show that they lie far apart.
        let room = MAX_BLOCKS_PER_KEY * (new_keys + 64 * self.blocks.len() as u64);
        if blocks_of(&keys[..keys.len().min(16)]).is_some_and(|blocks| blocks.end - blocks.start <= room)
            && blocks_of(keys).is_some_and(|blocks| self.cover(blocks, new_keys))
        {
            keys.retain(|&key| !self.try_insert(key));
        }
    }

    /// Adds the keys of `other`, and says so, if that leaves the bitmap dense.
    pub fn try_union(&mut self, other: &Self) -> bool {
        let fits = other.blocks.is_empty() || self.cover(other.range(), other.len().max(other.blocks.len() as u64));
        if fits && !other.blocks.is_empty() {
            let blocks = &mut self.blocks[(other.first - self.first) as usize..];
            blocks.iter_mut().zip(&other.blocks).for_each(|(block, more)| *block |= more);
        }
        fits
    }

    fn cover(&mut self, mut wanted: Range<u64>, new_keys: u64) -> bool {
        let range = self.range();
        if !range.is_empty() {
            wanted = wanted.start.min(range.start)..wanted.end.max(range.end);
        }
        if wanted == range {
            return true;
        }
        let length = wanted.end - wanted.start;
        if length > MAX_BLOCKS_PER_KEY * (new_keys + self.len()) {
            return false;
        }
        // The next keys are likely to lie just beyond those seen so far.
        let margin = |has_grown: bool| if has_grown || range.is_empty() { length / 8 } else { 0 };
        let first = wanted.start.saturating_sub(margin(wanted.start < range.start));
        let blocks = (first..wanted.end + margin(wanted.end > range.end)).map(|number| self.block(number)).collect();
        *self = Self { first, blocks };
        true
    }

    fn range(&self) -> Range<u64> {
        self.first..self.first + self.blocks.len() as u64
    }

    pub fn len(&self) -> u64 {
        self.blocks.iter().map(|block| u64::from(block.count_ones())).sum()
    }

    pub fn shared_with(&self, other: &Self) -> u64 {
        self.range()
            .zip(&self.blocks)
            .map(|(number, block)| u64::from((block & other.block(number)).count_ones()))
            .sum()
    }

    pub fn keys(&self) -> impl Iterator<Item = u64> {
        let filled = self.range().zip(&self.blocks).filter(|(_, block)| **block != 0);
        filled.flat_map(|(number, block)| {
            (0..64).filter(move |bit| block >> bit & 1 == 1).map(move |bit| number * 64 + bit)
        })
    }

    pub fn save(&self, state: &mut StateWriter) -> Result<()> {
        state.put(&(!self.blocks.is_empty()).then_some(self.first))?;
        if self.blocks.is_empty() { Ok(()) } else { state.put_slice(&self.blocks) }
    }

    pub fn load(state: &mut StateReader) -> Result<Self> {
        Ok(match state.take()? {
            Some(first) => Self { first, blocks: state.take_buffer::<u64>()?[..].into() },
            None => Self::default(),
        })
    }

    pub fn heap_size(&self) -> usize {
        size_of_val(&*self.blocks)
    }
}
