//! `net_changes`

mod debezium;
mod producers;

use crate::support::{Scratch, assert_contains};

async fn net(log: &str, columns: &str, arguments: &str) -> String {
    let name = if log.starts_with('{') { "log.jsonl" } else { "log.csv" };
    let scratch = Scratch::with(&[(name, log), ("base.csv", "k,v\n1,a\n2,b\n")]);
    let sql =
        format!("SELECT {columns} FROM net_changes('$DIR/{name}', {arguments})").replace("$DIR/", &scratch.path(""));
    match crate::support::try_query(&scratch.ctx, &sql).await {
        Ok(rows) => itertools::sorted(rows).collect::<Vec<_>>().join(" "),
        Err(error) => lakediff::error_message(&error),
    }
}

async fn flat(rows: &str) -> String {
    net(&format!("n,op,k,v\n{}\n", rows.replace(' ', "\n")), "op, k, v", "'k', 'op', 'n'").await
}

#[tokio::test]
async fn the_first_and_the_last_change_decide() {
    for (log, delta) in [
        ("1,I,1,a 2,U,1,b 3,D,1,b", ""),
        ("2,u,1,b 1,c,1,a", "insert|1|b"),
        ("1,r,1,a 2,d,1, 3,Insert,1,c", "insert|1|c"),
        ("1,UPDATE,1,a 2,DELETE,1,z", "delete|1|z"),
        ("1,D,1,a 2,I,1,b", "update|1|b"),
        ("1,D,1,a 2,I,1,b 3,U,1,a", ""),
        ("1,D,1, 2,I,1, 3,I,2,a", "insert|2|a update|1|NULL"),
        ("1,U,1,a 2,U,1,a", "update|1|a"),
        ("1,U,,a 2,U,,b", "update|NULL|b"),
    ] {
        assert_eq!(flat(log).await, delta, "{log}");
    }
}

#[tokio::test]
async fn a_base_tells_what_was_there() {
    let log = "n,op,k,v\n1,U,1,x\n2,U,1,a\n3,r,2,c\n4,U,3,d\n5,D,4,\n";
    assert_eq!(net(log, "op, k", "'k', 'op', 'n', '$DIR/base.csv'").await, "insert|3 update|2");
}

#[tokio::test]
async fn a_change_feed_has_images_before_and_after() {
    let there_and_back = "1,update_preimage,1,a 1,update_postimage,1,b 2,update_postimage,1,a 2,update_preimage,1,b";
    assert_eq!(flat(there_and_back).await, "");
    assert_eq!(flat("1,update_postimage,2,a 1,update_preimage,1,a").await, "delete|1|a insert|2|a");
    assert_eq!(flat("1,insert,1,a 2,update_preimage,1,a 2,update_postimage,1,b").await, "insert|1|b");
    // Where the before-images were filtered out, an after-image is a plain update.
    assert_eq!(flat("1,update_postimage,1,b").await, "update|1|b");
    let stamped =
        "_commit_version,_commit_timestamp,_change_type,k,v\n1,2020-01-01,delete,1,a\n2,2020-01-02,insert,1,a\n";
    assert_eq!(net(stamped, "k", "'k', '_change_type', '_commit_version'").await, "");
}

