//! A multiset of words that fills at the speed of memory, and grows with its distinct words.
//!
//! One large hash table would miss the cache on every row. So words are staged, and then scattered
//! into [buckets](BUCKETS) that are each small enough to be counted in the cache. All buckets get about as
//! many distinct words, so counting one tells when removing the duplicates from all would pay.

mod bitmap;
mod interner;
mod run;

use datafusion::common::Result;
use rayon::prelude::*;

pub(crate) use self::bitmap::Bitmap;
pub(crate) use self::interner::{Interner, Word};
use self::run::Run;
pub(crate) use self::run::{BUCKETS, Chunk, Counter};
use crate::aggregate::{StateReader, StateWriter};

const FIRST_ROOM: u32 = 64;
/// With up to so many distinct words, duplicates are removed without scattering.
const CACHED_WORDS: usize = 1 << 13;
const STAGED_WORDS: usize = 1 << 17;
/// The runs are compacted when they have this many words for each distinct one.
const MAX_REDUNDANCY: usize = 3;
/// One thread compacts about so many words at a time.
const SHARD_WORDS: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Bag<W: Word> {
    /// The words that came last, and one at a time.
    staged: Vec<W>,
    room: u32,
    /// If not, only the presence of a word is known.
    pub keeps_counts: bool,
    /// Apart, since a query may have millions of groups that never need it.
    store: Option<Box<Store<W>>>,
}

#[derive(Debug, Default)]
struct Store<W: Word> {
    words: Vec<W>,
    counts: Vec<u64>,
    runs: Vec<Run<W>>,
    words_in_runs: usize,
    /// The size of the runs at which their redundancy is next looked at.
    next_look: usize,
}

impl<W: Word> Bag<W> {
    pub fn new(keeps_counts: bool) -> Self {
        Self { staged: Vec::new(), room: FIRST_ROOM, keeps_counts, store: None }
    }

    #[inline(always)]
    pub fn insert(&mut self, word: W, count: u64) {
        if self.is_full() {
            self.make_room(0);
        }
        if count == 1 || !self.keeps_counts { self.staged.push(word) } else { self.insert_counted(word, count) }
    }

    fn insert_counted(&mut self, word: W, count: u64) {
        let store = self.store.get_or_insert_default();
        store.words.push(word);
        store.counts.push(count);
        if store.words.len() >= self.room as usize {
            self.make_room(0);
        }
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.staged.len() >= self.room as usize
    }

    pub fn staged(&mut self) -> &mut Vec<W> {
        &mut self.staged
    }

    pub fn words_in_runs(&self) -> usize {
        self.store.as_ref().map_or(0, |store| store.words_in_runs)
    }

    /// Makes room for at least one more word, and if that costs little, for `wished`.
    #[cold]
    pub fn make_room(&mut self, wished: usize) {
        if self.room as usize == STAGED_WORDS {
            return self.scatter();
        }
        let mut counter = Counter::default();
        let (words, counts) = counter.count([&self.unscattered()]);
        self.staged.clear();
        if self.keeps_counts {
            let store = self.store.get_or_insert_default();
            (store.words, store.counts) = (words.to_vec(), counts.as_flattened().to_vec());
        } else {
            self.staged.extend_from_slice(words);
        }
        let room = if words.len() > CACHED_WORDS { STAGED_WORDS } else { (4 * words.len()).max(wished) };
        self.room = self.room.max(room.min(STAGED_WORDS) as u32);
    }

    fn unscattered(&self) -> [Chunk<'_, W>; 2] {
        let (words, counts) = self.store.as_ref().map_or((&[][..], &[][..]), |store| (&store.words, &store.counts));
        [Chunk { words: &self.staged, counts: &[] }, Chunk { words, counts }]
    }

    /// Moves all words into buckets, so that [`bucket`](Self::bucket) finds them.
    pub fn scatter(&mut self) {
        let runs: Vec<_> =
            self.unscattered().into_iter().filter(|chunk| !chunk.words.is_empty()).map(Run::scatter).collect();
        let store = self.store.get_or_insert_default();
        self.staged.clear();
        store.words.clear();
        store.counts.clear();
        store.add_runs(runs, self.keeps_counts);
    }

    pub fn bucket(&self, bucket: usize) -> Vec<Chunk<'_, W>> {
        Run::chunks(self.runs(), bucket)
    }

    fn runs(&self) -> &[Run<W>] {
        self.store.as_ref().map_or(&[], |store| &store.runs)
    }

    /// All the words, some of them several times.
    pub fn chunks(&self) -> Vec<Chunk<'_, W>> {
        let chunks = self.unscattered().into_iter().chain(self.runs().iter().map(Run::whole));
        chunks.filter(|chunk| !chunk.words.is_empty()).collect()
    }

    pub fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        if self.room as usize == STAGED_WORDS {
            self.scatter();
        }
        let [staged, counted] = self.unscattered();
        state.put(&(!staged.words.is_empty(), !counted.words.is_empty(), self.runs().len()))?;
        for chunk in [staged, counted].into_iter().filter(|chunk| !chunk.words.is_empty()) {
            state.put_slice(chunk.words)?;
        }
        if !counted.words.is_empty() {
            state.put_slice(counted.counts)?;
        }
        self.runs().iter().try_for_each(|run| run.save(state))
    }

    pub fn merge(&mut self, state: &mut StateReader) -> Result<()> {
        let (has_staged, has_counted, runs): (bool, bool, usize) = state.take()?;
        if has_staged {
            state.take_buffer::<W>()?.iter().for_each(|&word| self.insert(word, 1));
        }
        if has_counted {
            let (words, counts) = (state.take_buffer()?, state.take_buffer()?);
            Chunk { words: &words, counts: &counts }.for_each(|word, count| self.insert(word, count));
        }
        if runs > 0 {
            let runs = (0..runs).map(|_| Run::load(state)).collect::<Result<_>>()?;
            self.store.get_or_insert_default().add_runs(runs, self.keeps_counts);
        }
        Ok(())
    }

    pub fn heap_size(&self) -> usize {
        let stored = self.store.as_deref().map_or(0, |store| {
            let runs: usize = store.runs.iter().map(Run::size).sum();
            size_of_val(store)
                + store.words.capacity() * size_of::<W>()
                + store.counts.capacity() * size_of::<u64>()
                + runs
        });
        self.staged.capacity() * size_of::<W>() + stored
    }
}

impl<W: Word> Store<W> {
    fn add_runs(&mut self, runs: Vec<Run<W>>, keeps_counts: bool) {
        let words = |runs: &[Run<W>]| runs.iter().map(|run| run.whole().words.len()).sum::<usize>();
        self.words_in_runs += words(&runs);
        self.runs.extend(runs);
        if self.words_in_runs <= self.next_look.max(STAGED_WORDS) {
            return;
        }
        let distinct = BUCKETS * Counter::default().count([&Run::chunks(&self.runs, 0)]).0.len();
        if self.words_in_runs > MAX_REDUNDANCY * distinct {
            let shards = (self.words_in_runs / SHARD_WORDS).next_power_of_two().min(BUCKETS);
            let shard = |shard| {
                Run::compact(&self.runs, shard * BUCKETS / shards..(shard + 1) * BUCKETS / shards, keeps_counts)
            };
            self.runs = (0..shards).into_par_iter().map(shard).collect();
            self.words_in_runs = words(&self.runs);
        }
        self.next_look = self.words_in_runs + self.words_in_runs / 4;
    }
}
