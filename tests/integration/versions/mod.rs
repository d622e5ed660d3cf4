//! Commits and checkouts.

mod formats;
mod history;
#[cfg(unix)]
mod permissions;
mod safety;
mod sharing;

use std::collections::BTreeMap;
use std::fs;

use lakediff::history::{Checkout, Commit, Committed};

use crate::cluster::nodes::Cluster;
use crate::support::{Scratch, assert_contains, files_in};

impl Scratch {
    async fn commit(&self, lake: &str) -> Committed {
        Commit::new(self.path(lake), "test").run(&self.ctx).await.unwrap()
    }

    async fn checkout(&self, version: &str, folder: &str) -> BTreeMap<String, Vec<u8>> {
        Checkout::new(self.path(version), self.path(folder)).run(&self.ctx).await.unwrap();
        self.tables(folder)
    }

    fn tables(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        files_in(&self.path(folder)).into_iter().filter(|(path, _)| !path.starts_with('.')).collect()
    }

    /// Runs a command whose words have spaces between them, and gives what it printed.
    #[track_caller]
    fn says(&self, status: i32, command: &str) -> String {
        let outcome = self.run(&command.split(' ').collect::<Vec<_>>());
        assert_eq!(outcome.status, status, "{command}: {outcome:?}");
        outcome.stdout + &outcome.stderr
    }
}

fn demo() -> Scratch {
    let scratch = Scratch::new();
    scratch.copy_from("testdata/demo/old", "lake");
    scratch.says(0, "commit lake -m old");
    fs::remove_file(scratch.path("lake/stock.jsonl")).unwrap();
    scratch.copy_from("testdata/demo/new", "lake");
    scratch.says(0, "commit lake -m new");
    scratch.copy_from("testdata/demo", "demo");
    scratch
}

#[tokio::test]
async fn a_version_works_wherever_a_lake_does() {
    let scratch = demo();
    for command in
        ["diff OLD NEW --format json", "diff OLD NEW --format markdown", "rows OLD NEW", "keys OLD", "profile NEW"]
    {
        let of = |old, new| {
            scratch.says(0, &command.replace("OLD", old).replace("NEW", new)).replace(old, "").replace(new, "")
        };
        assert_eq!(of("lake@1", "lake@latest"), of("demo/old", "demo/new"), "{command}");
    }
    let rows = scratch.query("SELECT * FROM '$DIR/demo/old/stock.jsonl'").await;
    assert_eq!(scratch.query("SELECT * FROM '$DIR/lake@1/stock.jsonl'").await, rows);
    assert_eq!(scratch.query("SELECT * FROM read_table('$DIR/lake/@1/stock')").await, rows);
    assert_contains(&scratch.run(&["sql", "--lake", "lake@1", "-c", "SELECT fax FROM cafes"]).stdout, "fax");
    assert_contains(&scratch.says(0, "diff lake@2 lake"), "No schema changes");
}

#[tokio::test]
async fn executors_read_versions() {
    let (scratch, cluster) = (demo(), Cluster::start());
    scratch.save("lake/big.parquet", "SELECT value AS id, md5(value::TEXT) AS name FROM range(300000)").await;
    scratch.says(0, "commit lake -m big");
    assert_contains(&cluster.agrees(&scratch, &["diff", "lake@1", "lake@3"]), "trading_as");
    assert_contains(&cluster.sql(&scratch, "SELECT count(name), sum(id) FROM 'lake@3/big'"), "300000,44999850000");
}

