//! Keeps a table that one version cannot give from hiding changes: it is left out of that comparison,
//! and is compared with its last readable state once it can be read again.

use std::collections::HashSet;

use datafusion::common::{DataFusionError, Result};
use datafusion::prelude::SessionContext;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::commit::table_of;
use crate::diff::Diff;
use crate::error::InputError;
use crate::lake::{Format, Lake, Listing, Omission, OmissionKind, is_prose};

/// A table whose Parquet parts can each be read, but have types that no one schema holds.
pub(super) struct SchemaConflict {
    pub table: String,
    /// The part that conflicts, and the types.
    pub description: String,
}

impl SchemaConflict {
    /// Returns the conflict if `error`, from opening `listing`, is one.
    ///
    /// All files are inspected before any table is assembled, so a damaged file would have been reported first.
    pub async fn from_error(ctx: &SessionContext, listing: &Listing, error: &DataFusionError) -> Option<Self> {
        let InputError { path, cause } = InputError::of(error)?;
        let file = listing.files.iter().find(|file| file.shown == *path)?;
        let table = table_of(listing, &file.relative);
        let mut parts = listing.files.iter().filter(|part| table_of(listing, &part.relative) == table);
        let is_readable = parts.all(|part| part.format == Format::Parquet)
            && Lake::of(ctx, Listing::new(&listing.path, vec![file.clone()], true)).await.is_ok();
        is_readable.then(|| Self { table: table.to_owned(), description: format!("{}: {cause}", file.relative) })
    }
}

/// Opens a version without the tables that have a [`SchemaConflict`], which become omissions.
pub(crate) async fn open_readable_tables(ctx: &SessionContext, mut listing: Listing) -> Result<Lake> {
    loop {
        // A table with no files cannot be assembled.
        listing.is_one_table &= !listing.files.is_empty();
        let error = match Lake::of(ctx, listing.clone()).await {
            Ok(lake) => return Ok(lake),
            Err(error) => error,
        };
        let SchemaConflict { table, description } =
            SchemaConflict::from_error(ctx, &listing, &error).await.ok_or(error)?;
        listing.remove_table(&table);
        listing.omissions.tables.push(Omission::new(OmissionKind::UnreadableTable, &table, &description));
    }
}

/// Opens two versions, without the tables that either of them has in a state that cannot be read.
pub(super) async fn open_comparable_tables(ctx: &SessionContext, listings: [Listing; 2]) -> Result<[Lake; 2]> {
    let has_files = listings.iter().all(|listing| !listing.files.is_empty());
    let opened = if has_files { Lake::of_both(ctx, listings.clone()).await.ok() } else { None };
    let [mut old, mut new] = match (opened, listings) {
        (Some(lakes), _) => lakes,
        (None, [old, new]) => [open_readable_tables(ctx, old).await?, open_readable_tables(ctx, new).await?],
    };
    remove_unreadable_tables(&mut old, &mut new);
    remove_unreadable_tables(&mut new, &mut old);
    Ok([old, new])
}

/// Removes from `lake` the tables that `other` lacks only because it cannot read them.
fn remove_unreadable_tables(lake: &mut Lake, other: &mut Lake) {
    let readable: HashSet<String> = other.tables.iter().map(|table| table.name.clone()).collect();
    let omissions = other.list_omissions();
    lake.tables.retain(|table| {
        let is_about_table = |omission: &&Omission| {
            let rest = table.name.strip_prefix(&omission.table);
            omission.fails_gate && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let omission = omissions.iter().find(is_about_table);
        if readable.contains(&table.name) {
            return true;
        } else if omission.is_some() {
            return false;
        }
        let is_dropped = other.check_readable(&table.name).is_ok();
        if !is_dropped {
            let description = "only files that cannot be read are left of it";
            other.omissions.tables.push(Omission::new(OmissionKind::UnreadableTable, &table.name, description));
        }
        is_dropped
    });
}

/// Returns `old` with the last readable state of each table that `diff` omitted because of the old version,
/// or `None` if there is no such table. `earlier_versions` gives the versions before `old`, the newest first.
pub(crate) async fn find_baseline<S: Stream<Item = Result<Listing>>>(
    ctx: &SessionContext,
    diff: &Diff,
    [old, new]: [&Listing; 2],
    earlier_versions: impl Fn() -> S,
) -> Result<Option<Listing>> {
    let has_files =
        |listing: &Listing, table| listing.files.iter().any(|file| listing.is_in_table(&file.relative, table));
    let recovered = diff.omissions.iter().filter(|omission| {
        let Omission { in_old, in_new, table, .. } = omission;
        *in_old && !omission.is_requested() && (!in_new || (has_files(new, table) && !has_files(old, table)))
    });
    let mut baseline = None;
    for omission in recovered.unique_by(|omission| &omission.table).collect_vec() {
        let versions = stream::iter([Ok(old.clone())]).chain(earlier_versions());
        let state = find_readable_state(ctx, &omission.table, versions).await?;
        if state.is_none() && omission.kind == OmissionKind::EmptyTable {
            continue;
        }
        let baseline = baseline.get_or_insert_with(|| old.clone());
        baseline.remove_table(&omission.table);
        match state {
            Some(state) => baseline.files.extend(state.files),
            // The files held data that no version could read, so what became of it is still not known.
            None if omission.kind == OmissionKind::UnreadFiles => baseline.omissions.tables.push(omission.clone()),
            None => {}
        }
        baseline.files.sort_by(|a, b| a.relative.cmp(&b.relative));
    }
    Ok(baseline)
}

/// Returns the files of `table` in the first of `versions` that shows its columns. It stops where the table is absent.
async fn find_readable_state(
    ctx: &SessionContext,
    table: &str,
    versions: impl Stream<Item = Result<Listing>>,
) -> Result<Option<Listing>> {
    let mut versions = std::pin::pin!(versions);
    while let Some(mut version) = versions.try_next().await? {
        let state = version.remove_table(table);
        if !state.files.is_empty() {
            let lake = open_readable_tables(ctx, state.clone()).await?;
            if lake.tables.iter().any(|table| !table.provider.schema().fields().is_empty()) {
                return Ok(Some(state));
            }
        } else if state.passed_over.iter().all(|path| is_prose(path)) {
            break;
        }
    }
    Ok(None)
}
