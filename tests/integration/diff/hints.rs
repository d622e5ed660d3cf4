//! What the user states, forbids or leaves out.

use super::{SALES_WITH_TOWN, SHOPS_WITHOUT_TOWN, lakes, versions};
use crate::support::{Scratch, assert_contains};

const DIFF: &str = "SELECT statement, basis FROM schema_diff('$DIR/old', '$DIR/new', hints => '$DIR/hints') ORDER BY 1";

async fn hinted(scratch: &Scratch, hints: &str) -> Vec<String> {
    scratch.write("hints", hints);
    scratch.query(DIFF).await
}

#[tokio::test]
async fn a_match_can_be_stated_or_forbidden() {
    let scratch =
        versions("SELECT id, name, town FROM shops", r#"SELECT id, name AS "to a.b", md5(name) AS x FROM shops"#).await;
    assert_eq!(
        hinted(&scratch, "# ours\r\nrename t.town to t.x;\r\n\r\nNOT RENAME t.name TO t.to a.b -- no").await,
        ["ADD t.to a.b|schema", "DROP t.name|schema", "RENAME t.town TO t.x|hint"]
    );
    assert_eq!(hinted(&scratch, "DROP TABLE t").await[..2], ["ADD TABLE t|schema", "DROP TABLE t|schema"]);
}

#[tokio::test]
async fn a_join_can_be_stated_or_forbidden() {
    let scratch = lakes(&[("new/sales", SALES_WITH_TOWN), ("new/shops", SHOPS_WITHOUT_TOWN)]).await;
    let stated = "MOVE shops.town TO sales.place WHERE shops.id = sales.referrer";
    assert_eq!(hinted(&scratch, stated).await, [format!("{stated}|hint")]);
    assert_eq!(
        hinted(&scratch, "NOT JOIN sales.shop_id = shops.id").await,
        ["ADD sales.place|schema", "DROP shops.town|schema"]
    );
}

#[tokio::test]
async fn a_key_can_be_stated() {
    let scratch = Scratch::with(&[
        ("old/t.csv", "a,b,v\n1,4,p1\n2,3,q2\n3,2,r3\n4,1,s4\n"),
        ("new/t.csv", "a,b,w\n4,4,p1\n3,3,q2\n2,2,r3\n1,1,s4\n"),
    ]);
    assert_eq!(hinted(&scratch, "KEY t (b)").await, ["RENAME t.v TO t.w|rows"]);
    assert_eq!(hinted(&scratch, "KEY t (a)").await, ["ADD t.w|schema", "DROP t.v|schema"]);
}

#[tokio::test]
async fn a_hint_that_names_nothing_is_an_error() {
    let scratch = Scratch::with(&[("old/t.csv", "id,a\n1,x\n"), ("new/t.csv", "id,b\n1,x\n")]);
    for (hint, message) in [
        ("\nRENAME t.a TO t.c", "hints: line 2: there is no column t.c in the new lake"),
        ("RENAME t.b TO t.b", "there is no column t.b in the old lake"),
        ("KEY u (id)", "there is no table u in either lake"),
        ("KEY t (id, z)", "there is no column z in t"),
        ("RENAME t.a t.b", "expected TO, but found t.b"),
        ("SWAP t.a", "expected RENAME, MOVE"),
        ("RENAME t.a TO t.b\nNOT RENAME t.a TO t.b", "line 2: this contradicts"),
    ] {
        scratch.write("hints", hint);
        assert_contains(&scratch.error(DIFF).await, message);
    }
}

#[test]
fn tables_outside_the_scope_are_not_read() {
    let scratch = Scratch::with(&[
        ("old/sales_a.csv", "id,x\n1,2\n"),
        ("new/sales_a.csv", "id\n1\n"),
        ("new/other.parquet", "damaged"),
    ]);
    assert_contains(&scratch.run(&["diff", "old", "new", "--tables", "sales_*"]).stdout, "1 change in 1 of 1 table");
    assert_contains(
        &scratch.run(&["diff", "old", "new", "--tables", "sales_*,sale"]).stderr,
        "no table of either lake is called sale",
    );
}

#[tokio::test]
async fn thresholds_are_settings() {
    let scratch = versions(
        "SELECT id, rent, name FROM shops",
        "SELECT id, rent, CASE WHEN id % 4 > 0 THEN name ELSE town END AS x FROM shops",
    )
    .await;
    let diff = |setting| scratch.run(&["diff", "old", "new", "--set", setting]);
    assert_contains(&diff("rename_threshold=0.7").stdout, "name → x");
    assert_contains(&diff("rename_threshold=0.8").stdout, "drop    name");
    assert_contains(&diff("rename_threshold=8").stderr, "must be from 0 to 1");
    assert_eq!(diff("threshold=1").status, 2);
}

#[tokio::test]
async fn a_sparse_copy_stated_within_one_table_gets_no_chance_join() {
    let old = "SELECT id, note, CASE WHEN id % 2000 = 0 THEN id ELSE id + 9000 END AS twin FROM sales";
    let new = format!("SELECT *, CASE id % 100 WHEN 0 THEN note WHEN 50 THEN md5(note) END AS fresh FROM ({old})");
    let stated = "COPY t.note TO t.fresh";
    assert_eq!(hinted(&versions(old, &new).await, stated).await, [format!("{stated}|hint")]);
}
