//! Files that both lakes have are read once, or not at all.

use std::fs;

use lakediff::diff::{Analysis, Request};

use crate::support::{Scratch, assert_contains};

/// More than a megabyte in any format.
fn people(from: usize, to: usize) -> String {
    format!("SELECT value AS id, md5(value::TEXT) AS name, md5((-value)::TEXT) AS town FROM range({from}, {to})")
}

async fn share(scratch: &Scratch, name: &str, rows: &str) {
    scratch.save(&format!("old/{name}"), rows).await;
    scratch.write(&format!("new/{name}"), fs::read(scratch.path(&format!("old/{name}"))).unwrap());
}

async fn analyse(scratch: &Scratch) -> Analysis {
    Request::new(scratch.path("old"), scratch.path("new")).run(&scratch.ctx).await.unwrap()
}

#[tokio::test]
async fn an_identical_table_is_not_read_and_keeps_its_view() {
    let scratch =
        Scratch::with(&[("old/pets.csv", "id,name\n1,Rex\n2,Tom\n"), ("new/pets.csv", "id,call\n1,Rex\n2,Tom\n")]);
    share(&scratch, "people.parquet", &people(0, 40000)).await;
    let analysis = analyse(&scratch).await;
    assert_eq!(analysis.explanation().identical, ["people"]);
    assert_eq!((analysis.diff.tables, analysis.diff.operations.len()), (2, 1));

    scratch.write("views.sql", analysis.views().await.unwrap());
    let count =
        ["sql", "--lake", "new", "-f", "views.sql", "--format", "csv", "-c", "SELECT count(town) n FROM old.people"];
    assert_eq!(scratch.run(&count).stdout, "n\n40000\n");
}

#[tokio::test]
async fn an_identical_table_is_still_a_source_of_copies() {
    let scratch = Scratch::new();
    share(&scratch, "people.csv", &people(0, 20000)).await;
    let pets = "SELECT value AS pet, value * 37 AS owner";
    scratch.save("old/pets.csv", &format!("{pets} FROM range(500)")).await;
    scratch.save("new/pets.csv", &format!("{pets}, md5((-value * 37)::TEXT) AS home FROM range(500)")).await;
    assert_eq!(scratch.statements().await, ["COPY people.town TO pets.home WHERE people.id = pets.owner"]);
}

#[tokio::test]
async fn files_of_one_size_and_time_are_told_apart() {
    let scratch = Scratch::new();
    scratch.save("old/people.csv", &people(0, 20000)).await;
    let old = scratch.path("old/people.csv");
    scratch.write("new/people.csv", fs::read_to_string(&old).unwrap().replacen("name,town", "town,name", 1));
    let new = fs::File::options().write(true).open(scratch.path("new/people.csv")).unwrap();
    new.set_modified(fs::metadata(old).unwrap().modified().unwrap()).unwrap();
    assert_eq!(scratch.statements().await, ["RENAME people.name TO people.town", "RENAME people.town TO people.name"]);
}

#[tokio::test]
async fn sharing_some_parts_changes_no_result() {
    let scratch = Scratch::new();
    share(&scratch, "people/part-0.parquet", &people(0, 40000)).await;
    scratch.save("old/people/part-1.parquet", &people(40000, 42000)).await;
    scratch.save("new/people/part-2.parquet", &people(41000, 50000)).await;
    let shared = analyse(&scratch).await.explanation().keys;
    assert_contains(&format!("{shared:?}"), "\"id\"");

    let rewrite =
        format!("COPY ({}) TO '$DIR/new/people/part-0.parquet' OPTIONS (compression snappy)", people(0, 40000));
    scratch.query(&rewrite).await;
    assert_eq!(format!("{:?}", analyse(&scratch).await.explanation().keys), format!("{shared:?}"));
}
