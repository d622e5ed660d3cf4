//! Files that are malformed, cut off or beyond the limits.

use std::fs;

use super::{error, file};
use crate::support::{Scratch, assert_contains, try_query};

#[tokio::test]
async fn a_file_cut_off_at_any_byte_gives_an_error_or_whole_rows() {
    let scratch = Scratch::new();
    let select = "SELECT * FROM (VALUES (10, 'é, \"a\"\nb'), (200, 'plain'), (3000, 'last')) AS t(n, text)";
    let whole = scratch.query(select).await;
    for name in ["t.parquet", "t.csv", "t.json"] {
        scratch.save(name, select).await;
    }
    for (extension, codec) in [("gz", "gzip"), ("zst", "zstd"), ("bz2", "bzip2"), ("xz", "xz")] {
        let target = format!("'$DIR/t.csv.{extension}' STORED AS CSV OPTIONS ('format.compression' '{codec}')");
        scratch.query(&format!("COPY ({select}) TO {target}")).await;
    }
    let lines = fs::read_to_string(scratch.path("t.json")).unwrap();
    scratch.write("array.json", format!("[{}]", lines.trim().replace('\n', ",\n")));
    scratch.write("pretty.json", lines.replace('{', "{\n").replace('}', "\n}"));

    for entry in fs::read_dir(scratch.path("")).unwrap().collect::<Vec<_>>() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let (bytes, sql) = (fs::read(scratch.path(&name)).unwrap(), format!("SELECT * FROM '{}'", scratch.path(&name)));
        assert_eq!(try_query(&scratch.ctx, &sql).await.unwrap(), whole, "{name}");
        for length in 0..bytes.len() {
            scratch.write(&name, &bytes[..length]);
            match try_query(&scratch.ctx, &sql).await {
                Err(error) => assert_contains(&lakediff::error_message(&error), &name),
                Ok(rows) => {
                    let sure = if name == "t.csv" { rows.len().saturating_sub(1) } else { rows.len() };
                    assert_eq!(rows[..sure], whole[..sure], "{name} at {length}");
                    assert!(
                        name == "t.csv" || name == "t.json" || name == "pretty.json" || length == 0,
                        "{name} at {length}"
                    );
                }
            }
        }
    }
}

#[tokio::test]
async fn a_bad_row_is_named_by_its_line_far_into_a_file() {
    for line_end in ["\n", "\r\n", "\r"] {
        let content = format!("a,b\n{}\n3\n", "1,\"two\nlines\"\n".repeat(100_000)).replace('\n', line_end);
        assert_contains(&error("t.csv", content).await, "t.csv: line 200003: 1 fields, but the header has 2");
    }
    let content = format!("[\n{}{{\"a\": }}]", "{\"a\": \"}\\\"]\"},\n".repeat(100_000));
    assert_contains(&error("t.json", content).await, "t.json: line 100002: invalid JSON");
}

#[test]
fn skipped_rows_are_counted_and_located() {
    let scratch = file("t.jsonl", "{\"a\":\n{\"a\":1}\n[2]\n\n{\"a\":4} x\n{\"a\":8}");
    let outcome = scratch.run(&["sql", "--skip-bad-rows", "--format", "csv", "-c", "FROM 't.jsonl'"]);
    assert_eq!(outcome.stdout, "a\n1\n8\n");
    assert_eq!(outcome.stderr, "warning: t.jsonl: skipped 3 bad rows: line 1, line 3, line 5\n");
}

#[tokio::test]
async fn input_beyond_a_limit_is_refused() {
    let deep = format!("{{\"a\":{}", "[".repeat(1_000_000));
    assert_contains(&error("t.json", deep).await, "t.json: line 1: nested more than 64 levels");
    assert_eq!(error("t.csv", "a,".repeat(100_001) + "\n").await, "t.csv: has more than 100000 columns");
    let keys: String = (0..=100_000).map(|n| format!("{{\"{n}\":1}}\n")).collect();
    assert_contains(&error("t.jsonl", keys).await, "more than 100000 columns");
    let endless = format!("a\n1\n\"{}", "x".repeat(129 << 20));
    assert_contains(&error("t.csv", endless).await, "t.csv: line 3: the record is longer than 128 MiB");
}

#[tokio::test]
async fn a_file_that_changes_or_vanishes_after_the_listing_is_an_error() {
    for name in ["t.parquet", "t.csv"] {
        let scratch = Scratch::new();
        scratch.save(name, "SELECT 1 AS a").await;
        scratch.query(&format!("CREATE VIEW t AS SELECT * FROM read_table('$DIR/{name}')")).await;
        assert_eq!(scratch.query("SELECT a FROM t").await, ["1"]);
        // It has the same size, and was written in the same second.
        scratch.save(name, "SELECT 2 AS a").await;
        assert_eq!(scratch.error("SELECT a FROM t").await, format!("{name}: the file changed while it was being read"));
        std::fs::remove_file(scratch.path(name)).unwrap();
        assert_eq!(
            scratch.error("SELECT a FROM t").await,
            format!("{name}: the file vanished while it was being read")
        );
    }
}
