//! The values that queries and checkouts write as text.

use std::fs;

use crate::support::{Scratch, assert_contains};

/// The timestamp is as DuckDB and NumPy print this number of microseconds.
const FAR_TIMESTAMP: &str = "arrow_cast(9089380393200000000, 'Timestamp(µs)')";
const FAR_TIMESTAMP_TEXT: &str = "+290000-12-30T23:00:00";

fn run_sql(scratch: &Scratch, format: &str, sql: &str) -> String {
    let outcome = scratch.run(&["sql", "--format", format, "-c", sql]);
    assert_eq!(outcome.status, 0, "{outcome:?}");
    outcome.stdout
}

#[test]
fn temporal_values_beyond_the_range_of_chrono_are_written() {
    let scratch = Scratch::new();
    let cases = [
        (FAR_TIMESTAMP, FAR_TIMESTAMP_TEXT),
        (r#"arrow_cast(9223372036854775807, 'Timestamp(µs, "Asia/Tokyo")')"#, "+294247-01-10T04:00:54.775807Z"),
        ("arrow_cast(-9223372036854775807, 'Timestamp(µs)')", "-290308-12-21T19:59:05.224193"),
        ("arrow_cast(2147483647::INT, 'Date32')", "+5881580-07-11"),
        ("arrow_cast(86400000000, 'Time64(µs)')", "24:00:00"),
        ("arrow_cast(9223372036854775807, 'Duration(s)')", "PT9223372036854775807S"),
    ];
    let columns = cases.iter().enumerate().map(|(index, (value, _))| format!("{value} AS c{index}"));
    let sql = format!("SELECT {}", columns.collect::<Vec<_>>().join(", "));
    let nested =
        format!("SELECT [{{t: {FAR_TIMESTAMP}}}, {{t: arrow_cast(0, 'Timestamp(µs)')}}, {{t: NULL}}] AS items");
    for format in ["table", "csv", "json"] {
        let output = run_sql(&scratch, format, &sql);
        cases.iter().for_each(|(_, expected)| assert_contains(&output, expected));
        let output = run_sql(&scratch, format, &nested);
        assert_contains(&output, FAR_TIMESTAMP_TEXT);
        assert_contains(&output, "1970-01-01T00:00:00");
    }
}

#[tokio::test]
async fn far_timestamp_is_written_by_rows_and_checkout() {
    let scratch = Scratch::new();
    scratch.save("old/t.parquet", "SELECT 1 AS id, arrow_cast(0, 'Timestamp(µs)') AS t").await;
    scratch.save("new/t.parquet", &format!("SELECT 1 AS id, {FAR_TIMESTAMP} AS t")).await;
    let outcome = scratch.run(&["rows", "old", "new", "--key", "id", "--show", "1", "--output", "changes.jsonl"]);
    assert_contains(&outcome.stdout, FAR_TIMESTAMP_TEXT);
    assert_contains(&fs::read_to_string(scratch.path("changes.jsonl")).unwrap(), FAR_TIMESTAMP_TEXT);
    assert_eq!(scratch.run(&["commit", "new", "-m", "test"]).status, 0);
    assert_eq!(check_out(&scratch, "new@1", "csv"), format!("id,t\n1,{FAR_TIMESTAMP_TEXT}\n"));
    assert_eq!(check_out(&scratch, "new@1", "jsonl"), format!("{{\"id\":1,\"t\":\"{FAR_TIMESTAMP_TEXT}\"}}\n"));
}

#[test]
fn copy_to_json_fails_on_a_far_timestamp() {
    let scratch = Scratch::new();
    for value in [FAR_TIMESTAMP.to_owned(), format!("[{FAR_TIMESTAMP}]")] {
        let outcome = scratch.run(&["sql", "-c", &format!("COPY (SELECT {value} AS t) TO 'out.json'")]);
        assert_eq!(outcome.status, 2);
        assert_contains(&outcome.stderr, "column 't' has a date or time outside the range of COPY to JSON");
    }
    run_sql(&scratch, "csv", "COPY (SELECT DATE '2024-01-31' AS t, [{n: 1}] AS items) TO 'out.json'");
    assert_eq!(fs::read_to_string(scratch.path("out.json")).unwrap(), "{\"t\":\"2024-01-31\",\"items\":[{\"n\":1}]}\n");
}

/// Checks `version` out in `format`, and returns the content of its table `t`.
fn check_out(scratch: &Scratch, version: &str, format: &str) -> String {
    let outcome = scratch.run(&["checkout", version, format, "--format", format]);
    assert_eq!(outcome.status, 0, "{outcome:?}");
    fs::read_to_string(scratch.path(&format!("{format}/t.{format}"))).unwrap()
}

/// Commits each of `versions` as the content of `lake/<file_name>`.
fn commit_versions(file_name: &str, versions: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for content in versions {
        scratch.write(&format!("lake/{file_name}"), content);
        assert_eq!(scratch.run(&["commit", "lake", "-m", "test"]).status, 0);
    }
    scratch
}

#[test]
fn checkout_of_csv_keeps_zone_offsets_and_date_formats() {
    let first = "id,at,day\n1,2024-03-01T10:00:00+02:00,31.01.2024\n2,2024-03-01 10:00:00.50-05:00,NA\n";
    let scratch = commit_versions("t.csv", &[first, "id,at,day\n3,2024-03-02T10:00:00+05:30,29.02.2024\n"]);
    let expected = r#"{"id":1,"at":"2024-03-01T10:00:00+02:00","day":"31.01.2024"}
{"id":2,"at":"2024-03-01 10:00:00.50-05:00","day":null}
"#;
    assert_eq!(check_out(&scratch, "lake@1", "jsonl"), expected);
    let union = format!("{}3,2024-03-02T10:00:00+05:30,29.02.2024\n", first.replace("NA", ""));
    assert_eq!(check_out(&scratch, "lake@1,2", "csv"), union);
}

#[test]
fn checkout_of_json_as_json_keeps_each_value() {
    let records = [
        r#"{"at":"2024-03-01T10:00:00+02:00","mixed":5,"price":1,"nested":{"day":"31.01.2024"}}"#,
        r#"{"at":null,"mixed":{"a":["5"]},"price":1.10,"nested":{"note":"line\nbreak"}}"#,
    ];
    let scratch = commit_versions("t.jsonl", &[&records.join("\n")]);
    assert_eq!(check_out(&scratch, "lake@1", "json"), format!("[{}]\n", records.join(",")));
}

#[test]
fn checkout_as_csv_distinguishes_empty_text_from_null() {
    let records = r#"{"at":"2024-03-01T10:00:00+02:00","a":"","b":null,"c":"=1,\"2\""}"#;
    let scratch = commit_versions("t.jsonl", &[records]);
    assert_eq!(check_out(&scratch, "lake@1", "csv"), "at,a,b,c\n2024-03-01T10:00:00+02:00,\"\",,\"=1,\"\"2\"\"\"\n");
    let scratch = commit_versions("t.jsonl", &["{\"a\":\"x\"}\n{\"a\":null}\n"]);
    assert_eq!(check_out(&scratch, "lake@1", "csv"), "a\nx\n\\N\n");
}
