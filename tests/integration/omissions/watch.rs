//! A table that is unreadable for a time, in `watch --once` and `history`.

use std::fs;

use serde_json::Value;

use super::{ORDERS, list_field, run_command, write_parquet};
use crate::support::{Scratch, assert_contains};

const PEOPLE: &str = "id,name,town\n1,Ann,Ulm\n2,Bob,Bonn\n3,Cem,Kiel\n4,Dag,Jena\n";

/// Runs `watch --once`, and returns the statements and the failing tables of each result.
#[track_caller]
fn poll_lake(scratch: &Scratch, expected_status: i32) -> Vec<String> {
    let lines = run_command(scratch, expected_status, "watch lake --once --settle 0");
    let results = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let summarize = |result: Value| {
        let [statements, tables] = [("operations", "statement"), ("failures", "table")]
            .map(|(list, field)| list_field(&result[list], field).join("; "));
        format!("{statements}|{tables}")
    };
    results.map(summarize).collect()
}

fn create_watched_lake(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::with(&[&[("lake/orders.csv", ORDERS)], files].concat());
    assert_eq!(poll_lake(&scratch, 0), ["|"]);
    scratch
}

fn rename_file(scratch: &Scratch, from: &str, to: &str) {
    fs::rename(scratch.path(from), scratch.path(to)).unwrap();
}

#[test]
fn spark_overwrite_is_reported_as_the_rename_that_happened() {
    let scratch = create_watched_lake(&[("lake/people/part-0-a.csv", PEOPLE), ("lake/people/_SUCCESS", "")]);
    fs::remove_dir_all(scratch.path("lake/people")).unwrap();
    fs::create_dir(scratch.path("lake/people")).unwrap();
    assert_eq!(poll_lake(&scratch, 1), ["|people"]);
    fs::create_dir_all(scratch.path("lake/people/_temporary/0")).unwrap();
    assert_eq!(poll_lake(&scratch, 1), ["|people"]);
    scratch.write("lake/people/_temporary/0/task_1/part-1-b.csv", "id,name,city\n3,Cem,Kiel\n4,Dag,Jena\n");
    scratch.write("lake/people/part-0-b.csv", "id,name,city\n1,Ann,Ulm\n2,Bob,Bonn\n");
    assert!(poll_lake(&scratch, 1).is_empty());
    rename_file(&scratch, "lake/people/_temporary/0/task_1/part-1-b.csv", "lake/people/part-1-b.csv");
    fs::remove_dir_all(scratch.path("lake/people/_temporary")).unwrap();
    scratch.write("lake/people/_SUCCESS", "");
    assert_eq!(poll_lake(&scratch, 0), ["RENAME people.town TO people.city|"]);

    scratch.write("lake/people/_temporary/0/part-0-c.csv", "left by a failed append");
    assert!(poll_lake(&scratch, 0).is_empty());
    fs::remove_dir_all(scratch.path("lake/people")).unwrap();
    assert_eq!(poll_lake(&scratch, 0), ["DROP TABLE people|"]);
}

#[test]
fn zero_byte_file_fails_both_gates_until_it_is_repaired() {
    let scratch = create_watched_lake(&[("lake/people.csv", PEOPLE)]);
    scratch.write("lake/people.csv", "");
    assert_eq!(poll_lake(&scratch, 1), ["|people"]);
    assert!(poll_lake(&scratch, 1).is_empty());
    assert_contains(&run_command(&scratch, 1, "history lake --fail-on any"), "! people (new): could not be read");
    scratch.write("lake/people.csv", PEOPLE);
    assert_eq!(poll_lake(&scratch, 0), ["|"]);
    run_command(&scratch, 0, "history lake --fail-on any");
}

#[test]
fn zero_byte_file_in_the_first_version_fails_both_gates() {
    let scratch = Scratch::with(&[("lake/orders.csv", ORDERS), ("lake/people.csv", "")]);
    assert_eq!(poll_lake(&scratch, 1), ["|people"]);
    let report = run_command(&scratch, 1, "history lake --fail-on breaking");
    assert_contains(&report, "0 changes in 1 version, 0 breaking. 1 table not fully compared.");
    scratch.write("lake/people.csv", PEOPLE);
    assert_eq!(poll_lake(&scratch, 0), ["ADD TABLE people|"]);
}

