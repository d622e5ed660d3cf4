//! What a version shares with the last, and that it still comes back as it was.

use std::fs;

use itertools::Itertools;
use proptest::prelude::*;

use crate::support::{Scratch, block_on, files_in, seeded};

const BASE: &str = "SELECT value AS id, substr(md5(value::TEXT), 1, 12) AS name, value * 7919 % 10007 / 4.0 AS price, \
                    value % 3 = 0 AS flag FROM range(ROWS)";

/// Commits each query in turn, and gives by what share of the first version the store grew.
async fn growth(extension: &str, rows: usize, queries: &[(&str, &str)]) -> Vec<f64> {
    let scratch = Scratch::new();
    scratch.query("SET datafusion.execution.target_partitions = 1").await;
    scratch.query(&format!("CREATE TABLE t AS {}", BASE.replace("ROWS", &rows.to_string()))).await;
    let (mut sizes, mut file) = (vec![0], String::new());
    for (version, (name, query)) in [("t", "SELECT * FROM t")].iter().chain(queries).enumerate() {
        fs::remove_file(scratch.path(&format!("lake/{file}"))).ok();
        file = format!("{name}.{extension}");
        scratch.save(&format!("lake/{file}"), query).await;
        scratch.commit("lake").await;
        sizes.push(files_in(&scratch.path("lake/.lakediff")).values().map(Vec::len).sum());
        let digest = async |lake: &str| {
            scratch.query(&format!("SELECT md5(string_agg(arrow_cast(hashed, 'Utf8'), '')) FROM (SELECT concat_ws('|', {}) AS hashed FROM '$DIR/{lake}/{file}')",
                scratch.ctx.sql(query).await.unwrap().schema().fields().iter().map(|field| format!("\"{}\"", field.name())).join(", "))).await
        };
        assert_eq!(digest(&format!("lake@{}", version + 1)).await, digest("lake").await, "{query}");
    }
    sizes[1..].array_windows().map(|[before, after]| (after - before) as f64 / sizes[1] as f64).collect()
}

#[tokio::test]
async fn small_changes_take_little_room_in_any_format() {
    let changes = [
        ("t", "SELECT id, name, CASE WHEN id % 100 = 0 THEN price + 1 ELSE price END AS price, flag FROM t"),
        ("t", "SELECT * FROM t WHERE id % 100 <> 1"),
        (
            "t",
            "SELECT * FROM (SELECT * FROM t WHERE id % 100 <> 1 UNION ALL VALUES (-1, 'new', 1.5, true)) ORDER BY id",
        ),
        ("t", "SELECT id AS \"ID\", name AS label, price AS cost, flag AS ok FROM t"),
        ("t", "SELECT id, 1 AS one, name, price, flag FROM t"),
        ("renamed", "SELECT flag, id, name FROM t"),
    ];
    for extension in ["parquet", "csv", "json"] {
        let growth = growth(extension, 20_000, &changes).await;
        assert!(growth.iter().all(|&share| share < 0.04), "{extension}: {growth:?}");
    }
}

#[tokio::test]
async fn rows_are_found_again_in_a_table_of_many_segments() {
    let changes = [
        ("t", "SELECT * FROM t WHERE id >= 150000"),
        (
            "t",
            "SELECT id, name, CASE WHEN id % 100 = 0 THEN 0 ELSE price END AS price, NOT flag AS flag FROM t WHERE id >= 150000",
        ),
    ];
    let growth = growth("parquet", 350_000, &changes).await;
    assert!(growth.iter().all(|&share| share < 0.02), "{growth:?}");
}

#[tokio::test]
async fn rows_in_another_order_cost_only_their_order() {
    let growth = growth("parquet", 20_000, &[("t", "SELECT * FROM t ORDER BY name")]).await;
    assert!(growth[0] < 0.25, "{growth:?}");
}

type Row = (i8, Option<u8>, u8);

#[derive(Clone, Debug)]
enum Edit {
    Insert(usize, Row),
    Delete(usize),
    Update(usize, Row),
    Swap(usize, usize),
    RotateColumns,
    ToggleColumn,
}

