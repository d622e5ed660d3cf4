//! The distinct values of one column, in whichever form holds them best.

use datafusion::common::Result;
use rayon::prelude::*;

use super::Spectrum;
use crate::aggregate::{StateReader, StateWriter};
use crate::bag::{BUCKETS, Bag, Bitmap, Counter, Word};
use crate::value::Key;

/// One thread counts so many buckets at a time.
const BUCKETS_PER_TASK: usize = 32;

/// A key may be both in the bitmap and in a bag. The bitmap is used only if counts are not kept.
#[derive(Debug)]
pub(super) struct Side {
    pub dense: Bitmap,
    on_line: Bag<u64>,
    hashes: Bag<u128>,
}

impl Side {
    pub fn new(keeps_counts: bool) -> Self {
        Self { dense: Bitmap::default(), on_line: Bag::new(keeps_counts), hashes: Bag::new(keeps_counts) }
    }

    #[inline(always)]
    pub fn insert(&mut self, key: Key, count: u64) {
        match key {
            Key::OnLine(key) if self.dense.try_insert(key) => {}
            Key::OnLine(key) => {
                if self.on_line.is_full() {
                    self.make_room();
                }
                self.on_line.insert(key, count);
            }
            Key::Hash(hash) => self.hashes.insert(hash, count),
        }
    }

    #[cold]
    fn make_room(&mut self) {
        self.absorb();
        if self.on_line.is_full() {
            // Trying the bitmap takes a pass over it, so a large one is tried less often.
            self.on_line.make_room(self.dense.heap_size() / size_of::<u64>());
        }
    }

    fn absorb(&mut self) {
        if !self.on_line.keeps_counts {
            let others = self.on_line.words_in_runs();
            self.dense.absorb(self.on_line.staged(), others);
        }
    }

    /// Empties the side into `visit`, which may get a key several times.
    pub fn drain(&mut self, mut visit: impl FnMut(Key, u64)) {
        self.dense.keys().for_each(|key| visit(Key::OnLine(key), 1));
        self.on_line.chunks().into_iter().for_each(|chunk| chunk.for_each(|key, count| visit(Key::OnLine(key), count)));
        self.hashes.chunks().into_iter().for_each(|chunk| chunk.for_each(|hash, count| visit(Key::Hash(hash), count)));
        *self = Self::new(self.on_line.keeps_counts);
    }

    pub fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.absorb();
        self.dense.save(state)?;
        self.on_line.save(state)?;
        self.hashes.save(state)
    }

    pub fn merge(&mut self, state: &mut StateReader) -> Result<()> {
        let dense = Bitmap::load(state)?;
        if !self.dense.try_union(&dense) {
            dense.keys().for_each(|key| self.on_line.insert(key, 1));
        }
        self.on_line.merge(state)?;
        self.hashes.merge(state)
    }

    pub fn heap_size(&self) -> usize {
        self.dense.heap_size() + self.on_line.heap_size() + self.hashes.heap_size()
    }
}

/// On a side that keeps no counts, all that they say is whether they are zero.
pub(super) fn spectrum([a, b]: &mut [Side; 2]) -> Spectrum {
    let dense = [&a.dense, &b.dense];
    let in_bitmaps = |key| dense.map(|bitmap| u64::from(bitmap.contains(key)));
    let shared = a.dense.shared_with(&b.dense);
    let mut spectrum = Spectrum::default();
    spectrum.add([1, 1], shared);
    spectrum.add([1, 0], a.dense.len() - shared);
    spectrum.add([0, 1], b.dense.len() - shared);

    let has_bitmap = dense.iter().any(|bitmap| bitmap.heap_size() > 0);
    let on_line = by_bucket([&mut a.on_line, &mut b.on_line], |keys, counts| {
        if !has_bitmap {
            return (counts.iter().copied().collect(), Spectrum::default());
        }
        let with_bitmaps = keys.iter().zip(counts).map(|(&key, [a, b])| {
            let [dense_a, dense_b] = in_bitmaps(key);
            [a + dense_a, b + dense_b]
        });
        (with_bitmaps.collect(), keys.iter().map(|&key| in_bitmaps(key)).collect())
    });
    let hashed =
        by_bucket([&mut a.hashes, &mut b.hashes], |_, counts| (counts.iter().copied().collect(), Spectrum::default()));
    for (found, counted_twice) in on_line.into_iter().chain(hashed) {
        Spectrum::iter(&found).for_each(|(counts, values)| spectrum.add(counts, values));
        Spectrum::iter(&counted_twice).for_each(|(counts, values)| spectrum.remove(counts, values));
    }
    spectrum
}

/// Applies `summarise` to each distinct word of the bags, with its two counts, a bucket at a time.
fn by_bucket<W: Word, T: Send>(bags: [&mut Bag<W>; 2], summarise: impl Fn(&[W], &[[u64; 2]]) -> T + Sync) -> Vec<T> {
    let [a, b] = bags;
    let count = |counter: &mut Counter<W, 2>, chunks: [Vec<_>; 2]| {
        let (words, counts) = counter.count([&chunks[0], &chunks[1]]);
        summarise(words, counts)
    };
    if a.words_in_runs() + b.words_in_runs() == 0 {
        let chunks = [a.chunks(), b.chunks()];
        return Vec::from_iter(
            chunks.iter().any(|side| !side.is_empty()).then(|| count(&mut Counter::default(), chunks)),
        );
    }
    a.scatter();
    b.scatter();
    let buckets = (0..BUCKETS).into_par_iter().with_min_len(BUCKETS_PER_TASK);
    buckets.map_init(Counter::default, |counter, bucket| count(counter, [a.bucket(bucket), b.bucket(bucket)])).collect()
}
