//! What the diff concludes, on lakes that are written in SQL.

mod disclosure;
mod explain;
mod hints;
mod identical;
mod moves;
mod noise;
mod parts;
mod recodes;
mod tables;
mod views;
mod wide;

use datafusion::prelude::SessionConfig;
use lakediff::diff::Basis;

use crate::support::{Scratch, query, session_with};

/// More rows than a sample holds. `referrer` is a decoy: it joins as well as `shop_id` does.
const SETUP: [&str; 2] = [
    "CREATE TABLE shops AS SELECT value AS id, substr(md5('n' || value), 1, 9) AS name,
        'town ' || (value * 7919 % 211) AS town, (value * 104729 % 9973) / 4.0 AS rent, value * 31 % 17 = 0 AS is_closed
     FROM range(1, 3001)",
    "CREATE TABLE sales AS SELECT value AS id, value * 15485863 % 2999 + 1 AS referrer, value * value % 2971 + 1 AS shop_id,
        value * 613 % 4001 AS amount, substr(md5('s' || value), 1, 12) AS note
     FROM range(1, 9001)",
];

/// Both lakes hold `shops` and `sales`, but for the files given. An empty query leaves a file out.
async fn lakes(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    for statement in SETUP {
        scratch.query(statement).await;
    }
    let unchanged = ["old/shops", "old/sales", "new/shops", "new/sales"];
    for name in unchanged.into_iter().filter(|name| files.iter().all(|(changed, _)| changed != name)) {
        scratch.save(&format!("{name}.parquet"), &format!("SELECT * FROM {}", &name[4..])).await;
    }
    for (name, select) in files.iter().filter(|(_, select)| !select.is_empty()) {
        scratch.save(&format!("{name}.parquet"), select).await;
    }
    scratch
}

async fn statements(files: &[(&str, &str)]) -> Vec<String> {
    lakes(files).await.statements().await
}

/// Both versions of one table, as queries on `shops` and `sales`.
async fn versions(old: &str, new: &str) -> Scratch {
    lakes(&[("old/shops", ""), ("new/shops", ""), ("old/sales", ""), ("new/sales", ""), ("old/t", old), ("new/t", new)])
        .await
}

/// `sales`, and one more column that may draw on its shop.
fn sales_with(name: &str, values: &str) -> String {
    format!("SELECT sales.*, {values} AS {name} FROM sales JOIN shops ON shop_id = shops.id")
}

const SALES_WITH_TOWN: &str = "SELECT sales.*, town AS place FROM sales JOIN shops ON shop_id = shops.id";
const SHOPS_WITHOUT_TOWN: &str = "SELECT * EXCLUDE (town) FROM shops";

#[tokio::test]
async fn new_data_is_no_change() {
    let corrected = "SELECT * REPLACE (CASE WHEN id % 5 = 0 THEN amount + 7 ELSE amount END AS amount) FROM sales
                     WHERE id % 10 > 0 UNION ALL SELECT * REPLACE (id + 9000 AS id) FROM sales WHERE id < 900";
    assert_eq!(statements(&[("new/sales", corrected)]).await, [""; 0]);
}

#[tokio::test]
async fn a_rename_is_told_from_a_drop_and_an_add() {
    let new = "SELECT md5(name) AS name2, rent, id AS shop, name AS x, is_closed FROM shops ORDER BY rent";
    assert_eq!(
        statements(&[("new/shops", new)]).await,
        ["ADD shops.name2", "DROP shops.town", "RENAME shops.id TO shops.shop", "RENAME shops.name TO shops.x"]
    );
}

#[tokio::test]
async fn a_swap_is_two_renames() {
    assert_eq!(
        statements(&[("new/sales", "SELECT * REPLACE (shop_id AS referrer, referrer AS shop_id) FROM sales")]).await,
        ["RENAME sales.referrer TO sales.shop_id", "RENAME sales.shop_id TO sales.referrer"]
    );
}

#[tokio::test]
async fn nested_fields_are_paths() {
    let new = "SELECT id, [name] AS names, {town: town, rent: rent} AS site, is_closed FROM shops";
    assert_eq!(
        statements(&[("new/shops", new)]).await,
        [
            "RENAME shops.name TO shops.names[]",
            "RENAME shops.rent TO shops.site.rent",
            "RENAME shops.town TO shops.site.town"
        ]
    );
}

