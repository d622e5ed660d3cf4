//! The names that engines give to parts, and the logs that say which parts are committed.

use super::{ORDERS, list_tables, run_command};
use crate::support::{Scratch, assert_contains, files_in};

const UUID: &str = "3f2b8c1e-7a4d-4e69-b0c5-91d2e6f7a803";

#[tokio::test]
async fn directory_of_generated_names_is_one_table() {
    let cases = [
        ("Athena", "20260105_031500_00012_k7mqa_UUID", "20260106_031502_00007_w3zpe_bucket-00001"),
        ("Trino", "20260105_031500_00012_k7mqa-UUID.csv", "000001_0_UUID_20260106_031502_00007_w3zpe.csv"),
        ("Hive", "000000_0", "000000_0_copy_1"),
        ("Redshift", "0000_part_00", "0001_part_00.csv"),
        ("Redshift with a prefix", "venue_0000_part_00", "venue_0001_part_00"),
        ("Snowflake", "data_0_0_0.csv", "data_UUID_0_1_0.csv"),
        ("BigQuery", "export-000000000000.csv", "export-000000000001.csv"),
        ("DuckDB", "data_0.csv", "data_UUID.csv"),
        ("Polars", "00000000.csv", "0000001f.csv"),
        ("PyArrow", "part-0.csv", "3f2b8c1e7a4d4e69b0c591d2e6f7a803-0.csv"),
        ("Dask", "part.0.csv", "1.part"),
        ("Flink", "part-UUID-0", "part-UUID-1"),
        ("Kafka Connect", "db.orders+0+0000000000.csv", "db.orders+1+0000004200.csv"),
        ("Firehose", "clicks-1-2026-01-05-10-15-00-UUID", "clicks-2-2026-01-05-10-20-00-UUID"),
        ("AWS DMS", "LOAD0000000A.csv", "20260105-101500123.csv"),
        ("AWS Glue", "run-1767607200000-part-r-00000", "run-1767607200000-part-block-0-r-00001"),
        ("Beam", "output-00000-of-00002.csv", "output-00001-of-00002.csv"),
        ("DataFusion", "q7BzK0xWm3TfLp9a_0.csv", "HGkqwZbNpXcRtvLm_1.csv"),
    ];
    for (engine, first, second) in cases {
        // The columns differ, so only the names can make the files one table.
        let scratch = Scratch::new();
        scratch.write(&format!("t/{}", first.replace("UUID", UUID)), "a,b\n1,2\n");
        scratch.write(&format!("t/{}", second.replace("UUID", UUID)), "c,d\n3,4\n");
        assert_eq!(list_tables(&scratch, "t").await, ["t"], "{engine}");
        assert_eq!(scratch.query("SELECT sum(a), sum(d) FROM read_table('$DIR/t')").await, ["1|4"], "{engine}");
    }
}

#[tokio::test]
async fn names_that_people_chose_stay_separate_tables() {
    for names in [
        ["CustomerAccounts_1", "SalesOrderHeader_1"],
        ["orders_202601051015", "orders_202601061015"],
        ["customeraccounts_2", "transactions2026_1"],
    ] {
        let scratch = Scratch::new();
        names.iter().for_each(|name| scratch.write(&format!("lake/{name}.csv"), ORDERS));
        assert_eq!(list_tables(&scratch, "lake").await, names);
    }
}

#[tokio::test]
async fn shards_are_grouped_by_their_prefix() {
    let scratch = Scratch::new();
    for name in ["orders-000000000000", "orders-000000000001", "returns-000000000000"] {
        scratch.write(&format!("lake/{name}.csv"), ORDERS);
    }
    assert_eq!(list_tables(&scratch, "lake").await, ["orders", "returns"]);
    assert_contains(&run_command(&scratch, 0, "diff lake lake --tables orders"), "- returns: not selected");
}

