//! Columns that were split or merged.

use super::versions;
use super::views::assert_restored;

/// The parts, and the whole in terms of them.
const WHOLES: [(&str, &str); 6] = [
    ("town AS a, name AS b", "a || ', ' || b"),
    ("name AS a, town AS b", "a || ' ' || b"),
    ("substr(name, 1, 3) AS a, id * 7 AS b", "a || CAST(b AS VARCHAR)"),
    ("id % 17 + 1 AS a, id % 23 + 1 AS b", "CAST(a AS VARCHAR) || 'x' || CAST(b AS VARCHAR) || ' cm'"),
    ("name AS a, CASE WHEN id % 3 > 0 THEN town END AS b", "concat_ws('/', a, b)"),
    ("name AS a, town AS b", "array_compact(make_array(a, b))"),
];

#[tokio::test]
async fn merges_and_splits_are_found_and_undone() {
    for (parts, formula) in WHOLES {
        let parts = format!("SELECT id, rent, {parts} FROM shops WHERE id < 400");
        let whole = format!("SELECT id, rent, {formula} AS w FROM ({parts})");
        let name = if formula.contains("array") { "w[]" } else { "w" };

        let scratch = versions(&parts, &whole).await;
        assert_eq!(
            scratch.statements().await,
            ["a", "b"].map(|part| format!("MERGE t.{part} TO t.{name} AS {formula}"))
        );
        assert_restored(&scratch, &[]).await;

        let scratch = versions(&whole, &parts).await;
        let split = scratch.query("SELECT op, from_column, to_column FROM schema_diff('$DIR/old', '$DIR/new')").await;
        assert_eq!(split, ["a", "b"].map(|part| format!("split|{name}|{part}")));
        assert_restored(&scratch, &[]).await;
    }
}

#[tokio::test]
async fn a_part_may_keep_the_name_of_the_whole() {
    let scratch =
        versions("SELECT id, rent, name || '|' || town AS name FROM shops", "SELECT id, rent, name, town FROM shops")
            .await;
    assert_eq!(
        scratch.statements().await,
        ["SPLIT t.name TO t.name AS split_part(name, '|', 1)", "SPLIT t.name TO t.town AS split_part(name, '|', 2)"]
    );
}

#[tokio::test]
async fn a_date_splits_into_its_numbers() {
    let old = "SELECT id, name, to_date(id * 5) AS opened FROM shops";
    let new = format!(
        "SELECT id, name, date_part('day', opened) AS d, date_part('month', opened) AS m, date_part('year', opened) AS y FROM ({old})"
    );
    let scratch = versions(old, &new).await;
    let part = |(name, unit)| format!("SPLIT t.opened TO t.{name} AS date_part('{unit}', opened)");
    assert_eq!(scratch.statements().await, [("d", "day"), ("m", "month"), ("y", "year")].map(part));
    assert_restored(&scratch, &[]).await;
}

#[tokio::test]
async fn columns_that_exclude_each_other_merge() {
    let old =
        "SELECT id, town, CASE WHEN id % 2 = 0 THEN name END AS a, CASE WHEN id % 2 = 1 THEN name END AS b FROM shops";
    let scratch = versions(old, "SELECT id, town, name FROM shops").await;
    assert_eq!(
        scratch.statements().await,
        ["MERGE t.a TO t.name AS coalesce(a, b)", "MERGE t.b TO t.name AS coalesce(a, b)"]
    );
    assert_restored(&scratch, &["t.a", "t.b"]).await;
}

#[tokio::test]
async fn what_is_computed_from_columns_that_stay_is_an_addition() {
    let new = "SELECT *, name || ', ' || town AS address, upper(town) AS loud FROM shops";
    assert_eq!(versions("SELECT * FROM shops", new).await.statements().await, ["ADD t.address", "ADD t.loud"]);
}
