//! How alike columns are, by the measures that suit their [classes](DomainClass).

mod compare;
mod search;

use lakediff_udfs::parts::{DEFAULT_RANKS, Spectrum};
use lakediff_udfs::sketch::DomainClass;
use serde::Serialize;

pub use self::compare::compare_columns;
pub use self::search::{DEFAULT_THRESHOLD, SimilarColumns, similar_columns};
use crate::planner::Column;

/// A way to compare two columns, named after its SQL function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Measure {
    /// The similarity is the value.
    Jaccard,
    /// The similarity is 1 less the value.
    KsStatistic,
    /// The value has a direction and no bound, so the similarity is 1 less the Jensen-Shannon distance.
    KlDivergence,
    /// The similarity is 1 less the Jensen-Shannon distance of the first 20 ranks. Unlike the
    /// value, it counts the ranks that only one column has.
    RankKlDivergence,
    /// The similarity is the value.
    NgramJaccard,
    /// The similarity is the value.
    EditSimilarity,
}

/// What one measure says of two columns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Score {
    /// Which measure.
    pub measure: Measure,
    /// What its SQL function gives.
    pub value: f64,
    /// Symmetric, from 0 to 1, and 1 for identical columns.
    pub similarity: f64,
}

impl Measure {
    fn suiting(a: &Column, b: &Column) -> &'static [Self] {
        use DomainClass::{Categorical, Date, Dichotomous, Metric, None, Text};
        match (a.class, b.class) {
            (None, _) | (_, None) => &[],
            (Date, Date) => &[Self::KsStatistic],
            (Metric, _) | (_, Metric) if a.kind == b.kind || (a.is_number() && b.is_number()) => &[Self::KsStatistic],
            (Metric, _) | (_, Metric) => &[],
            (Dichotomous, Dichotomous) => &[Self::Jaccard, Self::KlDivergence, Self::RankKlDivergence],
            (Categorical, Categorical) => &[Self::KlDivergence, Self::RankKlDivergence],
            // Bytes have no characters.
            _ if a.data_type.is_binary() || b.data_type.is_binary() => &[Self::Jaccard],
            (Text, Text) => &[Self::NgramJaccard, Self::EditSimilarity],
            (Text, _) | (_, Text) => &[Self::NgramJaccard],
            _ => &[Self::Jaccard],
        }
    }

    /// For a measure whose similarity follows from its value.
    fn score(self, value: f64) -> Score {
        Score { measure: self, value, similarity: if self == Self::KsStatistic { 1.0 - value } else { value } }
    }

    /// For a divergence. It suits only columns of so few values that their sketches count them all.
    fn score_divergence(self, a: &Column, b: &Column) -> Option<Score> {
        let spectrum = a.sketch.spectrum(&b.sketch)?;
        let (value, compared): (f64, Spectrum) = match self {
            Self::RankKlDivergence => (spectrum.rank_kl_divergence(DEFAULT_RANKS)?, spectrum.by_rank(DEFAULT_RANKS)),
            _ => (spectrum.kl_divergence(0.0)?, spectrum),
        };
        Some(Score { measure: self, value, similarity: 1.0 - compared.js_distance()? })
    }
}
