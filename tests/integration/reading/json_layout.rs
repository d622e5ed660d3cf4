//! JSON documents that wrap their records, and objects whose keys are data.

use super::{columns, error, file, rows};
use crate::support::assert_contains;

const RECORDS: &str = r#"[{"n": 1, "s": "a"}, {"n": 2, "s": "b"}]"#;

#[tokio::test]
async fn wrapped_records_are_rows() {
    for content in [
        format!(r#"{{"count": 2, "next": null, "results": {RECORDS}}}"#),
        format!("{{\n \"parts\": {RECORDS},\n \"errors\": [{{\"code\": 1}}]\n}}\n"),
        format!(r#"{{"data": {{"total": 2, "items": {RECORDS}}}, "status": "ok"}}"#),
        format!(r#"{{"schema": {{"fields": [{{"name": "n"}}]}}, "data": {RECORDS}}}"#),
        r#"{"n": {"0": 1, "1": 2}, "s": {"0": "a", "1": "b"}}"#.to_owned(),
        r#"{"0": {"n": 1, "s": "a"}, "1": {"n": 2, "s": "b"}}"#.to_owned(),
        r#"{"columns": ["n", "s"], "index": [0, 1], "data": [[1, "a"], [2, "b"]]}"#.to_owned(),
        r#"{"n": 1, "s": "a"}{"n": 2, "s": "b"}"#.to_owned(),
        "null\n{\"n\": 1, \"s\": \"a\"}\nnull\n{\"n\": 2, \"s\": \"b\"}\n".to_owned(),
    ] {
        assert_eq!(rows("t.json", &content).await, ["1|a", "2|b"], "{content}");
    }
}

#[tokio::test]
async fn row_labels_become_a_column() {
    assert_eq!(rows("t.json", r#"{"p7": {"n": 1}, "p9": {"n": 2}}"#).await, ["p7|1", "p9|2"]);
    assert_eq!(rows("t.json", r#"{"n": {"x": 1, "y": 2}, "s": {"x": "a", "y": "b"}}"#).await, ["x|1|a", "y|2|b"]);
    assert_eq!(rows("t.json", r#"{"a@example.org": 1, "b@example.org": 2}"#).await[1], "b@example.org|2");
}

#[tokio::test]
async fn record_with_a_list_of_objects_is_one_row() {
    assert_eq!(rows("t.json", format!(r#"{{"id": 7, "customer": "x", "items": {RECORDS}}}"#)).await.len(), 1);
    let graph = format!(r#"{{"nodes": {RECORDS}, "links": [{}{{}}]}}"#, r#"{"to": 1}, "#.repeat(20));
    assert_eq!(columns("t.json", graph).await.len(), 2);
    assert_eq!(rows("t.jsonl", format!(r#"{{"data": {RECORDS}}}"#)).await.len(), 1);
    assert_eq!(rows("t.json", r#"{"home": {"zip": 1}, "work": {"zip": 2}}"#).await.len(), 1);
}

#[tokio::test]
async fn large_envelope_is_streamed_and_checked_to_its_end() {
    let start = format!("{{\"type\": \"FeatureCollection\", \"features\": [{}{{}}]", "{\"id\": 1},".repeat(300_000));
    let scratch = file("t.json", format!("{start}, \"bbox\": [1, 2]}}"));
    assert_eq!(scratch.query("SELECT count(*), sum(id) FROM '$DIR/t.json'").await, ["300001|300000"]);
    assert_contains(&error("t.json", &start).await, "t.json: line 1: invalid JSON");
    assert_contains(&error("t.json", format!("{start}, \"others\": {RECORDS}}}")).await, "--json-path");
}

#[tokio::test]
async fn json_path_selects_the_records_of_each_document() {
    let document = format!(r#"{{"a": {{"rows": {RECORDS}}}, "b": [{{"x": 0}}]}}"#);
    for path in ["a.rows", "$.a.rows[*]", "/a/rows"] {
        for (content, expected) in [(document.clone(), "2|3"), (format!("{document}\n{document}\n"), "4|6")] {
            let scratch = file("t.json", content);
            scratch.query(&format!("SET lakediff.json_path = '{path}'")).await;
            assert_eq!(scratch.query("SELECT count(*), sum(n) FROM '$DIR/t.json'").await, [expected]);
        }
    }
    let scratch = file("t.json", document);
    scratch.query("SET lakediff.json_path = 'a.nothing'").await;
    assert_contains(&scratch.error("FROM '$DIR/t.json'").await, "t.json: line 1: the document has no member a.nothing");
}

#[tokio::test]
async fn objects_whose_keys_are_data_are_maps() {
    for key in ["u#@example.org", "2026-01-1#", "Jo Doe#", "0b5f1c9e-3c1d-4e8a-9f10-5a7e2d4c6b8#"] {
        let line = |index: usize| format!("{{\"votes\": {{\"{}\": 1}}}}\n", key.replace('#', &(index % 5).to_string()));
        assert_contains(&columns("t.jsonl", (0..20).map(line).collect::<String>()).await[0], "votes|Map");
    }
    let optional_fields = ["mail", "phone", "fax", "web", "post"].map(|key| format!("{{\"via\": {{\"{key}\": 1}}}}\n"));
    assert_contains(&columns("t.jsonl", optional_fields.concat().repeat(3)).await[0], "via|Struct");
}
