//! The types of text columns belong to the pair of versions, and so does the inferred key.

use serde_json::{Value, json};

use crate::support::Scratch;

fn build_csv(header: &str, format_cells: impl Fn(usize) -> String) -> String {
    (0..40).fold(format!("id,{header}\n"), |text, id| format!("{text}{id},{}\n", format_cells(id)))
}

/// Returns the JSON summary of the first table.
fn diff_rows(scratch: &Scratch, arguments: &[&str]) -> Value {
    let outcome = scratch.run(&[&["rows", "--format", "json"], arguments].concat());
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    serde_json::from_str::<Value>(&outcome.stdout).unwrap()[0].clone()
}

fn count_changes(scratch: &Scratch, arguments: &[&str]) -> [u64; 3] {
    let summary = diff_rows(scratch, arguments);
    ["inserted", "updated", "deleted"].map(|change| summary[change].as_u64().unwrap())
}

#[test]
fn one_odd_cell_changes_one_row() {
    type CellFormat = fn(usize) -> String;
    let cases: [(CellFormat, &str); 10] = [
        (|id| format!("{id}.50"), "pending"),
        (|id| format!("\"${id},000.50\""), "€3.00"),
        (|id| format!("{:02}.03.2026", 1 + id % 28), "tbc"),
        (|id| format!("2026-03-01 {:02}:00:00+02", id % 24), "soon"),
        (|id| format!("{:02}/{:02}/2026", 1 + id % 12, 1 + id / 12), "25/05/2026"),
        (|id| format!("\"{},250\"", 1 + id), "\"1,250,000\""),
        (|id| format!("{}.250", 1 + id), "\"1.250,05\""),
        (|id| ["TRUE", "FALSE", "NA"][id % 3].to_owned(), "maybe"),
        (|id| format!("{}.1", id % 5), "4.10"),
        (|id| (id * 1000).to_string(), "39E3"),
    ];
    for (format_cell, odd_cell) in cases {
        let edited = build_csv("v", |id| if id == 39 { odd_cell.to_owned() } else { format_cell(id) });
        let scratch = Scratch::with(&[("a.csv", &build_csv("v", format_cell)), ("b.csv", &edited)]);
        for [old, new] in [["a.csv", "b.csv"], ["b.csv", "a.csv"]] {
            assert_eq!(count_changes(&scratch, &[old, new, "--key", "id"]), [0, 1, 0], "{odd_cell}");
            assert_eq!(scratch.run(&["diff", old, new, "--format", "json"]).stdout.trim(), "[]", "{odd_cell}");
        }
    }
}

#[test]
fn one_odd_cell_changes_one_row_of_a_renamed_column() {
    let edited = build_csv("cost", |id| if id == 39 { "pending".to_owned() } else { format!("{id}.50") });
    let scratch = Scratch::with(&[("a.csv", &build_csv("price", |id| format!("{id}.50"))), ("b.csv", &edited)]);
    assert_eq!(count_changes(&scratch, &["a.csv", "b.csv", "--key", "id"]), [0, 1, 0]);
}

#[test]
fn null_marker_in_one_column_leaves_the_others_alone() {
    let [old, new] = ["59", "None"].map(|age| {
        build_csv("age,allergy", |id| format!("{},{}", if id == 39 { age } else { "30" }, ["None", "Nuts"][id % 2]))
    });
    assert_eq!(count_changes(&Scratch::with(&[("a.csv", &old), ("b.csv", &new)]), &["a.csv", "b.csv"]), [0, 1, 0]);
}

