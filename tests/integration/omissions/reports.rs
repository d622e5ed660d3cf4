//! Omissions in each output format, and in the gates.

use serde_json::{Value, json};

use super::{ORDERS, list_field, run_command};
use crate::support::{Scratch, assert_contains};

const OPTIONS: &str = "--skip-bad-rows --tables !shops";

/// Both lakes have an ORC table and a table to exclude, and the new one has a malformed row.
fn create_lakes() -> Scratch {
    let scratch = Scratch::with(&[("old/orders.csv", ORDERS), ("new/orders.csv", &format!("{ORDERS}4,5,6\n"))]);
    for version in ["old", "new"] {
        scratch.write(&format!("{version}/shops.csv"), "id\n1\n");
        ["Ada", "Bob"].iter().for_each(|name| scratch.write(&format!("{version}/refunds/to={name}/0.orc"), "ORC"));
    }
    scratch
}

#[test]
fn every_format_names_every_omission() {
    let scratch = create_lakes();
    let commands = ["text", "json", "markdown", "html", "sql"].map(|format| format!("diff old new --format {format}"));
    for command in commands.iter().map(String::as_str).chain(["rows old new"]) {
        let report = run_command(&scratch, 1, &format!("{command} {OPTIONS} --fail-on any"));
        assert_contains(&report, "refunds: unsupported format: refunds/to=…/0.orc and 1 more file");
        assert_contains(&report, "orders (new): skipped 1 malformed row of orders.csv");
        assert_eq!(report.contains("shops: not selected"), !command.ends_with("json"), "{report}");
        assert!(!report.contains("Ada"), "{report}");
    }
}

#[test]
fn requested_omissions_pass_the_gate() {
    let scratch = create_lakes();
    for command in ["diff", "rows"] {
        let report =
            run_command(&scratch, 0, &format!("{command} old new --skip-bad-rows --tables orders --fail-on any"));
        assert_contains(&report, "- refunds, shops: not selected");
    }
}

#[test]
fn json_reports_stay_arrays_of_one_shape() {
    let scratch = create_lakes();
    let read_report = |command| -> Value {
        serde_json::from_str(&run_command(&scratch, 0, &format!("{command} old new {OPTIONS} --format json"))).unwrap()
    };
    let select = |report: Value, fields: [&str; 3]| -> Value {
        report.as_array().unwrap().iter().map(|row| json!(fields.map(|field| &row[field]))).collect()
    };
    let expected = json!([["anomaly", "refunds", true], ["anomaly", "orders", false]]);
    assert_eq!(select(read_report("diff"), ["op", "to_table", "breaking"]), expected);
    let tallies = read_report("rows");
    assert_eq!(list_field(&tallies[1]["omissions"], "kind"), ["unread_files"]);
    let expected = json!([["orders", true, 0], ["refunds", false, 0]]);
    assert_eq!(select(tallies, ["new_table", "is_compared", "deleted"]), expected);
}

#[test]
fn sql_gives_a_row_or_a_warning() {
    let scratch = create_lakes();
    let run_sql = |sql| scratch.run(&["sql", "--skip-bad-rows", "--lake", "old", "--format", "csv", "-c", sql]);
    let outcome = run_sql("SELECT op, to_table, breaking FROM schema_diff('old', 'new', '!shops')");
    assert_eq!(outcome.stdout, "op,to_table,breaking\nanomaly,refunds,true\n");
    assert_contains(&outcome.stderr, "warning: old: not read: unsupported format: refunds/");
    assert_contains(&outcome.stderr, "warning: not compared: shops: not selected");
    assert_contains(
        &run_sql("SELECT count(*) FROM row_diff('old', 'new')").stderr,
        "not compared: refunds: unsupported",
    );
}

#[test]
fn emptied_json_table_fails_the_gate_and_is_not_called_unchanged() {
    let scratch = Scratch::with(&[
        ("old/stock.jsonl", "{\"lot\": 1}\n"),
        ("new/stock.jsonl", ""),
        ("old/orders.csv", ORDERS),
        ("new/orders.csv", "id,total\n1,20\n"),
    ]);
    let page = run_command(&scratch, 1, "diff old new --format html --fail-on breaking");
    assert_contains(&page, "stock (new): has no records");
    assert_contains(&page, "<ul><li><bdi>orders</bdi>: 3 → 1 row</li></ul>");
    assert!(!page.contains("unchanged"));
    assert_contains(&run_command(&scratch, 0, "diff new old --fail-on any"), "- stock (old): has no records");
}

#[test]
fn column_of_one_version_fails_the_row_gate_unless_it_is_ignored() {
    let scratch = Scratch::with(&[("old/t.csv", "id,phone\n1,555\n2,556\n"), ("new/t.csv", "id,mobile\n1,\n2,\n")]);
    for (status, ignored) in [(1, "id"), (1, "phone"), (0, "t.phone,MOBILE")] {
        run_command(&scratch, status, &format!("rows old new --key id --fail-on any --ignore {ignored}"));
    }
}

#[test]
fn csv_output_has_the_values_unchanged() {
    let scratch = Scratch::with(&[("old.csv", "id,=x\n1,a\n"), ("new.csv", "id,=x\n1,=1+1\n")]);
    let outcome = scratch.run(&["rows", "old.csv", "new.csv", "--key", "id", "--output", "changes.csv"]);
    let expected = "change,changed_columns,old.id,old.=x,new.id,new.=x\nupdate,[=x],1,a,1,=1+1\n";
    assert_eq!(std::fs::read_to_string(scratch.path("changes.csv")).unwrap(), expected);
    assert_contains(&outcome.stderr, "changes.csv has text that a spreadsheet would run as a formula");
}
