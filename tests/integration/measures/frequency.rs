//! The measures of value frequencies. `tests/python` checks the divergences against SciPy.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, StringViewArray};
use lakediff::udfs::{containment_udaf, inclusion_udaf, jaccard_udaf, js_distance_udaf, kl_divergence_udaf};
use proptest::prelude::*;

use super::{Call, measure, noise, number, ratio, seeded};
use crate::support::{query, session};

fn integers(values: &[Option<i64>]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

fn long_texts(values: &[Option<i64>]) -> ArrayRef {
    Arc::new(StringViewArray::from_iter(values.iter().map(|value| value.map(|value| format!("number {value}")))))
}

/// The Jaccard index, the containment and the inclusion.
fn by_sets(a: &[Option<i64>], b: &[Option<i64>]) -> [Option<f64>; 3] {
    let [x, y] = [a, b].map(|side| side.iter().flatten().collect::<HashSet<_>>());
    let (shared, included) = (x.intersection(&y).count(), a.iter().flatten().filter(|value| y.contains(value)).count());
    [ratio(shared, x.len() + y.len() - shared), ratio(shared, x.len()), ratio(included, a.iter().flatten().count())]
}

fn column() -> impl Strategy<Value = Vec<Option<i64>>> {
    let values = |bound: i64| {
        prop::option::weighted(0.9, prop_oneof![200 => -bound..bound, 1 => Just(i64::MIN), 1 => Just(i64::MAX)])
    };
    prop::sample::select(vec![2, 60, 3000, 1 << 40])
        .prop_flat_map(move |bound| prop::collection::vec(values(bound), 1..1500))
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn set_measures_match_brute_force(a in column(), b in column()) {
        for encode in [integers, long_texts] {
            let found = [jaccard_udaf(), containment_udaf(), inclusion_udaf()].map(|f| measure(f, &encode(&a), &encode(&b), &[]));
            prop_assert_eq!(found, by_sets(&a, &b));
        }
    }

    #[test]
    fn divergences_do_not_depend_on_the_encoding(a in column(), b in column()) {
        for (function, constants) in [(kl_divergence_udaf(), vec![0.5.into()]), (js_distance_udaf(), vec![])] {
            let [x, y] = [integers, long_texts].map(|encode| measure(function.clone(), &encode(&a), &encode(&b), &constants));
            prop_assert_eq!(x, y);
        }
    }
}

/// Large enough for buckets, pages and compaction, and for bitmaps that grow, merge or give up.
#[test]
fn large_columns_of_every_shape_match_brute_force() {
    const ROWS: u64 = 600_000;
    let shapes: [fn(u64) -> u64; 4] = [
        |row| noise(noise(row) % 40_000),
        |row| row % ROWS * 3 + row / ROWS,
        |row| if row % 1000 == 0 { noise(row % 7000) } else { noise(row) % 900_000 },
        |row| (row % ROWS / 100_000) << 50 | (noise(row) % 50_000),
    ];
    for shape in shapes {
        let [a, b] =
            [0..ROWS, ROWS..3 * ROWS / 2].map(|rows| rows.map(|row| Some(shape(row) as i64)).collect::<Vec<_>>());
        let call = |function| Call::new(function, &[integers(&a), integers(&b)], &[]);
        let [jaccard, _, inclusion] = by_sets(&a, &b);
        assert_eq!(number(&call(jaccard_udaf()).in_partitions(5, 8192)), jaccard);
        assert_eq!(number(&call(inclusion_udaf()).in_partitions(1, 8192)), inclusion);
    }
}

#[tokio::test]
async fn groups_filters_and_sliding_windows_agree_with_plain_aggregates() {
    let ctx = session();
    query(
        &ctx,
        "CREATE TABLE t AS SELECT value AS n, value * 7 % 11 AS a, nullif(value * value % 13, 3) AS b FROM range(40)",
    )
    .await;
    let calls = [
        "jaccard(a, b)",
        "kl_divergence(a, b, 1)",
        "ks_pvalue(a, b)",
        "edit_similarity(a::TEXT, b, 0)",
        "column_sketch(b)",
    ];
    for call in calls {
        let mut wanted = Vec::new();
        for last in [0, 7, 39] {
            wanted.extend(
                query(&ctx, &format!("SELECT {call} FROM t WHERE n BETWEEN {last} - 5 AND {last} AND a > 0")).await,
            );
        }
        let call = format!("{call} FILTER (WHERE a > 0)");
        let windows = format!(
            "SELECT v FROM (SELECT n, {call} OVER (ORDER BY n ROWS 5 PRECEDING) v FROM t) WHERE n IN (0, 7, 39) ORDER BY n"
        );
        let groups = format!(
            "SELECT {call} FROM t JOIN (VALUES (0), (7), (39)) g(last) ON n BETWEEN last - 5 AND last GROUP BY last ORDER BY last"
        );
        assert_eq!(query(&ctx, &windows).await, wanted, "{call}");
        assert_eq!(query(&ctx, &groups).await, wanted, "{call}");
    }
}

#[tokio::test]
async fn groups_of_one_row_may_skip_the_partial_stage() {
    let ctx = session();
    query(&ctx, "SET datafusion.execution.skip_partial_aggregation_probe_rows_threshold = 10").await;
    query(&ctx, "SET datafusion.execution.batch_size = 100").await;
    let sql = "SELECT sum(j) FROM (SELECT jaccard(value % 2, value % 4) AS j FROM range(4000) GROUP BY value % 3000)";
    assert_eq!(query(&ctx, sql).await, ["1500.0"]);
}
