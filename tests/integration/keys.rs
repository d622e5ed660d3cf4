//! Keys, inclusions and foreign keys.

use std::collections::HashSet;

use itertools::{Itertools, iproduct};
use proptest::prelude::*;

use crate::support::{Scratch, assert_contains, block_on, seeded};

type Rows = Vec<[Option<u8>; 4]>;

fn tables() -> impl Strategy<Value = Rows> {
    prop::collection::vec(prop::array::uniform4(prop::option::weighted(0.97, 0..4u8)), 2..12)
}

fn lake(rows: &Rows) -> Scratch {
    let lines = rows
        .iter()
        .map(|row| format!("{},x", row.iter().map(|cell| cell.map(|n| n.to_string()).unwrap_or_default()).join(",")));
    Scratch::with(&[("t.csv", &format!("c0,c1,c2,c3,filler\n{}\n", lines.format("\n")))])
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn unique_keys_are_those_of_brute_force(rows in tables()) {
        let is_key = |key: &[usize]| {
            let values = rows.iter().map(|row| key.iter().map(|&column| row[column]).collect::<Option<Vec<_>>>());
            values.collect::<Option<HashSet<_>>>().is_some_and(|distinct| distinct.len() == rows.len())
        };
        let is_minimal = |key: &Vec<usize>| is_key(key) && !key.iter().copied().combinations(key.len() - 1).any(|part| is_key(&part));
        let keys = (0..4).powerset().skip(1).filter(is_minimal).map(|key| format!("[c{}]", key.iter().join(", c")));
        prop_assert_eq!(block_on(lake(&rows).query("SELECT columns FROM unique_keys('$DIR/')")), keys.collect_vec());
    }

    #[test]
    fn inclusions_are_those_of_brute_force(rows in tables()) {
        let values = |column: usize| rows.iter().filter_map(|row| row[column]).collect::<HashSet<_>>();
        let pairs = iproduct!(0..4, 0..4).filter(|&(a, b)| a != b && !values(a).is_empty() && values(a).is_subset(&values(b)));
        let found = block_on(lake(&rows).query("SELECT child_column, parent_column FROM inclusion_dependencies('$DIR/')"));
        prop_assert_eq!(found, pairs.map(|(a, b)| format!("c{a}|c{b}")).collect_vec());
    }
}

#[tokio::test]
async fn one_row_in_many_decides() {
    let scratch = Scratch::new();
    let rows = "SELECT value * 2 AS even, (value / 2 * 2)::TEXT AS half, CASE value WHEN 777 THEN 1555 ELSE value * 2 END AS odd_one,
                       value % 2 AS bit, CASE value WHEN 5 THEN 6 ELSE value END AS twice FROM range(40000)";
    scratch.save("t.parquet", rows).await;
    assert_eq!(
        scratch.query("SELECT columns FROM unique_keys('$DIR/', max_columns => 2)").await,
        ["[even]", "[odd_one]", "[half, bit]", "[half, twice]", "[bit, twice]"]
    );
    assert_eq!(
        scratch.query("SELECT child_column, parent_column FROM inclusion_dependencies('$DIR/')").await,
        ["half|even", "half|twice", "bit|twice"]
    );
}

async fn school() -> Scratch {
    let scratch = Scratch::new();
    for (table, rows) in [
        ("staff", "SELECT value AS id, nullif(value / 3, 0) AS boss, value % 5 + 1 AS grade FROM range(1, 61)"),
        (
            "courses",
            "SELECT 'C-' || (value * 7) AS code, value * 11 % 60 + 1 AS staff_id, value % 9 + 1 AS credits FROM range(200)",
        ),
        ("lessons", "SELECT 'C-' || (value / 20 * 7) AS subject, value % 20 + value / 20 * 3 AS week FROM range(4000)"),
        (
            "visits",
            "SELECT value AS id, CASE WHEN value % 100 = 0 THEN 'lost' ELSE 'C-' || (value % 200 * 7) END AS subject,
                           value % 200 * 3 + value % 17 AS week FROM range(1, 12001)",
        ),
    ] {
        scratch.save(&format!("lake/{table}.parquet"), rows).await;
    }
    scratch
}

#[tokio::test]
async fn foreign_keys_may_be_text_composite_dirty_or_within_one_table() {
    let query = "SELECT child_table, child_columns, parent_table, parent_columns FROM foreign_keys('$DIR/lake')";
    assert_eq!(
        school().await.query(query).await,
        [
            "courses|[staff_id]|staff|[id]",
            "lessons|[subject]|courses|[code]",
            "staff|[boss]|staff|[id]",
            "visits|[subject]|courses|[code]",
            "visits|[subject, week]|lessons|[subject, week]",
        ]
    );
}

#[test]
fn a_name_cannot_break_out_of_the_diagram() {
    let scratch = Scratch::with(&[
        ("lake/a\"]<b>.csv", "code\nAB-1\nAB-2\nAB-3\n"),
        ("lake/b.csv", "\"x\"\"\ny\"\nAB-1\nAB-1\nAB-2\nAB-3\n"),
    ]);
    assert_eq!(
        scratch.run(&["keys", "lake", "--format", "mermaid"]).stdout,
        "erDiagram\n    t0[\"a#34;#93;#60;b#62;\"]\n    t1[\"b\"]\n    t0 ||--o{ t1 : \"x#34;#10;y\"\n"
    );
    assert_contains(&scratch.run(&["keys", "lake", "--format", "json"]).stdout, r#""parent_columns":["code"]"#);
}

#[tokio::test]
async fn a_quantity_beside_a_named_reference_is_none() {
    let scratch = Scratch::new();
    scratch.save("lake/shops.parquet", "SELECT value AS id FROM range(1, 201)").await;
    let stock = "SELECT value AS id, value % 200 + 1 AS shop_id, value * 7 % 199 + 1 AS quantity FROM range(3000)";
    scratch.save("lake/stock.parquet", stock).await;
    assert_eq!(scratch.query("SELECT child_columns FROM foreign_keys('$DIR/lake')").await, ["[shop_id]"]);
}

#[tokio::test]
async fn one_repeat_in_many_rules_out_a_composite_key() {
    let scratch = Scratch::new();
    let rows = "SELECT value / 7 AS a, value % 7 AS b, CASE value WHEN 7001 THEN 0 ELSE value % 7 END AS c,
                       CASE value WHEN 50003 THEN 1 ELSE value % 7 END AS d FROM range(200000)";
    scratch.save("t.parquet", rows).await;
    assert_eq!(scratch.query("SELECT columns FROM unique_keys('$DIR/')").await, ["[a, b]", "[a, c, d]"]);
}
