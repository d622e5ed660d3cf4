//! The measures that follow from how often each value occurs on each side.

mod side;
mod spectrum;
mod tally;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::AggregateUDF;

pub use self::spectrum::Spectrum;
pub(crate) use self::tally::Tally;
use crate::aggregate::{Columns, Definition, Parameter, Syntax};

/// How many ranks `rank_kl_divergence` compares unless it is told.
pub const DEFAULT_RANKS: usize = 20;

const fn syntax(name: &'static str, parameters: &'static [Parameter]) -> Syntax {
    Syntax { name, columns: Columns::Two, parameters }
}

/// `jaccard(a, b)`
pub fn jaccard_udaf() -> Arc<AggregateUDF> {
    Definition {
        syntax: syntax("jaccard", &[]),
        description: "The share of all distinct values that both columns have.",
        example: "SELECT jaccard(a, b) FROM (VALUES (1, 2), (2, 3), (3, 4)) t(a, b)",
        returns: DataType::Float64,
        start: |_| Tally::new([false, false]),
        finish: |tally, _| Ok(tally.spectrum().jaccard().into()),
    }
    .into_udaf()
}

/// `containment(a, b)`
pub fn containment_udaf() -> Arc<AggregateUDF> {
    Definition {
        syntax: syntax("containment", &[]),
        description: "The share of the distinct values of `a` that `b` has too.",
        example: "SELECT containment(a, b) FROM (VALUES (1, 1), (1, 3), (1, 4), (2, 5)) t(a, b)",
        returns: DataType::Float64,
        start: |_| Tally::new([false, false]),
        finish: |tally, _| Ok(tally.spectrum().containment().into()),
    }
    .into_udaf()
}

/// `inclusion(a, b)`
pub fn inclusion_udaf() -> Arc<AggregateUDF> {
    Definition {
        syntax: syntax("inclusion", &[]),
        description: "The share of the rows of `a` whose value `b` has too. It is 1 exactly when the inclusion \
                      dependency holds.",
        example: "SELECT inclusion(a, b) FROM (VALUES (1, 1), (1, 3), (1, 4), (2, 5)) t(a, b)",
        returns: DataType::Float64,
        start: |_| Tally::new([true, false]),
        finish: |tally, _| Ok(tally.spectrum().inclusion().into()),
    }
    .into_udaf()
}

/// `kl_divergence(a, b [, smoothing = 0])`
pub fn kl_divergence_udaf() -> Arc<AggregateUDF> {
    Definition {
        syntax: syntax("kl_divergence", &[Parameter::Smoothing]),
        description: "The Kullback-Leibler divergence of the value frequencies, in nats. It is infinite if `a` has \
                      a value that `b` lacks. `smoothing` is added to the count of each value on each side.",
        example: "SELECT kl_divergence(a, b), kl_divergence(b, a) FROM (VALUES ('x', 'x'), ('x', 'y')) t(a, b)",
        returns: DataType::Float64,
        start: |_| Tally::new([true, true]),
        finish: |tally, call| Ok(tally.spectrum().kl_divergence(call.smoothing).into()),
    }
    .into_udaf()
}

/// `js_distance(a, b)`
pub fn js_distance_udaf() -> Arc<AggregateUDF> {
    Definition {
        syntax: syntax("js_distance", &[]),
        description: "The Jensen-Shannon distance of the value frequencies, in base 2: 0 for equal shares, and 1 \
                      for columns with no value in common.",
        example: "SELECT js_distance(a, b) FROM (VALUES ('x', 'x'), ('x', 'y')) t(a, b)",
        returns: DataType::Float64,
        start: |_| Tally::new([true, true]),
        finish: |tally, _| Ok(tally.spectrum().js_distance().into()),
    }
    .into_udaf()
}

/// `rank_kl_divergence(a, b [, k = 20])`
pub fn rank_kl_divergence_udaf() -> Arc<AggregateUDF> {
    Definition {
        syntax: syntax(
            "rank_kl_divergence",
            &[Parameter::Whole { name: "k", default: DEFAULT_RANKS as u32, least: 1 }],
        ),
        description: "KL(p, q) + KL(q, p) of the frequencies matched by rank instead of by label. It takes the first \
                      `k` ranks, or as many as both columns have, rescaled to sum to 1. It is 0 for a column that \
                      was only relabelled.",
        example: "SELECT rank_kl_divergence(a, b) FROM (VALUES ('m', 0), ('m', 0), ('w', 1)) t(a, b)",
        returns: DataType::Float64,
        start: |_| Tally::new([true, true]),
        finish: |tally, call| Ok(tally.spectrum().rank_kl_divergence(call.whole).into()),
    }
    .into_udaf()
}
