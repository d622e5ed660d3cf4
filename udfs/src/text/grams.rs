//! Cuts text into the character n-grams of its words.

use datafusion::common::Result;
use hashbrown::HashSet;
use xxhash_rust::xxh3::xxh3_128;

use super::Language;
use crate::aggregate::{Call, StateReader, StateWriter, Summary};
use crate::frequency::Tally;
use crate::value::{Line, Value};

/// So many tokens are remembered. Forgetting one only repeats some work.
const MAX_TOKENS: usize = 100_000;
const EACH_BYTE: u128 = u128::MAX / 0xff;

/// Text repeats its words, so each token between two spaces is cut up only the first time.
#[derive(Debug, Default)]
pub(crate) struct Grams {
    seen: HashSet<u128>,
}

impl Grams {
    /// Calls `visit` with at least those grams of `text` that it has not been given before.
    #[inline]
    pub fn for_each_new(&mut self, text: &[u8], call: &Call, visit: &mut dyn FnMut(&str)) {
        let mut start = 0;
        while start < text.len() {
            let (length, key) = token_at(text, start);
            if !self.seen.contains(&key) {
                self.cut(key, &text[start..start + length], call, visit);
            }
            start += length + 1;
        }
    }

    #[inline(never)]
    fn cut(&mut self, key: u128, token: &[u8], call: &Call, visit: &mut dyn FnMut(&str)) {
        if self.seen.len() == MAX_TOKENS {
            self.seen.clear();
        }
        self.seen.insert(key);
        for_each_gram(token, call.whole, call.language.as_ref(), visit);
    }

    pub fn heap_size(&self) -> usize {
        self.seen.allocation_size()
    }
}

/// Calls `visit` with the n-grams that `ngram_jaccard` finds in `text` by default.
pub fn for_each_trigram(text: &[u8], visit: impl FnMut(&str)) {
    for_each_gram(text, 3, None, visit);
}

fn for_each_gram(text: &[u8], n: usize, language: Option<&Language>, mut visit: impl FnMut(&str)) {
    let text = String::from_utf8_lossy(text).to_lowercase();
    let words = text.split(|c| !is_in_word(c)).filter(|word| !word.is_empty());
    for word in words.filter_map(|word| language.map_or(Some(word.into()), |language| language.stem(word))) {
        let starts = || word.char_indices().map(|(start, _)| start);
        let ends = starts().skip(n).chain([word.len()]);
        starts().zip(ends).for_each(|(start, end)| visit(&word[start..end]));
    }
}

/// Letters, digits, and the marks that combine with them.
fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || (!c.is_ascii() && unicode_ident::is_xid_continue(c))
}

/// The length of the token that starts here, and a key for it: its own bytes if they fit.
#[inline(always)]
fn token_at(text: &[u8], start: usize) -> (usize, u128) {
    let rest = &text[start..];
    let window = match (rest.first_chunk(), text.last_chunk()) {
        (Some(next), _) => u128::from_le_bytes(*next),
        (None, Some(last)) => u128::from_le_bytes(*last) >> (8 * (16 - rest.len())),
        (None, None) => rest.iter().rfold(0, |window, &byte| window << 8 | u128::from(byte)),
    };
    // This makes spaces zero, and the lowest zero byte is the first to borrow.
    let flipped = window ^ (EACH_BYTE * u128::from(b' '));
    let spaces = flipped.wrapping_sub(EACH_BYTE) & !flipped & (EACH_BYTE << 7);
    match rest.len().min(spaces.trailing_zeros() as usize / 8) {
        16 => {
            let length = rest.iter().position(|&byte| byte == b' ').unwrap_or(rest.len());
            (length, xxh3_128(&rest[..length]))
        }
        length => (length, window & !(u128::MAX << (8 * length))),
    }
}

#[derive(Debug)]
pub(super) struct GramTally {
    grams: [Grams; 2],
    pub tally: Tally,
}

impl Default for GramTally {
    fn default() -> Self {
        Self { grams: Default::default(), tally: Tally::new([false, false]) }
    }
}

impl Summary for GramTally {
    fn insert(&mut self, call: &Call, side: usize, value: Value, _count: u64) {
        let mut add = |gram: &str| self.tally.add(side, Line::ShortTexts.key(&Value::Text(gram.as_bytes())), 1);
        self.grams[side].for_each_new(&value.to_text(), call, &mut add);
    }

    fn expect_many_results(&mut self) {
        self.tally.expect_many_results();
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.tally.save(state)
    }

    fn merge(&mut self, state: &mut StateReader) -> Result<()> {
        self.tally.merge(state)
    }

    fn heap_size(&self) -> usize {
        self.tally.heap_size() + self.grams.iter().map(Grams::heap_size).sum::<usize>()
    }
}