#[test]
fn wrong_versions_are_named() {
    let scratch = demo();
    assert_contains(&scratch.says(2, "profile lake@3"), "has no version 3; its versions are 1 to 2");
    assert_contains(&scratch.says(2, "profile lake@0"), "has no version 0");
    assert_contains(&scratch.says(2, "profile demo/old@1"), "has no versions in demo/old/.lakediff");
    assert_contains(&scratch.says(2, "profile lake@1,2"), "can only be checked out together");
    assert_contains(&scratch.says(2, "profile lake@1/nothing"), "no such file or folder");
    assert_contains(&scratch.says(2, "checkout lake out"), "names no version");
    assert_contains(&scratch.says(2, "commit lake@1 -m x"), "is a version already");
    assert_contains(&scratch.says(2, "commit lake -m x --store lake/kept"), "would be read as tables");
    assert_contains(&scratch.says(2, "commit lake/cafes.csv -m x"), "--store");
    assert_contains(&scratch.says(2, "log nowhere"), "nowhere: no such file or folder");
    assert_contains(&scratch.says(2, "diff lake@1 demo/old@1 --store lake/.lakediff"), "is one lake's store");
    scratch.write("really@1/t.csv", "id\n1\n");
    assert_contains(&scratch.says(0, "profile really@1"), "id");
}

#[tokio::test]
async fn text_comes_back_byte_for_byte() {
    let scratch = Scratch::with(&[
        (
            "lake/title.csv",
            "\u{feff}Sales in May\r\n\r\nid;price;day\r\n1;1,50;31.01.2024\r\n\r\n2;\"x;\"\"y\r\nz\";01.02.2024",
        ),
        ("lake/mixed.jsonl", "{\"a\": 1.50, \"b\": [1, {\"c\": \"}\\\"\"}]}\n\n{\"a\":\"x\"}\n{}\n"),
        ("lake/pretty.json", "[\n  {\n    \"a\": {\"b\": null}\n  },\n  {\"a\": null}\n]\n"),
        ("lake/none.jsonl", ""),
        ("lake/header.tsv", "a\tb\n"),
        ("lake/days/day=1/part-0.csv", "id\n007\n007\n"),
    ]);
    scratch
        .query("COPY (SELECT * FROM range(9)) TO '$DIR/lake/packed.csv.gz' STORED AS CSV OPTIONS (compression gzip)")
        .await;
    scratch.commit("lake").await;
    let (mut before, mut after) = (scratch.tables("lake"), scratch.checkout("lake@1", "out").await);
    assert!(before.remove("packed.csv.gz").is_some() && after.remove("packed.csv.gz").is_some());
    assert_eq!(after, before);
    assert_eq!(scratch.query("SELECT sum(value) FROM '$DIR/out/packed.csv.gz'").await, ["36"]);
    assert_eq!(scratch.query("SELECT * FROM '$DIR/lake@1/days'").await, ["007|1", "007|1"]);
}

#[tokio::test]
async fn a_checkout_is_edited_and_committed_on_its_version() {
    let scratch = Scratch::with(&[("lake/t.csv", "id,v\n1,a\n2,b\n2,b\n")]);
    scratch.commit("lake").await;
    for (folder, rows) in [("left", "id,v\n2,b\n3,c\n1,a\n"), ("right", "v,id\nb,2\nb,2\nd,4\nc,3\n")] {
        scratch.checkout("lake@1", folder).await;
        scratch.write(&format!("{folder}/t.csv"), rows);
        assert_eq!(scratch.commit(folder).await.parents, [1]);
    }
    assert_eq!(scratch.checkout("lake@2,3", "both").await["t.csv"], b"id,v\n2,b\n3,c\n1,a\n2,b\n4,d\n");
    assert_eq!(scratch.commit("both").await.parents, [2, 3]);
    assert_eq!(scratch.commit("both").await.parents, [4]);
    assert_eq!(scratch.commit("lake").await.parents, [1]);
    let log = scratch.query("SELECT version, parents FROM versions('$DIR/lake')").await;
    assert_eq!(log, ["6|[1]", "5|[4]", "4|[2, 3]", "3|[1]", "2|[1]", "1|[]"]);

    scratch.write("left/t.csv", "id,w\n1,a\n");
    scratch.commit("left").await;
    assert_contains(&scratch.says(2, "checkout lake@1,7 no"), "in lake@1 and lake@7 do not agree: only one has w");
    assert!(!fs::exists(scratch.path("no")).unwrap());
}

