//! The command line: output, exit status and bad input.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use crate::support::{Outcome, Scratch, assert_contains};

const TABLE: &str = "id,name\n1,ant\n2,bee\n3,cat\n";

fn lakes(new: &str) -> Scratch {
    Scratch::with(&[("old/t.csv", TABLE), ("new/t.csv", new)])
}

#[track_caller]
fn assert_fails(outcome: &Outcome, parts: &[&str]) {
    assert_eq!((outcome.status, outcome.stdout.as_str(), outcome.stderr.lines().count()), (2, "", 1), "{outcome:?}");
    parts.iter().for_each(|part| assert_contains(&outcome.stderr, part));
}

#[test]
fn fail_on_sets_the_exit_status() {
    let added = "id,name,legs\n1,ant,6\n2,bee,6\n3,cat,4\n";
    for (new, statuses) in [(TABLE, [0, 0, 0]), (added, [0, 1, 0]), ("id\n1\n2\n3\n", [0, 1, 1])] {
        let gates: [&[&str]; 3] = [&[], &["--fail-on", "any"], &["--fail-on", "breaking"]];
        assert_eq!(gates.map(|gate| lakes(new).run(&[&["diff", "old", "new"], gate].concat()).status), statuses);
    }
}

#[test]
fn json_has_every_column_in_order() {
    let outcome = lakes("id,animal\n1,ant\n2,bee\n3,cat\n").run(&["diff", "old", "new", "--format", "json"]);
    let start = r#"[{"op":"rename","from_table":"t","from_column":"name","from_type":"Utf8","to_table":"t","to_column":"animal","to_type":"Utf8","join_on":[],"condition":null,"transform":null,"basis":"rows","confidence":"#;
    let end = r#""agreement":1.0,"rows_checked":3,"alternatives":[],"breaking":true,"statement":"RENAME t.name TO t.animal"}]"#;
    assert!(outcome.stdout.starts_with(start) && outcome.stdout.trim_end().ends_with(end), "{outcome:?}");
    assert_eq!(lakes(TABLE).run(&["diff", "old", "new", "--format", "json"]).stdout, "[]\n");
}

#[test]
fn colour_is_for_terminals() {
    let scratch = lakes("id\n1\n2\n3\n");
    assert!(!scratch.run(&["diff", "old", "new"]).stdout.contains('\x1b'));
    let forced = scratch.command(&["diff", "old", "new"]).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR").output();
    assert!(forced.unwrap().stdout.contains(&0x1b));
}

#[test]
fn names_cannot_steer_the_terminal() {
    let outcome = lakes("id,\"\x1b[2Jna\nme\"\n1,ant\n2,bee\n3,cat\n").run(&["diff", "old", "new"]);
    assert_contains(&outcome.stdout, r"name → \u{1b}[2Jna\nme");
}

#[test]
fn a_missing_path_or_an_empty_lake_is_named() {
    let scratch = Scratch::with(&[("old/t.csv", TABLE), ("empty/README.md", "")]);
    assert_fails(&scratch.run(&["diff", "old", "nowhere"]), &["nowhere", "No such file"]);
    assert_fails(&scratch.run(&["diff", "empty", "old"]), &["empty: holds no"]);
    assert_fails(&scratch.run(&["sql", "--lake", "nowhere", "-c", "SELECT 1"]), &["nowhere"]);
    assert_fails(&scratch.run(&["sql", "-f", "none.sql"]), &["none.sql"]);
}

#[test]
fn an_unreadable_table_is_never_a_dropped_one() {
    let damaged: [(&str, &[u8], &str); 7] = [
        ("t.parquet", b"PAR1\x15\x00", "Parquet"),
        ("t.parquet", b"", "Parquet"),
        ("t.csv", b"", "empty"),
        ("t.csv", b"id,name\n1,\"ant\n", "line 2"),
        ("t.jsonl", b"{\"id\": 1}\n{\"id\":", "line 2"),
        ("t.csv.gz", b"not gzip at all", "gzip"),
        ("t.avro", b"Obj", "format"),
    ];
    for (name, bytes, cause) in damaged {
        let scratch = Scratch::with(&[("old/t.csv", TABLE), ("old/u.csv", "k\n1\n"), ("new/u.csv", "k\n1\n")]);
        scratch.write(&format!("new/{name}"), bytes);
        assert_fails(&scratch.run(&["diff", "old", "new"]), &[&format!("new/{name}"), cause]);
    }
}

