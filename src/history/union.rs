//! Decides what a checkout of one version or of several writes.
//!
//! A union has each row as often as the version that has it most often. The rows of the first version come first.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::BooleanBufferBuilder;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{Fields, Schema};
use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use hashbrown::HashMap;
use itertools::Itertools;

use super::checkout::Source;
use super::convert::{Converted, TableFormat};
use crate::error::input_error;
use crate::lake::archive::Body;
use crate::lake::{DataFile, Format, Lake, Listing, Table, merge, stem};
use crate::planner::row_fingerprints;
use crate::tasks::memory_limit;

/// What a row takes in the table of counts, which may be half empty.
const ROW_BYTES: usize = 64;

/// A table, after the name of the version that has it.
type Version = (String, Arc<Table>);

/// The files to write, by their paths.
pub(super) async fn sources(
    ctx: &SessionContext,
    listings: Vec<Listing>,
    format: Option<TableFormat>,
) -> Result<Vec<(String, Source)>> {
    let as_they_were =
        |files: &[DataFile]| files.iter().map(|file| (file.relative.clone(), Source::File(file.clone()))).collect_vec();
    if let ([only], None) = (listings.as_slice(), format) {
        return Ok(as_they_were(&only.files));
    }
    let is_one_table = listings.iter().all(|listing| listing.is_one_table);
    let mut tables = BTreeMap::<String, Vec<Version>>::new();
    for listing in listings {
        let lake = Lake::of(ctx, listing).await?;
        for table in lake.tables {
            tables.entry(table.name.clone()).or_default().push((lake.path.clone(), table));
        }
    }
    let mut sources = Vec::new();
    for (name, versions) in tables {
        let versions = versions.into_iter().unique_by(|(_, table)| table.fingerprint()).collect_vec();
        let (files, first) = (versions[0].1.files(), &versions[0].1.files()[0]);
        let own = get_table_format(first);
        let format = format.unwrap_or(own);
        if versions.len() == 1 && format == own {
            sources.extend(as_they_were(files));
            continue;
        }
        let separator = match first.archived.as_ref().map(|archived| &archived.entry.body) {
            Some(Body::Text { separator }) if format == own => separator.bytes().next(),
            _ => None,
        };
        // Parts stay parts, or else the folder would no longer be one table.
        let name_of_file = if is_one_table && stem(&first.relative) != name { "part-0" } else { &name };
        let path =
            if separator == Some(b'\t') { format!("{name_of_file}.tsv") } else { format!("{name_of_file}.{format}") };
        let versions = typed_alike(ctx, &name, versions.clone()).await?;
        let table = Converted {
            schema: Arc::new(Schema::new(common_fields(&name, &versions)?)),
            versions: versions.into_iter().map(|(_, table)| table).collect(),
            format,
            separator: separator.unwrap_or(b','),
        };
        table.check()?;
        sources.push((path, Source::Table(table)));
    }
    Ok(sources)
}

/// The name of a JSON file says whether it holds an array or lines. Without an extension it is taken to hold lines.
fn get_table_format(file: &DataFile) -> TableFormat {
    match file.format {
        Format::Parquet => TableFormat::Parquet,
        Format::Csv => TableFormat::Csv,
        Format::Json if TableFormat::of(&file.relative) == TableFormat::Json => TableFormat::Json,
        Format::Json => TableFormat::JsonLines,
    }
}

/// The types of a CSV file are guessed from its values, so its versions must be guessed at together.
async fn typed_alike(ctx: &SessionContext, name: &str, versions: Vec<Version>) -> Result<Vec<Version>> {
    let files = versions.iter().flat_map(|(_, table)| table.files()).cloned().collect_vec();
    let names = versions.iter().map(|(_, table)| {
        table.provider.schema().fields().iter().map(|field| field.name().clone()).sorted().collect_vec()
    });
    if versions.len() == 1 || files.iter().any(|file| file.format != Format::Csv) || !names.into_iter().all_equal() {
        return Ok(versions);
    }
    let whole = Lake::of(ctx, Listing::new(name, files, true)).await?;
    let retyped = |(lake, table): Version| (lake, table.typed_as(&whole.tables[0]).map_or(table, Arc::new));
    Ok(versions.into_iter().map(retyped).collect())
}

fn common_fields(name: &str, versions: &[Version]) -> Result<Fields> {
    let (first, mut fields) = (&versions[0].0, versions[0].1.provider.schema().fields().clone());
    for (other, table) in &versions[1..] {
        let more = table.provider.schema().fields().clone();
        let failure = |cause| input_error(name, format!("its columns in {first} and {other} do not agree: {cause}"));
        let lacks = |own: &Fields, all: &Fields| all.iter().find(|field| own.find(field.name()).is_none()).cloned();
        if let Some(field) = lacks(&fields, &more).or(lacks(&more, &fields)) {
            return Err(failure(format!("only one has {}", field.name())));
        }
        fields = merge(&fields, &more).map_err(|cause| failure(cause.replace("the table's earlier files", first)))?;
    }
    Ok(fields)
}

/// For each version, the rows that those before it lack. `None` stands for all.
///
/// Where the counts would not fit in memory, each pass counts one share of the rows.
pub(super) async fn new_rows(ctx: &SessionContext, table: &Converted) -> Result<Vec<Option<BooleanBuffer>>> {
    if table.versions.len() == 1 {
        return Ok(vec![None]);
    }
    let files = table.versions.iter().flat_map(|version| version.files()).filter_map(|file| file.archived.as_ref());
    let rows: usize = files.flat_map(|archived| &archived.entry.segments).map(|segment| segment.rows).sum();
    let passes = (rows * ROW_BYTES).div_ceil(memory_limit(ctx)).max(1) as u64;
    let mut are_new = table.versions.iter().map(|_| BooleanBufferBuilder::new(0)).collect_vec();
    for pass in 0..passes {
        // How many copies the union has so far, and how many of them this version has yet to match.
        let mut counts = HashMap::<[u64; 2], [u32; 2]>::new();
        for (version, is_new) in are_new.iter_mut().enumerate() {
            counts.values_mut().for_each(|[all, unmatched]| *unmatched = *all);
            let (mut batches, mut start) = (table.rows(ctx, version).await?, 0);
            while let Some(batch) = batches.try_next().await? {
                is_new.resize(is_new.len().max(start + batch.num_rows()));
                for (row, print) in row_fingerprints(&batch)?.enumerate().filter(|(_, print)| print[0] % passes == pass)
                {
                    match counts.entry(print).or_default() {
                        [all, 0] => {
                            *all += 1;
                            is_new.set_bit(start + row, true);
                        }
                        [_, unmatched] => *unmatched -= 1,
                    }
                }
                start += batch.num_rows();
            }
        }
    }
    Ok(are_new.iter_mut().map(|is_new| Some(is_new.finish())).collect())
}
