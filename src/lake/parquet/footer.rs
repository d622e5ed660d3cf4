//! Learns the columns of one Parquet file from its footer.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;

use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::parquet::basic::Type;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData};
use datafusion::parquet::file::statistics::Statistics;
use futures::FutureExt;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::cause;
use super::logical::Meaning;
use super::metadata::{fetch_metadata, get_arrow_schema};
use super::pandas::is_row_number_index;
use super::summary::{ValueSummary, is_all_null};
use super::timestamps::TimestampSummary;
use crate::error::error_message;
use crate::lake::archive::{Body, Entry};
use crate::lake::pinned::Pinned;
use crate::lake::{FieldPath, limits, schema};

/// With no more than this for each value, a column has at most about 4,000 different ones.
const MAX_CODED_BITS: i64 = 13;

#[derive(Serialize, Deserialize)]
pub(in crate::lake) struct Footer {
    /// In the types in which they are read.
    pub fields: Fields,
    /// The columns that are not stored as codes into a small dictionary.
    pub(super) plain: HashSet<String>,
    /// The columns that are not stored as 64-bit integers.
    pub(super) not_int64: HashSet<String>,
    /// The columns that Arrow's reader cannot decode in the type of their field.
    pub(super) converted: Vec<String>,
    /// The integers that may have values which no float has.
    pub(super) long_integers: Vec<FieldPath>,
    /// The leaves that have no value but null.
    pub(super) null_leaves: HashSet<FieldPath>,
    pub(super) timestamps: Vec<(FieldPath, TimestampSummary)>,
}

impl Footer {
    pub async fn read(file: &Pinned, context: &TaskContext) -> Result<Self, String> {
        let read = async {
            let metadata = fetch_metadata(file, context).await?;
            let stored = get_arrow_schema(&metadata)?;
            let paths = FieldPath::leaves(&stored);
            let summary = ValueSummary::read(file, &metadata, &paths).await?;
            Ok::<_, DataFusionError>((metadata, stored, paths, summary))
        };
        let (metadata, stored, paths, summary) = match AssertUnwindSafe(read).catch_unwind().await {
            Ok(Ok(footer)) => footer,
            failed => return Err(cause(file, failed)),
        };
        if let Some(name) = stored.fields().iter().map(|field| field.name()).duplicates().next() {
            return Err(format!("has two columns called {name}"));
        }
        if paths.len() > limits::COLUMNS {
            return Err(limits::too_wide());
        }
        if paths.iter().any(|(path, _)| path.steps.len() > limits::DEPTH) {
            return Err(limits::too_deep());
        }

        let (file_metadata, mut fields, mut converted) = (metadata.file_metadata(), Vec::new(), Vec::new());
        let columns = describe_columns(file_metadata, &stored, &summary).map_err(|error| error_message(&error))?;
        let is_only_column = columns.len() == 1;
        for (field, column) in stored.fields().iter().zip(columns) {
            if is_only_column || !is_row_number_index(field, file_metadata) {
                converted.extend(column.is_converted.then(|| field.name().clone()));
                fields.push(Field::new(field.name(), column.data_type, true));
            }
        }
        let plain = match file.archived() {
            Some((_, Entry { body: Body::Parquet { plain, .. }, .. })) => plain.iter().cloned().collect(),
            _ => plain_columns(&metadata).collect(),
        };
        let get_path = |leaf_index: usize| paths.get(leaf_index).map(|(path, _)| path.clone());
        let null_leaves = summary.null_leaves.into_iter().filter_map(get_path).collect();
        let timestamps =
            summary.timestamps.into_iter().filter_map(|(index, summary)| Some((get_path(index)?, summary)));
        let timestamps = timestamps.collect();
        let (leaves, mut not_int64, mut long_integers) = (file_metadata.schema_descr(), HashSet::new(), Vec::new());
        for (leaf, (path, data_type)) in (0..leaves.num_columns()).zip(paths) {
            let mut chunks = metadata.row_groups().iter().map(|group| group.column(leaf));
            not_int64.extend((leaves.column(leaf).physical_type() != Type::INT64).then(|| path.column.clone()));
            if matches!(data_type, DataType::Int64 | DataType::UInt64) && !chunks.all(fits_floats) {
                long_integers.push(path);
            }
        }
        Ok(Self { fields: fields.into(), plain, not_int64, converted, long_integers, null_leaves, timestamps })
    }
}

/// How one column of a file is read, before it is merged with those of other files.
#[derive(Clone)]
pub(super) struct ColumnDescription {
    pub data_type: DataType,
    pub meaning: Meaning,
    /// Whether Arrow's reader cannot decode the column as `data_type`.
    pub is_converted: bool,
}

/// Describes each column of `stored`, the schema in which Arrow's reader decodes the file.
pub(super) fn describe_columns(
    metadata: &FileMetaData,
    stored: &Schema,
    summary: &ValueSummary,
) -> Result<Vec<ColumnDescription>> {
    let int96_types = summary.find_int96_types(metadata, stored).into_iter().collect::<HashMap<_, _>>();
    let describe = |(field, meaning): (&Field, Meaning)| {
        let has_precise_int96 = int96_types.keys().any(|path| path.column == *field.name());
        let mut data_type = match schema::without_encoding(field.data_type()) {
            _ if meaning.needs_restoring() => meaning.restored_type(field.data_type())?,
            DataType::Utf8 => DataType::Utf8View,
            other => other,
        };
        if has_precise_int96 {
            let path = FieldPath::of_column(field.name());
            data_type = schema::replace_leaf_types(&path, &data_type, &mut |path, _| int96_types.get(path).cloned())?;
        }
        Ok(ColumnDescription { data_type, is_converted: has_precise_int96 || meaning.needs_restoring(), meaning })
    };
    stored.fields().iter().map(AsRef::as_ref).zip(Meaning::of_columns(metadata)).map(describe).collect()
}

/// A column stands once for each of its leaves that is not coded.
pub(super) fn plain_columns(metadata: &ParquetMetaData) -> impl Iterator<Item = String> {
    let leaves = metadata.file_metadata().schema_descr();
    let is_plain = |&leaf: &usize| !is_coded(metadata.row_groups().iter().map(|group| group.column(leaf)));
    (0..leaves.num_columns()).filter(is_plain).map(|leaf| leaves.get_column_root(leaf).name().to_owned())
}

fn is_coded<'a>(chunks: impl Iterator<Item = &'a ColumnChunkMetaData> + Clone) -> bool {
    let excess_bits = |chunk: &ColumnChunkMetaData| {
        8 * i128::from(chunk.uncompressed_size()) - i128::from(MAX_CODED_BITS) * i128::from(chunk.num_values())
    };
    chunks.clone().all(|chunk| chunk.dictionary_page_offset().is_some()) && chunks.map(excess_bits).sum::<i128>() <= 0
}

fn fits_floats(chunk: &ColumnChunkMetaData) -> bool {
    let Some(Statistics::Int64(range)) = chunk.statistics() else {
        return false;
    };
    let fits = |end: Option<&i64>| end.is_some_and(|end| end.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS);
    (fits(range.min_opt()) && fits(range.max_opt())) || is_all_null(chunk)
}
