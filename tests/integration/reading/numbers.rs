//! Formatted numbers, and codes that look like numbers.

use super::{file, rows};
use crate::support::Scratch;

async fn read_column(name: &str, cells: &[&str]) -> Vec<String> {
    let content: String = cells.iter().map(|cell| format!("a;{cell}\n")).collect();
    let rows = rows("t.csv", format!("key;{name}\n{content}")).await;
    rows.iter().map(|row| row["a|".len()..].to_owned()).collect()
}

#[tokio::test]
async fn formatted_amounts_are_numbers() {
    for cells in [
        ["1 249,75", "-18,50"],
        ["1\u{202f}249,75 €", "-18,50 €"],
        ["1'249.75", "-18.50"],
        ["$1,249.75", "($18.50)"],
        ["£1249.75", "£-18.50"],
        ["CHF 1’249.75", "CHF -18.50"],
        ["1.249,75", "18,50-"],
        ["１２４９．７５", "－１８．５０"],
    ] {
        assert_eq!(read_column("amount", &cells).await, ["1249.75", "-18.5"], "{cells:?}");
    }
    assert_eq!(read_column("amount", &["₹12,34,567", "₹999"]).await, ["1234567", "999"]);
    assert_eq!(read_column("amount", &["$1,250", "-$7"]).await, ["1250", "-7"]);
}

#[tokio::test]
async fn text_that_only_resembles_amounts_stays_text() {
    for cells in [["$5.00", "€5.00"], ["(1)", "(2)"], ["-0.31", "(0.05)"], ["1", "2-"], ["555 123 456", "555 987 654"]]
    {
        assert_eq!(read_column("amount", &cells).await, cells);
    }
}

#[tokio::test]
async fn codes_keep_their_spelling() {
    for (name, cells) in [
        ("part", ["12E3", "120E2", "12000"]),
        ("part", ["1.1", "1.10", "1.2"]),
        ("appVersion", ["1.10", "1.20", "20.04"]),
    ] {
        assert_eq!(read_column(name, &cells).await, cells);
    }
}

#[tokio::test]
async fn quantities_with_exponents_or_trailing_zeros_are_numbers() {
    assert_eq!(read_column("dose", &["1e5", "2.5"]).await, ["100000.0", "2.5"]);
    assert_eq!(read_column("conversion", &["1.10", "1.20"]).await, ["1.1", "1.2"]);
    assert_eq!(read_column("price", &["2.5", "2.50", "3.05"]).await, ["2.5", "2.5", "3.05"]);
}

#[tokio::test]
async fn options_settle_ambiguous_dates_and_numbers() {
    let scratch = file("t.csv", "day;n\n01/02/2026;1,250\n");
    scratch.query("SET lakediff.date_order = 'mdy'").await;
    scratch.query("SET lakediff.decimal_mark = ','").await;
    assert_eq!(scratch.query("SELECT * FROM '$DIR/t.csv'").await, ["2026-01-02|1.25"]);
}

#[tokio::test]
async fn partition_values_keep_their_spelling() {
    for values in [["NA", "SA"], ["None", "Some"], ["1.1", "1.10"], ["$5", "$6"]] {
        let scratch = Scratch::new();
        for (id, value) in values.iter().enumerate() {
            scratch.write(&format!("t/key={value}/0.csv"), format!("id\n{id}\n"));
        }
        assert_eq!(scratch.query("SELECT key FROM read_table('$DIR/t') ORDER BY id").await, values);
    }
}
