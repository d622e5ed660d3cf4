//! The measures for text that is spelled a little differently.

mod grams;
mod language;
mod near_index;
mod pattern_join;
mod vocabulary;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::AggregateUDF;

use self::grams::GramTally;
pub(crate) use self::grams::Grams;
pub use self::grams::for_each_trigram;
pub(crate) use self::language::Language;
pub use self::near_index::NearIndex;
use self::vocabulary::Vocabulary;
use crate::aggregate::{Columns, Definition, Parameter, Syntax};

/// The distance within which two strings are partners, unless a function is told otherwise.
pub const DEFAULT_DISTANCE: usize = 2;
const DISTANCE: Parameter = Parameter::Whole { name: "k", default: DEFAULT_DISTANCE as u32, least: 0 };
pub(crate) const GRAM_LENGTH: Parameter = Parameter::Whole { name: "n", default: 3, least: 1 };

/// `ngram_jaccard(a, b [, n = 3 [, language]])`
pub fn ngram_jaccard_udaf() -> Arc<AggregateUDF> {
    Definition {
        syntax: Syntax {
            name: "ngram_jaccard",
            columns: Columns::TwoOfText,
            parameters: &[GRAM_LENGTH, Parameter::Language],
        },
        description: "The Jaccard index of the character n-grams of the lower-cased words. A word is a run of letters \
                      and digits, and one shorter than `n` is one gram. With a language, stop words go and words are \
                      stemmed first. It takes `'english'` or `'en'`, `'german'` or `'de'`, and 16 more.",
        example: "SELECT ngram_jaccard('The horses', 'a horse') AS plain,\n       \
                  ngram_jaccard('The horses', 'a horse', 3, 'english') AS stemmed",
        returns: DataType::Float64,
        start: |_| GramTally::default(),
        finish: |grams, _| Ok(grams.tally.spectrum().jaccard().into()),
    }
    .into_udaf()
}

/// `edit_similarity(a, b [, k = 2])`
pub fn edit_similarity_udaf() -> Arc<AggregateUDF> {
    Definition {
        syntax: Syntax { name: "edit_similarity", columns: Columns::TwoOfText, parameters: &[DISTANCE] },
        description: "The share of the distinct values of both columns that have a partner on the other side \
                      within Levenshtein distance `k`, in characters.",
        example: "SELECT edit_similarity(a, b) FROM (VALUES ('Köln', 'Koeln'), ('Bonn', 'Mainz')) t(a, b)",
        returns: DataType::Float64,
        start: |_| Vocabulary::default(),
        finish: |vocabulary, call| Ok(vocabulary.edit_similarity(call.whole).into()),
    }
    .into_udaf()
}

/// `pattern_join(a, b [, k = 2])`
pub fn pattern_join_udaf() -> Arc<AggregateUDF> {
    Definition {
        syntax: Syntax { name: "pattern_join", columns: Columns::TwoOfText, parameters: &[DISTANCE] },
        description: "Pairs the distinct values one to one within Levenshtein distance `k`, as a list of \
                      `{left, right, distance}`. The nearest pairs are made first, and of equally near ones those \
                      whose frequency ranks are closest. Equally frequent values rank in the order of their bytes.",
        example: "SELECT unnest(pairs) AS pair FROM (\n  SELECT pattern_join(a, b, 5) AS pairs FROM (VALUES\n    \
                  ('Frankfurt am Main', 'Koeln'), ('Frankfurt (Oder)', 'Frankfurt a.M.'), ('Köln', 'Frankfurt (O)')\n  \
                  ) t(a, b))",
        returns: pattern_join::result_type(),
        start: |_| Vocabulary::default(),
        finish: |vocabulary, call| pattern_join::pairs(vocabulary.by_frequency(), call.whole),
    }
    .into_udaf()
}
