//! Values that were damaged on their way.

use super::{sales_with, statements};

fn half(column: &str, damaged: &str) -> String {
    format!("CASE WHEN sales.id % 2 = 0 THEN {damaged} ELSE {column} END")
}

#[tokio::test]
async fn a_copy_survives_typos_in_half_of_its_values() {
    let new = sales_with("fresh", &half("name", "left(name, 4) || 'x' || substr(name, 5)"));
    assert_eq!(
        statements(&[("new/sales", &new)]).await,
        ["COPY shops.name TO sales.fresh WHERE shops.id = sales.shop_id"]
    );
}

#[tokio::test]
async fn numbers_that_are_a_little_off_make_a_move_but_no_copy() {
    let new = sales_with("fresh", &half("rent", "rent * (0.99 - sales.id % 7 / 100.0)"));
    assert_eq!(statements(&[("new/sales", &new)]).await, ["ADD sales.fresh"]);
    assert_eq!(
        statements(&[("new/sales", &new), ("new/shops", "SELECT * EXCLUDE (rent) FROM shops")]).await,
        ["MOVE shops.rent TO sales.fresh WHERE shops.id = sales.shop_id"]
    );
}

#[tokio::test]
async fn a_damaged_column_is_not_taken_for_the_key_of_a_new_table() {
    let notes = format!("SELECT id AS sale, {} AS fresh FROM sales", half("note", "note || 'x'"));
    assert_eq!(
        statements(&[("new/notes", &notes), ("new/sales", "SELECT * EXCLUDE (note) FROM sales")]).await,
        ["ADD TABLE notes", "MOVE sales.note TO notes.fresh WHERE sales.id = notes.sale"]
    );
}

#[tokio::test]
async fn a_table_that_was_loaded_twice_is_still_compared_by_row() {
    let twice = "SELECT * FROM shops UNION ALL SELECT * FROM shops";
    let tripled = "SELECT * REPLACE (rent * 3 AS rent) FROM shops";
    assert_eq!(statements(&[("old/shops", twice), ("new/shops", tripled)]).await, ["RECODE shops.rent AS rent * 3"]);
}

#[tokio::test]
async fn a_new_unit_shows_although_every_value_was_refreshed() {
    let cents = "SELECT * REPLACE (rent * (80 + id * 7 % 41) AS rent) FROM shops";
    assert_eq!(statements(&[("new/shops", cents)]).await, ["RECODE shops.rent AS rent * 100"]);
}
