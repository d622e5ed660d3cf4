//! `profile`, `compare_columns` and `similar_columns`.

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use itertools::Itertools;
use lakediff::compare_columns;

use crate::support::{Scratch, assert_contains, query};

const COLUMNS: [(&str, &str); 11] = [
    ("id", "value"),
    ("size", "value * value % 37"),
    ("price", "sqrt(value)"),
    ("spelled_price", "(value % 30) || '.50'"),
    ("day", "(value % 90)::INT::DATE"),
    ("sex", "CASE WHEN value % 4 = 0 THEN 'm' ELSE 'w' END"),
    ("flag", "(value % 4 = 1)::INT"),
    ("colour", "'colour ' || (value * value % 7)"),
    ("remark", "'see ' || substr(md5((value / 2)::TEXT), 1, 6)"),
    ("tags", "[value % 3, value % 5]"),
    ("empty", "NULL::INT"),
];

async fn with_every_class() -> Scratch {
    let scratch = Scratch::new();
    let columns = COLUMNS.iter().map(|(name, column)| format!("{column} AS {name}")).join(", ");
    scratch.query(&format!("CREATE TABLE t AS SELECT {columns} FROM range(200)")).await;
    scratch
}

#[tokio::test]
async fn the_measures_follow_from_the_classes() {
    let scratch = with_every_class().await;
    let pairs = [
        ("price", "spelled_price", "ks_statistic"),
        ("price", "size", "ks_statistic"),
        ("price", "flag", "ks_statistic"),
        ("day", "day", "ks_statistic"),
        ("id", "size", "jaccard"),
        ("tags", "size", "jaccard"),
        ("day", "colour", "jaccard"),
        ("sex", "flag", "jaccard kl_divergence rank_kl_divergence"),
        ("colour", "colour", "kl_divergence rank_kl_divergence"),
        ("remark", "remark", "ngram_jaccard edit_similarity"),
        ("remark", "id", "ngram_jaccard"),
        ("price", "remark", ""),
        ("price", "day", ""),
        ("empty", "id", ""),
    ];
    for (a, b, measures) in pairs {
        let found = scratch.query(&format!("SELECT measure FROM compare_columns('t', '{a}', 't', '{b}')")).await;
        assert_eq!(found.join(" "), measures, "{a} and {b}");
    }
    let relabelled = scratch.query("SELECT value, similarity FROM compare_columns('t', 'sex', 't', 'flag')").await;
    assert_eq!(relabelled, ["0.0|0.0", "inf|0.0", "0.0|1.0"]);
}

#[tokio::test]
async fn similarity_is_symmetric_bounded_and_one_for_a_column_and_itself() {
    let scratch = with_every_class().await;
    let similarities = async |a, b| {
        let scores = compare_columns(&scratch.ctx, ("t", a), ("t", b)).await.unwrap();
        scores.iter().map(|score| score.similarity).collect_vec()
    };
    for pair in COLUMNS[..10].iter().map(|column| column.0).combinations_with_replacement(2) {
        let (forward, backward) = (similarities(pair[0], pair[1]).await, similarities(pair[1], pair[0]).await);
        assert_eq!(forward, backward, "{pair:?}");
        assert!(forward.iter().all(|similarity| (0.0..=1.0).contains(similarity)), "{pair:?}");
        assert!(
            pair[0] != pair[1] || (!forward.is_empty() && forward.iter().all(|&similarity| similarity == 1.0)),
            "{pair:?}"
        );
    }
}

#[tokio::test]
async fn on_small_columns_the_search_gives_the_best_exact_score() {
    let scratch = with_every_class().await;
    scratch.save("lake/a.parquet", "SELECT * FROM t WHERE id < 150").await;
    scratch.save("lake/b.parquet", "SELECT * REPLACE (remark || '!' AS remark) FROM t WHERE id >= 20").await;
    let pairs = lakediff::similar_columns(&scratch.ctx, &scratch.path("lake"), 0.5).await.unwrap();
    assert_eq!(pairs.iter().filter(|pair| pair.column_a == pair.column_b).count(), 10);
    let [a, b] = ["lake/a.parquet", "lake/b.parquet"].map(|name| scratch.path(name));
    for pair in pairs {
        let scores = compare_columns(&scratch.ctx, (&a, &pair.column_a), (&b, &pair.column_b)).await.unwrap();
        assert!(scores.contains(&pair.score), "{pair:?} is not in {scores:?}");
        assert!(scores.iter().all(|score| score.similarity <= pair.score.similarity));
    }
}

#[tokio::test]
async fn spilling_gives_the_same_scores() {
    let scratch = Scratch::new();
    let side = |first: u32| {
        format!(
            "SELECT value * 1000003 AS id, sqrt(value) AS price, CASE WHEN value % 4 = 0 THEN
                    translate(substr(md5((value / 8)::TEXT), 1, 9), '0123456789', 'αβγδεζηθικ') END AS remark
             FROM range({first}, {first} + 250000)"
        )
    };
    scratch.save("a.parquet", &side(0)).await;
    scratch.save("b.parquet", &side(90_000)).await;
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(3 << 20, 1.0).build_arc().unwrap();
    let capped = SessionContext::new_with_config_rt(SessionConfig::new().with_target_partitions(2), runtime);
    lakediff::register(&capped).unwrap();
    let [a, b] = ["a.parquet", "b.parquet"].map(|name| scratch.path(name));
    for (column, measure) in [("id", "jaccard"), ("price", "ks_statistic"), ("remark", "edit_similarity")] {
        let plain = format!("SELECT {measure}({column}, {column}) FROM read_table('{a}')");
        assert!(crate::support::try_query(&capped, &plain).await.is_err(), "{measure} fits in memory");
        let sql = format!("SELECT * FROM compare_columns('{a}', '{column}', '{b}', '{column}')");
        assert_eq!(query(&capped, &sql).await, scratch.query(&sql).await);
    }
}

#[tokio::test]
async fn a_profile_counts_the_items_of_lists() {
    let scratch = Scratch::with(&[("t.jsonl", "{\"n\":1,\"l\":[{\"x\":\"a\"},{},{\"x\":\"a\"}]}\n{\"l\":null}")]);
    assert_eq!(
        scratch.query("SELECT * FROM profile('$DIR/t.jsonl')").await,
        ["t|n|Int64|dichotomous|2|1|1|true", "t|l[].x|Utf8|dichotomous|3|1|1|true"]
    );
    let printed = scratch.run(&["profile", "t.jsonl", "--format", "csv"]).stdout;
    assert!(printed.starts_with("table_name,column_name,data_type,class,rows,nulls,distinct_values,is_exact\nt,n,"));
}

#[tokio::test]
async fn wrong_arguments_are_named() {
    let scratch = with_every_class().await;
    let calls = [
        ("compare_columns('t', 'prise', 't', 'id')", "t has no column prise; the nearest are price"),
        ("compare_columns('t', 'id', 'u', 'id')", "u: No such file"),
        ("compare_columns('t', 'id', 't', 1)", "argument 4 (column_b) must be a string in single quotes"),
        ("similar_columns('t', 80)", "argument 2 (threshold) must be a number from 0 to 1, but is 80"),
        ("similar_columns('t', treshold => 1)", "has no argument treshold"),
        ("PROFILE('t', lake => 't')", "argument 1 is given twice"),
    ];
    for (call, message) in calls {
        assert_contains(&scratch.error(&format!("SELECT * FROM {call}")).await, message);
    }
}
