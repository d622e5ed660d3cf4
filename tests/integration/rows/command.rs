//! The report, and the file of changes.

use std::fs;

use crate::cluster::nodes::Cluster;
use crate::support::{Scratch, assert_contains};

fn lakes() -> Scratch {
    Scratch::with(&[
        ("old/people.csv", "id,name,town\n1,Ann,Ulm\n2,Bob,Bonn\n3,Cem,Kiel\n4,Dag,Jena\n"),
        ("new/people.csv", "id,name,city\n1,Ann,Ulm\n2,Rob,Bonn\n4,Dag,Jena\n5,=1+1,Hof\n"),
        ("old/same.csv", "n\n1\n1\n"),
        ("new/same.csv", "n\n1\n1\n"),
        ("new/fresh.csv", "x\n0.5\n"),
    ])
}

#[test]
fn values_appear_only_when_asked_for() {
    let scratch = lakes();
    let report = "fresh (added): 1 inserted, 0 updated, 0 deleted

people: 1 inserted, 1 updated, 1 deleted
  key            id (inferred)
  followed       town → city
  changed        name in 1 row

same: no rows changed
  key            none, so the rows are compared as bags
";
    let outcome = scratch.run(&["rows", "old", "new", "--fail-on", "any"]);
    assert_eq!((outcome.stdout.as_str(), outcome.status), (report, 1));
    assert!(!scratch.run(&["rows", "old", "new", "--format", "json"]).stdout.contains("Rob"));
    assert_eq!(scratch.run(&["rows", "old", "new", "--tables", "same", "--fail-on", "any"]).status, 0);

    let shown = Cluster::start().agrees(&scratch, &["rows", "old", "new", "--key", "people.id", "--show", "9"]);
    assert_contains(&shown, "id (given)");
    assert_contains(
        &shown,
        "  ~ id = 2: name 'Bob' → 'Rob'\n  - id = 3: name = 'Cem', city = 'Kiel'\n  + id = 5: name = '=1+1'",
    );
}

#[tokio::test]
async fn all_changes_are_written_in_any_format() {
    let scratch = lakes();
    for (name, column) in
        [("c.parquet", "new.name"), ("c.json", "new.name"), ("c.jsonl", "new.name"), ("c.csv", "\"new.name\"")]
    {
        assert_eq!(scratch.run(&["rows", "old/people.csv", "new/people.csv", "--output", name]).status, 0);
        let rows = scratch.query(&format!("SELECT change, ltrim({column}, '''') FROM '$DIR/{name}' ORDER BY 1")).await;
        assert_eq!(rows, ["delete|NULL", "insert|=1+1", "update|Rob"], "{name}");
    }
    scratch.run(&["rows", "old", "new", "-o", "c.parquet"]);
    let written = scratch.query("SELECT * FROM '$DIR/c.parquet' ORDER BY 1, 2").await;
    assert_eq!(written[0], r#"fresh|insert|[]|NULL|{"x":0.5}"#);
    assert_eq!(scratch.query("SELECT * FROM row_diff('$DIR/old', '$DIR/new') ORDER BY 1, 2").await, written);
}

#[test]
fn neither_an_input_nor_an_earlier_output_is_lost() {
    let scratch = lakes();
    scratch.write("kept.csv", "kept");
    assert_contains(&scratch.run(&["rows", "old", "new", "-o", "new/people.csv"]).stderr, "lies in what is compared");
    assert_eq!(scratch.run(&["rows", "old", "new", "--key", "nope", "-o", "kept.csv"]).status, 2);
    assert_eq!(fs::read_to_string(scratch.path("kept.csv")).unwrap(), "kept");
}
