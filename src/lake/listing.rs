//! Lists the files under a path, once.

mod detection;
mod local;
mod scan;
mod table_formats;
mod transactions;

use std::collections::{BTreeSet, HashSet};
use std::path::Path as LocalPath;

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use object_store::ObjectMeta;

use self::scan::list;
use super::archive::{Home, Reference};
use super::file::DataFile;
use super::layout::list_table_names;
use super::{Omission, OmissionKind, Omissions, Selection};
use crate::error::input_error;

const FORMATS: &str = "Parquet, CSV, TSV, JSON or JSON Lines";
const CONCURRENT_REQUESTS: usize = 16;

#[derive(Clone)]
pub(crate) struct Listing {
    /// As it was given.
    pub path: String,
    /// The last part of the path.
    pub name: String,
    /// Whether the path is a file, or a folder of parts.
    pub is_one_table: bool,
    /// In order of path.
    pub files: Vec<DataFile>,
    /// The files that are not read, in order of path.
    pub passed_over: Vec<String>,
    pub omissions: Omissions,
    /// The files that keep their tables from being read, each with the cause.
    pub refused: Vec<(String, String)>,
}

pub(super) struct Entry {
    /// Empty if the listed path is this file.
    pub relative: String,
    pub meta: Result<ObjectMeta, String>,
}

impl Listing {
    pub fn new(path: &str, files: Vec<DataFile>, is_one_table: bool) -> Self {
        let name = LocalPath::new(path).file_name().map_or(path.into(), |name| name.to_string_lossy()).into_owned();
        Self {
            path: path.to_owned(),
            name,
            is_one_table,
            files,
            passed_over: Vec::new(),
            omissions: Omissions::default(),
            refused: Vec::new(),
        }
    }

    /// Lists a file, a folder, a prefix, or a version of one of them.
    pub async fn of(ctx: &SessionContext, path: &str) -> Result<Self> {
        let Some(reference) = Reference::parse(path) else {
            return list(ctx, path).await;
        };
        let home = Home::of(ctx, reference.lake).await?;
        // A key in an object store may have such a name too.
        if path.contains("://")
            && home.archive.latest().await? == 0
            && let Ok(listing) = list(ctx, path).await
        {
            return Ok(listing);
        }
        reference.list(&home, path).await
    }

    /// Keeps the files of the wanted tables. It is an error if none could be read.
    pub fn select(mut self, selection: &Selection) -> Result<Self> {
        if let Some((file, cause)) = self.refused.iter().find(|(file, _)| self.is_one_table || selection.has_file(file))
        {
            return Err(input_error(&self.shown(file), cause));
        } else if self.files.is_empty() {
            return Err(input_error(&self.path, format!("holds no {FORMATS} file")));
        }
        if !self.is_one_table {
            self.exclude_unselected(selection);
        }
        Ok(self)
    }

    /// Removes the files that are not in `selection`, and records their tables as omissions.
    fn exclude_unselected(&mut self, selection: &Selection) {
        let files = self.files.extract_if(.., |file| !selection.has_file(&file.relative)).map(|file| file.relative);
        let unread = self.passed_over.extract_if(.., |path| !selection.has_file(path));
        let refused = self.refused.drain(..).map(|(path, _)| path);
        let paths = files.chain(unread.filter(|path| self.omissions.may_hold_data(path))).chain(refused).collect_vec();
        if paths.is_empty() {
            return;
        }
        let selected: HashSet<&str> = self.files.iter().flat_map(|file| list_table_names(&file.relative)).collect();
        let tables = paths.iter().filter_map(|path| list_table_names(path).find(|name| !selected.contains(name)));
        let to_omission = |table| Omission::new(OmissionKind::ExcludedTable, table, "not selected");
        self.omissions.tables.extend(tables.collect::<BTreeSet<_>>().into_iter().map(to_omission));
    }

    /// Returns whether the file at the relative `path` can belong to `table`.
    pub fn is_in_table(&self, path: &str, table: &str) -> bool {
        self.is_one_table || list_table_names(path).any(|name| name == table)
    }

    /// Moves the files of `table`, read or not, into a listing of their own.
    pub fn remove_table(&mut self, table: &str) -> Self {
        let (files, passed_over) = (std::mem::take(&mut self.files), std::mem::take(&mut self.passed_over));
        let mut removed = Self { name: self.name.clone(), ..Self::new(&self.path, Vec::new(), self.is_one_table) };
        (removed.files, self.files) = files.into_iter().partition(|file| self.is_in_table(&file.relative, table));
        (removed.passed_over, self.passed_over) =
            passed_over.into_iter().partition(|path| self.is_in_table(path, table));
        removed
    }

    pub fn contents(&self) -> impl Iterator<Item = (&str, u128)> {
        self.files.iter().map(|file| (file.relative.as_str(), file.identity))
    }

    /// The files that only one listing has, or that changed between the two.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let pairs = self.files.iter().merge_join_by(&other.files, |a, b| a.relative.cmp(&b.relative));
        let pairs = pairs.filter(|pair| pair.both().is_none_or(|(a, b)| a.stamp() != b.stamp()));
        pairs.map(|pair| pair.into_left().relative.clone()).collect()
    }

    pub fn shown(&self, relative: &str) -> String {
        format!("{}/{relative}", self.path.trim_end_matches('/'))
    }
}

/// Splits `path` into its directory, with the trailing slash, and its file name.
fn split_file_name(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |index| index + 1))
}
