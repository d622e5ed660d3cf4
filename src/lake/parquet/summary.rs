//! The facts about a file's values on which the types of its table depend.

use std::collections::BTreeMap;

use datafusion::arrow::datatypes::{DataType, Schema, TimeUnit};
use datafusion::common::Result;
use datafusion::parquet::basic::Type;
use datafusion::parquet::column::reader::ColumnReaderImpl;
use datafusion::parquet::data_type::Int96Type;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData};
use datafusion::parquet::file::statistics::Statistics;
use serde::{Deserialize, Serialize};

use super::metadata::{fetch_pages, get_key_value};
use super::timestamps::{TimestampSummary, get_nanoseconds_per_unit, parse_int96};
use crate::lake::FieldPath;
use crate::lake::archive::{Body, Entry};
use crate::lake::pinned::Pinned;

/// The type of an INT96 column for which the writer has declared no other.
pub(super) const DEFAULT_INT96_TYPE: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
const BATCH_ROW_COUNT: usize = 8192;

/// Leaf columns are identified by their index. A store keeps this in the file's entry, so it is part of the format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ValueSummary {
    /// The leaves that have no value but null.
    pub(super) null_leaves: Vec<usize>,
    pub(super) timestamps: BTreeMap<usize, TimestampSummary>,
}

impl ValueSummary {
    pub(super) fn of_entry(entry: &Entry) -> Self {
        if let Body::Parquet { summary, .. } = &entry.body { summary.clone() } else { Self::default() }
    }

    /// Uses the statistics in `metadata`. INT96 has none, so such columns are decoded unless Spark wrote them.
    pub(super) async fn read(
        file: &Pinned,
        metadata: &ParquetMetaData,
        leaves: &[(FieldPath, DataType)],
    ) -> Result<Self> {
        if let Some((_, entry)) = file.archived() {
            return Ok(Self::of_entry(entry));
        }
        let (mut summary, columns) = (Self::default(), metadata.file_metadata().schema_descr().columns());
        for (leaf_index, (column, (_, data_type))) in columns.iter().zip(leaves).enumerate() {
            let chunks = metadata.row_groups().iter().map(|row_group| row_group.column(leaf_index));
            let chunks: Vec<_> = chunks.filter(|chunk| !is_all_null(chunk)).collect();
            if chunks.is_empty() {
                summary.null_leaves.push(leaf_index);
            }
            let DataType::Timestamp(unit, _) = *data_type else { continue };
            let mut timestamps = TimestampSummary::EMPTY;
            for chunk in chunks {
                timestamps = timestamps.merge(match column.physical_type() {
                    Type::INT96 if !is_from_spark(metadata.file_metadata()) => summarize_int96(file, chunk).await?,
                    _ => summarize_statistics(chunk, unit),
                });
            }
            summary.timestamps.insert(leaf_index, timestamps);
        }
        Ok(summary)
    }

    /// Returns the path and the type of each INT96 leaf whose values do not fit its type in `schema`.
    pub(super) fn find_int96_types(&self, metadata: &FileMetaData, schema: &Schema) -> Vec<(FieldPath, DataType)> {
        let columns = metadata.schema_descr().columns();
        let is_int96 = |index: usize| columns.get(index).is_some_and(|column| column.physical_type() == Type::INT96);
        let precise = self.timestamps.iter().filter(|(index, summary)| summary.has_nanoseconds && is_int96(**index));
        let leaves = std::cell::LazyCell::new(|| FieldPath::leaves(schema));
        let get_type = |(&index, summary): (&usize, &TimestampSummary)| {
            let (path, _) = leaves.get(index).filter(|(_, data_type)| *data_type == DEFAULT_INT96_TYPE)?;
            Some((path.clone(), summary.choose_type(None)))
        };
        precise.filter_map(get_type).collect()
    }
}

pub(super) fn is_all_null(chunk: &ColumnChunkMetaData) -> bool {
    let null_count = chunk.statistics().and_then(Statistics::null_count_opt);
    u64::try_from(chunk.num_values()) == Ok(null_count.unwrap_or(0))
}

/// Spark's timestamps have microseconds. Another writer may have copied its key-value metadata.
fn is_from_spark(metadata: &FileMetaData) -> bool {
    metadata.created_by().is_some_and(|writer| writer.starts_with("parquet-mr"))
        && get_key_value(metadata, "org.apache.spark.version").is_some()
}

fn summarize_statistics(chunk: &ColumnChunkMetaData, unit: TimeUnit) -> TimestampSummary {
    let summarize = |value: &i64| TimestampSummary::of_value(i128::from(*value) * get_nanoseconds_per_unit(unit));
    match chunk.statistics() {
        Some(Statistics::Int64(range)) if let Some((min, max)) = range.min_opt().zip(range.max_opt()) => {
            summarize(min).merge(summarize(max))
        }
        _ => TimestampSummary { fits_nanoseconds: unit == TimeUnit::Nanosecond, ..TimestampSummary::default() },
    }
}

async fn summarize_int96(file: &Pinned, chunk: &ColumnChunkMetaData) -> Result<TimestampSummary> {
    let pages = fetch_pages(file, chunk, chunk.compressed_size()).await?;
    let mut reader = ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), Box::new(pages));
    let mut summary = TimestampSummary::EMPTY;
    loop {
        let (mut definition_levels, mut repetition_levels, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let (_, _, level_count) = reader.read_records(
            BATCH_ROW_COUNT,
            Some(&mut definition_levels),
            Some(&mut repetition_levels),
            &mut values,
        )?;
        if level_count == 0 {
            return Ok(summary);
        }
        let nanoseconds = values.iter().filter_map(|value| value.data().as_array().copied()).map(parse_int96);
        summary = nanoseconds.map(TimestampSummary::of_value).fold(summary, TimestampSummary::merge);
    }
}
