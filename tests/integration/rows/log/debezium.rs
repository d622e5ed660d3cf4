//! `net_changes` on the records of Debezium's connectors.

use std::collections::BTreeMap;

use itertools::Itertools;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::net;
use crate::cluster::nodes::Cluster;
use crate::support::{Scratch, assert_contains, block_on, seeded};

const UNAVAILABLE: &str = "__debezium_unavailable_value";
const BY_LSN: &str = "'k', 'op', 'source.lsn'";
const WITH_BASE: &str = "'k', 'op', 'source.lsn', '$DIR/base.csv'";
const COLUMNS: &str = "op, coalesce(after.k, before.k), after.v";

fn build_record(lsn: usize, op: &str, before: Value, after: Value) -> Value {
    json!({"before": before, "after": after, "source": {"lsn": lsn}, "op": op})
}

/// Parses records such as `u 1:a 1:b`: the operation, `before` and `after`. `-` is null, and `?` an unavailable value.
fn parse_records(records: &[&str]) -> Vec<Value> {
    let parse_image = |image: &str| match image.split_once(':') {
        Some((k, v)) => json!({"k": k.parse::<i64>().unwrap(), "v": v.replace('?', UNAVAILABLE)}),
        None => Value::Null,
    };
    let fields = records.iter().map(|record| record.split(' ').collect_tuple().unwrap());
    fields
        .enumerate()
        .map(|(lsn, (op, before, after))| build_record(lsn, op, parse_image(before), parse_image(after)))
        .collect()
}

async fn query_changes(records: &[Value], arguments: &str) -> String {
    net(&records.iter().join("\n"), COLUMNS, arguments).await
}

async fn assert_changes(cases: &[(&[&str], &str)], arguments: &str) {
    for (records, expected) in cases {
        assert_eq!(query_changes(&parse_records(records), arguments).await, *expected, "{records:?}");
    }
}

#[tokio::test]
async fn snapshot_row_is_never_cancelled() {
    let cases: &[(&[&str], &str)] = &[
        (&["r - 1:a"], "insert|1|a"),
        (&["r - 1:a", "d 1:a -"], "delete|1|NULL"),
        (&["r - 1:a", "u 1:a 1:b"], "insert|1|b"),
        (&["c - 1:a", "r - 1:a", "d 1:a -"], ""),
        (&["u - 1:b", "r - 1:b"], "update|1|b"),
    ];
    assert_changes(cases, BY_LSN).await;
}

#[tokio::test]
async fn snapshot_precedes_changes_with_an_equal_or_lower_position() {
    let mut records = parse_records(&["r - 1:old", "u - 1:new"]);
    for snapshot_lsn in [json!(1), Value::Null] {
        records[0]["source"]["lsn"] = snapshot_lsn;
        assert_eq!(query_changes(&records, BY_LSN).await, "insert|1|new");
    }
    // The update is in a transaction that was open during the snapshot.
    records[0]["source"]["lsn"] = json!(2);
    (records[0]["ts_ms"], records[1]["ts_ms"]) = (json!(100), json!(200));
    assert_eq!(query_changes(&records, BY_LSN).await, "insert|1|new");
    // The table was snapshotted again after the update.
    records[0]["ts_ms"] = json!(300);
    assert_eq!(query_changes(&records, BY_LSN).await, "update|1|old");
}

#[tokio::test]
async fn unavailable_value_is_replaced_with_the_previous_value() {
    let cases: &[(&[&str], &str)] = &[
        (&["c - 1:a", "u - 1:?", "u - 1:?"], "insert|1|a"),
        (&["c - 1:a", "u - 1:b", "u - 1:?", "c - 2:c"], "insert|1|b insert|2|c"),
        (&["u - 1:?"], &format!("update|1|{UNAVAILABLE}")),
        (&["u 1:a 1:?"], ""),
        (&["u 1:? 1:a", "u 2:a 2:b"], "update|2|b"),
        (&["u 1:? 1:a", "u 1:a 1:b"], "update|1|b"),
        // Another row took the key, so the earlier value is not its own.
        (&["c - 1:a", "d 1: -", "c - 1:?", "u - 1:?"], &format!("insert|1|{UNAVAILABLE}")),
    ];
    assert_changes(cases, BY_LSN).await;
    assert_changes(&[(&["u - 1:?", "u - 2:x", "u - 2:?"], "update|2|x")], WITH_BASE).await;

    let log = format!("n,op,k,v,views\n1,u,1,{UNAVAILABLE},5\n");
    let scratch = Scratch::with(&[("log.csv", &log), ("base.csv", "k,v,views\n1,text,4\n")]);
    let sql = "SELECT * FROM net_changes('$DIR/log.csv', 'k', 'op', 'n', '$DIR/base.csv')";
    assert_eq!(scratch.query(sql).await, ["1|update|1|text|5"]);
}

