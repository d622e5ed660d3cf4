//! `row_diff` and `lakediff rows`

mod command;
mod log;
mod pair_types;
mod properties;

use std::fs;

use crate::support::{Scratch, assert_contains};

impl Scratch {
    /// The changes between the files `old` and `new`, sorted.
    async fn changes(&self, extension: &str, arguments: &str) -> Vec<String> {
        let call = format!("row_diff('$DIR/old.{extension}', '$DIR/new.{extension}'{arguments})");
        let mut rows = self.query(&format!("SELECT * FROM {call}")).await;
        let mut kinds = self.query(&format!("SELECT change FROM {call}")).await;
        rows.sort();
        kinds.sort();
        assert_eq!(kinds, rows.iter().map(|row| &row[..6]).collect::<Vec<_>>(), "hashes alone gave other changes");
        rows
    }
}

fn csv(old: &str, new: &str) -> Scratch {
    Scratch::with(&[("old.csv", old), ("new.csv", new)])
}

fn prices(header: &str, row: impl Fn(usize) -> String) -> String {
    (1..=40).fold(format!("{header}\n"), |text, id| format!("{text}{id},{}\n", row(id)))
}

#[tokio::test]
async fn each_kind_of_change_has_its_rows() {
    let scratch = csv("id,a,b\n1,x,5\n2,y,6\n3,z,\n", "b,id,a\n7,2,y\n,3,z\n8,4,w\n");
    let changes = [
        "delete|[]|{id: 1, a: x, b: 5}|NULL",
        "insert|[]|NULL|{b: 8, id: 4, a: w}",
        "update|[b]|{id: 2, a: y, b: 6}|{b: 7, id: 2, a: y}",
    ];
    assert_eq!(scratch.changes("csv", ", 'id'").await, changes);
    assert_eq!(scratch.changes("csv", "").await, changes);
    assert_eq!(scratch.changes("csv", ", ''").await.len(), 4);
    assert_eq!(scratch.changes("csv", ", 'ID', ignore => 'b'").await, changes[..2]);
    assert_eq!(scratch.changes("csv", ", 'id', filter => 'id between 2 and 3'").await, changes[2..]);
    assert_eq!(scratch.changes("csv", ", 'id', max_changes => 2").await.len(), 2);
}

#[tokio::test]
async fn a_renamed_column_is_followed_and_a_recode_only_on_request() {
    let old = prices("id,name,price", |id| format!("item {},{}.25", id * id, id * 3));
    let name = |id| if id == 7 { "other".to_owned() } else { format!("item {}", id * id) };
    let scratch =
        csv(&old, &prices("id,label,price", |id| format!("{},{}", name(id), id * 300 + 25 + usize::from(id == 9))));
    assert_eq!(scratch.changes("csv", "").await.len(), 40);
    assert_eq!(
        scratch.changes("csv", ", follow_recodes => true").await,
        [
            "update|[label]|{id: 7, name: item 49, price: 21.25}|{id: 7, label: other, price: 2125}",
            "update|[price]|{id: 9, name: item 81, price: 27.25}|{id: 9, label: item 81, price: 2726}",
        ]
    );
    assert_eq!(scratch.changes("csv", ", 'name', ignore => 'price', filter => 'name like ''item%'''").await.len(), 1);
}

#[tokio::test]
async fn swapped_columns_are_compared_by_name() {
    let scratch = csv(&prices("id,a,b", |id| format!("x{id},y{id}")), &prices("id,b,a", |id| format!("x{id},y{id}")));
    assert!(scratch.changes("csv", "").await.iter().all(|change| change.starts_with("update|[b, a]")));
}

#[tokio::test]
async fn equal_rows_pair_first_and_then_the_most_alike() {
    let scratch = csv("k,a,b\n1,p,1\n1,q,2\n1,r,3\n1,r,3\n,s,4\n", "k,a,b\n1,r,3\n1,q,9\n1,x,1\n,s,5\n");
    assert_eq!(
        scratch.changes("csv", ", 'k'").await,
        [
            "delete|[]|{k: 1, a: r, b: 3}|NULL",
            "update|[a]|{k: 1, a: p, b: 1}|{k: 1, a: x, b: 1}",
            "update|[b]|{k: 1, a: q, b: 2}|{k: 1, a: q, b: 9}",
            "update|[b]|{k: NULL, a: s, b: 4}|{k: NULL, a: s, b: 5}",
        ]
    );
}

#[tokio::test]
async fn values_are_equal_by_meaning() {
    let scratch = Scratch::new();
    let old =
        "SELECT 1::INT k, 0.10::DECIMAL(5,2) a, 'NaN'::DOUBLE b, 0.0 c, '42' d, '2020-01-01' e, 9007199254740993 f";
    let new = "SELECT 1.0 k, 0.1 a, 'NaN'::FLOAT b, -0.0 c, 42 d, '2020-01-01T00:00:00' e, 9007199254740992.0 f";
    scratch.save("old.parquet", old).await;
    scratch.save("new.parquet", new).await;
    assert_contains(&scratch.changes("parquet", ", 'k'").await.concat(), "update|[e, f]|");
    scratch.save("old.parquet", "SELECT 'NaN'::DOUBLE a, 0.0 b").await;
    scratch.save("new.parquet", "SELECT -'NaN'::DOUBLE a, -0.0 b").await;
    assert!(scratch.changes("parquet", "").await.is_empty());
}

