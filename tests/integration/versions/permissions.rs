//! Stores, caches and checkouts are no more readable than their sources.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use walkdir::WalkDir;

use crate::support::{BINARY, Scratch};

impl Scratch {
    fn set_mode(&self, path: &str, mode: u32) {
        fs::set_permissions(self.path(path), Permissions::from_mode(mode)).unwrap();
    }

    fn get_mode(&self, path: &str) -> u32 {
        fs::metadata(self.path(path)).unwrap().mode() & 0o777
    }

    /// Returns the union of the modes of `directory` and of everything under it.
    fn get_combined_mode(&self, directory: &str) -> u32 {
        let entries = WalkDir::new(self.path(directory)).into_iter();
        entries.fold(0, |mode, entry| mode | fs::metadata(entry.unwrap().path()).unwrap().mode()) & 0o777
    }

    /// Runs lakediff with the usual umask, whatever that of the tests is.
    #[track_caller]
    fn run_with_umask(&self, arguments: &str) {
        let script = format!("umask 022 && exec \"$0\" {arguments}");
        let output = Command::new("sh").args(["-c", &script, BINARY]).current_dir(self.path("")).output().unwrap();
        assert!(output.status.success(), "{arguments}: {output:?}");
    }
}

fn create_public_lake() -> Scratch {
    let scratch = Scratch::with(&[("lake/people/part-0.csv", "id,name\n1,Ada\n"), ("lake/towns.csv", "id\n1\n")]);
    for (path, mode) in [("", 0o755), ("people", 0o755), ("people/part-0.csv", 0o644), ("towns.csv", 0o644)] {
        scratch.set_mode(&format!("lake/{path}"), mode);
    }
    scratch
}

#[test]
fn store_and_checkout_follow_most_private_file_or_directory() {
    for (path, mode, expected_mode) in [
        ("lake", 0o755, 0o755),
        ("lake", 0o700, 0o700),
        ("lake/people", 0o700, 0o700),
        ("lake/people/part-0.csv", 0o600, 0o700),
        ("lake/people/part-0.csv", 0o640, 0o750),
    ] {
        let scratch = create_public_lake();
        scratch.set_mode(path, mode);
        for command in ["commit lake -m test", "watch lake --once", "commit lake -m test --store external"] {
            scratch.run_with_umask(command);
        }
        let modes = ["lake/.lakediff", "external"].map(|store| scratch.get_combined_mode(store));
        assert_eq!(modes, [expected_mode; 2], "{path} {mode:o}");

        fs::remove_dir_all(scratch.path("lake")).unwrap();
        scratch.run_with_umask("checkout lake@1 out --store external");
        scratch.run_with_umask("checkout lake@1 converted --store external --format jsonl");
        let modes =
            ["out/people", "out/people/part-0.csv", "converted/people.jsonl"].map(|path| scratch.get_mode(path));
        assert_eq!(modes, [expected_mode, expected_mode & 0o666, expected_mode & 0o666], "{path} {mode:o}");
    }
}

#[test]
fn rollback_restores_each_deleted_file_with_its_own_readers() {
    let scratch = create_public_lake();
    scratch.set_mode("lake/people/part-0.csv", 0o600);
    scratch.run_with_umask("commit lake -m test");
    let paths = ["lake/people/part-0.csv", "lake/towns.csv"];
    paths.iter().for_each(|path| fs::remove_file(scratch.path(path)).unwrap());
    scratch.run_with_umask("checkout lake@1 lake --force");
    assert_eq!(paths.map(|path| scratch.get_mode(path)), [0o600, 0o644]);

    scratch.set_mode(paths[0], 0o644);
    scratch.run_with_umask("checkout lake@1 lake --force");
    assert_eq!(scratch.get_mode(paths[0]), 0o600);
}

#[test]
fn lake_that_becomes_private_closes_its_store_and_checkouts() {
    let scratch = create_public_lake();
    scratch.run_with_umask("commit lake -m test");
    scratch.set_mode("lake/people", 0o700);
    scratch.run_with_umask("checkout lake@1 out");
    scratch.run_with_umask("commit lake -m test --if-changed");
    assert_eq!(["lake/.lakediff", "out/people"].map(|path| scratch.get_mode(path)), [0o700; 2]);
}

#[test]
fn private_parent_directory_protects_store_and_checkout_outside_it() {
    let scratch = Scratch::with(&[("home/lake/t.csv", "id\n1\n")]);
    scratch.set_mode("home", 0o700);
    scratch.run_with_umask("commit home/lake -m test --store external");
    scratch.run_with_umask("checkout home/lake@1 out --store external");
    assert_eq!(["external", "out"].map(|directory| scratch.get_combined_mode(directory)), [0o700; 2]);
}

#[test]
fn history_cache_of_private_files_is_private() {
    let scratch = Scratch::with(&[("lake/t_v1.csv", "id,a\n1,x\n"), ("lake/t_v2.csv", "id,b\n1,x\n")]);
    scratch.set_mode("lake/t_v1.csv", 0o600);
    scratch.run_with_umask("history lake");
    assert_eq!(["lake/.lakediff", "lake/.lakediff/cache"].map(|path| scratch.get_combined_mode(path)), [0o700; 2]);
}

#[test]
fn checkout_of_format_1_is_as_private_as_its_store() {
    let scratch = Scratch::new();
    scratch.copy_from("testdata/versions", "lake");
    scratch.set_mode("lake/.lakediff", 0o700);
    scratch.run_with_umask("checkout lake@1 out");
    assert_eq!(scratch.get_combined_mode("out"), 0o700);
}
