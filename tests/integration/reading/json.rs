//! JSON Lines and JSON arrays.

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{columns, file, rows};
use crate::support::{Scratch, block_on, seeded};

#[tokio::test]
async fn json_is_lines_or_an_array_whatever_its_name() {
    for content in
        ["{\"a\":{\"b\":[1]}}\n{\"a\":null}", "[{\"a\":{\"b\":[1]}},\n {}]", "{\n \"a\": {\"b\": [1]}\n}\n{\n}"]
    {
        assert_eq!(rows("t.json", content).await, ["{b: [1]}", "NULL"], "{content:?}");
    }
}

#[tokio::test]
async fn json_keeps_every_value() {
    let content = "{\"n\":18446744073709551617,\"v\":1}\n{\"n\":1,\"v\":\"two\"}\n{\"v\":{\"a\":3}}";
    assert_eq!(rows("t.jsonl", content).await, ["18446744073709551617|1", "1|two", "NULL|{\"a\":3}"]);
}

#[tokio::test]
async fn the_last_record_counts_towards_the_schema() {
    let json = format!("{}{{\"a\": 1.75, \"b\": true}}\n", "{\"a\": 1}\n".repeat(150_000));
    assert_eq!(file("t.jsonl", json).query("SELECT * FROM '$DIR/t.jsonl' WHERE b").await, ["1.75|true"]);
}

#[tokio::test]
async fn no_number_is_rounded() {
    for (number, data_type) in [
        ("0.30000000000000004", "Float64"),
        ("1.000000000000000056e-01", "Float64"),
        ("NaN", "Float64"),
        ("-Infinity", "Float64"),
        ("9007199254740993", "Decimal128(38, 1)"),
        ("0.1234567890123456789", "Decimal128(38, 19)"),
        ("1.23456789012345678901e5", "Utf8View"),
        ("1e400", "Utf8View"),
    ] {
        let content = format!("{{\"n\":0.5}}\r{{\"n\":{number}}}");
        assert_eq!(columns("t.jsonl", content).await, [format!("n|{data_type}")], "{number}");
    }
}

#[tokio::test]
async fn mixed_values_do_not_depend_on_white_space() {
    let content = "[{\"v\": 1}, {\"v\": {\n \"a\\\"\" : [ 1.50, null, \"\\u00e9\" ]\n}}]";
    assert_eq!(rows("t.json", content).await, ["1", r#"{"a\"":[1.50,null,"é"]}"#]);
}

fn lines(count: usize, record: impl Fn(usize) -> String) -> Scratch {
    file("t.jsonl", (0..count).map(|n| record(n) + "\n").collect::<String>())
}

#[tokio::test]
async fn an_object_with_thousands_of_keys_is_a_map() {
    let scratch = lines(3000, |n| format!(r#"{{"id":{n},"scores":{{"user{n}":{n},"all":1}}}}"#));
    assert_eq!(scratch.query("SELECT * FROM '$DIR/t.jsonl' WHERE id = 7").await, ["7|{user7: 7, all: 1}"]);
    assert_eq!(scratch.query("SELECT sum(scores['all']) FROM '$DIR/t.jsonl'").await, ["3000"]);
}

#[tokio::test]
async fn so_is_one_with_hundreds_of_objects() {
    let scratch = lines(600, |n| format!(r#"{{"users":{{"u{n}":{{"age":{n},"vip":true}}}}}}"#));
    assert_eq!(scratch.query("SELECT * FROM '$DIR/t.jsonl' LIMIT 1").await, ["{u0: {age: 0, vip: true}}"]);
}

#[tokio::test]
async fn thousands_of_rare_fields_share_one_column() {
    let scratch = lines(3000, |n| format!(r#"{{"id":{n},"k{n}":"x"}}"#));
    assert_eq!(scratch.query("SELECT * FROM '$DIR/t.jsonl' WHERE id = 7").await, ["7|{k7: x}"]);

    let members: Vec<_> = (0..3000).map(|n| format!("\"c{n}\":1")).collect();
    assert_eq!(columns("t.jsonl", format!("{{{}}}\n", members.join(",")).repeat(2)).await.len(), 3000);
}

/// There are few layouts, so that a record often starts like the one before.
fn look_alikes() -> impl Strategy<Value = Value> {
    let scalars =
        prop::sample::select(vec![json!(null), json!(true), json!(-1.5), json!(7), json!("é\""), json!("],")]);
    scalars.prop_recursive(2, 4, 2, |inner| {
        let object = vec(("[ab]", inner.clone()), 0..3).prop_map(Value::from_iter);
        prop_oneof![vec(inner, 0..3).prop_map(Value::from), object]
    })
}

proptest! {
    #![proptest_config(seeded(50))]

    #[test]
    fn a_record_takes_nothing_from_the_one_before(values in vec((look_alikes(), any::<bool>()), 40)) {
        let records = values.iter().map(|(value, is_first)| match is_first {
            true => format!("{{\"v\":[{value}],\"n\":1}}\n"),
            false => format!("{{\"n\":1,\"v\":[{value}]}}\n"),
        });
        let found = block_on(rows("t.jsonl", format!("{{\"n\":0,\"v\":0}}\n{}", records.collect::<String>())));
        prop_assert_eq!(&found[1..], values.iter().map(|(value, _)| format!("1|[{value}]")).collect::<Vec<_>>());
    }
}
