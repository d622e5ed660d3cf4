//! Wrong arguments, and the memory limit.

use crate::support::{Scratch, assert_contains, session};

#[tokio::test]
async fn a_wrong_argument_fails_at_planning() {
    let calls = [
        ("jaccard(n)", "jaccard is called as jaccard(a, b), but got 1 argument"),
        ("jaccard(n, {x: 1})", "jaccard: argument 2 must be plain values or lists of them, but is Struct"),
        ("jaccard(DISTINCT n, n)", "jaccard does not take DISTINCT"),
        ("ks_statistic(s, n)", "argument 1 must be numbers, dates or times, but is Utf8"),
        ("ks_pvalue(n, current_date())", "argument 2 must have an order in common with Int64, but is Date32"),
        ("edit_similarity(n, n)", "argument 1 must be text, but is Int64"),
        ("edit_similarity(s, s, -1)", "argument 3 (k) must be a constant whole number, 0 or more, but is -1"),
        ("pattern_join(s, s, n)", "argument 3 (k) must be a constant whole number"),
        ("ngram_jaccard(s, s, 0)", "argument 3 (n) must be a constant whole number, 1 or more"),
        ("ngram_jaccard(s, s, 3, 'elvish')", "argument 4 (language) must be one of arabic, danish"),
        ("rank_kl_divergence(s, s, 2.5)", "argument 3 (k) must be a constant whole number"),
        ("kl_divergence(s, s, NULL)", "argument 3 (smoothing) must be a constant number, 0 or more"),
        ("sketch_merge(n)", "argument 1 must be a result of column_sketch, but is Int64"),
        ("sketch_jaccard(column_sketch(n), 'x')", "argument 2 must be a result of column_sketch, but is Utf8"),
    ];
    for (call, message) in calls {
        let sql = format!("SELECT {call} FROM (VALUES (1, 'a')) t(n, s)");
        let planned = async { session().sql(&sql).await?.create_physical_plan().await };
        assert_contains(&lakediff::error_message(&planned.await.unwrap_err()), message);
    }
}

#[tokio::test]
async fn a_constant_may_be_computed() {
    assert_eq!(Scratch::new().query("SELECT edit_similarity('abc', 'a', (3 - 1)::SMALLINT)").await, ["1.0"]);
}

#[test]
fn the_memory_limit_stops_an_exact_aggregate_with_advice() {
    let run = |column: &str| {
        let sql = format!("SELECT jaccard({column}, 0) > 0 AS v FROM range(2500000)");
        Scratch::new()
            .command(&["sql", "--memory-limit", "12M", "-c", &sql])
            .env("DATAFUSION_EXECUTION_TARGET_PARTITIONS", "1")
            .output()
            .unwrap()
    };
    let stopped = run("value * 1000003");
    assert_eq!(stopped.status.code(), Some(2));
    ["compare_columns", "column_sketch"]
        .iter()
        .for_each(|way| assert_contains(&String::from_utf8_lossy(&stopped.stderr), way));
    assert!(run("value % 30000 * 1000003").status.success(), "repeats must not pile up");
}