#[tokio::test]
async fn unavailable_binary_and_array_values_are_replaced() {
    let inserted = json!({"k": 1, "bytes": "AQI=", "tags": ["a", "b"], "numbers": [1, 2]});
    let bytes = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
    let updated = json!({"k": 1, "bytes": bytes, "tags": [UNAVAILABLE], "numbers": UNAVAILABLE.as_bytes()});
    let deleted = build_record(0, "d", json!({"k": 1, "bytes": null, "tags": null, "numbers": null}), Value::Null);
    let records = [deleted, build_record(1, "c", Value::Null, inserted), build_record(2, "u", Value::Null, updated)];
    assert_eq!(
        net(&records.iter().join("\n"), "after.bytes, after.tags, after.numbers", BY_LSN).await,
        "AQI=|[a, b]|[1, 2]"
    );
}

#[tokio::test]
async fn filler_values_do_not_hide_an_update() {
    let cases: &[(&[&str], &str)] = &[
        (&["d 1: -", "c - 1:"], "update|1|"),
        (&["d 1:default -", "c - 1:default", "u - 2:a"], "update|1|default update|2|a"),
        (&["u 1: 1:a", "u 1: 1:"], "update|1|"),
        (&["d 1:a -", "c - 1:a"], ""),
        // The before-image of key 2 shows that the images are full.
        (&["d 1: -", "c - 1:", "u 2:a 2:b"], "update|2|b"),
    ];
    assert_changes(cases, BY_LSN).await;
    assert_eq!(net("__op,__lsn,k,v\nd,1,1,0\nc,2,1,0\n", "__op", "'k', '__op', '__lsn'").await, "update");
}

#[tokio::test]
async fn truncate_deletes_the_base_or_is_reported() {
    assert_changes(&[(&["c - 3:a", "t - -", "c - 2:x"], "insert|2|x truncate|NULL|NULL")], BY_LSN).await;
    let cases: &[(&[&str], &str)] =
        &[(&["c - 3:a", "t - -", "c - 2:x"], "delete|1|NULL update|2|x"), (&["t - -"], "delete|1|NULL delete|2|NULL")];
    assert_changes(cases, WITH_BASE).await;
    assert_eq!(net(&parse_records(&["t - -"])[0].to_string(), "op", BY_LSN).await, "truncate");

    let mut records = parse_records(&["c - 1:a", "t - -"]);
    (records[0]["source"]["table"], records[1]["source"]["table"]) = (json!("orders"), json!("items"));
    assert_contains(&query_changes(&records, BY_LSN).await, "several tables (items, orders)");
}

#[tokio::test]
async fn records_without_a_row_are_skipped_or_rejected() {
    let mut records = parse_records(&["c - 1:a", "m - -"]);
    records.extend([json!({"ts_ms": 5}), json!({"status": "END", "id": "571"})]);
    assert_eq!(query_changes(&records, BY_LSN).await, "insert|1|a");
    let without_before = json!({"after": {"k": 1, "v": "a"}, "source": {"lsn": 1}, "op": "c"});
    assert_eq!(query_changes(&[without_before], BY_LSN).await, "insert|1|a");
    assert_contains(
        &query_changes(&parse_records(&["c - 1:a", "d - -"]), BY_LSN).await,
        "a delete has no k in `before`",
    );
    assert_contains(&query_changes(&parse_records(&["c - 1:a", "u 1:a -"]), BY_LSN).await, "`after` is null");
}

#[tokio::test]
async fn flattened_payload_is_unwrapped() {
    let wrap = |payload: Value| json!({"schema": {"type": "struct"}, "payload": payload});
    let records = [json!({"k": 1, "__op": "c", "__lsn": 1}), json!({"k": 2, "__op": "d", "__lsn": 2}), Value::Null];
    assert_eq!(net(&records.map(wrap).iter().join("\n"), "__op, k", "'k', '__op', '__lsn'").await, "delete|2 insert|1");
}

