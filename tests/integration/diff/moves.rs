//! Values that went to another table.

use super::views::assert_restored;
use super::{SHOPS_WITHOUT_TOWN, lakes, sales_with, statements};
use crate::support::Scratch;

const JOIN: &str = "WHERE shops.id = sales.shop_id";

#[tokio::test]
async fn a_move_may_recode_on_the_way() {
    let new = sales_with("place", "upper(town)");
    assert_eq!(
        statements(&[("new/sales", &new), ("new/shops", SHOPS_WITHOUT_TOWN)]).await,
        [format!("MOVE shops.town TO sales.place AS upper(town) {JOIN}")]
    );
    let new = sales_with("place", "CASE WHEN is_closed THEN 'shut' ELSE 'open' END");
    assert_eq!(
        statements(&[("new/sales", &new), ("new/shops", "SELECT * EXCLUDE (is_closed) FROM shops")]).await,
        [format!(
            "MOVE shops.is_closed TO sales.place AS CASE is_closed WHEN false THEN 'open' WHEN true THEN 'shut' END {JOIN}"
        )]
    );
}

#[tokio::test]
async fn a_copy_may_reach_only_some_rows() {
    for (condition, otherwise) in [
        ("sales.amount >= 3000", "NULL"),
        ("sales.amount < 2000", "'unknown'"),
        ("shops.is_closed = true", "NULL"),
        ("shops.is_closed = false AND sales.amount >= 1000", "NULL"),
        ("sales.amount < 20", "NULL"),
    ] {
        let new = sales_with("place", &format!("CASE WHEN {condition} THEN town ELSE {otherwise} END"));
        let scratch = lakes(&[("new/sales", &new)]).await;
        let [found] = &scratch.diff().await.operations[..] else { panic!("{condition}") };
        let mut tests: Vec<_> = found.condition.as_deref().unwrap_or(&found.statement).split(" AND ").collect();
        tests.sort_by_key(|test| condition.find(test));
        assert_eq!((tests.join(" AND ").as_str(), found.from_column.as_deref()), (condition, Some("town")));
    }
}

#[tokio::test]
async fn a_copy_may_reach_only_the_rows_that_arrived_since() {
    let new = sales_with("place", "CASE WHEN sales.id % 20 = 0 THEN town END");
    let arrived = "NOT EXISTS (SELECT 1 FROM old.sales AS earlier WHERE earlier.id = sales.id)";
    assert_eq!(
        statements(&[("old/sales", "SELECT * FROM sales WHERE id % 20 > 0"), ("new/sales", &new)]).await,
        [format!("COPY shops.town TO sales.place {JOIN} AND {arrived}")]
    );
}

#[tokio::test]
async fn a_new_table_may_take_only_some_rows() {
    let closed = "SELECT id AS shop, town FROM shops WHERE is_closed";
    assert_eq!(
        statements(&[("new/closed", closed), ("new/shops", SHOPS_WITHOUT_TOWN)]).await,
        ["ADD TABLE closed", "MOVE shops.town TO closed.town WHERE shops.id = closed.shop AND shops.is_closed = true"]
    );
}

#[tokio::test]
async fn nine_parents_in_ten_may_be_missing() {
    let (old, new) = ("SELECT * FROM shops WHERE id % 10 = 0", "SELECT * EXCLUDE (name) FROM shops WHERE id % 10 = 0");
    assert_eq!(
        statements(&[("old/shops", old), ("new/shops", new), ("new/sales", &sales_with("place", "name"))]).await,
        [format!("MOVE shops.name TO sales.place {JOIN}")]
    );
}

#[tokio::test]
async fn a_move_needs_no_join() {
    let new = "SELECT name AS label FROM shops";
    assert_eq!(
        statements(&[("new/labels", new), ("new/shops", "SELECT * EXCLUDE (name) FROM shops")]).await,
        ["ADD TABLE labels", "MOVE shops.name TO labels.label"]
    );
}

