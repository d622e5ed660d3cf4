//! What a diff says of its own reasons.

use itertools::Itertools;
use lakediff::diff::{Basis, Request};

use super::versions;
use crate::support::{Scratch, assert_contains};

#[tokio::test]
async fn every_column_is_judged_or_has_a_reason() {
    let scratch = Scratch::with(&[
        ("old/t.csv", "id,name,empty,fixed\n1,ant,,7\n2,bee,,7\n3,cat,,7\n"),
        ("new/t.csv", "id,title,empty\n1,ant,\n2,bee,\n3,cat,\n"),
        ("old/u.csv", "day\nmon\ntue\n"),
        ("new/u.csv", "day\nwed\nthu\n"),
        ("old/v.jsonl", "{\"k\": 1}"),
        ("new/v.jsonl", ""),
    ]);
    let explanation =
        Request::new(scratch.path("old"), scratch.path("new")).run(&scratch.ctx).await.unwrap().explanation();
    let too_few = Err("the versions share no rows, and it has too few values for a distribution");
    assert_eq!(
        explanation
            .verdicts
            .iter()
            .map(|verdict| (verdict.is_old, verdict.column.as_str(), verdict.basis))
            .collect_vec(),
        [
            (true, "t.id", Ok(Basis::Rows)),
            (true, "t.name", Ok(Basis::Rows)),
            (true, "t.empty", Err("it has no values")),
            (true, "t.fixed", Err("it has one value on all its rows")),
            (true, "u.day", too_few),
            (true, "v.k", Err("the table's other version has no records")),
            (false, "t.id", Ok(Basis::Rows)),
            (false, "t.title", Ok(Basis::Rows)),
            (false, "t.empty", Err("it has no values")),
            (false, "u.day", too_few),
        ]
    );
}

#[tokio::test]
async fn the_losers_are_shown_with_their_margins() {
    let old =
        "SELECT id, rent, name, CASE WHEN id % 5 > 0 THEN name ELSE town END AS alias FROM shops WHERE id <= 1000";
    let scratch = versions(old, "SELECT id, rent, name AS title FROM shops WHERE id <= 1000").await;
    let report = scratch.run(&["diff", "old", "new", "--explain"]).stdout;
    assert_contains(&report, "t (id): 1000 sampled rows are in both versions");
    assert_contains(&report, "t.title: 1.00 from t.name\n    0.80 (-0.20) from t.alias");
    assert_contains(&report, "0 of 2 columns of one table, by the sampled rows");

    let outcome = scratch.run(&["diff", "old", "new", "--explain", "--format", "json"]);
    assert!(serde_json::from_str::<serde_json::Value>(&outcome.stdout).is_ok());
    assert_contains(&outcome.stderr, "trace moves and copies");
}

#[tokio::test]
async fn a_tie_gives_alternatives_and_less_confidence() {
    let scratch = versions("SELECT id, name AS a, name AS b FROM shops", "SELECT id, name AS c FROM shops").await;
    let renames =
        "SELECT statement, alternatives, confidence FROM schema_diff('$DIR/old', '$DIR/new') WHERE op = 'rename'";
    assert_eq!(scratch.query(renames).await, ["RENAME t.a TO t.c|[RENAME t.b TO t.c]|0.75"]);
}
