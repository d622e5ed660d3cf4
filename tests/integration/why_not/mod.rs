//! Missing rows, operator by operator.

mod operators;
mod patterns;
mod planted;
mod scenarios;

use itertools::Itertools;
use lakediff::why_not::{Answer, Expected, Verdict, WhyNot};
use tpchgen::csv::*;
use tpchgen::generators::*;

use crate::cluster::nodes::Cluster;
use crate::support::{Scratch, assert_contains};

/// Text with a bracket is a pattern.
fn expected(text: &str) -> Expected {
    let is_pattern = text.contains(['[', '{']) && !text.contains("['") || text.starts_with("count(");
    if is_pattern { Expected::Pattern(text.to_owned()) } else { Expected::Predicate(text.to_owned()) }
}

impl Scratch {
    async fn with_tables(statements: &str) -> Self {
        let scratch = Self::new();
        for statement in statements.split(';') {
            scratch.query(statement).await;
        }
        scratch
    }

    async fn why_not(&self, query: &str, text: &str) -> Answer {
        WhyNot::new(query, expected(text)).run(&self.ctx).await.unwrap_or_else(|error| panic!("{query}: {error}"))
    }

    /// Each operator that is not passing, as `verdict kind: reason`. The check must not have failed.
    async fn blame(&self, query: &str, text: &str) -> Vec<String> {
        let answer = self.why_not(query, text).await;
        assert!(answer.operators.iter().all(|operator| operator.checked != Some(false)), "{query}: {answer:?}");
        let blamed = answer.operators.iter().filter(|operator| operator.verdict != Verdict::Passing);
        let lines = blamed.map(|found| {
            format!(
                "{:?} {}: {}",
                found.verdict,
                found.operator.split(':').next().unwrap(),
                found.reason.iter().join("")
            )
        });
        let lines = lines.collect_vec();
        assert_eq!(answer.is_in_result, lines.is_empty());
        lines
    }

