//! Files whose names give no format.

use std::fs;

use super::{ORDERS, list_tables, run_command, write_parquet};
use crate::support::{Scratch, assert_contains};

#[tokio::test]
async fn parquet_parts_are_read_with_and_without_extension() {
    let scratch = Scratch::with(&[("t/000003_0", ""), ("t/_SUCCESS", "")]);
    for (index, name) in ["000000_0.parquet", "000001_0", "000002_0"].iter().enumerate() {
        write_parquet(&scratch, &format!("t/{name}"), &format!("SELECT value + 50 * {index} AS id FROM range(50)"))
            .await;
    }
    assert_eq!(scratch.query("SELECT count(*), max(id) FROM read_table('$DIR/t')").await, ["150|149"]);
    assert_eq!(scratch.query("SELECT count(*) FROM read_table('$DIR/t/000001_0')").await, ["50"]);
}

#[tokio::test]
async fn rename_in_parts_without_extension_fails_the_gate() {
    let scratch = Scratch::with(&[("old/orders.csv", ORDERS), ("new/orders.csv", ORDERS)]);
    for (version, column) in [("old", "name"), ("new", "title")] {
        let select = format!("SELECT value AS id, md5(value::TEXT) AS {column} FROM range(50)");
        write_parquet(&scratch, &format!("{version}/t/20260105_031500_00012_k7mqa_bucket-00000"), &select).await;
    }
    assert_contains(&run_command(&scratch, 1, "diff old new --fail-on breaking"), "name → title");
}

#[tokio::test]
async fn text_parts_are_recognised_under_each_compression() {
    for format in ["CSV", "JSON"] {
        for compression in ["uncompressed", "gzip", "zstd", "bzip2", "xz"] {
            let scratch = Scratch::new();
            // More than the 64 KiB that are read first, also when compressed.
            let rows = "SELECT value AS id, md5(value::TEXT) AS name FROM range(6000)";
            let options = format!("STORED AS {format} OPTIONS ('format.compression' '{compression}')");
            scratch.query(&format!("COPY ({rows}) TO '$DIR/draft.out' {options}")).await;
            scratch.write("t/000000_0", fs::read(scratch.path("draft.out")).unwrap());
            let totals = scratch.query("SELECT count(name), sum(id) FROM read_table('$DIR/t')").await;
            assert_eq!(totals, ["6000|17997000"], "{format}, {compression}");
        }
    }
}

#[tokio::test]
async fn all_parts_of_a_sampled_group_are_read() {
    let scratch = Scratch::new();
    (0..300).for_each(|index| scratch.write(&format!("t/{index:06}_0"), format!("{{\"id\": {index}}}\n")));
    assert_eq!(scratch.query("SELECT count(*), sum(id) FROM read_table('$DIR/t')").await, ["300|44850"]);
}

#[tokio::test]
async fn documentation_is_no_table_and_passes_the_gate() {
    let scratch = Scratch::with(&[
        ("lake/orders.csv", ORDERS),
        ("lake/README", "a,b\n1,2\n"),
        ("lake/LICENSE.txt", "Copyright (c) 2027"),
        (
            "lake/notes-1.2.txt",
            "These tables are exported, once a night, from the shop.\nAsk the data team, or its lead.\n",
        ),
        ("lake/release/1.2.0.txt", "This release adds the table of orders.\n\tIt has one row for each order.\n"),
        ("lake/last_updated", "2027-01-09\n"),
        ("lake/refresh", "#!/bin/sh\ncut -d,\ncut -f,1\n"),
        ("lake/orders.csv.bak", ORDERS),
        ("lake/orders.csv.metadata", "\0\u{7}"),
        ("lake/logo.png", "\0"),
    ]);
    assert_eq!(list_tables(&scratch, "lake").await, ["orders"]);
    assert_contains(&run_command(&scratch, 0, "diff lake lake --fail-on any"), "Passed over: LICENSE.txt, README");
    assert_eq!(run_command(&scratch, 0, "diff lake lake --format json"), "[]\n");
    for command in ["rows lake lake --fail-on any", "watch lake --once --settle 0", "history lake --fail-on any"] {
        run_command(&scratch, 0, command);
    }
}

#[tokio::test]
async fn delimited_text_file_is_a_table_in_a_lake_and_in_a_version() {
    let scratch =
        Scratch::with(&[("lake/orders.csv", ORDERS), ("lake/stops.txt", "id\tname\n1\tMain St\n2\tHarbour\n")]);
    assert_eq!(list_tables(&scratch, "lake").await, ["orders", "stops"]);
    run_command(&scratch, 0, "commit lake -m first");
    assert_eq!(scratch.query("SELECT name FROM '$DIR/lake@1/stops' WHERE id = 2").await, ["Harbour"]);
}

#[test]
fn unread_files_that_may_hold_data_fail_the_gate() {
    for (name, content) in [
        ("refunds.orc", "ORC"),
        ("refunds", "\0\u{7}binary"),
        ("refunds.dat", "0001SMITH   0450\n0002JONES   0120\n"),
        ("_refunds.csv", ORDERS),
        ("orders.txt", ORDERS),
        ("refunds/_temporary/0/part-0.csv", ORDERS),
    ] {
        let scratch = Scratch::with(&[("lake/orders.csv", ORDERS), (&format!("lake/{name}"), content)]);
        let report = run_command(&scratch, 1, "diff lake lake --fail-on breaking");
        assert_contains(&report, name.trim_end_matches("/0/part-0.csv"));
        assert_contains(&report, "No schema changes in 1 table. 1 table not fully compared.");
    }
}

#[tokio::test]
async fn query_refuses_a_table_with_an_unreadable_part() {
    let scratch = Scratch::with(&[("t/part-0.csv", ORDERS), ("t/part-1.orc", "ORC")]);
    assert_contains(&scratch.error("SELECT count(*) FROM read_table('$DIR/t')").await, "t/part-1.orc: is a part of");
}

#[cfg(unix)]
#[tokio::test]
async fn macos_icon_file_and_pipe_are_not_read() {
    let scratch = Scratch::with(&[("lake/orders.csv", ORDERS), ("lake/Icon\r", ""), ("lake/t/Icon\r", "")]);
    assert!(std::process::Command::new("mkfifo").arg(scratch.path("lake/pipe")).status().unwrap().success());
    assert_eq!(run_command(&scratch, 0, "diff lake lake"), "No schema changes in 1 table. Passed over: pipe.\n");
}

#[cfg(unix)]
#[test]
fn exponential_tree_of_symlinks_is_refused() {
    let scratch = Scratch::new();
    (0..=23).for_each(|depth| fs::create_dir(scratch.path(&format!("d{depth}"))).unwrap());
    for (depth, name) in itertools::iproduct!(0..23, ["a", "b"]) {
        std::os::unix::fs::symlink(format!("../d{}", depth + 1), scratch.path(&format!("d{depth}/{name}"))).unwrap();
    }
    let outcome = scratch.run(&["diff", "d0", "d0"]);
    assert_eq!(outcome.status, 2);
    assert_contains(&outcome.stderr, "d0: more than 1000 paths lead to");
}