#[tokio::test]
async fn an_envelope_is_opened() {
    let events = [
        r#""op": "u", "before": {"k": 1, "v": "a"}, "after": {"k": 1, "v": "b"}"#,
        r#""op": "u", "before": {"k": 1, "v": "b"}, "after": {"k": 1, "v": "a"}"#,
        r#""op": "u", "before": {"k": 2, "v": "c"}, "after": {"k": 3, "v": "c"}"#,
        r#""op": "u", "before": null, "after": {"k": 4, "v": "d"}"#,
        r#""op": "c", "before": null, "after": {"k": 5, "v": "e"}"#,
        r#""op": "d", "before": {"k": 5, "v": null}, "after": null"#,
    ];
    let bare = events.iter().enumerate().map(|(n, event)| format!(r#"{{{event}, "source": {{"lsn": {n}}}}}"#));
    let wrapped = bare.clone().map(|event| format!(r#"{{"schema": {{"type": "struct"}}, "payload": {event}}}"#));
    let columns = "op, CASE op WHEN 'delete' THEN before.k ELSE after.k END";
    for (log, arguments) in [
        (bare.collect::<Vec<_>>(), "'k', 'op', 'source.lsn'"),
        (wrapped.chain([r#"{"payload": null}"#.to_owned()]).collect(), "'after.k', 'payload.op', 'payload.source.lsn'"),
    ] {
        assert_eq!(net(&log.join("\n"), columns, arguments).await, "delete|2 insert|3 update|4");
    }
}

#[tokio::test]
async fn a_tie_is_an_error_only_if_it_decides() {
    assert_eq!(flat("1,I,1,a 2,U,1,b 2,U,1,c 3,U,1,d 3,U,1,d").await, "insert|1|d");
    assert_eq!(flat("1,U,1,a 1,U,1,b 2,D,1,b").await, "delete|1|b");
    for log in ["1,I,7,a 5,U,7,b 5,U,7,c", "5,I,7,a 5,D,7,", "5,I,7,a 5,U,7,b 6,U,7,c"] {
        assert_contains(&flat(log).await, "changes to k = 7 tie at n = 5");
    }
    assert_eq!(net("file,at,op,k\nb,1,D,1\na,2,U,1\na,1,U,1\n", "op", "'k', 'op', 'file, at'").await, "delete");
}

#[tokio::test]
async fn a_bad_log_is_named_with_its_fault() {
    assert_contains(&flat("1,I,1,a 2,rename,1,a").await, "log.csv: op has the unknown operation 'rename'");
    assert_contains(&flat("1,I,1,a 2,,1,a").await, "op is null");
    assert_contains(&flat("1,I,1,a ,U,1,a").await, "n is null");
    assert_contains(&net("n,op,k\n1,I,1\n", "k", "'key', 'op', 'n'").await, "has no column key; the nearest are k");
    assert_contains(
        &net("n,op,id\n1,I,1\n", "id", "'id', 'op', 'n', '$DIR/base.csv'").await,
        "base.csv has no column id",
    );
}

#[tokio::test]
async fn counters_that_are_text_keep_their_order() {
    assert_eq!(flat("0/FF,U,1,a 0/100,U,1,b").await, "update|1|b");
    assert_contains(&flat("9,U,1,a ~10,U,1,b").await, "n mixes numbers with other values");
    assert_contains(&flat("1.5,U,1,a NaN,U,1,b").await, "n mixes numbers with other values");
    let scratch = Scratch::new();
    scratch.save("log.parquet", "SELECT value::TEXT AS n, 'u' AS op, 1 AS k FROM range(12)").await;
    assert_eq!(scratch.query("SELECT n FROM net_changes('$DIR/log.parquet', 'k', 'op', 'n')").await, ["11"]);
}

#[tokio::test]
async fn text_positions_are_ordered_numerically() {
    for [earlier, later] in [
        ["0/FFFFFF80", "1/A8"],
        ["F/10", "10/1"],
        ["0x0000002B00000110", "0x2B00000118"],
        ["0000002b:00000110:0003", "0000002b:00000a10:0001"],
        ["mysql-bin.999999:900", "mysql-bin.1000000:4"],
        ["mysql-bin.000003:99", "mysql-bin.000003:154"],
        [r#"["99999800","99999920"]"#, r#"["100000040","100000160"]"#],
        [r#"[null,"500"]"#, r#"["400","450"]"#],
        ["9.75", "10.5"],
        ["1.25", "1.5"],
        ["2024-03-01T12:00:00+02:00", "2024-03-01T11:00:00Z"],
        ["2024-03-01 10:00:00.25", "2024-03-01 10:00:00.5"],
    ] {
        let scratch = Scratch::new();
        let values = format!("VALUES ('{later}', 'u', 1, 'last'), ('{earlier}', 'u', 1, 'first')");
        scratch.query(&format!("CREATE TABLE log (n TEXT, op TEXT, k INT, v TEXT) AS {values}")).await;
        assert_eq!(scratch.query("SELECT v FROM net_changes('log', 'k', 'op', 'n')").await, ["last"], "{earlier}");
    }
    assert_contains(&flat("AAAAKwAAARAAAw==,U,1,a").await, "n is Base64 text");
}

#[tokio::test]
async fn truncate_discards_earlier_changes() {
    let log = "n,op,k,v\n1,I,5,x\n2,T,,\n3,I,6,y\n4,T,,\n4,T,,\n5,I,1,a\n6,I,3,c\n7,U,3,d\n8,I,,z\n";
    assert_eq!(net(log, "op, n, k", "'k', 'op', 'n'").await, "insert|5|1 insert|7|3 insert|8|NULL truncate|4|NULL");
    let with_base = "'k', 'op', 'n', '$DIR/base.csv'";
    assert_eq!(net(log, "op, k, v", with_base).await, "delete|2|NULL insert|3|d insert|NULL|z");
    assert_eq!(net("n,op,k,v\n1,T,,\n", "op, k", with_base).await, "delete|1 delete|2");
    assert_eq!(net("n,op,k,v\n1,T,,\n", "count(*)", with_base).await, "2");
    assert_contains(&flat("1,T,, 1,I,1,a").await, "a truncate and another change tie in n");
}

#[tokio::test]
async fn nested_column_is_compared_if_one_side_is_always_null() {
    for [base, logged] in [["null", "[1]"], ["[1]", "null"], ["null", r#"{"a": 1}"#], [r#"{"a": 1}"#, "null"]] {
        let log = format!(r#"{{"n": 1, "op": "u", "k": 1, "v": {logged}}}"#);
        let scratch = Scratch::with(&[("log.jsonl", &log), ("base.jsonl", &format!(r#"{{"k": 1, "v": {base}}}"#))]);
        let sql = "SELECT op FROM net_changes('$DIR/log.jsonl', 'k', 'op', 'n', '$DIR/base.jsonl')";
        assert_eq!(scratch.query(sql).await, ["update"], "{base} to {logged}");
    }
}
