//! What was not read or not compared.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use datafusion::common::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::file::FileRole;
use super::layout::{get_table_name, has_part_name, list_table_names, stem};
use super::{Lake, Listing};
use crate::error::{input_error, one_line};
use crate::phrases::counted;

/// A table, or a part of one, that a comparison did not cover.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Omission {
    /// Why it was omitted.
    pub kind: OmissionKind,
    /// The table, or the name that the unread files would have as a table.
    pub table: String,
    /// The files and the cause. It contains no cell values and no partition values.
    pub description: String,
    /// Whether it concerns the old version.
    pub in_old: bool,
    /// Whether it concerns the new version.
    pub in_new: bool,
    /// Whether it could hide a change and was not requested, so that `--fail-on` is met.
    pub fails_gate: bool,
}

/// The causes of an [`Omission`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OmissionKind {
    /// Files that may hold data were not read.
    UnreadFiles,
    /// A job has started to write the table, and has not committed.
    IncompleteWrite,
    /// A version does not have the table in a readable state.
    UnreadableTable,
    /// One version has no records, so its columns are not known.
    EmptyTable,
    /// `skip_bad_rows` skipped malformed rows.
    SkippedRows,
    /// The table is not among those selected.
    ExcludedTable,
}

impl Omission {
    /// An omission in a single lake, which counts as the new version.
    pub(crate) fn new(kind: OmissionKind, table: &str, description: &str) -> Self {
        let (table, description) = (table.to_owned(), mask_partition_values(description));
        let omission = Self { kind, table, description, in_old: false, in_new: true, fails_gate: false };
        Self { fails_gate: !omission.is_requested(), ..omission }
    }

    /// Returns whether the user asked for it, with `--tables` or `--skip-bad-rows`.
    pub fn is_requested(&self) -> bool {
        matches!(self.kind, OmissionKind::SkippedRows | OmissionKind::ExcludedTable)
    }

    /// JSON reports have no entry for such a table, so that a script sees only the tables that it selected.
    pub(crate) fn is_excluded_table(&self) -> bool {
        self.kind == OmissionKind::ExcludedTable
    }

    /// Returns the omissions of two versions, those that fail the gate first. One that both have is listed once.
    pub(crate) fn merge_versions([old, new]: [Vec<Self>; 2]) -> Vec<Self> {
        let old = old.into_iter().map(|omission| Self { in_old: true, in_new: false, ..omission });
        let mut merged = BTreeMap::<_, Self>::new();
        for omission in new.into_iter().chain(old) {
            let row_counts = (omission.kind == OmissionKind::SkippedRows).then(|| omission.description.clone());
            let key = (!omission.fails_gate, omission.kind, omission.table.clone(), row_counts);
            merged.entry(key).and_modify(|known| known.in_old |= omission.in_old).or_insert(omission);
        }
        merged.into_values().collect()
    }
}

impl Display for Omission {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let version = match (self.in_old, self.in_new) {
            (true, false) => " (old)",
            (false, true) => " (new)",
            _ => "",
        };
        f.write_str(&one_line(&format!("{}{version}: {}", self.table, self.description)))
    }
}

/// What the `passed_over` paths of a lake do not say about the parts of it that are in none of its tables.
#[derive(Clone, Debug, Default)]
pub(crate) struct Omissions {
    /// The relative path of each file that has malformed rows, with the number of rows skipped.
    pub skipped_rows: Vec<(String, usize)>,
    /// The `passed_over` files that hold no rows of a table, as their content or a commit log has shown.
    pub dataless_files: BTreeSet<String>,
    /// The tables that were removed from the lake.
    pub tables: Vec<Omission>,
}

impl Omissions {
    /// Returns whether the unread file at `path` may hold rows of a table.
    pub fn may_hold_data(&self, path: &str) -> bool {
        FileRole::from_path(path).may_hold_data() && !self.dataless_files.contains(path)
    }

