//! Similarity measures between columns, as [Apache DataFusion](datafusion) aggregates.
//!
//! The two arguments of a measure are independent bags of values: rows are not paired, and each
//! side skips its own nulls. Values compare by meaning, as [`value`] defines it.
//!
//! The last step of a large aggregate runs on [Rayon](rayon)'s global pool, which
//! `RAYON_NUM_THREADS` limits.
//!
//! ```
//! # use datafusion::{arrow::{array::AsArray, datatypes::Float64Type}, prelude::*};
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//! let mut ctx = SessionContext::new();
//! lakediff_udfs::register_all(&mut ctx)?;
//!
//! let query = "SELECT jaccard(a, b) FROM (VALUES (1, '1'), (2, '1')) t(a, b)";
//! let batches = ctx.sql(query).await?.collect().await?;
//! assert_eq!(batches[0].column(0).as_primitive::<Float64Type>().value(0), 0.5);
//! # Ok(())
//! # }
//! ```

mod aggregate;
mod bag;
mod frequency;
mod ks;
mod parallel;
pub mod sketch;
mod text;
pub mod value;

use std::sync::{Arc, LazyLock};

use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

pub use frequency::{
    containment_udaf, inclusion_udaf, jaccard_udaf, js_distance_udaf, kl_divergence_udaf, rank_kl_divergence_udaf,
};
pub use ks::{ks_pvalue_udaf, ks_statistic_udaf};
pub use sketch::functions::{column_sketch_udaf, domain_class_udaf, sketch_merge_udaf};
pub use sketch::scalars::{sketch_containment_udf, sketch_distinct_udf, sketch_jaccard_udf, sketch_ks_udf};
pub use text::{edit_similarity_udaf, ngram_jaccard_udaf, pattern_join_udaf};

/// What the measures are made of, for plans that compute them in other ways.
pub mod parts {
    pub use crate::frequency::{DEFAULT_RANKS, Spectrum};
    pub use crate::ks::Gap;
    pub use crate::text::{DEFAULT_DISTANCE, NearIndex, for_each_trigram};
}

/// Every aggregate function of this crate.
pub fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    vec![
        jaccard_udaf(),
        containment_udaf(),
        inclusion_udaf(),
        ngram_jaccard_udaf(),
        edit_similarity_udaf(),
        pattern_join_udaf(),
        ks_statistic_udaf(),
        ks_pvalue_udaf(),
        kl_divergence_udaf(),
        js_distance_udaf(),
        rank_kl_divergence_udaf(),
        domain_class_udaf(),
        column_sketch_udaf(),
        sketch_merge_udaf(),
    ]
}

/// Whether this is one of the crate's aggregates. They read a batch in whatever encoding it comes,
/// even if they were planned for another.
pub fn takes_any_encoding(function: &AggregateUDF) -> bool {
    static ALL: LazyLock<Vec<Arc<AggregateUDF>>> = LazyLock::new(|| {
        [aggregate_functions(), vec![sketch::brief_sketch_udaf(), sketch::gram_sketch_udaf()]].concat()
    });
    ALL.iter().any(|own| **own == *function)
}

/// Every scalar function of this crate.
pub fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    vec![sketch_jaccard_udf(), sketch_containment_udf(), sketch_ks_udf(), sketch_distinct_udf()]
}

/// Adds every function of this crate to `registry`, which is usually a `SessionContext`.
pub fn register_all(registry: &mut dyn FunctionRegistry) -> Result<()> {
    for function in aggregate_functions() {
        registry.register_udaf(function)?;
    }
    for function in scalar_functions() {
        registry.register_udf(function)?;
    }
    Ok(())
}
