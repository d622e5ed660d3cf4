//! Each store format stays readable. The fixtures are never rewritten.

use std::fs;

use itertools::Itertools;

use crate::support::{Scratch, assert_contains, files_in};

const ROASTS: [&str; 2] = [
    "SELECT value AS id, 'batch ' || value AS name, [value, 1] AS bags FROM range(500)",
    "SELECT value AS id, 'batch ' || (value + (value % 50 = 0)::INT) AS name, [value, 1] AS bags FROM range(510) WHERE value <> 7",
];

fn copy_fixture(fixture: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.copy_from(&format!("testdata/{fixture}"), "lake");
    scratch
}

/// Checks the versions and watch results of `testdata/versions`, and leaves checkouts in `v1` to `v3`.
async fn assert_format_1_content(scratch: &Scratch) {
    assert_contains(&scratch.says(0, "verify lake"), "all intact");
    for (version, demo, roasts) in [(1, "old", ROASTS[0]), (2, "old", ROASTS[1]), (3, "new", ROASTS[1])] {
        let mut files = scratch.checkout(&format!("lake@{version}"), &format!("v{version}")).await;
        files.remove("roasts.parquet");
        assert_eq!(files, files_in(&format!("testdata/demo/{demo}")));
        let rows = scratch.query(&format!("SELECT * FROM '$DIR/v{version}/roasts.parquet'")).await;
        assert_eq!(rows, scratch.query(roasts).await);
    }
    let results = "SELECT to_version, cardinality(operations) FROM watch_results('$DIR/lake') WHERE sequence <= 3";
    assert_eq!(scratch.query(results).await, ["1|0", "2|0", "3|7"]);
}

fn list_files_with_table_extension(scratch: &Scratch) -> Vec<String> {
    let paths = files_in(&scratch.path("lake/.lakediff")).into_keys();
    paths.filter(|path| [".parquet", ".json", ".csv"].iter().any(|extension| path.ends_with(extension))).collect()
}

#[tokio::test]
async fn format_1_opens_whole_and_is_not_changed_by_reading() {
    let scratch = copy_fixture("versions");
    let before = files_in(&scratch.path("lake"));
    assert_format_1_content(&scratch).await;
    scratch.says(0, "diff lake@1 lake@3");
    assert!(files_in(&scratch.path("lake")) == before);
}

#[tokio::test]
async fn commit_migrates_format_1() {
    let scratch = copy_fixture("versions");
    scratch.checkout("lake@3", "work").await;
    let committed = scratch.commit("work").await;
    assert_eq!((committed.version, committed.changed.len(), committed.stored_bytes), (4, 0, 0));
    assert_eq!(list_files_with_table_extension(&scratch), ["store.json"]);
    // The release that wrote format 1 refuses a store by this number.
    assert!(fs::read_to_string(scratch.path("lake/.lakediff/store.json")).unwrap().starts_with(r#"{"format":2,"#));
    assert_format_1_content(&scratch).await;
}

#[tokio::test]
async fn watch_continues_from_state_of_format_1() {
    let scratch = copy_fixture("versions");
    scratch.copy_from("testdata/demo/new", "lake");
    scratch.save("lake/roasts.parquet", "SELECT value AS id FROM range(510)").await;
    let output = scratch.run(&["watch", "lake", "--once"]).stdout;
    let result: serde_json::Value = serde_json::from_str(output.lines().exactly_one().unwrap()).unwrap();
    assert_eq!(["sequence", "from_version", "to_version"].map(|field| &result[field]), [4, 3, 4]);
    assert_eq!(result["changed_tables"], serde_json::json!(["roasts"]));
    assert_format_1_content(&scratch).await;
}

#[tokio::test]
async fn store_in_lake_of_json_files_has_no_json_file() {
    let scratch = copy_fixture("versions");
    scratch.write("lake/t.json", r#"{"id":1}"#);
    scratch.commit("lake").await;
    assert_eq!(list_files_with_table_extension(&scratch), [""; 0]);
    assert_format_1_content(&scratch).await;
    scratch.commit("v3").await;
    assert_eq!(list_files_with_table_extension(&scratch), [""; 0]);
}

#[tokio::test]
async fn migration_keeps_conflicting_version_and_unrelated_files() {
    let scratch = Scratch::with(&[("lake/t.csv", "id\n1\n"), ("lake/.lakediff/data/mine.parquet", "mine")]);
    scratch.commit("lake").await;
    scratch.write("lake/.lakediff/versions/1.json", fs::read("testdata/versions/.lakediff/versions/1.json").unwrap());
    assert_contains(&scratch.says(0, "commit lake -m test"), "versions/1.json: was committed by an older lakediff");
    assert_eq!(list_files_with_table_extension(&scratch), ["data/mine.parquet", "store.json", "versions/1.json"]);
}

#[tokio::test]
async fn format_2_opens_whole() {
    let scratch = copy_fixture("versions-format-2");
    assert_contains(&scratch.says(0, "verify lake"), "2 versions, all intact");
    for (version, demo, roasts) in [(1, "old", ROASTS[0]), (2, "new", ROASTS[1])] {
        let mut files = scratch.checkout(&format!("lake@{version}"), &format!("v{version}")).await;
        files.retain(|path, _| !path.ends_with(".parquet") && !path.ends_with(".gz"));
        assert_eq!(files, files_in(&format!("testdata/demo/{demo}")));
        for lake in [format!("lake@{version}"), format!("v{version}")] {
            let read_rows =
                async |path: &str| scratch.query(&format!("SELECT * FROM read_table('$DIR/{lake}/{path}')")).await;
            assert_eq!(read_rows("roasts.parquet").await, scratch.query(roasts).await);
            assert_eq!(read_rows("notes.csv.gz").await, ["1|fruity"]);
            assert_eq!(read_rows("payloads.parquet").await, [r#"1|{"celsius":201}"#]);
            let probes = read_rows("probes").await.into_iter().sorted().collect_vec();
            assert_eq!(probes, ["1|2023-11-14T22:13:20.123456789|NULL", "2|2024-01-01T00:00:00|hot"]);
        }
    }
    let results = scratch.query("SELECT to_version, cardinality(operations) FROM watch_results('$DIR/lake')").await;
    assert_eq!(results, ["1|0", "2|7"]);
    assert_eq!(scratch.commit("v2").await.changed, [""; 0]);
}
