//! Decides which files make which table.

mod part_names;

use std::collections::{BTreeMap, HashSet};

use datafusion::common::Result;
use itertools::Itertools;

use self::part_names::parse_part_prefix;
use super::file::{Compression, DataFile, FileName, FileRole, Format, is_underscored};
use super::survey::Surveyed;

/// What the caller takes the path for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expect {
    Lake,
    Table,
}

/// Each table's files, by its name.
pub(super) type Tables<'a> = BTreeMap<String, Vec<&'a Surveyed<'a>>>;

/// A file, and its path from the folder that is being looked at.
type Located<'a> = (&'a str, &'a Surveyed<'a>);

pub(super) fn are_all_parts(files: &[DataFile]) -> bool {
    are_parts_of_one_table(files.iter().map(|file| file.relative.as_str()))
}

/// Returns whether all `paths` are parts, and those in the directory itself have at most one prefix.
fn are_parts_of_one_table<'a>(paths: impl Iterator<Item = &'a str> + Clone) -> bool {
    paths.clone().all(is_part) && paths.filter(|path| !path.contains('/')).filter_map(get_part_prefix).all_equal()
}

pub(super) fn all_agree(files: &[Surveyed]) -> bool {
    columns_mostly_agree(&from_root(files))
}

pub(super) fn group<'a>(files: &'a [Surveyed]) -> Result<Tables<'a>> {
    let mut tables = Tables::new();
    add_children("", &from_root(files), &mut tables)?;
    Ok(tables)
}

/// The name of the table in a file or folder. Spark calls a folder of parts `orders.parquet`.
pub(crate) fn stem(name: &str) -> &str {
    if let Some(parsed) = FileName::parse(name) {
        return parsed.stem;
    }
    let (name, _) = Compression::split_extension(name);
    match name.rsplit_once('.') {
        Some((stem, extension)) if ["txt", "dat"].iter().any(|known| known.eq_ignore_ascii_case(extension)) => stem,
        _ => name,
    }
}

/// Returns the name of each table to which the file at `path` can belong: its directories, and then the file itself.
///
/// Which of them is the table is not known until the files are read.
pub(crate) fn list_table_names(path: &str) -> impl Iterator<Item = &str> {
    let directories = path.match_indices('/').map(|(index, _)| stem(&path[..index]));
    directories.chain(std::iter::once_with(move || {
        let has_other_extension =
            matches!(FileRole::from_path(path), FileRole::Unsupported | FileRole::Temporary | FileRole::Document);
        let stripped = path.rsplit_once('.').filter(|(_, extension)| has_other_extension && !extension.contains('/'));
        let path = stripped.map_or(path, |(rest, _)| rest);
        let name_start = path.rfind('/').map_or(0, |index| index + 1);
        get_part_prefix(&path[name_start..]).map_or(stem(path), |prefix| &path[..name_start + prefix.len()])
    }))
}

/// Returns the likeliest table of the file at `path`: the innermost that is not a partition, a part or a marker.
pub(crate) fn get_table_name(path: &str) -> &str {
    let is_table =
        |segment: &str| !(segment.is_empty() || segment.contains('=') || is_underscored(segment) || is_part(segment));
    let depth = path.split('/').skip(1).take_while(|segment| is_table(segment)).count();
    list_table_names(path).nth(depth).unwrap_or(path)
}

fn from_root<'a>(files: &'a [Surveyed]) -> Vec<Located<'a>> {
    files.iter().map(|surveyed| (surveyed.file.relative.as_str(), surveyed)).collect()
}

fn add_children<'a>(prefix: &str, files: &[Located<'a>], tables: &mut Tables<'a>) -> Result<()> {
    let mut children = BTreeMap::<&str, Vec<Located>>::new();
    for &(path, file) in files {
        let shard = || get_part_prefix(path).map(|prefix| (prefix, path));
        let (child, rest) = path.split_once('/').or_else(shard).unwrap_or((path, ""));
        children.entry(child).or_default().push((rest, file));
    }
    for (child, files) in children {
        let are_parts = are_parts_of_one_table(files.iter().map(|(path, _)| *path));
        if !are_parts && (!columns_mostly_agree(&files) || is_undecided(&files)) {
            add_children(&format!("{prefix}{child}/"), &files, tables)?;
            continue;
        }
        let name = format!("{prefix}{}", stem(child));
        if let Some(rival) = tables.get(&name) {
            let cause = format!("this and {} would both be the table {name}", rival[0].file.shown);
            return Err(files[0].1.file.error(cause));
        }
        tables.insert(name, files.into_iter().map(|(_, file)| file).collect());
    }
    Ok(())
}

/// Returns whether the first segment of `path` is a partition directory, or has a generated name.
pub(crate) fn is_part(path: &str) -> bool {
    match path.split_once('/') {
        Some((directory, _)) => directory.contains('=') || parse_part_prefix(directory) == Some(""),
        None => parse_part_prefix(stem(path)).is_some(),
    }
}

/// Returns whether the file at `path` is in a partition directory or has a generated name, with any extension.
pub(super) fn has_part_name(path: &str) -> bool {
    let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
    directory.contains('=') || is_part(name) || name.rsplit_once('.').is_some_and(|(stem, _)| is_part(stem))
}

/// Returns `orders` for `orders-000000000007.csv`, and `None` unless `file_name` is a part with a prefix.
fn get_part_prefix(file_name: &str) -> Option<&str> {
    parse_part_prefix(stem(file_name)).filter(|prefix| !prefix.is_empty())
}

/// Beside one other file, an empty CSV file may be a table that failed to load, and not a part that has no rows.
fn is_undecided(files: &[Located]) -> bool {
    let (empty, filled): (Vec<&Located>, Vec<_>) =
        files.iter().partition(|(_, own)| own.file.format == Format::Csv && own.columns().is_empty());
    let letters = |path: &str| path.replace(|c: char| c.is_ascii_digit(), "");
    matches!(filled[..], [(only, _)] if empty.iter().any(|(path, _)| letters(path) != letters(only)))
}

/// Whether more than half of each file's columns, and of the first file's, are in both.
fn columns_mostly_agree(files: &[Located]) -> bool {
    let mut columns = files.iter().map(|(_, file)| file.columns()).filter(|names| !names.is_empty());
    let first: HashSet<&str> = columns.next().unwrap_or_default().into_iter().collect();
    columns.all(|names| 2 * names.iter().filter(|name| first.contains(*name)).count() > names.len().max(first.len()))
}