#[test]
fn one_odd_json_value_changes_one_row() {
    for (value, odd_value) in [("10.50", "\"n/a\""), (r#"{"w": 1, "h": 2}"#, "\"standard\""), ("[1, 2]", "3")] {
        let [old, new] = [value, odd_value].map(|last| {
            (0..9)
                .map(|id| format!("{{\"id\": {id}, \"v\": {}}}\n", if id == 8 { last } else { value }))
                .collect::<String>()
        });
        let scratch = Scratch::with(&[("a.jsonl", &old), ("b.jsonl", &new)]);
        assert_eq!(count_changes(&scratch, &["a.jsonl", "b.jsonl"]), [0, 1, 0], "{odd_value}");
    }
}

#[test]
fn member_order_does_not_change_mixed_values() {
    let [old, new] =
        [r#""w":1,"h":2"#, r#""h":2,"w":1"#].map(|members| format!("{{\"v\":0}}\n{{\"v\":{{{members}}}}}\n"));
    assert_eq!(count_changes(&Scratch::with(&[("a.jsonl", &old), ("b.jsonl", &new)]), &["a.jsonl", "b.jsonl"]), [0; 3]);
}

#[tokio::test]
async fn csv_follows_the_declared_types_of_the_other_version() {
    let cells = |id| format!("{},{},{id}.50", ["t", "f"][id % 2], if id == 39 { "pending" } else { "2.50" });
    let scratch = Scratch::with(&[("a.csv", &build_csv("flag,price,code", cells))]);
    let columns = "value AS id, value % 2 = 0 AS flag, 2.5 AS price, value || '.50' AS code";
    scratch.save("b.parquet", &format!("SELECT {columns} FROM range(40)")).await;
    assert_eq!(count_changes(&scratch, &["a.csv", "b.parquet"]), [0, 1, 0]);
}

#[test]
fn other_currency_is_a_change_and_a_new_symbol_is_a_recode() {
    let [plain, dollars, euros] = ["", "$", "€"].map(|symbol| build_csv("price", |id| format!("{symbol}{id}.50")));
    let scratch = Scratch::with(&[("plain.csv", &plain), ("dollars.csv", &dollars), ("euros.csv", &euros)]);
    assert_eq!(count_changes(&scratch, &["dollars.csv", "euros.csv"]), [0, 40, 0]);
    assert_eq!(count_changes(&scratch, &["plain.csv", "dollars.csv"]), [0; 3]);
    for old in ["plain.csv", "euros.csv"] {
        assert_eq!(scratch.run(&["diff", old, "dollars.csv", "--fail-on", "breaking"]).status, 1, "{old}");
    }
}

#[tokio::test]
async fn odd_partition_value_changes_no_type() {
    let scratch = Scratch::new();
    for (index, path) in ["old/t/month=11", "old/t/month=12", "new/t/month=01"].into_iter().enumerate() {
        scratch.save(&format!("{path}/0.parquet"), &format!("SELECT value + 50 * {index} AS id FROM range(50)")).await;
    }
    scratch.copy_from(&scratch.path("old"), "new");
    assert_eq!(scratch.statements().await, [""; 0]);
    assert_eq!(count_changes(&scratch, &["old", "new"]), [50, 0, 0]);
}

#[test]
fn options_apply_to_one_version() {
    let scratch = Scratch::with(&[("b.csv", "column_1,column_2\nKöln,x\nGraz,y\n")]);
    scratch.write("a.csv", b"K\xf6ln:x\nGraz:y\n");
    let options = ["--old-encoding", "latin1", "--old-delimiter", ":", "--old-header", "false"];
    assert_eq!(count_changes(&scratch, &[&["a.csv", "b.csv"][..], &options].concat()), [0; 3]);
    assert_eq!(
        count_changes(&scratch, &["b.csv", "b.csv", "--new-header", "false", "--old-header", "true"]),
        [1, 0, 0]
    );
}

#[tokio::test]
async fn widened_floats_are_equal_and_narrowed_ones_are_not() {
    let scratch = Scratch::new();
    let expressions =
        [("single", "(value / 7.0)::REAL"), ("widened", "(value / 7.0)::REAL::DOUBLE"), ("double", "value / 7.0")];
    for (name, expression) in expressions {
        scratch
            .save(&format!("{name}.parquet"), &format!("SELECT value AS id, {expression} AS x FROM range(1, 7)"))
            .await;
    }
    assert_eq!(count_changes(&scratch, &["single.parquet", "widened.parquet"]), [0; 3]);
    assert_eq!(count_changes(&scratch, &["double.parquet", "single.parquet"]), [0, 6, 0]);
}

#[test]
fn pandas_row_labels_are_not_the_key() {
    let [old, new] = [0, 1].map(|first| {
        (first..40).fold(",id\n".to_owned(), |text, row| format!("{text}{},{}\n", row - first, 500 + 3 * row))
    });
    assert_eq!(
        diff_rows(&Scratch::with(&[("a.csv", &old), ("b.csv", &new)]), &["a.csv", "b.csv"])["key"],
        json!(["id"])
    );
}

#[tokio::test]
async fn key_is_inferred_when_most_rows_are_new() {
    let scratch = Scratch::new();
    let columns = "value AS id, value % 83 AS customer, value * 7 % 61 AS product";
    for (name, range) in [("first", "0, 300"), ("grown", "0, 1500"), ("moved", "1200, 2700")] {
        scratch.save(&format!("{name}.parquet"), &format!("SELECT {columns} FROM range({range})")).await;
    }
    for files in [["first.parquet", "grown.parquet"], ["grown.parquet", "moved.parquet"]] {
        assert_eq!(diff_rows(&scratch, &files)["key"], json!(["id"]));
    }
}

#[tokio::test]
async fn renamed_bridge_table_is_followed() {
    let scratch = Scratch::new();
    let pairs = "(SELECT value / 140 AS a, value % 140 AS b FROM range(19600) WHERE md5(value::TEXT) < '4')";
    scratch.save("old/user_groups.parquet", &format!("SELECT a AS user_id, b AS group_id FROM {pairs}")).await;
    scratch.save("new/memberships.parquet", &format!("SELECT b AS team, a AS member FROM {pairs}")).await;
    assert_eq!(count_changes(&scratch, &["old", "new"]), [0; 3]);
    assert_eq!(diff_rows(&scratch, &["old", "new"])["renames"], json!({"user_id": "member", "group_id": "team"}));
}
