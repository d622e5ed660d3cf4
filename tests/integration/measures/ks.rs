//! The Kolmogorov-Smirnov statistic. `tests/python` checks it and its p-value against SciPy.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Decimal128Array, Float64Array, Int64Array};
use lakediff::udfs::ks_statistic_udaf;
use proptest::prelude::*;

use super::{measure, noise, ratio, seeded};
use crate::support::{query, session};

fn by_counting(a: &[i128], b: &[i128]) -> Option<f64> {
    let [x, y] = [a, b].map(|side| itertools::sorted(side).collect::<Vec<_>>());
    let gap =
        |limit| (x.partition_point(|&v| v <= limit) * y.len()).abs_diff(y.partition_point(|&v| v <= limit) * x.len());
    ratio(a.iter().chain(b).map(gap).max()?, x.len() * y.len())
}

fn decimals(digits: &[i128], scale: i8) -> ArrayRef {
    Arc::new(Decimal128Array::from(digits.to_vec()).with_precision_and_scale(38, scale).unwrap())
}

/// Numbers that are small, or so close to a large one that no float tells them apart.
fn digits() -> impl Strategy<Value = Vec<i128>> {
    let centres = prop::sample::select(vec![0, 1 << 53, -(1 << 63), 10i128.pow(30), -(10i128.pow(30))]);
    prop::collection::vec((centres, -9..9i128).prop_map(|(centre, offset)| centre + offset), 1..60)
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn wide_numbers_keep_their_exact_order(a in digits(), b in digits()) {
        let tenfold: Vec<_> = b.iter().map(|digits| digits * 10).collect();
        prop_assert_eq!(measure(ks_statistic_udaf(), &decimals(&a, 3), &decimals(&b, 3), &[]), by_counting(&a, &b));
        prop_assert_eq!(measure(ks_statistic_udaf(), &decimals(&a, 3), &decimals(&tenfold, 4), &[]), by_counting(&a, &b));
    }
}

#[test]
fn pruning_by_bins_loses_no_gap() {
    let shapes: [fn(u64) -> i64; 5] = [
        |row| (noise(row) % 1_000_000) as i64 - 500_000,
        |row| (noise(row) % 40) as i64,
        |row| (noise(row) >> (12 + noise(row + 1) % 52)) as i64,
        |row| if row % 3 == 0 { 0 } else { (noise(row) % (1000 + row / 100)) as i64 },
        |row| (row % 9000) as i64,
    ];
    for shape in shapes {
        let [a, b] = [0..9000, 9000..16_000].map(|rows| rows.map(shape).collect::<Vec<_>>());
        let wide = |side: &[i64]| side.iter().map(|&value| value.into()).collect::<Vec<_>>();
        let (integers, floats) =
            (Int64Array::from(a.clone()), Float64Array::from_iter_values(b.iter().map(|&value| value as f64)));
        let found = measure(ks_statistic_udaf(), &(Arc::new(integers) as _), &(Arc::new(floats) as _), &[]);
        assert_eq!(found, by_counting(&wide(&a), &wide(&b)));
    }
}

#[tokio::test]
async fn infinities_count_and_nan_does_not() {
    let sql = "SELECT ks_statistic(a::DOUBLE, b::REAL) FROM (VALUES ('-inf', '0.1'), ('0.1', 'inf'), ('NaN', 'inf'), ('inf', 'inf')) t(a, b)";
    assert_eq!(query(&session(), sql).await, [(5.0 / 12.0).to_string()]);
}

#[tokio::test]
async fn dates_beyond_the_range_of_nanoseconds_are_in_order() {
    let sql = "SELECT ks_statistic(a::DATE, arrow_cast(b, 'Timestamp(s)'))
               FROM (VALUES ('1200-01-01', '1200-01-01'), ('9999-12-30', '9999-12-30T00:00:01')) t(a, b)";
    assert_eq!(query(&session(), sql).await, ["0.5"]);
}