#[test]
fn emptied_table_is_compared_with_its_last_records() {
    let format_records =
        |template: &str| (1..9).map(|lot| template.replace('#', &lot.to_string()) + "\n").collect::<String>();
    let old = format_records(r#"{"lot": #, "shelf": "shelf #", "kilos": 7#}"#);
    let scratch = create_watched_lake(&[("lake/stock.jsonl", &old)]);
    scratch.write("lake/stock.jsonl", "");
    assert_eq!(poll_lake(&scratch, 1), ["|stock"]);
    scratch.write("lake/orders.csv", format!("{ORDERS}4,50\n"));
    assert_eq!(poll_lake(&scratch, 1), ["|stock"]);
    scratch.write("lake/stock.jsonl", format_records(r#"{"lot": #, "bin": "shelf #"}"#));
    assert_eq!(poll_lake(&scratch, 0), ["RENAME stock.shelf TO stock.bin; DROP stock.kilos|"]);
    let report = run_command(&scratch, 1, "history lake --last 1 --fail-on breaking");
    assert_contains(&report, "2 changes in 2 versions, 2 breaking.\n");
}

#[test]
fn table_in_an_unsupported_format_does_not_hide_other_changes() {
    for is_committed_by_hand in [false, true] {
        let scratch = create_watched_lake(&[("lake/people.csv", PEOPLE)]);
        rename_file(&scratch, "lake/people.csv", "lake/people.xlsx");
        scratch.write("lake/orders.csv", "id\n1\n2\n3\n");
        if is_committed_by_hand {
            run_command(&scratch, 0, "commit lake -m manual");
        }
        assert_eq!(poll_lake(&scratch, 1), ["DROP orders.total|people"]);
        assert!(poll_lake(&scratch, 1).is_empty());
        fs::remove_file(scratch.path("lake/people.xlsx")).unwrap();
        scratch.write("lake/people.csv", PEOPLE.replace("town", "city"));
        assert_eq!(poll_lake(&scratch, 0), ["RENAME people.town TO people.city|"]);
        assert_contains(&run_command(&scratch, 0, "history lake"), "2 changes in 3 versions, 2 breaking.\n");
    }
}

#[test]
fn table_with_one_unread_file_is_still_compared() {
    let scratch = create_watched_lake(&[("lake/people/part-0.csv", PEOPLE)]);
    scratch.write("lake/people/part-1.orc", "ORC");
    assert_eq!(poll_lake(&scratch, 1), ["|people"]);
    scratch.write("lake/people/part-0.csv", PEOPLE.replace("town", "city"));
    assert_eq!(poll_lake(&scratch, 1), ["RENAME people.town TO people.city|people"]);
}

#[test]
fn lake_of_one_table_is_covered_through_an_overwrite() {
    let scratch = Scratch::with(&[("lake/part-0-a.csv", PEOPLE)]);
    assert_eq!(poll_lake(&scratch, 0), ["|"]);
    rename_file(&scratch, "lake/part-0-a.csv", "old.csv");
    scratch.write("lake/_temporary/0/part-1-b.csv", "");
    scratch.write("lake/part-0-b.csv", PEOPLE.replace("town", "city"));
    assert_eq!(poll_lake(&scratch, 1), ["|lake"]);
    fs::remove_dir_all(scratch.path("lake/_temporary")).unwrap();
    assert_eq!(poll_lake(&scratch, 0), ["RENAME lake.town TO lake.city|"]);
}

#[test]
fn skipped_rows_are_in_the_result() {
    let scratch = create_watched_lake(&[]);
    scratch.write("lake/orders.csv", format!("{ORDERS}4,5,6\n"));
    for command in ["watch lake --once --settle 0", "history lake --fail-on any --format json"] {
        let report = run_command(&scratch, 0, &format!("{command} --skip-bad-rows"));
        assert_contains(&report, "NOT COMPARED orders (new): skipped 1 malformed row of orders.csv");
    }
}

#[test]
fn version_whose_comparison_fails_is_covered_by_the_next() {
    let scratch = create_watched_lake(&[("lake/people.csv", PEOPLE)]);
    scratch.write("lake/orders.csv", "id\n1\n2\n3\n");
    scratch.write("lake/people.csv", format!("{PEOPLE}5,Eve,Hof,extra\n"));
    run_command(&scratch, 0, "commit lake -m malformed --skip-bad-rows");
    scratch.write("lake/people.csv", PEOPLE);
    assert_eq!(poll_lake(&scratch, 0), ["DROP orders.total|"]);
}

#[tokio::test]
async fn type_conflict_between_partitions_is_committed_and_reported() {
    let scratch = Scratch::with(&[("lake/orders.csv", ORDERS)]);
    write_parquet(&scratch, "lake/t/day=1/0.parquet", "SELECT 1 AS id, 10 AS code").await;
    run_command(&scratch, 0, "commit lake -m first");
    write_parquet(&scratch, "lake/t/day=2/0.parquet", "SELECT 2 AS id, DATE '2027-01-09' AS code").await;
    assert_contains(&run_command(&scratch, 0, "commit lake -m second"), "Version 2: t");
    assert_eq!(scratch.query("SELECT code FROM '$DIR/lake@2/t/day=2'").await, ["2027-01-09"]);
    let report = run_command(&scratch, 1, "history lake --fail-on breaking");
    assert_contains(&report, "! t (new): t/day=…/0.parquet: code is Date32 here, but Int64");

    write_parquet(&scratch, "lake/t/day=2/0.parquet", "SELECT 2 AS id, 20 AS code, true AS flag").await;
    run_command(&scratch, 0, "commit lake -m third");
    assert_contains(&run_command(&scratch, 0, "history lake --fail-on breaking"), "+ add     flag");
    scratch.write("lake/t/day=3/0.parquet", "PAR1");
    run_command(&scratch, 2, "commit lake -m damaged");
}

#[tokio::test]
async fn last_limits_the_steps_and_the_gate() {
    let scratch = Scratch::new();
    for header in ["id,name,town", "id,name,city", "id,name,city"] {
        scratch.write("lake/people.csv", PEOPLE.replace("id,name,town", header));
        run_command(&scratch, 0, "commit lake -m test");
    }
    for (status, options) in [(0, "1"), (1, "2"), (1, "9"), (0, "1 --column town"), (2, "0")] {
        run_command(&scratch, status, &format!("history lake --fail-on breaking --last {options}"));
    }
    assert_eq!(scratch.query("SELECT to_version FROM schema_history('$DIR/lake', last => 2)").await, ["2"]);
}