#[tokio::test]
async fn nested_fields_are_reported_by_path() {
    let old = r#"{"k": 1, "home": {"zip": "a1", "town": "x"}, "tags": ["p", "q"], "grid": [[1], [2]], "none": null}
                 {"k": 2, "home": null, "tags": [], "grid": [], "none": null}"#;
    let new = r#"{"k": 1, "home": {"town": "x", "zip": "b2"}, "tags": ["q", "p"], "grid": [[1, 2]], "none": null}
                 {"k": 2, "home": null, "tags": null, "grid": [], "none": {"some": 1}}"#;
    let scratch = Scratch::with(&[("old.jsonl", old), ("new.jsonl", new), ("old.json", "[]"), ("new.json", new)]);
    let columns = "SELECT changed_columns FROM row_diff('$DIR/old.jsonl', '$DIR/new.jsonl', 'k'{}) ORDER BY old.k";
    assert_eq!(
        scratch.query(&columns.replace("{}", "")).await,
        ["[home.zip, tags[], grid[][]]", "[tags[], none.some]"]
    );
    assert_eq!(scratch.query(&columns.replace("{}", ", 'home, tags, none'")).await, ["[grid[][]]"]);
    assert!(scratch.changes("json", ", 'k'").await.iter().map(|change| &change[..6]).eq(["insert"; 2]));
}

#[tokio::test]
async fn tolerances_are_absolute_or_relative() {
    let old = "k,x,n,at\n1,1.00,9007199254740992,2020-01-01 10:00:00\n2,200,5,2020-01-01 10:00:00\n3,,5,\n";
    let new = "k,x,n,at\n1,1.01,9007199254740994,2020-01-01 10:00:02\n2,203,5,2020-01-01 10:00:09\n3,0,5,\n";
    let scratch = csv(old, new);
    let changed = async |tolerance: &str| {
        let call = format!("row_diff('$DIR/old.csv', '$DIR/new.csv', 'k', tolerance => '{tolerance}')");
        scratch.query(&format!("SELECT old.k, changed_columns FROM {call} ORDER BY 1")).await.join(" ")
    };
    assert_eq!(changed("x=0.01, n=1, at=2").await, "1|[n] 2|[x, at] 3|[x]");
    assert_eq!(changed("2%, at=10").await, "3|[x]");
    assert_eq!(changed("5, x=0, at=10").await, "1|[x] 2|[x] 3|[x]");
}

#[tokio::test]
async fn a_wrong_option_is_an_error() {
    let scratch = csv("id,price,name,gone\n1,2,a,q\n", "id,price,name\n1,3,a\n");
    for (arguments, message) in [
        ("'idd'", "new has no column idd; the nearest are id"),
        ("'id', ignore => 'prize'", "no column prize; the nearest are price"),
        ("'id', tolerance => 'prize=1'", "no column prize"),
        ("'id', tolerance => 'name=1'", "name holds no numbers"),
        ("'id', tolerance => 'price=-1'", "is no tolerance"),
        ("'', tolerance => 'price=1'", "no key"),
        ("'id', filter => 'prize > 1'", "prize"),
        ("'gone'", "only one version of new has gone"),
    ] {
        assert_contains(
            &scratch.error(&format!("SELECT * FROM row_diff('$DIR/old.csv', '$DIR/new.csv', {arguments})")).await,
            message,
        );
    }
}

#[tokio::test]
async fn shared_files_cancel_each_other() {
    let scratch = Scratch::new();
    let rows =
        |range| format!("SELECT value AS id, md5(value::TEXT) AS a, md5((-value)::TEXT) AS b FROM range({range})");
    scratch.save("old.d/part-0.parquet", &rows("40000")).await;
    scratch.write("new.d/part-0.parquet", fs::read(scratch.path("old.d/part-0.parquet")).unwrap());
    assert!(scratch.changes("d", "").await.is_empty());
    scratch.save("new.d/part-1.parquet", &rows("39999, 40002")).await;
    assert!(scratch.changes("d", ", 'id'").await.iter().map(|change| &change[..6]).eq(["insert"; 3]));
}

#[tokio::test]
async fn a_clean_key_beats_a_column_that_is_nearly_unique() {
    let table = |last: &str| {
        let row = |n: usize| {
            format!("{},town {},c{n}\n", n % 2, if n == 99 { last.to_owned() } else { n.max(1).to_string() })
        };
        (0..100).fold("flag,capital,code\n".to_owned(), |text, n| text + &row(n))
    };
    assert_contains(&csv(&table("x"), &table("y")).changes("csv", "").await.concat(), "update|[capital]");
}

#[tokio::test]
async fn a_filter_may_name_the_table_and_sees_a_recode_undone() {
    let scratch = csv(
        &prices("id,price", |id| format!("{}.25", id * 3)),
        &prices("id,price", |id| format!("{}", id * 300 + if id == 2 { 50 } else { 25 })),
    );
    let changes = scratch.changes("csv", ", filter => 'new.price < 20', follow_recodes => true").await;
    assert_eq!(changes.iter().map(|row| &row[..22]).collect::<Vec<_>>(), ["update|[price]|{id: 2,"]);
}

#[tokio::test]
async fn a_table_that_only_keeps_its_name_is_deleted_and_inserted() {
    let files = [("old/a.csv", "x\n1\n"), ("new/a.csv", "y\nq\nr\n"), ("old/b.csv", "z\n1\n"), ("new/b.csv", "z\n1\n")];
    let changes = Scratch::with(&files).query("SELECT change FROM row_diff('$DIR/old', '$DIR/new') ORDER BY 1").await;
    assert_eq!(changes, ["delete", "insert", "insert"]);
}
