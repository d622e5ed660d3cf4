//! Merges the inspections of the files of one text table.

use std::collections::{BTreeMap, HashSet};

use datafusion::common::Result;
use itertools::Itertools;
use log::warn;

use super::{Census, Inspection, TextOptions, TextTable};
use crate::lake::file::{DataFile, Format};

pub(in crate::lake) const MISSING_HEADER: &str = "cannot tell whether line 1 is the header, as the table's other files \
    or its other version disagree; pass --header true or --header false";

/// `files` must not be empty.
pub(in crate::lake) fn merge_files(files: &[(&DataFile, &Inspection)], options: &TextOptions) -> Result<TextTable> {
    let (first_file, mut census) = (files[0].0, Census::default());
    for (file, inspection) in files {
        census.merge(&inspection.census).map_err(|cause| file.error(cause))?;
    }
    let mut aliases = BTreeMap::new();
    if first_file.format == Format::Csv {
        if census.names().next().is_none() {
            return Err(first_file.error("the file is empty: it has no header"));
        }
        check_headers(files)?;
        aliases = find_aliases(&census, files);
        census.merge_aliases(&aliases);
    }
    for (alias, name) in &aliases {
        warn!("{}: the table's files spell one heading as {name} and {alias}, read as {name}", first_file.shown);
    }
    Ok(TextTable {
        aliases,
        quotings: files.iter().filter_map(|(file, inspection)| Some((file.identity, inspection.quoting?))).collect(),
        first_rows: files.iter().find_map(|(_, inspection)| inspection.first_rows.clone()),
        ..census.into_table(options)
    })
}

/// Refuses CSV parts of which only some have a header, or whose assumed headers have no heading in common.
fn check_headers(files: &[(&DataFile, &Inspection)]) -> Result<()> {
    let filled = files.iter().filter(|(_, inspection)| inspection.census.names().next().is_some());
    let parts = filled.filter_map(|(file, inspection)| Some((file, inspection, inspection.first_rows.as_ref()?)));
    for ((_, previous, previous_rows), (file, inspection, rows)) in parts.tuple_windows() {
        let has_common_heading = || {
            let names: HashSet<_> = previous.census.names().map(str::to_lowercase).collect();
            inspection.census.names().any(|name| names.contains(&name.to_lowercase()))
        };
        if rows.is_headerless() != previous_rows.is_headerless()
            || (rows.is_header_assumed() && previous_rows.is_header_assumed() && !has_common_heading())
        {
            return Err(file.error(MISSING_HEADER));
        }
    }
    Ok(())
}

/// Maps each heading to an earlier one that differs only in letter case, unless one file has both.
fn find_aliases(census: &Census, files: &[(&DataFile, &Inspection)]) -> BTreeMap<String, String> {
    let groups = census.names().into_group_map_by(|name| name.to_lowercase()).into_values();
    let is_one_column = |group: &Vec<&str>| {
        files.iter().all(|(_, inspection)| inspection.census.names().filter(|name| group.contains(name)).count() < 2)
    };
    let groups = groups.filter(|group| group.len() > 1 && is_one_column(group));
    groups.flat_map(|group| group[1..].iter().map(|&alias| (alias.into(), group[0].into())).collect_vec()).collect()
}
