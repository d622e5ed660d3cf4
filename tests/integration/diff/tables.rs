//! Tables that were split, merged or renamed, and tables that give little to go on.

use super::views::assert_restored;
use super::{lakes, statements, versions};
use crate::support::Scratch;

#[tokio::test]
async fn rows_may_be_shared_out_among_tables() {
    let scratch = lakes(&[
        ("new/sales", "SELECT * FROM sales WHERE amount >= 1000"),
        ("new/trifles", "SELECT id, referrer, shop_id, amount, note AS memo FROM sales WHERE amount < 1000"),
    ])
    .await;
    assert_eq!(
        scratch.statements().await,
        [
            "RENAME sales.note TO trifles.memo",
            "SPLIT sales TO sales WHERE amount >= 1000",
            "SPLIT sales TO trifles WHERE amount < 1000"
        ]
    );
    assert_restored(&scratch, &[]).await;
}

#[tokio::test]
async fn tables_may_be_put_together() {
    let scratch = lakes(&[
        ("old/shops", ""),
        ("old/north", "SELECT * FROM shops WHERE id % 3 = 0"),
        ("old/south", "SELECT * FROM shops WHERE id % 3 > 0"),
        ("new/shops", "SELECT *, CASE WHEN id % 3 = 0 THEN 'N' ELSE 'S' END AS side FROM shops"),
    ])
    .await;
    assert_eq!(
        scratch.statements().await,
        ["ADD shops.side", "MERGE north TO shops WHERE side = 'N'", "MERGE south TO shops WHERE side = 'S'"]
    );
    assert_restored(&scratch, &[]).await;
}

#[tokio::test]
async fn an_extract_beside_the_whole_is_no_split() {
    let found = statements(&[("new/trifles", "SELECT * FROM sales WHERE amount < 1000")]).await;
    assert!(
        found.contains(&"ADD TABLE trifles".to_owned()) && found.iter().all(|line| !line.starts_with("SPLIT")),
        "{found:?}"
    );
}

#[tokio::test]
async fn names_may_pass_along_a_chain() {
    assert_eq!(
        statements(&[("new/shops", "SELECT * FROM sales"), ("new/sales", ""), ("new/stores", "SELECT * FROM shops")])
            .await,
        ["RENAME TABLE sales TO shops", "RENAME TABLE shops TO stores"]
    );
    assert_eq!(
        versions("SELECT id, name, town FROM shops", "SELECT id, name AS code, town AS name FROM shops")
            .await
            .statements()
            .await,
        ["RENAME t.name TO t.code", "RENAME t.town TO t.name"]
    );
}

#[tokio::test]
async fn five_rows_without_a_key_are_enough() {
    let scratch = Scratch::with(&[
        ("old/t.csv", "kind,size,cost\nant,s,1.5\nant,m,2.25\nbee,s,2.25\nbee,m,4.75\ncat,m,8.5\n"),
        ("new/t.csv", "animal,size,cost\nbee,m,475\nant,s,150\nbee,s,225\nant,m,225\ndog,l,900\n"),
    ]);
    assert_eq!(scratch.statements().await, ["RECODE t.cost AS cost * 100", "RENAME t.kind TO t.animal"]);
}

#[tokio::test]
async fn fields_may_move_into_and_out_of_lists() {
    let items = |fields: &str, outside: &str| {
        format!(
            "SELECT shop_id, array_agg({{{fields}}} ORDER BY id) AS items {outside} FROM (SELECT *, 'c' || (shop_id % 7) AS unit FROM sales) GROUP BY 1"
        )
    };
    let scratch = versions(
        &items("note: note, amount: amount, unit: unit", ""),
        &items("memo: note, amount: amount * 100", ", min(unit) AS unit"),
    )
    .await;
    assert_eq!(
        scratch.statements().await,
        [
            "RECODE t.items[].amount AS items[].amount * 100",
            "RENAME t.items[].note TO t.items[].memo",
            "RENAME t.items[].unit TO t.unit"
        ]
    );
    assert_restored(&scratch, &[]).await;
}
