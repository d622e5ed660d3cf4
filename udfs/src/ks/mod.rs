//! The two-sample Kolmogorov-Smirnov test.

mod bins;
mod gap;
mod pvalue;
mod samples;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::AggregateUDF;

pub use self::gap::Gap;
use self::samples::Samples;
use crate::aggregate::{Columns, Definition, Syntax};

/// `ks_statistic(a, b)`
pub fn ks_statistic_udaf() -> Arc<AggregateUDF> {
    Definition {
        syntax: Syntax { name: "ks_statistic", columns: Columns::TwoOrdered, parameters: &[] },
        description: "The two-sided, two-sample Kolmogorov-Smirnov statistic: the widest gap between the \
                      cumulative distributions. It takes numbers, dates and times, and skips NaN.",
        example: "SELECT ks_statistic(value, value + 25) FROM range(100)",
        returns: DataType::Float64,
        start: |_| Samples::default(),
        finish: |samples, _| Ok(samples.gap().statistic().into()),
    }
    .into_udaf()
}

/// `ks_pvalue(a, b)`
pub fn ks_pvalue_udaf() -> Arc<AggregateUDF> {
    Definition {
        syntax: Syntax { name: "ks_pvalue", columns: Columns::TwoOrdered, parameters: &[] },
        description: "The chance of so wide a gap between two samples of one distribution. As in SciPy's \
                      `ks_2samp`, it is exact up to 10,000 values on each side, and asymptotic beyond.",
        example: "SELECT round(ks_pvalue(value, value + 25), 6) AS p FROM range(100)",
        returns: DataType::Float64,
        start: |_| Samples::default(),
        finish: |samples, _| Ok(pvalue::two_sample(&samples.gap()).into()),
    }
    .into_udaf()
}