#[tokio::test]
async fn a_join_may_pass_through_a_middle_table() {
    let refunds = "SELECT value AS nr, value * 37 % 8999 + 1 AS sale FROM range(9000)";
    let new =
        format!("SELECT r.*, name FROM ({refunds}) r JOIN sales ON sale = sales.id JOIN shops ON shop_id = shops.id");
    assert_eq!(
        statements(&[("old/refunds", refunds), ("new/refunds", &new)]).await,
        [format!("COPY shops.name TO refunds.name {JOIN} AND sales.id = refunds.sale")]
    );
}

#[tokio::test]
async fn text_that_gives_way_to_a_key_has_moved() {
    for key in ["town_id", "town"] {
        let shops = format!("SELECT * EXCLUDE (town), substr(town, 6)::INT * 3 % 211 AS {key} FROM shops");
        let towns = "SELECT DISTINCT substr(town, 6)::INT * 3 % 211 AS id, town AS title FROM shops";
        let scratch = lakes(&[("new/shops", &shops), ("new/towns", towns)]).await;
        let moved = format!("MOVE shops.town TO towns.title WHERE shops.{key} = towns.id");
        assert_eq!(scratch.statements().await, ["ADD TABLE towns".to_owned(), format!("ADD shops.{key}"), moved]);
        assert_restored(&scratch, &[]).await;
    }
}

#[tokio::test]
async fn a_dropped_table_may_live_on_in_its_children() {
    let old = "SELECT id, name, town FROM shops WHERE id IN (SELECT shop_id FROM sales)";
    let scratch =
        lakes(&[("old/shops", old), ("new/shops", ""), ("new/sales", &sales_with("place", "name, town"))]).await;
    assert_eq!(
        scratch.statements().await,
        [
            "DROP TABLE shops".to_owned(),
            format!("MOVE shops.name TO sales.name {JOIN}"),
            format!("MOVE shops.town TO sales.place {JOIN}")
        ]
    );
    assert_restored(&scratch, &[]).await;
}

#[tokio::test]
async fn children_may_become_a_list_in_their_parent() {
    let old = "SELECT shop_id, note, amount FROM sales";
    let new = "SELECT shops.*, sold FROM shops
               LEFT JOIN (SELECT shop_id, array_agg({note: note, amount: amount}) AS sold FROM sales GROUP BY 1) ON id = shop_id";
    let scratch = lakes(&[("old/sales", old), ("new/sales", ""), ("new/shops", new)]).await;
    let moved = |name| format!("MOVE sales.{name} TO shops.sold[].{name} WHERE sales.shop_id = shops.id");
    assert_eq!(scratch.statements().await, ["DROP TABLE sales".to_owned(), moved("amount"), moved("note")]);
    assert_restored(&scratch, &[]).await;
}

#[tokio::test]
async fn keys_may_differ_by_a_few_characters() {
    let towns = [
        ("Frankfurt am Main", "Frankfurt a.M.", 773_068),
        ("Frankfurt (Oder)", "Frankfurt (O)", 58_230),
        ("Köln", "Koeln", 1_084_831),
        ("München", "Muenchen", 1_512_491),
        ("Düsseldorf", "Duesseldorf", 629_047),
        ("Nürnberg", "Nuernberg", 523_026),
        ("Bremen", "Bremen", 569_396),
        ("Halle (Saale)", "Halle/Saale", 242_083),
    ];
    let table = |header: &str, row: fn(&(&str, &str, i32)) -> String| {
        format!("{header}\n{}\n", towns.iter().map(row).collect::<Vec<_>>().join("\n"))
    };
    let scratch = Scratch::with(&[
        ("old/towns.csv", &table("town,people", |town| format!("{},{}", town.0, town.2))),
        ("new/towns.csv", &table("town", |town| town.0.to_owned())),
        ("old/depots.csv", &table("place", |town| town.1.to_owned())),
        ("new/depots.csv", &table("place,size", |town| format!("{},{}", town.1, town.2))),
    ]);
    assert_eq!(scratch.statements().await, ["MOVE towns.people TO depots.size WHERE towns.town ~ depots.place"]);
    assert_restored(&scratch, &[]).await;
}
