//! Learns the columns of each file, and assembles the tables.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Fields, Schema};
use datafusion::common::Result;
use datafusion::prelude::SessionContext;

use indexmap::IndexMap;
use log::warn;
use xxhash_rust::xxh3::xxh3_128;

use super::file::{DataFile, Format};
use super::inspect::{self, Answers, Columns, Question};
use super::layout::{self, Expect};
use super::listing::Listing;
use super::parquet::ParquetTable;
use super::provider::LakeTable;
use super::read::{Content, Reading};
use super::text::{Source, TextOptions, Values, merge_files};
use super::{FieldPath, Lake, Selection, Table, twins};
use crate::Options;
use crate::phrases::some_of;

pub(super) struct Surveyed<'a> {
    pub file: &'a DataFile,
    columns: &'a Columns,
}

impl Surveyed<'_> {
    pub fn columns(&self) -> Vec<&str> {
        match self.columns {
            Columns::Parquet(footer) => footer.fields.iter().map(|field| field.name().as_str()).collect(),
            Columns::Text(inspection) => inspection.census.names().collect(),
        }
    }
}

pub(super) async fn open(ctx: &SessionContext, path: &str, expect: Expect, options: &Options) -> Result<Lake> {
    let lake = open_listed(ctx, Listing::of(ctx, path).await?.select(&Selection::default())?, expect, options).await?;
    lake.report_unread_files().map(|()| lake)
}

pub(super) async fn open_listed(
    ctx: &SessionContext,
    listing: Listing,
    expect: Expect,
    options: &Options,
) -> Result<Lake> {
    let options = TextOptions::new(options)?;
    let columns = inspect::ask(ctx, listing.files.iter(), Question::Columns(options.clone())).await?;
    into_lake(listing, &columns, expect, &options)
}

/// Opens two versions, each with its own `options`. A file that both have, and read alike, is inspected once.
pub(super) async fn open_both(
    ctx: &SessionContext,
    [old, mut new]: [Listing; 2],
    [old_options, new_options]: &[Options; 2],
) -> Result<[Lake; 2]> {
    let options = TextOptions::new(old_options)?;
    twins::mark(ctx, &old.files, &mut new.files).await?;
    if options != TextOptions::new(new_options)? {
        // The same bytes give other rows with other options.
        for file in new.files.iter_mut().filter(|file| file.format != Format::Parquet) {
            file.identity = xxh3_128(&file.identity.to_le_bytes());
        }
        let old = open_listed(ctx, old, Expect::Lake, old_options).await?;
        return Ok([old, open_listed(ctx, new, Expect::Lake, new_options).await?]);
    }
    let columns = inspect::ask(ctx, old.files.iter().chain(&new.files), Question::Columns(options.clone())).await?;
    Ok([into_lake(old, &columns, Expect::Lake, &options)?, into_lake(new, &columns, Expect::Lake, &options)?])
}

fn into_lake(mut listing: Listing, columns: &Answers<Columns>, expect: Expect, options: &TextOptions) -> Result<Lake> {
    let (mut files, mut notes) = (Vec::new(), IndexMap::<_, Vec<_>>::new());
    for file in &listing.files {
        let columns = columns.of(file)?;
        if let Columns::Text(inspection) = columns {
            inspection.notes.iter().for_each(|note| notes.entry(note).or_default().push(&file.shown));
            if inspection.skipped_row_count > 0 {
                listing.omissions.skipped_rows.push((file.relative.clone(), inspection.skipped_row_count));
            }
        }
        files.push(Surveyed { file, columns });
    }
    for (note, paths) in notes {
        warn!("{}: {note}", some_of(paths.iter(), 2));
    }
    let is_one_table = listing.is_one_table || (expect == Expect::Table && layout::all_agree(&files));
    let groups = match is_one_table {
        true => [(layout::stem(&listing.name).to_owned(), files.iter().collect())].into(),
        false => layout::group(&files)?,
    };
    let tables = groups.into_iter().map(|(name, files)| assemble(name, &files, options).map(Arc::new));
    let tables = tables.collect::<Result<_>>()?;
    Ok(Lake {
        path: listing.path,
        tables,
        is_one_table,
        passed_over: listing.passed_over,
        omissions: listing.omissions,
    })
}

fn assemble(name: String, files: &[&Surveyed], options: &TextOptions) -> Result<Table> {
    let first = &files[0].file;
    if let Some(other) = files.iter().find(|other| other.file.format != first.format) {
        return Err(other.file.error(format!("is in one table with {}, but has another format", first.shown)));
    }
    let (fields, content) = match first.format {
        Format::Parquet => parquet_columns(files)?,
        _ => text_columns(files, options)?,
    };
    let mut partitions = IndexMap::<String, Values>::new();
    for (key, value) in files.iter().flat_map(|surveyed| surveyed.file.partition()) {
        let values = partitions.entry(key).or_insert_with(|| Values::new(Source::Folder));
        value.iter().for_each(|value| values.observe(value));
    }
    partitions.retain(|key, _| fields.find(key).is_none());
    partitions.iter_mut().for_each(|(key, values)| values.settle_partition(key, options));
    let partition_fields = partitions.iter().map(|(key, values)| Arc::new(Field::new(key, values.data_type(), true)));
    let schema = Arc::new(Schema::new(fields.iter().cloned().chain(partition_fields).collect::<Fields>()));
    let reading = Reading { schema, partition_columns: partitions.into_values().collect(), content };
    let files = files.iter().map(|surveyed| surveyed.file.clone()).collect();
    Ok(Table { name, provider: Arc::new(LakeTable::new(files, reading)) })
}

fn parquet_columns(files: &[&Surveyed]) -> Result<(Fields, Content)> {
    let footers = files.iter().filter_map(|Surveyed { file, columns }| match columns {
        Columns::Parquet(footer) => Some((*file, footer)),
        Columns::Text(_) => None,
    });
    let (fields, table) = ParquetTable::of_files(&footers.collect::<Vec<_>>())?;
    Ok((fields, Content::Parquet(Arc::new(table))))
}

fn text_columns(files: &[&Surveyed], options: &TextOptions) -> Result<(Fields, Content)> {
    let inspections = files.iter().filter_map(|Surveyed { file, columns }| match columns {
        Columns::Text(inspection) => Some((*file, inspection)),
        Columns::Parquet(_) => None,
    });
    let table = merge_files(&inspections.collect::<Vec<_>>(), options)?;
    Ok((table.fields(), Content::Text(Arc::new(table), options.clone())))
}

/// Logs the columns of `lake` whose types are in doubt.
pub(super) fn warn_of_doubts(lake: &Lake) {
    for (table, text) in lake.tables.iter().filter_map(|table| Some((table, table.text()?))) {
        let path_shown = &table.files()[0].shown;
        for (path, _) in FieldPath::leaves(&table.provider.schema()) {
            if let Some(doubt) = text.values_at(&path).and_then(Values::doubt) {
                warn!("{path_shown}: {} {doubt}", table.format_path_for_report(&path));
            }
        }
        if let Some(name) = text.other_fields() {
            warn!("{path_shown}: the fields that are rare, or whose names are data, are gathered in the map {name}");
        }
    }
}