#[tokio::test]
async fn a_retype_breaks_queries_unless_it_widens() {
    let old = "SELECT * REPLACE (amount::INT AS amount) FROM sales";
    let diff = lakes(&[("old/sales", old), ("new/sales", "SELECT * REPLACE (referrer::TEXT AS referrer) FROM sales")])
        .await
        .diff()
        .await;
    let found: Vec<_> = diff.operations.iter().map(|found| (found.statement.as_str(), found.breaking)).collect();
    assert_eq!(
        found,
        [("RETYPE sales.referrer FROM Int64 TO Utf8", true), ("RETYPE sales.amount FROM Int32 TO Int64", false)]
    );
}

#[tokio::test]
async fn a_change_of_unit_comes_with_its_formula() {
    for formula in ["rent * 100", "rent / 1000.0", "rent * 1.8 + 32", "round(rent * 1.609344, 2)"] {
        let new = format!("SELECT * REPLACE ({formula} AS rent) FROM shops");
        assert_eq!(statements(&[("new/shops", &new)]).await, [format!("RECODE shops.rent AS {formula}")]);
    }
}

#[tokio::test]
async fn the_join_is_the_one_under_which_values_agree() {
    assert_eq!(
        statements(&[("new/sales", SALES_WITH_TOWN)]).await,
        ["COPY shops.town TO sales.place WHERE shops.id = sales.shop_id"]
    );
    assert_eq!(
        statements(&[("new/sales", SALES_WITH_TOWN), ("new/shops", SHOPS_WITHOUT_TOWN)]).await,
        ["MOVE shops.town TO sales.place WHERE shops.id = sales.shop_id"]
    );
}

#[tokio::test]
async fn a_parent_keeps_the_value_of_any_one_child() {
    let shops = "SELECT shops.*, memo FROM shops LEFT JOIN (SELECT shop_id, max(note) AS memo FROM sales GROUP BY 1) ON id = shop_id";
    assert_eq!(
        statements(&[("new/shops", shops), ("new/sales", "SELECT * EXCLUDE (note) FROM sales")]).await,
        ["MOVE sales.note TO shops.memo WHERE sales.shop_id = shops.id"]
    );
}

#[tokio::test]
async fn a_nearly_constant_flag_does_not_agree_with_everything() {
    let new = "SELECT *, id * 37 % 19 = 0 AS is_refund FROM sales";
    assert_eq!(statements(&[("new/sales", new)]).await, ["ADD sales.is_refund"]);
}

#[tokio::test]
async fn tables_are_followed_by_content() {
    let fresh = "SELECT value AS k, sqrt(value) AS root FROM range(50)";
    assert_eq!(
        statements(&[
            ("new/shops", ""),
            ("new/sales", ""),
            ("new/stores", "SELECT * FROM shops"),
            ("new/roots", fresh)
        ])
        .await,
        ["ADD TABLE roots", "DROP TABLE sales", "RENAME TABLE shops TO stores"]
    );
}

#[tokio::test]
async fn versions_without_shared_rows_are_judged_by_distribution() {
    let new = "SELECT id + 9000 AS id, referrer * 7 % 2999 + 1 AS referrer, shop_id * 5 % 2971 + 1 AS shop_id,
                      amount * 3 % 4001 AS total, substr(md5(note), 1, 12) AS note FROM sales";
    let diff = lakes(&[("new/sales", new)]).await.diff().await;
    let found: Vec<_> = diff.operations.iter().map(|found| (found.statement.as_str(), found.basis)).collect();
    assert_eq!(found, [("RENAME sales.amount TO sales.total", Basis::Distribution)]);
}

#[tokio::test]
async fn settings_never_change_the_result() {
    let scratch = lakes(&[("new/sales", SALES_WITH_TOWN), ("new/shops", SHOPS_WITHOUT_TOWN)]).await;
    let diff = format!("SELECT * FROM schema_diff('{}', '{}')", scratch.path("old"), scratch.path("new"));
    let baseline = scratch.query(&diff).await;
    for (partitions, batch_size) in [(1, 8192), (7, 100)] {
        let ctx = session_with(SessionConfig::new().with_target_partitions(partitions).with_batch_size(batch_size));
        assert_eq!(query(&ctx, &diff).await, baseline);
    }
}