    /// Returns one omission for each table and cause. `find_table` maps a path to its table.
    fn list<'a>(&'a self, passed_over: &'a [String], find_table: impl Fn(&'a str) -> &'a str) -> Vec<Omission> {
        let unread = passed_over.iter().filter(|path| self.may_hold_data(path));
        let unread = unread.into_group_map_by(|path| (find_table(path), explain_role(FileRole::from_path(path))));
        let unread = unread.into_iter().map(|((table, (kind, cause)), paths)| match kind {
            OmissionKind::UnreadableTable => Omission::new(kind, table, cause),
            _ => Omission::new(kind, table, &format!("{cause}: {}", name_files(paths[0], paths.len()))),
        });
        let skipped = self.skipped_rows.iter().into_group_map_by(|(path, _)| find_table(path));
        let skipped = skipped.into_iter().map(|(table, files)| {
            let rows = counted(files.iter().map(|(_, row_count)| row_count).sum(), "malformed row");
            let description = format!("skipped {rows} of {}", name_files(&files[0].0, files.len()));
            Omission::new(OmissionKind::SkippedRows, table, &description)
        });
        let omissions = unread.chain(skipped).chain(self.tables.iter().cloned());
        omissions
            .sorted_by(|a, b| (&a.table, a.kind, &a.description).cmp(&(&b.table, b.kind, &b.description)))
            .collect()
    }
}

fn explain_role(role: FileRole) -> (OmissionKind, &'static str) {
    match role {
        FileRole::Staged => (OmissionKind::IncompleteWrite, "a write is in progress or has failed"),
        FileRole::Placeholder => (OmissionKind::UnreadableTable, "could not be read when the version was committed"),
        FileRole::Underscored => (OmissionKind::UnreadFiles, "a name starts with an underscore"),
        FileRole::Unsupported => (OmissionKind::UnreadFiles, "unsupported format"),
        _ => (OmissionKind::UnreadFiles, "not recognised as a table"),
    }
}

fn name_files(first_path: &str, file_count: usize) -> String {
    match file_count {
        1 => first_path.to_owned(),
        _ => format!("{first_path} and {}", counted(file_count - 1, "more file")),
    }
}

/// Replaces the value in each `key=value/` of `text` by an ellipsis, as it is a cell value.
pub(crate) fn mask_partition_values(text: &str) -> String {
    let mut segments = text.split('/').map(str::to_owned).collect_vec();
    for segment in segments.iter_mut().rev().skip(1) {
        if let Some((key, _)) = segment.split_once('=') {
            *segment = format!("{key}=…");
        }
    }
    segments.join("/")
}

impl Listing {
    /// Returns the omissions that are known before any file is read.
    pub fn list_omissions(&self) -> Vec<Omission> {
        let find_table = |path| if self.is_one_table { stem(&self.name) } else { get_table_name(path) };
        self.omissions.list(&self.passed_over, find_table)
    }
}

impl Lake {
    /// Returns the files and rows that may hold data, but are in none of the tables.
    pub fn list_omissions(&self) -> Vec<Omission> {
        self.omissions.list(&self.passed_over, |path| self.find_table(path).unwrap_or_else(|| get_table_name(path)))
    }

    /// Returns the `passed_over` files that hold no data, such as documentation.
    pub(crate) fn list_dataless_files(&self) -> impl Iterator<Item = String> {
        let paths = self.passed_over.iter().filter(|path| !self.omissions.may_hold_data(path));
        paths.map(|path| mask_partition_values(path))
    }

    /// Reports the unread files of a lake that is opened for queries, whose results have no other place for them.
    ///
    /// A query on one table would give wrong rows without one of its parts, so that is an error.
    pub(super) fn report_unread_files(&self) -> Result<()> {
        let is_missing_part = |path: &&String| {
            matches!(FileRole::from_path(path), FileRole::Unsupported | FileRole::Unknown)
                && self.omissions.may_hold_data(path)
                && has_part_name(path)
        };
        if let Some(path) = self.passed_over.iter().filter(|_| self.is_one_table).find(is_missing_part) {
            let cause = "is a part of the table, but is not in a format that lakediff reads";
            return Err(input_error(&format!("{}/{path}", self.path.trim_end_matches('/')), cause));
        }
        for omission in self.list_omissions().iter().filter(|omission| omission.fails_gate) {
            log::warn!("{}: not read: {}", self.path, omission.description);
        }
        Ok(())
    }

    fn find_table(&self, path: &str) -> Option<&str> {
        let find_index = |name| self.tables.binary_search_by(|table| table.name.as_str().cmp(name)).ok();
        let index = if self.is_one_table { 0 } else { list_table_names(path).find_map(find_index)? };
        Some(&self.tables.get(index)?.name)
    }
}
