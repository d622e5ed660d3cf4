//! Decides which tables a watcher's commit must leave as they were, and how a version records what it lacks.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::commit::{Failures, table_of};
use crate::lake::archive::Entry;
use crate::lake::{Listing, OmissionKind, Omissions, get_table_name, is_prose, list_table_names, local_path, stem};

/// Returns the tables that are being written, and those of `previous` of which only unreadable traces are left.
///
/// To commit them would record a part of a write, or a drop that has not happened.
pub(super) fn find_incomplete_tables(listing: &Listing, previous: &[Entry]) -> Failures {
    let omissions = listing.list_omissions();
    let mut failures = Failures::new();
    let mut add_failure = |table: &str, cause: String| {
        let top_level_table = if listing.is_one_table { table } else { table.split('/').next().map_or(table, stem) };
        failures.entry(top_level_table.to_owned()).or_insert(cause);
    };
    for omission in omissions.iter().filter(|omission| omission.kind == OmissionKind::IncompleteWrite) {
        add_failure(&omission.table, omission.description.clone());
    }
    if listing.is_one_table {
        return failures;
    }
    let present: HashSet<&str> = listing.files.iter().flat_map(|file| list_table_names(&file.relative)).collect();
    let unread = listing.passed_over.iter().filter(|path| !is_prose(path));
    let unread = unread.into_group_map_by(|path| get_table_name(path));
    let mut checked = HashSet::new();
    for Entry { path, .. } in previous {
        // Partitions and parts come and go; only the disappearance of a table matters.
        let depth = get_table_name(path).split('/').count();
        let directories = path.match_indices('/').map(|(index, _)| Some(&path[..index])).chain([None]);
        for (table, directory) in list_table_names(path).zip(directories).take(depth) {
            if present.contains(table) || !checked.insert(table) {
                continue;
            } else if let Some(omission) = omissions.iter().find(|omission| omission.table == table) {
                add_failure(table, omission.description.clone());
            } else if let Some(paths) = unread.get(table) {
                add_failure(table, format!("only {} is left of it; remove that if the table was dropped", paths[0]));
            } else if directory.is_some_and(|directory| local_path(&listing.shown(directory)).is_dir()) {
                add_failure(table, "its directory has no data files; remove it if the table was dropped".to_owned());
            }
        }
    }
    failures
}

/// Returns the paths that a version of `listing` records as not read, with `table/` for each of `failures`.
///
/// A version has only these paths, so a file that its content or a commit log showed to hold no data is left out.
pub(super) fn list_unread_paths(listing: &Listing, failures: &Failures) -> Vec<String> {
    let paths = listing.passed_over.iter().filter(|path| !listing.omissions.dataless_files.contains(*path));
    let explained = paths.clone().filter(|path| listing.omissions.may_hold_data(path));
    let explained: HashSet<&str> = explained.map(|path| table_of(listing, path)).collect();
    let unexplained = failures.keys().filter(|table| !explained.contains(table.as_str()));
    paths.cloned().chain(unexplained.map(|table| format!("{table}/"))).sorted().collect()
}

/// Returns whether two versions' unread paths differ only in files that hold no data.
pub(super) fn have_same_omissions(old: &[String], new: &[String]) -> bool {
    let by_name = Omissions::default();
    let [old, new]: [BTreeSet<_>; 2] =
        [old, new].map(|paths| paths.iter().filter(|path| by_name.may_hold_data(path)).collect());
    old == new
}
