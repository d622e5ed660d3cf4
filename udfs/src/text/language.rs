//! The languages whose words can be stemmed.

use std::borrow::Cow;

use rust_stemmers::{Algorithm, Stemmer};

const LANGUAGES: [(&str, &str, Algorithm); 18] = [
    ("arabic", "ar", Algorithm::Arabic),
    ("danish", "da", Algorithm::Danish),
    ("dutch", "nl", Algorithm::Dutch),
    ("english", "en", Algorithm::English),
    ("finnish", "fi", Algorithm::Finnish),
    ("french", "fr", Algorithm::French),
    ("german", "de", Algorithm::German),
    ("greek", "el", Algorithm::Greek),
    ("hungarian", "hu", Algorithm::Hungarian),
    ("italian", "it", Algorithm::Italian),
    ("norwegian", "no", Algorithm::Norwegian),
    ("portuguese", "pt", Algorithm::Portuguese),
    ("romanian", "ro", Algorithm::Romanian),
    ("russian", "ru", Algorithm::Russian),
    ("spanish", "es", Algorithm::Spanish),
    ("swedish", "sv", Algorithm::Swedish),
    ("tamil", "ta", Algorithm::Tamil),
    ("turkish", "tr", Algorithm::Turkish),
];

/// A Snowball stemmer, and NLTK's stop words.
#[derive(Clone, Debug)]
pub(crate) struct Language {
    algorithm: Algorithm,
    stop_words: hashbrown::HashSet<&'static str>,
}

impl Language {
    pub fn names() -> impl Iterator<Item = &'static str> {
        LANGUAGES.into_iter().map(|(name, ..)| name)
    }

    /// Takes an English name or an ISO 639-1 code.
    pub fn named(given: &str) -> Option<Self> {
        let given = given.to_lowercase();
        let (_, code, algorithm) = LANGUAGES.into_iter().find(|&(name, code, _)| name == given || code == given)?;
        Some(Self { algorithm, stop_words: stop_words::lookup(code)?.iter().copied().collect() })
    }

    /// The stem of a lower-case word, unless it is a stop word.
    pub fn stem<'a>(&self, word: &'a str) -> Option<Cow<'a, str>> {
        (!self.stop_words.contains(word)).then(|| Stemmer::create(self.algorithm).stem(word))
    }
}
