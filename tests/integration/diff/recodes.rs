//! Columns whose values changed by a rule.

use super::versions;
use super::views::assert_restored;
use crate::support::Scratch;

/// Each old expression, the new one in terms of the old column `v`, and whether the old values can be had back.
const RULES: [(&str, &str, bool); 23] = [
    ("town", "upper(v)", true),
    ("town", "initcap(v)", true),
    ("town", "replace(v, ' ', '-')", true),
    ("town", "'DE-' || v", true),
    ("town || '.de'", r"regexp_replace(v, '\.de$', '')", true),
    ("'  ' || name", "trim(v)", true),
    ("(id * 7)::TEXT", "lpad(v, 8, '0')", true),
    ("id * 7", "'N-' || lpad(CAST(v AS VARCHAR), 6, '0')", true),
    ("CASE WHEN id % 2 = 0 THEN town ELSE initcap(town) END", "upper(v)", false),
    ("to_date(id * 3)", "to_char(v, '%d.%m.%Y')", true),
    ("to_char(to_date(id * 3), '%m/%d/%Y')", "to_date(v, '%m/%d/%Y')", true),
    ("to_char(to_date(id * 3), '%d/%m/%Y')", "to_char(to_date(v, '%d/%m/%Y'), '%m/%d/%Y')", true),
    ("to_timestamp_seconds(id * 99991)", "to_unixtime(v)", true),
    ("to_timestamp_seconds(id * 99991)", "v + INTERVAL '-5 hours'", true),
    ("to_timestamp_seconds(id * 99991)", "v + INTERVAL '330 minutes'", true),
    ("to_timestamp_seconds(1700000000 + id * 86400)", "v AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Berlin'", true),
    ("to_timestamp_seconds(1700000000 + id * 86400)", "v AT TIME ZONE 'America/Chicago' AT TIME ZONE 'UTC'", true),
    (
        "['DE', 'FR', 'GB', 'IT'][id % 4 + 1]",
        "CASE v WHEN 'DE' THEN 'DE' WHEN 'FR' THEN 'FR' WHEN 'GB' THEN 'UK' WHEN 'IT' THEN 'IT' END",
        true,
    ),
    ("to_timestamp_seconds(id * 99991)", "CAST(v AS DATE)", false),
    ("town || ';' || name", "string_to_array(v, ';')", true),
    ("rent", "round(v / 7.0)", false),
    ("['S', 'M', 'L'][id % 3 + 1]", "CASE v WHEN 'L' THEN 7 WHEN 'M' THEN 3 WHEN 'S' THEN 5 END", true),
    ("['S', 'M', 'L'][id % 3 + 1]", "CASE v WHEN 'L' THEN 'big' WHEN 'M' THEN 'big' WHEN 'S' THEN 'small' END", false),
];

#[tokio::test]
async fn each_rule_comes_with_its_formula_and_is_undone() {
    for (old, formula, is_reversible) in RULES {
        let old = format!("SELECT id, name, {old} AS v FROM shops WHERE id < 400");
        let scratch = versions(&old, &format!("SELECT id, name, {formula} AS v FROM ({old})")).await;
        let found = scratch.diff().await.operations;
        assert_eq!(found.iter().map(|found| found.transform.as_deref()).collect::<Vec<_>>(), [Some(formula)]);
        assert_restored(&scratch, if is_reversible { &[] } else { &["t.v"] }).await;
    }
}

#[tokio::test]
async fn a_report_names_no_rare_labels_but_the_views_have_them_all() {
    let old =
        "SELECT id, note, CASE WHEN id % 3000 = 7 THEN 'rare' || id ELSE 'usual' || (id % 3) END AS kind FROM sales";
    let scratch = versions(old, &format!("SELECT id, note, substr(md5(kind), 1, 6) AS code FROM ({old})")).await;
    assert_eq!(scratch.statements().await, ["RENAME t.kind TO t.code"]);
    assert_restored(&scratch, &[]).await;
}

#[tokio::test]
async fn rows_that_moved_on_are_no_recode() {
    let old = "SELECT id, name, id % 5 + 20 AS age, ['new', 'paid', 'sent'][id % 3 + 1] AS state, id % 4 * 10 + 5 AS fee FROM shops";
    let new = "SELECT id, name, id % 5 + 21 AS age, ['paid', 'sent', 'done'][id % 3 + 1] AS state, id % 4 * 13 + 9 AS fee FROM shops";
    assert_eq!(versions(old, new).await.statements().await, [""; 0]);
}

#[tokio::test]
async fn a_new_label_on_some_rows_of_an_old_one_is_no_recode() {
    let old = "SELECT id, name, ['new', 'paid', 'sent'][id % 3 + 1] AS state FROM shops";
    let new = format!(
        "SELECT id, name, CASE WHEN state = 'sent' AND id % 10 > 0 THEN 'done' ELSE state END AS state FROM ({old})"
    );
    assert_eq!(versions(old, &new).await.statements().await, [""; 0]);
}

#[tokio::test]
async fn one_corrected_label_among_many_is_no_recode() {
    let old = "SELECT id, name, 'region ' || (id % 12) AS region FROM shops";
    let new = format!("SELECT id, name, replace(region, ' 7', '-7') AS region FROM ({old})");
    assert_eq!(versions(old, &new).await.statements().await, [""; 0]);
}

#[tokio::test]
async fn a_coarser_column_is_no_rename() {
    let new = "SELECT id, name, md5(right(town, 1)) AS county FROM shops";
    assert_eq!(
        versions("SELECT id, name, town FROM shops", new).await.statements().await,
        ["ADD t.county", "DROP t.town"]
    );
}

#[tokio::test]
async fn text_that_only_our_reader_parses_is_no_recode() {
    let rows = "SELECT id, to_char(to_date(id), '%d.%m.%Y') AS day, initcap(is_closed::TEXT) AS flag FROM shops";
    let scratch = versions(rows, "").await;
    scratch.save("new/t.csv", rows).await;
    assert_eq!(scratch.statements().await, [""; 0]);
}

#[tokio::test]
async fn two_corrections_and_one_stray_word_are_no_recode() {
    let table = |flag: &str, remark: &str| {
        format!("id,flag,remark\n1,True,a{remark}b\n2,False,c{remark}d\n3,True,\n4,False,\n5,True,\n6,{flag},\n")
    };
    let scratch = Scratch::with(&[("old/t.csv", &table("False", " ")), ("new/t.csv", &table("unsure", ""))]);
    assert_eq!(scratch.statements().await, [""; 0]);
}
