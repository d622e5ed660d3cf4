//! A commit is whole or absent, and damage is found.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use lakediff::history::{Checkout, verify};

use crate::support::{Scratch, assert_contains, files_in, interrupt, wait_until};

async fn three_versions() -> Scratch {
    let scratch = Scratch::with(&[("lake/kept.csv", "id\n1\n")]);
    for rows in [40, 41, 42] {
        scratch.save("lake/t.parquet", &format!("SELECT value AS id FROM range({rows})")).await;
        scratch.commit("lake").await;
    }
    scratch
}

#[tokio::test]
async fn verify_finds_any_flipped_or_missing_byte_and_names_the_versions() {
    let scratch = three_versions().await;
    for (name, bytes) in files_in(&scratch.path("lake/.lakediff")) {
        let path = format!("lake/.lakediff/{name}");
        let flipped = (0..bytes.len()).step_by(if name.starts_with("versions/1") { 1 } else { 97 }).map(|at| {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1 << (at % 8);
            Some(damaged)
        });
        let mut affected = Vec::new();
        // Only older releases need store.json, and each commit restores it.
        let missing = (name != "store.json").then_some(None);
        for damaged in flipped.chain([Some(bytes[..bytes.len() - 1].to_vec()), Some(Vec::new())]).chain(missing) {
            damaged.map_or_else(|| fs::remove_file(scratch.path(&path)).unwrap(), |bytes| scratch.write(&path, bytes));
            let damage = verify(&scratch.ctx, &scratch.path("lake")).await.unwrap().damage;
            assert_eq!(damage.iter().map(|damage| &damage.file).collect_vec(), [&scratch.path(&path)]);
            affected = damage[0].versions.clone();
        }
        for version in 1..=3 {
            let checkout = Checkout {
                force: true,
                ..Checkout::new(scratch.path(&format!("lake@{version}")), scratch.path("out"))
            };
            fs::remove_dir_all(scratch.path("out")).ok();
            assert_eq!(checkout.run(&scratch.ctx).await.is_err(), affected.contains(&version), "{name} {version}");
        }
        scratch.write(&path, bytes);
    }
    assert_contains(&scratch.says(0, "verify lake"), "all intact");
    scratch.write("lake/.lakediff/store", "");
    assert_contains(&scratch.says(2, "verify lake"), "3 versions, 1 file damaged or missing.");
}

#[tokio::test]
async fn damage_is_never_read_as_data_and_does_not_stop_commits() {
    let scratch = three_versions().await;
    for name in files_in(&scratch.path("lake/.lakediff/data")).keys() {
        scratch.write(&format!("lake/.lakediff/data/{name}"), "PAR1");
    }
    assert_contains(&scratch.error("SELECT * FROM '$DIR/lake@2/t'").await, "does not match its checksum");
    assert_contains(&scratch.error("SELECT * FROM '$DIR/lake@2/kept'").await, "does not match its checksum");
    assert_contains(&scratch.says(2, "verify lake"), "this affects versions 1, 2, 3");
    scratch.save("lake/t.parquet", "SELECT value AS id FROM range(43)").await;
    assert_contains(&scratch.says(0, "commit lake -m again"), "stored afresh");
    assert_eq!(scratch.query("SELECT count(id) FROM '$DIR/lake@4/t'").await, ["43"]);
}

#[tokio::test]
async fn a_newer_format_is_refused_by_name() {
    for file in ["store", "store.json", "versions/3"] {
        let (scratch, path) = (three_versions().await, format!("lake/.lakediff/{file}"));
        scratch.write(&path, fs::read_to_string(scratch.path(&path)).unwrap().replace("\"format\":2", "\"format\":12"));
        for command in ["log lake", "commit lake -m x", "profile lake@3", "verify lake", "history lake"] {
            assert_contains(&scratch.says(2, command), "store format 12, but this lakediff reads only up to format 2");
        }
    }
}

#[tokio::test]
async fn commits_at_once_all_land_in_one_line() {
    let scratch = three_versions().await;
    scratch.save("lake/t.parquet", "SELECT value AS id FROM range(20000)").await;
    let start = |number: usize| {
        scratch.command(&["commit", "lake", "-m", &format!("m{number}")]).stdout(Stdio::null()).spawn().unwrap()
    };
    assert!((0..6).map(start).collect_vec().iter_mut().all(|commit| commit.wait().unwrap().success()));
    let log = "SELECT count(DISTINCT message), bool_and(parents = [version - 1]) FROM versions('$DIR/lake') WHERE version > 3";
    assert_eq!(scratch.query(log).await, ["6|true"]);
    scratch.says(0, "verify lake");
}

#[cfg(unix)]
#[tokio::test]
async fn interrupted_checkout_leaves_no_drafts_and_excludes_other_checkouts() {
    let scratch = Scratch::with(&[("lake/t/part-0.csv", "id\n1\n")]);
    scratch.commit("lake").await;
    // With a named pipe for its data file, the checkout blocks after it has created its draft.
    let data_file = files_in(&scratch.path("lake/.lakediff/data")).into_keys().exactly_one().unwrap();
    let data_file = scratch.path(&format!("lake/.lakediff/data/{data_file}"));
    fs::remove_file(&data_file).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&data_file).status().unwrap().success());

    let count_entries = || fs::read_dir(scratch.path("out")).map_or(0, Iterator::count);
    let mut checkout = scratch.command(&["checkout", "lake@1", "out"]).stderr(Stdio::null()).spawn().unwrap();
    wait_until("a draft", || count_entries() == 1);
    let second_checkout = scratch.run(&["checkout", "lake@1", "out"]);
    interrupt(&checkout);
    assert_eq!((checkout.wait().unwrap().code(), count_entries()), (Some(130), 0));
    assert_contains(&second_checkout.stderr, "another checkout is writing to this directory");
}

#[tokio::test]
async fn a_change_that_keeps_size_and_time_is_seen() {
    for offset in [Duration::ZERO, Duration::from_hours(48)] {
        let (scratch, time) = (Scratch::new(), SystemTime::now() + Duration::from_hours(1) - offset);
        for rows in ["id\n1\n", "id\n2\n"] {
            scratch.write("lake/t.csv", rows);
            File::options().write(true).open(scratch.path("lake/t.csv")).unwrap().set_modified(time).unwrap();
            assert_eq!(scratch.commit("lake").await.changed, ["t"]);
            // File systems keep the time of a change only to a tick.
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

#[tokio::test]
async fn a_table_that_cannot_be_read_makes_no_version() {
    let scratch = three_versions().await;
    scratch.write("lake/bad.csv", "a,b\n1,2\n3\n");
    assert_contains(&scratch.says(2, "commit lake -m x"), "lake/bad.csv: line 3");
    scratch.write("lake/bad.csv", "a,b\n1,2\n");
    scratch.write("lake/bad.jsonl", "{}");
    assert_contains(&scratch.says(2, "commit lake -m x"), "would both be the table bad");
    assert_eq!(scratch.query("SELECT max(version) FROM versions('$DIR/lake')").await, ["3"]);
}
