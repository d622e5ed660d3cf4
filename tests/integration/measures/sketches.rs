//! Sketches: their error, and their stored form.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array};
use datafusion::common::ScalarValue;
use lakediff::udfs::sketch::{CAPACITY, Sketch};
use lakediff::udfs::{column_sketch_udaf, jaccard_udaf, ks_statistic_udaf};

use super::{Call, noise, number};
use crate::support::{Scratch, assert_contains, query, session};

/// The columns whose sketches `testdata/sketches` holds, over `range(10000)`.
const STORED: [(&str, &str); 7] = [
    ("integers", "value - 5000"),
    ("floats", "(value % 300)::DOUBLE / 8"),
    ("decimals", "((value % 20) || '.000000000000000000000001')::DECIMAL(38, 24)"),
    ("dates", "(value % 400)::INT::DATE"),
    ("times", "arrow_cast(value % 30, 'Time64(us)')"),
    ("flags", "nullif(value % 3, 2) = 0"),
    ("texts", "repeat('é', value % 150) || 'x'"),
];

fn bytes(sketch: ScalarValue) -> Vec<u8> {
    let ScalarValue::Binary(Some(bytes)) = sketch else { panic!("{sketch:?} is no sketch") };
    bytes
}

#[tokio::test]
async fn sketches_of_format_1_open_and_match_todays() {
    for (name, column) in STORED {
        let sql = format!(
            "SELECT sketch_jaccard(sketch, today), sketch = today
             FROM 'testdata/sketches/format-1.parquet', (SELECT column_sketch({column}) AS today FROM range(10000))
             WHERE name = '{name}'"
        );
        assert_eq!(query(&session(), &sql).await, ["1.0|true"], "{name}");
    }
}

#[tokio::test]
async fn small_columns_are_compared_exactly() {
    let sql = "SELECT sketch_jaccard(s, t) = j, sketch_containment(s, t) = c, sketch_ks(s, t) = k, sketch_distinct(t)
        FROM (SELECT column_sketch(a) s, column_sketch(b) t, jaccard(a, b) j, containment(a, b) c, ks_statistic(a, b) k
              FROM (SELECT (1 << 60) + value * value % 1999 AS a, (1 << 60) + value % 2048 + 300 AS b FROM range(9000)))";
    assert_eq!(query(&session(), sql).await, ["true|true|true|2048"]);
}

#[tokio::test]
async fn merging_gives_the_sketch_of_the_whole() {
    let rows = "(SELECT value % 5 AS g, sqrt(value * 7919 % 30011) AS v FROM range(40000))";
    let sql = format!(
        "SELECT sketch_merge(s) = (SELECT column_sketch(v) FROM {rows}) FROM (SELECT column_sketch(v) s FROM {rows} GROUP BY g)"
    );
    assert_eq!(query(&session(), &sql).await, ["true"]);
}

/// The bounds are those of `docs/sketches.md`, at four standard errors.
#[test]
fn large_columns_stay_within_the_documented_error() {
    let shapes: [fn(f64) -> f64; 4] =
        [|u| u * 1e6, |u| 1.7e18 + u * 1e15, |u| (u / (1.0 - u)).ln(), |u| u.powi(-3).floor()];
    for (seed, shape) in (0..).zip(shapes) {
        let column = |first: u64, power: f64| {
            let uniform =
                (first..first + 60_000).map(|row| (noise(row + (seed << 32)) >> 11) as f64 / (1u64 << 53) as f64);
            Arc::new(Float64Array::from_iter_values(uniform.map(|u| shape(if u < 0.5 { u } else { u.powf(power) }))))
                as ArrayRef
        };
        let columns = [column(0, 1.0), column(20_000, 1.3)];
        let stored =
            columns.clone().map(|column| bytes(Call::new(column_sketch_udaf(), &[column], &[]).in_partitions(2, 8192)));
        assert!(stored.iter().all(|bytes| bytes.len() <= 64 << 10));
        let [s, t] = stored.map(|bytes| Sketch::from_bytes(&bytes).unwrap());
        let exact = |function| number(&Call::new(function, &columns, &[]).in_partitions(1, 8192)).unwrap();
        let distinct =
            itertools::Itertools::unique((0..60_000).map(|row| ScalarValue::try_from_array(&columns[0], row).unwrap()))
                .count();

        let standard_error = 1.0 / (CAPACITY as f64).sqrt();
        assert!((s.distinct() / distinct as f64 - 1.0).abs() <= 4.0 * standard_error);
        assert!((s.overlap(&t).jaccard() - exact(jaccard_udaf())).abs() <= 2.0 * standard_error);
        assert!((0.0..0.005).contains(&(exact(ks_statistic_udaf()) - s.ks_statistic(&t).unwrap())));
    }
}

#[tokio::test]
async fn what_a_sketch_cannot_say_is_null() {
    let sql = "SELECT sketch_jaccard(nothing, nothing), sketch_containment(nothing, word), sketch_ks(word, word),
                      sketch_ks(day, one), sketch_distinct(NULL), sketch_distinct(nothing)
        FROM (SELECT column_sketch(NULL) nothing, column_sketch('a') word, column_sketch(current_date()) AS day, column_sketch(1) one)";
    assert_eq!(query(&session(), sql).await, ["NULL|NULL|NULL|NULL|NULL|0"]);
}

#[tokio::test]
async fn damaged_bytes_are_an_error() {
    let column: ArrayRef = Arc::new(Float64Array::from(vec![1.5, 2.5]));
    let whole = bytes(Call::new(column_sketch_udaf(), &[column], &[]).result());
    for position in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[position] ^= 1;
        assert!(Sketch::from_bytes(&flipped).is_err() && Sketch::from_bytes(&whole[..position]).is_err());
    }
    let scratch = Scratch::new();
    assert_contains(&scratch.error("SELECT sketch_merge(X'4C44534B0100')").await, "this sketch is damaged");
    assert_contains(&scratch.error("SELECT sketch_distinct(X'4C44534B07')").await, "format version 7");
    assert_contains(&scratch.error("SELECT sketch_distinct(X'00')").await, "not a column sketch");
}