#[tokio::test]
async fn damage_inside_a_parquet_file_is_named() {
    let scratch = Scratch::new();
    scratch.save("old/t.parquet", "SELECT value AS id FROM range(5000)").await;
    let mut bytes = fs::read(scratch.path("old/t.parquet")).unwrap();
    bytes[4..60].fill(0xff);
    scratch.write("new/t.parquet", bytes);
    assert_fails(&scratch.run(&["diff", "old", "new"]), &["new/t.parquet", "cannot be read as Parquet"]);
}

#[test]
fn bad_rows_stop_the_run_unless_they_are_skipped() {
    let scratch = lakes("id,name\n1,ant\n2,bee,extra\n3,cat\n");
    assert_fails(&scratch.run(&["diff", "old", "new"]), &["new/t.csv: line 3", "--skip-bad-rows"]);
    let outcome = scratch.run(&["diff", "old", "new", "--skip-bad-rows"]);
    let omissions = "Not compared\n  - t (new): skipped 1 malformed row of t.csv\n";
    assert_eq!(outcome.stdout, format!("{omissions}\nNo schema changes in 1 table.\n"));
    assert_eq!(outcome.stderr, "warning: new/t.csv: skipped 1 bad row: line 3\n");
}

#[test]
fn inputs_are_left_as_they_were() {
    let scratch = lakes("id\n1\n");
    let snapshot = || {
        let entries = walkdir::WalkDir::new(scratch.path("")).sort_by_file_name().into_iter().flatten();
        entries.map(|entry| (entry.metadata().unwrap().modified().unwrap(), entry.into_path())).collect::<Vec<_>>()
    };
    let before = snapshot();
    assert_eq!(scratch.run(&["diff", "old", "new"]).status, 0);
    assert_eq!(snapshot(), before);
}

#[test]
fn sql_runs_files_before_commands_and_prints_only_rows() {
    let scratch = lakes(TABLE);
    scratch
        .write("setup.sql", "SET lakediff.sample_rows = 100; -- a; b\nCREATE VIEW v AS SELECT id, NULL AS n FROM t;");
    let sql = |format, query| {
        scratch.run(&["sql", "--lake", "old", "-c", query, "-f", "setup.sql", "--format", format]).stdout
    };
    assert_eq!(sql("json", "SELECT * FROM v WHERE id = 2"), "[{\"id\":2,\"n\":null}]\n");
    assert_eq!(sql("json", "SELECT * FROM v WHERE id = 9"), "[]\n");
    assert_eq!(sql("csv", "FROM v LIMIT 0"), "id,n\n");
    assert_eq!(sql("table", "SELECT max(id) AS m FROM v"), "+---+\n| m |\n+---+\n| 3 |\n+---+\n");
}

#[test]
fn sql_reads_a_piped_script() {
    let scratch = lakes(TABLE);
    let mut child =
        scratch.command(&["sql", "--format", "csv"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"SELECT count(*) AS n\nFROM 'old/t.csv';").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"n\n3\n");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    for format in ["csv", "json", "table"] {
        let scratch = Scratch::new();
        let mut command = scratch.command(&["sql", "--format", format, "-c", "SELECT * FROM range(100000)"]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(0), &b""[..]), "{format}");
    }
}

#[test]
fn json_tells_infinity_from_null() {
    let sql = "SELECT kl_divergence(1, 2) AS a, kl_divergence(1, NULL) AS b, [0.1::REAL, 'NaN'::REAL] AS c";
    let outcome = Scratch::new().run(&["sql", "--format", "json", "-c", sql]);
    assert_eq!(outcome.stdout, "[{\"a\":\"Infinity\",\"b\":null,\"c\":[0.1,\"NaN\"]}]\n");
}

#[test]
fn settings_are_shown_and_schemas_dropped() {
    let script = "CREATE SCHEMA s; DROP SCHEMA s; SHOW lakediff.sample_rows";
    let outcome = Scratch::new().run(&["sql", "--format", "csv", "--set", "sample_rows=99", "-c", script]);
    assert_eq!(outcome.stdout, "name,value\nlakediff.sample_rows,99\n", "{}", outcome.stderr);
}

#[test]
fn a_query_that_starts_with_from_has_all_columns_wherever_it_stands() {
    let scratch = Scratch::with(&[("t.csv", "a,b\n1,2\n")]);
    let script = "COPY (WITH w AS (FROM 't.csv') FROM (FROM w)) TO 'copy.csv'";
    assert_eq!(scratch.run(&["sql", "-c", script]).status, 0);
    assert_eq!(scratch.run(&["sql", "--format", "csv", "-c", "FROM 'copy.csv'"]).stdout, "a,b\n1,2\n");
}
