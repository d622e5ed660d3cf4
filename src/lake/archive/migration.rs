//! The differences between store formats 1 and 2, and the migration from one to the other.
//!
//! Format 1 named its files `*.parquet` and `*.json`, so a recursive glob over the lake matched them. Format 2 has the
//! same files without extensions. A read tries both names, so the store is whole after each step of a migration.

use std::collections::HashSet;

use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{Archive, CHECKOUT, FILES_AT_ONCE, Id, Kind, MARKER, Marker, Put, Version, seal};

/// The marker of format 1. In format 2 it holds only the format number, which makes older releases refuse the store.
pub(super) const FORMAT_FILE: &str = "store.json";
/// Replaces [`FORMAT_FILE`] inside a lake with `*.json` files. Older releases fail on the directory.
const NESTED_FORMAT_FILE: &str = "store.json/format";
const WATCH_DIRECTORY: &str = "watch";

/// Returns the name in format 2 of the file that is `name` in either format.
pub(super) fn to_current_name(name: &str) -> &str {
    name.strip_suffix(".json").or_else(|| name.strip_suffix(".parquet")).unwrap_or(name)
}

/// Returns the name in format 1 of the file that is `name` in format 2, if the file is renamed by a migration.
pub(super) fn to_format_1_name(name: &str) -> Option<String> {
    let is_id = |text: &str| Id::try_from(text.to_owned()).is_ok_and(|id| id.to_string() == text);
    let extension = match name.split_once('/') {
        None if name == CHECKOUT => "json",
        Some((directory, id)) if directory == Kind::Data.folder() && is_id(id) => "parquet",
        Some((directory, id)) if directory == Kind::Manifest.folder() && is_id(id) => "json",
        Some((Version::FOLDER, number)) if number.parse::<u64>().is_ok() => "json",
        Some((WATCH_DIRECTORY, path)) if !path.contains('.') => "json",
        _ => return None,
    };
    Some(format!("{name}.{extension}"))
}

fn is_format_1_name(name: &str) -> bool {
    to_format_1_name(to_current_name(name)).is_some_and(|format_1_name| format_1_name == name)
}

impl Archive {
    /// Brings the store to format 2, before a write. `lake_paths` are the files of the lake that is being written.
    pub async fn migrate(&self, lake_paths: &[&str]) -> Result<()> {
        let (latest, has_marker) = (self.latest().await?, self.get_file(MARKER).await?.is_some());
        if !has_marker && latest > 0 {
            self.write(MARKER, &Marker { latest }, Put::Create).await?;
        }
        // A store inside a lake has a hidden name.
        let is_hidden = self.address().split(['/', '\\']).any(|name| name.starts_with('.'));
        self.write_format_file(is_hidden && lake_paths.iter().any(|path| path.ends_with(".json"))).await?;

        // A writer may lack the permission to delete objects, and the store is whole under either name.
        if (!has_marker || self.list_files(Version::FOLDER).await?.iter().any(|name| is_format_1_name(name)))
            && let Err(error) = self.migrate_files().await
        {
            Self::warn(&error, "some files keep their names of store format 1, which other readers' globs match");
        }
        Ok(())
    }

    async fn migrate_files(&self) -> Result<()> {
        if let Some(name) = to_format_1_name(CHECKOUT)
            && self.get_file(&name).await?.is_some()
        {
            self.migrate_file(&name, self.get_file(CHECKOUT).await?.is_some()).await?;
        }
        // The versions are last, so that one of them has its old name for as long as any other file has.
        for directory in [Kind::Data.folder(), Kind::Manifest.folder(), WATCH_DIRECTORY, Version::FOLDER] {
            let names: HashSet<String> = self.list_files(directory).await?.into_iter().collect();
            let old_names = names.iter().filter(|name| is_format_1_name(name));
            let renames = old_names.map(|name| self.migrate_file(name, names.contains(to_current_name(name))));
            stream::iter(renames.collect_vec()).buffer_unordered(FILES_AT_ONCE).try_collect::<()>().await?;
        }
        Ok(())
    }

    /// `is_in_json_lake` moves the file out of reach of `**/*.json`, for good.
    async fn write_format_file(&self, is_in_json_lake: bool) -> Result<()> {
        let (current, expected) = (self.get_file(FORMAT_FILE).await?, seal::close(&())?);
        if current.is_none() && self.get_file(NESTED_FORMAT_FILE).await?.is_some() {
            return Ok(());
        }
        if is_in_json_lake {
            if current.is_some() {
                self.remove_file(FORMAT_FILE).await?;
            }
            self.put_file(NESTED_FORMAT_FILE, expected.into(), Put::Replace).await?;
        } else if current.is_none_or(|current| current != expected) {
            self.put_file(FORMAT_FILE, expected.into(), Put::Replace).await?;
        }
        Ok(())
    }

    /// `has_new_name` is true if a file was written in format 2 since, or if a copy was interrupted before its delete.
    async fn migrate_file(&self, old_name: &str, has_new_name: bool) -> Result<()> {
        let new_name = to_current_name(old_name);
        if !has_new_name {
            return self.rename_file(old_name, new_name).await;
        }
        if old_name.starts_with(Version::FOLDER)
            && let Some(old) = self.get_file(old_name).await?
            && Some(old) != self.get_file(new_name).await?
        {
            let cause = format!("was committed by an older lakediff, and conflicts with {new_name}, which is used");
            return Err(self.file_error(old_name, cause));
        }
        self.remove_file(old_name).await
    }

    /// Checks the checksum of [`FORMAT_FILE`], if there is one.
    pub async fn verify_format_file(&self) -> Result<()> {
        let opened = self.get_file(FORMAT_FILE).await?.map(|bytes| seal::open::<serde::de::IgnoredAny>(&bytes));
        opened.transpose().map(drop).map_err(|cause| self.file_error(FORMAT_FILE, cause))
    }
}
