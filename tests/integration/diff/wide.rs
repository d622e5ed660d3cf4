//! Lakes in which not every pair of columns can be compared.

use itertools::Itertools;

use crate::support::Scratch;

fn filler(table: usize, columns: usize) -> String {
    (0..columns).map(|column| format!("md5(concat(value, '-{table}-{column}')) AS c{column}")).join(", ")
}

#[tokio::test]
async fn a_copy_is_found_among_many_tables() {
    let scratch = Scratch::new();
    for (side, table) in ["old", "new"].into_iter().cartesian_product(0..40) {
        let home = if (side, table) == ("new", 3) { ", md5(concat(value % 20, '-31-7')) AS home" } else { "" };
        let keys = format!("value + {table} * 1000 AS id, value % 20 + 31000 + {table} - 3 AS owner");
        scratch
            .save(&format!("{side}/t{table}.csv"), &format!("SELECT {keys}, {}{home} FROM range(60)", filler(table, 8)))
            .await;
    }
    assert_eq!(scratch.statements().await, ["COPY t31.c7 TO t3.home WHERE t31.id = t3.owner"]);
}

#[tokio::test]
async fn a_move_is_found_between_wide_tables() {
    let scratch = Scratch::new();
    let shops = |more| format!("SELECT {}, value + 500 AS shop_id{more} FROM range(40)", filler(0, 150));
    let sales =
        |more| format!("SELECT value AS id, {}, value % 40 + 500 AS shop_no{more} FROM range(90)", filler(1, 150));
    scratch.save("old/shops.csv", &shops(", md5(value::TEXT) AS town")).await;
    scratch.save("new/shops.csv", &shops("")).await;
    scratch.save("old/sales.csv", &sales("")).await;
    scratch.save("new/sales.csv", &sales(", md5((value % 40)::TEXT) AS place")).await;
    assert_eq!(scratch.statements().await, ["MOVE shops.town TO sales.place WHERE shops.shop_id = sales.shop_no"]);
}
