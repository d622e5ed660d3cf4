//! Numbers distinct words, at a few cycles for each.

use std::fmt::Debug;

use datafusion::arrow::datatypes::ArrowNativeType;

/// A key of fixed width.
pub(crate) trait Word: ArrowNativeType + Eq + Debug {
    /// A hash whose high and low bits are both usable.
    fn scramble(self) -> u64;
}

impl Word for u64 {
    #[inline(always)]
    fn scramble(self) -> u64 {
        u128::from(self).scramble()
    }
}

impl Word for u128 {
    #[inline(always)]
    fn scramble(self) -> u64 {
        let (low, high) = (self as u64 ^ 0x2d35_8dcc_aa6c_78a5, (self >> 64) as u64 ^ 0x9e37_79b9_7f4a_7c15);
        let product = u128::from(low) * u128::from(high);
        (product >> 64) as u64 ^ product as u64
    }
}

/// A hash table of fixed room, in which a new word and a known one take the same branches.
///
/// In a general table, that branch is mispredicted on about every other row, at twice the cost.
#[derive(Default)]
pub(crate) struct Interner<W> {
    slots: Vec<u32>,
    words: Vec<W>,
    len: usize,
}

impl<W: Word> Interner<W> {
    pub fn with_room(room: usize) -> Self {
        let mut interner = Self::default();
        interner.reset(room);
        interner
    }

    /// Forgets all words, and makes room for so many.
    pub fn reset(&mut self, room: usize) {
        self.slots.clear();
        self.slots.resize((3 * room).next_power_of_two(), u32::MAX);
        self.words.resize(self.words.len().max(room + 1), W::default());
        self.len = 0;
    }

    /// The word's position in [`words`](Self::words).
    #[inline(always)]
    pub fn intern(&mut self, word: W) -> usize {
        // The word is written down as the next new one, and an empty slot leads there.
        self.words[self.len] = word;
        let mut slot = word.scramble() as usize;
        loop {
            slot &= self.slots.len() - 1;
            let id = self.len.min(self.slots[slot] as usize);
            if self.words[id] == word {
                self.slots[slot] = id as u32;
                self.len += usize::from(id == self.len);
                return id;
            }
            slot += 1;
        }
    }

    /// Quicker than [`intern`](Self::intern) where nearly every word is known.
    #[inline(always)]
    pub fn find(&self, word: W) -> Option<usize> {
        let mut slot = word.scramble() as usize;
        loop {
            let id = self.slots[slot & (self.slots.len() - 1)] as usize;
            if *self.words.get(id)? == word {
                return Some(id);
            }
            slot = slot.wrapping_add(1);
        }
    }

    pub fn words(&self) -> &[W] {
        &self.words[..self.len]
    }
}