fn edits() -> impl Strategy<Value = Edit> {
    let (at, row) = (0..1000_usize, (any::<i8>(), prop::option::of(0..3_u8), 0..4_u8));
    prop_oneof![
        3 => (at.clone(), row.clone()).prop_map(|(at, row)| Edit::Insert(at, row)),
        3 => at.clone().prop_map(Edit::Delete),
        5 => (at.clone(), row).prop_map(|(at, row)| Edit::Update(at, row)),
        2 => (at.clone(), at).prop_map(|(a, b)| Edit::Swap(a, b)),
        1 => Just(Edit::RotateColumns),
        1 => Just(Edit::ToggleColumn),
    ]
}

proptest! {
    #![proptest_config(seeded(4))]

    /// There are enough versions for layers to be merged.
    #[test]
    fn every_version_comes_back(history in prop::collection::vec(prop::collection::vec(edits(), 0..4), 30)) {
        block_on(async {
            let scratch = Scratch::new();
            let mut rows: Vec<Row> = (0..120).map(|number| (number, (number % 4 > 0).then_some(number as u8 % 3), 0)).collect();
            let (mut columns, mut expected) = (vec!["id", "tags", "zero", "name"], Vec::new());
            for edits in history {
                for edit in edits {
                    let length = rows.len();
                    match edit {
                        Edit::Insert(at, row) => rows.insert(at % length, row),
                        Edit::Delete(at) => drop(rows.remove(at % length)),
                        Edit::Update(at, (_, tags, zero)) => rows[at % length] = (rows[at % length].0, tags, zero),
                        Edit::Swap(a, b) => rows.swap(a % length, b % length),
                        Edit::RotateColumns => columns.rotate_left(1),
                        Edit::ToggleColumn if columns.contains(&"name") => columns.retain(|&column| column != "name"),
                        Edit::ToggleColumn => columns.push("name"),
                    }
                }
                let values = rows.iter().map(|(id, tags, zero)| {
                    let tags = tags.map_or("NULL".to_owned(), |count| format!("range({count})"));
                    format!("({id}, {tags}, '{}'::DOUBLE, 'n{id}')", ["0.0", "-0.0", "NaN", "1"][*zero as usize])
                });
                let select = format!("SELECT {} FROM (VALUES {}) AS t (id, tags, zero, name)", columns.join(", "), values.format(", "));
                scratch.save("lake/t.parquet", &select).await;
                scratch.save("lake/u.json", &select).await;
                scratch.commit("lake").await;
                expected.push((scratch.query("SELECT * FROM '$DIR/lake/t.parquet'").await, scratch.tables("lake").remove("u.json")));
            }
            for (version, (rows, text)) in (1..).zip(expected) {
                assert_eq!(scratch.query(&format!("SELECT * FROM '$DIR/lake@{version}/t'")).await, rows);
                assert_eq!(scratch.checkout(&format!("lake@{version}"), &format!("v{version}")).await.remove("u.json"), text);
                assert_eq!(scratch.query(&format!("SELECT * FROM '$DIR/v{version}/t.parquet'")).await, rows);
            }
        });
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    /// Rows may be malformed, and are then skipped by readers. Each quote is closed, so every file opens.
    #[test]
    fn any_readable_text_comes_back(lines in prop::collection::vec("(a|7|,|;|,\"x,\"\"\n\",| |\r\n|\\{|:){0,8}", 0..12)) {
        block_on(async {
            let text = format!("a,b\n1,2\n{}", lines.join("\n"));
            let scratch = Scratch::with(&[("lake/t.csv", &text)]);
            scratch.query("SET lakediff.skip_bad_rows = true").await;
            scratch.commit("lake").await;
            assert_eq!(scratch.checkout("lake@1", "out").await["t.csv"], text.as_bytes());
        });
    }
}

#[tokio::test]
async fn records_longer_than_a_block_come_back() {
    let long = "x".repeat(5 << 20);
    let scratch = Scratch::with(&[
        ("lake/t.csv", &format!("a,b\n1,\"{long}\"\n2,y\n")),
        ("lake/u.jsonl", &format!("{{\"a\":\"{long}\"}}\n{{}}")),
    ]);
    scratch.commit("lake").await;
    assert!(scratch.checkout("lake@1", "out").await == scratch.tables("lake"));
}