    /// For each query and question, what the lines of [`blame`](Self::blame) start with.
    async fn expect_blame(&self, cases: &[(&str, &str, &[&str])]) {
        let mut wrong = Vec::new();
        for (query, text, starts) in cases {
            let lines = self.blame(query, text).await;
            if lines.len() != starts.len() || !lines.iter().zip(*starts).all(|(line, start)| line.starts_with(start)) {
                wrong.push(format!("{query}\n  {text}\n  {lines:?}"));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }

    async fn refusal(&self, query: &str, text: &str) -> String {
        lakediff::error_message(&WhyNot::new(query, expected(text)).run(&self.ctx).await.unwrap_err())
    }
}

async fn tpch() -> Scratch {
    let scratch = Scratch::new();
    macro_rules! tables {
        ($($name:literal $generator:ident $csv:ident),*) => {
            [$(($name, format!("{}\n{}", $csv::header(), $generator::new(0.01, 1, 1).iter().map($csv::new).join("\n")))),*]
        };
    }
    let tables = tables!("nation" NationGenerator NationCsv, "region" RegionGenerator RegionCsv, "part" PartGenerator PartCsv,
        "supplier" SupplierGenerator SupplierCsv, "partsupp" PartSuppGenerator PartSuppCsv, "customer" CustomerGenerator CustomerCsv,
        "orders" OrderGenerator OrderCsv, "lineitem" LineItemGenerator LineItemCsv);
    for (name, text) in tables {
        scratch.write(&format!("{name}.csv"), text);
        let rows = scratch.ctx.sql(&format!("SELECT * FROM '{}'", scratch.path(&format!("{name}.csv")))).await.unwrap();
        let exact = |field: &datafusion::arrow::datatypes::FieldRef| {
            format!(
                "{0}{1} AS {0}",
                field.name(),
                if field.data_type().is_floating() { "::DECIMAL(15, 2)" } else { "" }
            )
        };
        let columns = rows.schema().fields().iter().map(exact).join(", ");
        scratch.query(&format!("CREATE TABLE {name} AS SELECT {columns} FROM '$DIR/{name}.csv'")).await;
    }
    scratch
}

#[tokio::test(flavor = "multi_thread")]
async fn planted_faults_in_the_tpch_queries_are_blamed() {
    let scratch = tpch().await;
    let cases = planted::cases(&scratch.ctx, 1, 60).await;
    let list_misses = async |questions: Vec<(&planted::Case, &String)>| {
        let mut misses = Vec::new();
        for (case, predicate) in questions {
            let answer = case.ask(&scratch.ctx, predicate).await;
            assert!(!answer.is_in_result, "Q{}: {predicate} was reported as present", case.number);
            misses.extend(case.miss(&answer));
        }
        misses
    };
    let misses_by_row = list_misses(cases.iter().map(|case| (case, &case.row)).collect()).await;
    assert!(misses_by_row.len() <= 3, "{misses_by_row:#?}");
    // The keys alone constrain the row less, so more repairs are possible and more answers are wrong.
    let misses_by_keys = list_misses(cases[..20].iter().map(|case| (case, &case.keys)).collect()).await;
    assert!(misses_by_keys.len() <= 3, "{misses_by_keys:#?}");
}

#[tokio::test]
async fn only_queries_are_accepted_and_mistakes_are_named() {
    let scratch = Scratch::with_tables("CREATE TABLE t AS SELECT 1 AS id, 'Ada' AS name").await;
    let copy = format!("COPY t TO '{}'", scratch.path("out.csv"));
    for statement in [
        "INSERT INTO t VALUES (2, 'x')",
        "DROP TABLE t",
        "SELECT * INTO u FROM t",
        &copy,
        "EXPLAIN ANALYZE DELETE FROM t",
        "SET lakediff.sample_rows = 1",
        "WITH x AS (SELECT 2, 'x') INSERT INTO t SELECT * FROM x",
        "SELECT 1; DROP TABLE t",
    ] {
        scratch.refusal(statement, "id = 1").await;
    }
    assert_contains(&scratch.refusal("DROP TABLE t", "id = 1").await, "only a query can be explained");
    assert_eq!(scratch.query("SELECT count(*) FROM t").await, ["1"]);
    assert!(!scratch.ctx.table_exist("u").unwrap() && !std::fs::exists(scratch.path("out.csv")).unwrap());

    assert_contains(&scratch.refusal("SELECT * FROM t", "nmae = 'Ada'").await, "no column nmae; the nearest are name");
    assert_contains(&scratch.refusal("SELECT * FROM t", "id + 1").await, "must be true or false");
    assert_contains(&scratch.refusal("SELECT * FROM t", "id = 1 name").await, "cannot read what is expected");
    let deep = vec!["SELECT id FROM t"; 140].join(" UNION ALL ");
    assert_contains(&scratch.refusal(&deep, "id = 2").await, "nested more than 128 deep");
    assert_eq!(scratch.blame(&vec!["SELECT id FROM t"; 100].join(" UNION ALL "), "id = 2").await.len(), 100);
}

#[test]
fn the_old_lake_shows_what_lies_behind_a_fault() {
    let scratch = Scratch::new();
    scratch.copy_from("testdata/demo", "demo");
    let ask = |query, expected| {
        scratch.run(&["why-not", "--lake", "demo/new", "--since", "demo/old", query, "--expect", expected])
    };
    let cents =
        ask("SELECT o.id FROM orders o JOIN coffees c ON c.id = coffee_id WHERE price < 50 AND bags > 0", "id > 0")
            .stdout;
    assert_contains(&cents, "Filter: »c.price < 50« AND o.bags > 0");
    assert_contains(&cents, "since the old lake: RECODE coffees.price AS price * 100");
    assert_contains(
        &ask("SELECT id, price * 2 AS two FROM coffees", "id = 1 AND two < 99").stdout,
        "RECODE coffees.price",
    );
    assert_contains(
        &ask("SELECT id FROM cafes WHERE town = 'Ely'", "id = 1").stderr,
        "The cause: MOVE cafes.town TO orders.deliver_to",
    );
    assert_contains(&ask("SELECT lot FROM stock", "lot = 1").stderr, "The cause: RENAME TABLE stock TO warehouse");
    assert!(!ask("SELECT id FROM coffees WHERE id > 5", "id = 1").stdout.contains("since"));
}

#[tokio::test]
async fn a_cluster_gives_the_same_answer_and_so_does_little_memory() {
    let (scratch, cluster) = (Scratch::new(), Cluster::start());
    scratch
        .save(
            "lake/people.parquet",
            "SELECT value AS id, value % 900 AS town, [{tag: 't' || (value % 7)}] AS tags FROM range(200000)",
        )
        .await;
    scratch
        .save("lake/visits.parquet", "SELECT value % 200000 AS person, value % 11 AS stars FROM range(400000)")
        .await;
    let query = "SELECT town, u['tag'] AS tag, count(*) AS n FROM (SELECT id, town, unnest(tags) AS u FROM people), visits \
                 WHERE person = id AND stars > 10 AND town IN (SELECT town FROM people WHERE id < 100) GROUP BY 1, 2";
    for question in ["town = 5 AND tag = 't3'", "town > 500", "n > 0"] {
        let arguments = ["why-not", "--lake", "lake", query, "--expect", question, "--format", "json"];
        let answer = cluster.agrees(&scratch, &arguments);
        assert_contains(&answer, r#""clauses":["visits.stars > 10"],"checked":true"#);
        assert_eq!(scratch.run(&[&arguments[..], &["--memory-limit", "40M"]].concat()).stdout, answer);
    }
}
