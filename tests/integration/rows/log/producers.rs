//! `net_changes` on the flat logs of SQL Server, Delta Lake and AWS DMS.

use super::{flat, net};
use crate::support::{Scratch, assert_contains};

async fn query_sql_server(rows: &str) -> String {
    let log = format!("__$start_lsn,__$seqval,__$operation,k,v\n{}\n", rows.replace(' ', "\n"));
    net(&log, "\"__$operation\", k, v", "'k', '__$operation', '__$start_lsn'").await
}

#[tokio::test]
async fn sql_server_codes_are_read() {
    for (rows, expected) in [
        ("0x01,0x01,2,1,a 0x02,0x02,3,2,b 0x02,0x02,4,2,c 0x03,0x03,1,3,d", "delete|3|d insert|1|a update|2|c"),
        ("0x01,0x01,4,1,a", "update|1|a"),
        ("0x01,0x01,3,1,a 0x01,0x01,4,1,b 0x01,0x02,3,1,b 0x01,0x02,4,1,a", ""),
        ("0x01,0x01,2,1,a 0x01,0x02,1,1,a", ""),
        // A deferred update is a delete and an insert with one sequence value.
        ("0x01,0x01,2,1,b 0x01,0x01,1,1,a", "update|1|b"),
        // The old value of a `text` column is always null.
        ("0x01,0x01,3,1, 0x01,0x01,4,1,a 0x02,0x02,3,1, 0x02,0x02,4,1,", "update|1|NULL"),
    ] {
        assert_eq!(query_sql_server(rows).await, expected, "{rows}");
    }
    assert_contains(&flat("1,2,1,a").await, "unknown operation '2'; SQL Server's codes are read from");
}

#[tokio::test]
async fn delta_overwrite_deletes_before_it_inserts() {
    let log = "_change_type,_commit_version,_commit_timestamp,k,v\n\
               insert,6,2024-01-01,1,b\ninsert,6,2024-01-01,2,a\ninsert,6,2024-01-01,4,a\n\
               delete,6,2024-01-01,1,a\ndelete,6,2024-01-01,2,a\ndelete,6,2024-01-01,3,a\n\
               delete,7,2024-01-01,4,a\n";
    for order in ["_commit_version", "_commit_timestamp"] {
        let arguments = format!("'k', '_change_type', '{order}'");
        assert_eq!(net(log, "_change_type, k, v", &arguments).await, "delete|3|a update|1|b");
    }
}

#[tokio::test]
async fn dms_full_load_precedes_the_changes() {
    // The load's timestamp is the time of the transfer, which can follow a change that it does not include.
    let load = "SELECT TIMESTAMP '2024-01-01 10:05:00' AS ts, value AS id, 'loaded' AS v FROM range(1, 4)";
    let changes = "SELECT column1 AS \"Op\", TIMESTAMP '2024-01-01 10:01:00' AS ts, column2 AS id, column3 AS v \
                   FROM (VALUES ('U', 2, 'changed'), ('D', 3, NULL), ('I', 4, 'new'))";
    let expected = ["insert|1|loaded", "insert|2|changed", "delete|3|NULL", "insert|4|new"];
    for (extension, load) in
        [("parquet", load), ("csv", load), ("csv", &load.replace("SELECT", "SELECT 'I' AS \"Op\","))]
    {
        let scratch = Scratch::new();
        let sql = "SELECT \"Op\", id, v FROM net_changes('$DIR/orders', 'id', 'Op', 'ts') ORDER BY id";
        scratch.save(&format!("orders/LOAD00000001.{extension}"), load).await;
        assert_eq!(scratch.query(sql).await, ["insert|1|loaded", "insert|2|loaded", "insert|3|loaded"]);
        scratch.save(&format!("orders/2024/01/01/20240101-100200123.{extension}"), changes).await;
        assert_eq!(scratch.query(sql).await, expected, "{load}");
        assert_contains(&scratch.error(&sql.replace("'Op'", "'Opp'")).await, "has no column Opp");
    }
    let merged = "Op,seq,k,v\n,,1,a\n,,2,b\nD,20240101100100000000000000000000001,2,\n";
    assert_eq!(net(merged, "\"Op\", k", "'k', 'Op', 'seq'").await, "delete|2 insert|1");
}

#[tokio::test]
async fn dms_files_without_a_header_are_aligned() {
    for prefix in ["", "I,"] {
        let load = format!("{prefix}2024-01-01 10:00:00.000000,1,10\n{prefix}2024-01-01 10:00:00.000000,2,20\n");
        let changes = "U,2024-01-01 10:01:00.000000,2,21\nI,2024-01-01 10:02:00.000000,3,30\n";
        let scratch = Scratch::with(&[("t/LOAD00000001.csv", &load), ("t/20240101-100300123.csv", changes)]);
        let sql = "SELECT column_1, column_3, column_4 FROM net_changes('$DIR/t', 'column_3', 'column_1', 'column_2') ORDER BY 2";
        assert_eq!(scratch.query(sql).await, ["insert|1|10", "insert|2|21", "insert|3|30"]);
    }
}