#[tokio::test]
async fn two_files_or_registered_tables_are_one_table() {
    let scratch = Scratch::with(&[
        ("a.csv", "id,name\n1,ant\n2,bee\n"),
        ("b.jsonl", "{\"id\":1,\"x\":\"ant\"}\n{\"id\":2,\"x\":\"bee\"}"),
    ]);
    assert_eq!(
        scratch.query("SELECT statement FROM schema_diff('$DIR/a.csv', '$DIR/b.jsonl')").await,
        ["RENAME a.name TO b.x"]
    );
    scratch.query("CREATE TABLE today AS SELECT id, name AS y FROM '$DIR/a.csv'").await;
    assert_eq!(scratch.query("SELECT to_column FROM schema_diff('$DIR/a.csv', 'today')").await, ["y"]);
}

#[tokio::test]
async fn two_calls_in_one_query_have_their_own_answers() {
    let scratch = Scratch::with(&[("a.csv", "id,name\n1,ant\n"), ("b.csv", "id\n1\n")]);
    let count = |new| format!("(SELECT count(*) FROM schema_diff('$DIR/a.csv', '$DIR/{new}.csv'))");
    assert_eq!(scratch.query(&format!("SELECT {} AS x, {} AS y", count("a"), count("b"))).await, ["0|1"]);
}

#[tokio::test]
async fn explain_reads_nothing() {
    assert_eq!(Scratch::new().query("EXPLAIN SELECT * FROM schema_diff('nowhere', 'nowhere')").await.len(), 2);
}

#[tokio::test]
async fn a_parent_is_joined_by_its_key_alone() {
    let sales = "SELECT *, (shop_id + (id % 7 = 0)::INT) % 3 AS zone FROM sales";
    let shops = "SELECT *, id % 3 AS zone FROM shops";
    let new = format!(
        "SELECT s.*, memo FROM ({shops}) s LEFT JOIN (SELECT shop_id, max(note) AS memo FROM sales GROUP BY 1) ON id = shop_id"
    );
    let without_note = format!("SELECT * EXCLUDE (note) FROM ({sales})");
    assert_eq!(
        statements(&[("old/sales", sales), ("old/shops", shops), ("new/shops", &new), ("new/sales", &without_note)])
            .await,
        ["MOVE sales.note TO shops.memo WHERE sales.shop_id = shops.id"]
    );
}

#[tokio::test]
async fn a_join_may_need_two_columns() {
    let rates =
        "SELECT value / 60 AS region, value % 60 AS band, substr(md5(value::TEXT), 1, 5) AS code FROM range(3000)";
    let old = "SELECT *, shop_id % 50 AS area, amount % 60 AS class FROM sales";
    let new = format!("SELECT s.*, code AS tariff FROM ({old}) s JOIN ({rates}) ON area = region AND class = band");
    assert_eq!(
        statements(&[("old/rates", rates), ("new/rates", rates), ("old/sales", old), ("new/sales", &new)]).await,
        ["COPY rates.code TO sales.tariff WHERE rates.region = sales.area AND rates.band = sales.class"]
    );
}

#[tokio::test]
async fn columns_that_merely_resemble_their_neighbours_are_additions() {
    let new = "SELECT *, is_closed OR id % 200 = 0 AS is_quiet, CASE WHEN id % 3 > 0 THEN name ELSE town END AS alias,
                      CASE WHEN id % 3 > 0 THEN town ELSE name END AS site FROM shops";
    assert_eq!(statements(&[("new/shops", new)]).await, ["ADD shops.alias", "ADD shops.is_quiet", "ADD shops.site"]);
}

#[tokio::test]
async fn a_table_may_copy_from_its_own_rows() {
    let old = "SELECT *, id * 13 % 701 + 1 AS owner FROM shops";
    let new = format!("SELECT s.*, o.name AS owner_name FROM ({old}) s JOIN shops o ON owner = o.id");
    assert_eq!(
        statements(&[("old/shops", old), ("new/shops", &new)]).await,
        ["COPY shops.name TO shops.owner_name WHERE shops.id = shops.owner"]
    );
}
