//! The compatibility views, run as a user would run them.

use itertools::Itertools;
use lakediff::lake::Lake;
use proptest::prelude::*;
use serde_json::Value;

use super::lakes;
use crate::support::{Scratch, assert_contains, block_on, seeded};

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn rows(scratch: &Scratch, arguments: &[&str]) -> Vec<Value> {
    let outcome = scratch.run(&[&["sql", "--format", "json"], arguments].concat());
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.stderr))
}

/// Every old table comes back whole, but for the `lost` columns, which are null.
pub async fn assert_restored(scratch: &Scratch, lost: &[&str]) -> String {
    let script = scratch.run(&["diff", "old", "new", "--format", "sql"]).stdout;
    scratch.write("views.sql", &script);
    for table in Lake::open(&scratch.ctx, &scratch.path("old")).await.unwrap().tables {
        let name = quoted(&table.name);
        let mut wanted = rows(scratch, &["--lake", "old", "-c", &format!("SELECT * FROM {name}")]);
        for column in lost.iter().filter_map(|column| column.strip_prefix(&format!("{}.", table.name))) {
            assert_contains(&script, &format!("-- {column} is NULL: "));
            wanted.iter_mut().for_each(|row| row[column] = Value::Null);
        }
        let found = rows(scratch, &["--lake", "new", "-f", "views.sql", "-c", &format!("SELECT * FROM old.{name}")]);
        let [wanted, found] = [wanted, found].map(|rows| rows.iter().map(Value::to_string).sorted().collect_vec());
        assert_eq!(
            wanted.iter().zip_longest(&found).find(|pair| pair.both().is_none_or(|(a, b)| a != b)),
            None,
            "{script}"
        );
    }
    script
}

/// Each is an old column of `shops`, what it becomes there, what `sales` gains, and whether it is lost.
const FATES: [&[(&str, &str, bool)]; 4] = [
    &[
        ("name", "", false),
        ("name AS title", "", false),
        ("upper(name) AS name", "", false),
        ("{n: name} AS about", "", false),
        ("", "name", false),
        ("", "", true),
    ],
    &[
        ("town", "", false),
        ("md5(town) AS town", "", false),
        ("", "'in ' || town AS place", false),
        ("left(town, 4) || 'x' || (id % 2) AS a", "", true),
    ],
    &[
        ("rent", "", false),
        ("rent * 100 AS rent", "", false),
        ("rent::TEXT AS rent", "", false),
        ("", "rent / 4 AS weekly", false),
    ],
    &[("is_closed", "", false), ("NOT is_closed AS is_open", "", false), ("is_closed::INT AS is_closed", "", false)],
];
const COLUMNS: [&str; 4] = ["shops.name", "shops.town", "shops.rent", "shops.is_closed"];

proptest! {
    #![proptest_config(seeded(10))]

    #[test]
    fn views_give_back_what_the_new_lake_determines(fates in FATES.map(prop::sample::select), is_renamed: bool) {
        let columns = |list: [&str; 4]| list.iter().filter(|sql| !sql.is_empty()).map(|sql| format!(", {sql}")).join("");
        let old = "SELECT * REPLACE ('town ' || (id * 7 % 31) AS town) FROM shops WHERE id <= 300";
        let sales = "SELECT id, id * 7 % 300 + 1 AS shop_id, note FROM sales WHERE id <= 900";
        let new_shops = format!("SELECT id {} FROM ({old})", columns(fates.map(|fate| fate.0)));
        let new_sales = format!("SELECT s.* {} FROM ({sales}) s JOIN ({old}) t ON shop_id = t.id", columns(fates.map(|fate| fate.1)));
        let (gone, heir) = if is_renamed { ("new/sales", "new/orders") } else { ("new/orders", "new/sales") };
        let lost = COLUMNS.iter().zip(fates).filter(|(_, fate)| fate.2).map(|(column, _)| *column).collect_vec();
        block_on(async {
            let files = [("old/shops", old), ("old/sales", sales), ("new/shops", &new_shops), (gone, ""), (heir, &new_sales)];
            assert_restored(&lakes(&files).await, &lost).await;
        });
    }
}

#[tokio::test]
async fn a_value_that_moved_up_comes_back_only_if_the_children_agreed() {
    for (value, lost) in [("note", &["sales.note"][..]), ("md5(shop_id::TEXT)", &[])] {
        let old = format!("SELECT * REPLACE ({value} AS note) FROM sales");
        let shops = format!(
            "SELECT shops.*, memo FROM shops LEFT JOIN (SELECT shop_id, max(note) AS memo FROM ({old}) GROUP BY 1) ON id = shop_id"
        );
        let scratch =
            lakes(&[("old/sales", &old), ("new/shops", &shops), ("new/sales", "SELECT * EXCLUDE (note) FROM sales")])
                .await;
        assert_restored(&scratch, lost).await;
    }
}

#[tokio::test]
async fn names_and_labels_stay_text() {
    let (odd, rows) = ("\"a\"\";\n-- DROP\u{1b}'\"", (0..40).map(|id| (id, ["it's", "x\\", "'); --"][id % 3])));
    let table = |header: &str, row: fn(usize, &str) -> String| {
        format!("{header}\n{}\n", rows.clone().map(|(id, label)| row(id, label)).join("\n"))
    };
    let scratch = Scratch::with(&[
        (
            "old/t'\".csv",
            &table(&format!("id,{odd},select,\"gone\nSELECT 1\""), |id, label| {
                format!("{id},n{id},{label},{}", id * id % 11)
            }),
        ),
        ("new/t'\".csv", &table("id,from,select", |id, label| format!("{id},n{id},k{}", label.len()))),
    ]);
    scratch.write("views.sql", scratch.run(&["diff", "old", "new", "--format", "sql"]).stdout);
    let query = format!("SELECT {odd} AS a, \"select\" AS b, \"gone\nSELECT 1\" AS c FROM old.\"t'\"\"\" WHERE id = 2");
    let outcome = scratch.run(&["sql", "--lake", "new", "-f", "views.sql", "--format", "csv", "-c", &query]);
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), ("a,b,c\nn2,'); --,\n", ""));
}