#[tokio::test]
async fn order_is_completed_with_the_log_position() {
    let mysql = |file: &str, pos: u32, row: u32| json!({"ts_ms": 7, "file": file, "pos": pos, "row": row});
    let sql_server = |commit: &str, change: &str, serial: u32| json!({"ts_ms": 7, "commit_lsn": commit, "change_lsn": change, "event_serial_no": serial});
    let sql_server_snapshot = json!({"ts_ms": 7, "commit_lsn": "0a:01", "change_lsn": null, "event_serial_no": null});
    let cases = [
        ("source.pos", [mysql("bin.000009", 800, 0), mysql("bin.000010", 4, 0), mysql("bin.000010", 4, 1)]),
        ("source.change_lsn", [sql_server_snapshot, sql_server("0a:09", "0a:05", 1), sql_server("0a:10", "0a:02", 2)]),
    ];
    for (column, sources) in cases {
        let mut records = parse_records(&["r - 1:a", "u - 1:b", "u - 1:c"]);
        records.iter_mut().zip(sources).for_each(|(record, source)| record["source"] = source);
        for order in [column, "source.ts_ms"] {
            assert_eq!(query_changes(&records, &format!("'k', 'op', '{order}'")).await, "insert|1|c", "{order}");
        }
    }
}

#[test]
fn cluster_summarizes_the_log() {
    let log = parse_records(&["c - 3:a", "t - -", "c - 2:x", "u - 2:?"]).iter().join("\n");
    let scratch = Scratch::with(&[("log.jsonl", &log), ("base.csv", "k,v\n1,a\n2,b\n")]);
    let sql = "SELECT op, before.k AS k, after.v AS v FROM net_changes('log.jsonl', 'k', 'op', 'source.lsn', 'base.csv') ORDER BY op";
    assert_eq!(Cluster::start().sql(&scratch, sql), "op,k,v\ndelete,1,\nupdate,,x\n");
}

/// A table of `k`, `stock` and the large value `v`.
type Table = BTreeMap<u8, (u8, String)>;

/// Applies `steps` to `table`, and returns the records of PostgreSQL's connector with the default replica identity.
fn simulate_connector(table: &mut Table, steps: &[(u8, u8, u8)]) -> Vec<Value> {
    let mut records = vec![build_record(0, "c", Value::Null, json!({"k": 99, "stock": 1, "v": "x"}))];
    table.insert(99, (1, "x".to_owned()));
    for (&(k, action, stock), lsn) in steps.iter().zip(1..) {
        let v = ["", "a"][lsn % 2].to_owned();
        let build_image = |stock: u8, v: &str| json!({"k": k, "stock": stock, "v": v});
        records.push(match (action, table.remove(&k)) {
            (0, _) => {
                table.clear();
                build_record(lsn, "t", Value::Null, Value::Null)
            }
            (1..8, Some(_)) => build_record(lsn, "d", build_image(0, ""), Value::Null),
            (8..20, Some((_, unchanged))) => {
                table.insert(k, (stock, unchanged));
                build_record(lsn, "u", Value::Null, build_image(stock, UNAVAILABLE))
            }
            (_, previous) => {
                table.insert(k, (stock, v.clone()));
                build_record(lsn, if previous.is_some() { "u" } else { "c" }, Value::Null, build_image(stock, &v))
            }
        });
    }
    records
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn net_changes_equal_the_difference_from_the_base(
        first in btree_map(0..5u8, (0..2u8, "a?"), 1..5),
        steps in vec((0..5u8, 0..25u8, 0..2u8), 0..25),
    ) {
        let mut last = first.clone();
        let records = simulate_connector(&mut last, &steps);
        let base = first.iter().map(|(k, (stock, v))| json!({"k": k, "stock": stock, "v": v})).join("\n");
        // The log is reversed, and each record is delivered twice.
        let log = records.iter().rev().chain(&records).join("\n");
        let scratch = Scratch::with(&[("log.jsonl", &log), ("base.jsonl", &base)]);
        let expected = first.keys().merge(last.keys()).dedup().filter_map(|k| match (first.get(k), last.get(k)) {
            (old, new) if old == new => None,
            (old, Some((stock, v))) => Some(format!("{}|{k}|{stock}|{v}", if old.is_some() { "update" } else { "insert" })),
            (_, None) => Some(format!("delete|{k}|NULL|NULL")),
        });
        let sql = "SELECT op, coalesce(after.k, before.k) AS id, after.stock, after.v \
                   FROM net_changes('$DIR/log.jsonl', 'k', 'op', 'source.lsn', '$DIR/base.jsonl') ORDER BY id";
        prop_assert_eq!(block_on(scratch.query(sql)), expected.collect_vec());
    }
}