#[tokio::test]
async fn a_union_of_text_files_guesses_their_types_together() {
    let scratch = Scratch::new();
    for rows in ["id,code\n1,7\n", "id,code\n1,7\n2,A7\n"] {
        scratch.write("lake/t.csv", rows);
        scratch.commit("lake").await;
    }
    assert_eq!(scratch.checkout("lake@1,2", "both").await["t.csv"], b"id,code\n1,7\n2,A7\n");
}

#[test]
fn a_rollback_does_not_mix_in_parts_that_no_version_holds() {
    let scratch = Scratch::with(&[("lake/t/day=1/part-0.csv", "id\n1\n")]);
    scratch.says(0, "commit lake -m first");
    scratch.write("lake/t/day=2/part-0.csv", "id\n2\n");
    assert_contains(&scratch.says(2, "checkout lake@1 lake --force"), "day=2/part-0.csv: would be read as a part");
    scratch.says(0, "commit lake -m second");
    scratch.says(0, "checkout lake@1 lake --force");
    assert_eq!(scratch.tables("lake").len(), 1);
}

#[tokio::test]
async fn a_union_that_does_not_fit_in_memory_is_the_same() {
    let scratch = Scratch::new();
    for range in ["0, 60000", "40000, 90000"] {
        scratch.save("lake/t.parquet", &format!("SELECT value / 2 AS id FROM range({range})")).await;
        scratch.commit("lake").await;
    }
    scratch.says(0, "checkout lake@1,2 out --memory-limit 2M");
    assert_eq!(scratch.query("SELECT count(*), count(DISTINCT id) FROM '$DIR/out/t.parquet'").await, ["90000|45000"]);
}

#[test]
fn a_checkout_overwrites_only_when_told_to() {
    let scratch = demo();
    scratch.write("out/cafes.csv", "mine");
    assert_contains(&scratch.says(2, "checkout lake@1 out"), "out/cafes.csv: exists already");
    assert_eq!(files_in(&scratch.path("out")).into_values().collect::<Vec<_>>(), [b"mine"]);

    scratch.write("out/notes.csv", "a\n1\n");
    scratch.says(0, "checkout lake@1 out --force");
    assert_contains(&scratch.says(0, "checkout lake@2 out --force"), "such as notes.csv");
    fs::remove_file(scratch.path("out/notes.csv")).unwrap();
    assert_eq!(scratch.tables("out"), scratch.tables("demo/new"));

    scratch.says(0, "checkout lake@1 lake --force");
    assert_eq!(scratch.tables("lake"), scratch.tables("demo/old"));
    assert_contains(&scratch.says(0, "commit lake -m back --format json"), r#""parents":[1],"changed":[]"#);
}

#[tokio::test]
async fn a_checkout_in_another_format_has_the_same_rows() {
    let scratch = demo();
    for format in ["parquet", "json", "jsonl"] {
        scratch.says(0, &format!("checkout lake@1 {format} --format {format}"));
        assert_contains(&scratch.says(0, &format!("diff demo/old {format}")), "No schema changes in 4 tables.");
        let rows = async |path: &str| scratch.query(&format!("SELECT * FROM '$DIR/{path}'")).await;
        assert_eq!(rows(&format!("{format}/orders.{format}")).await, rows("demo/old/orders.csv").await);
    }
    assert_contains(&scratch.says(2, "checkout lake@1 csv --format csv"), "stock: shelf is nested");
}

#[tokio::test]
async fn one_store_takes_any_folder_or_file() {
    let scratch = Scratch::with(&[("a.csv", "id,x\n1,p\n2,q\n"), ("parts/part-0.csv", "id,y\n1,p\n2,q\n")]);
    scratch.says(0, "commit a.csv -m first --store kept");
    scratch.says(0, "commit parts -m second --store kept");
    assert_contains(&scratch.says(0, "diff t@1 t@2 --store kept"), "x → y");
    assert_contains(&scratch.says(0, "commit parts -m again --store kept --if-changed"), "Still version 2");
    assert!(!fs::exists(scratch.path("parts/.lakediff")).unwrap());
}