#[tokio::test]
async fn two_runs_of_copy_are_the_same_table() {
    let scratch = Scratch::new();
    for (version, write_id) in [("old", "q7BzK0xWm3TfLp9a"), ("new", "HGkqwZbNpXcRtvLm")] {
        scratch.query(&format!("COPY (SELECT value AS id FROM range(9)) TO '$DIR/{version}/' STORED AS PARQUET")).await;
        // Only the random part of each name is replaced, to keep the test deterministic.
        for name in files_in(&scratch.path(version)).keys() {
            let [from, to] =
                [name, &format!("{write_id}{}", &name[16..])].map(|name| scratch.path(&format!("{version}/{name}")));
            std::fs::rename(from, to).unwrap();
        }
    }
    assert_eq!(run_command(&scratch, 0, "diff old new --fail-on any"), "No schema changes in 1 table.\n");
}

#[tokio::test]
async fn only_committed_databricks_parts_are_read() {
    let scratch = Scratch::with(&[
        ("t/_started_1", ""),
        ("t/_committed_1", r#"{"added":["part-00000-tid-1-a-c000.csv"],"removed":[]}"#),
        ("t/part-00000-tid-1-a-c000.csv", "job\nreplaced\n"),
        ("t/_started_2", ""),
        ("t/_committed_2", r#"{"added":["part-00000-tid-2-b-c000.csv"],"removed":["part-00000-tid-1-a-c000.csv"]}"#),
        ("t/part-00000-tid-2-b-c000.csv", "job\ncommitted\n"),
        ("t/part-00000-tid-2-c-c000.csv", "job\nspeculative\n"),
        ("t/_started_3", ""),
        ("t/part-00000-tid-3-d-c000.csv", "job\nfailed\n"),
        ("t/part-00000-tid-4-e-c000.csv", "job\nvacuumed\n"),
    ]);
    assert_eq!(scratch.query("SELECT job FROM read_table('$DIR/t') ORDER BY 1").await, ["committed", "vacuumed"]);
    assert_contains(&run_command(&scratch, 0, "diff t t --fail-on any"), "part-00000-tid-3-d-c000.csv");
    scratch.write("t/_committed_3", r#"{"added":["#);
    assert_contains(
        &scratch.error("SELECT * FROM read_table('$DIR/t')").await,
        "_committed_3: the commit log is malformed",
    );
}

#[tokio::test]
async fn only_parts_in_the_streaming_log_are_read() {
    let format_batch = |name| format!("v1\n{{\"path\":\"s3a://elsewhere/t/{name}.csv\",\"action\":\"add\"}}\n");
    let scratch = Scratch::with(&[
        ("t/_spark_metadata/8", "superseded by the compacted batch\nand not read"),
        ("t/_spark_metadata/9.compact", &format_batch("part-a")),
        ("t/_spark_metadata/10", &format_batch("part-b")),
    ]);
    ["a", "b", "c"].iter().for_each(|name| scratch.write(&format!("t/part-{name}.csv"), format!("part\n{name}\n")));
    assert_eq!(scratch.query("SELECT part FROM read_table('$DIR/t') ORDER BY 1").await, ["a", "b"]);
}

#[tokio::test]
async fn directory_inside_an_iceberg_or_delta_table_is_refused() {
    let scratch = Scratch::with(&[
        ("iceberg/data/day=1/0.csv", ORDERS),
        ("iceberg/metadata/v1.metadata.json", "{}"),
        ("delta/day=1/part-0.csv", ORDERS),
        ("delta/_delta_log/0.json", "{}"),
        ("plain/data/0.csv", ORDERS),
        ("plain/metadata/columns.json", "{}"),
    ]);
    for (path, format) in [("iceberg/data", "Iceberg"), ("iceberg/data/day=1", "Iceberg"), ("delta/day=1", "Delta")] {
        assert_contains(&scratch.error(&format!("SELECT * FROM read_table('$DIR/{path}')")).await, format);
    }
    assert_eq!(scratch.query("SELECT count(*) FROM read_table('$DIR/plain/data')").await, ["3"]);
}
