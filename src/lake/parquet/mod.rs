//! Reads one Parquet file through DataFusion's own scan.

mod archived;
mod categories;
mod footer;
mod logical;
mod metadata;
mod pandas;
mod pruning;
mod raw;
mod schema_tree;
mod summary;
mod table;
mod thrift;
mod timestamps;

use std::collections::HashSet;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::parquet_config::DFTimeUnit;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::config::TableParquetOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSource;
use datafusion::execution::TaskContext;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::schema::types::SchemaDescriptor;
use datafusion::physical_expr::PhysicalExpr;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

pub(crate) use self::categories::write as write_categorical;
pub(super) use self::footer::Footer;
use self::logical::Meaning;
use self::metadata::{FileReader, fetch_metadata, get_arrow_schema, rebuild_metadata};
use self::pruning::select_prunable_conjuncts;
pub(crate) use self::raw::Shell;
pub(super) use self::raw::as_view;
use self::schema_tree::{declare_as_bytes, is_int96, is_interval, with_fields};
pub(crate) use self::summary::ValueSummary;
pub(super) use self::table::ParquetTable;
pub(super) use self::timestamps::convert_timestamps;
use super::pinned::Pinned;
use super::read::Batches;
use super::schema::{conform, find_field, without_encoding};
use crate::error::error_message;

/// Some columns of a piece of a file.
pub(super) struct Scan {
    pub file: Arc<Pinned>,
    /// The row groups that start here are read.
    pub bytes: Range<u64>,
    pub table: Arc<ParquetTable>,
    pub schema: SchemaRef,
    pub columns: Vec<usize>,
    /// It only serves to skip row groups and pages.
    pub predicate: Option<Arc<dyn PhysicalExpr>>,
    pub context: Arc<TaskContext>,
}

impl Scan {
    pub fn read(self) -> Batches {
        blamed(Arc::clone(&self.file), stream::once(self.open()).try_flatten().boxed())
    }

    async fn open(mut self) -> Result<Batches> {
        if let Some((archive, entry)) = self.file.archived() {
            return self.archived(archive, entry).await;
        }
        let metadata = fetch_metadata(&self.file, &self.context).await?;
        let (predicate, converted) = (self.predicate.take(), &self.table.converted);
        self.predicate = predicate.and_then(|predicate| select_prunable_conjuncts(&predicate, &metadata, converted));
        let mut fields = self.columns.iter().map(|&column| self.schema.field(column));
        match fields.any(|field| converted.contains(field.name()) || is_as_stored(field)) {
            true => self.start_with_conversions(metadata),
            false => self.start(metadata, Arc::clone(&self.schema), None),
        }
    }

    /// Reads the table's converted columns as the file stores them and converts them, and the others as usual.
    fn start_with_conversions(&self, metadata: Arc<ParquetMetaData>) -> Result<Batches> {
        let (stored, file_meanings) = (get_arrow_schema(&metadata)?, Meaning::of_columns(metadata.file_metadata()));
        let find_index = |column: usize| {
            find_field(stored.fields(), self.schema.fields(), self.schema.field(column).name()).map(|(index, _)| index)
        };
        let is_converted = |column: usize| self.table.converted.contains(self.schema.field(column).name());
        let file_indices = self.columns.iter().map(|&column| (column, find_index(column))).collect_vec();
        let converted_indices = file_indices.iter().map(|&(column, index)| index.filter(|_| is_converted(column)));
        let meanings = converted_indices.clone().map(|index| Some(file_meanings[index?].clone())).collect_vec();

        let (metadata, stored) =
            declare_columns_as_bytes(metadata, stored.clone(), &converted_indices.flatten().collect())?;
        let (mut decoded, mut requested) = (stored.fields().to_vec(), self.schema.fields().to_vec());
        for (column, index) in file_indices.iter().filter_map(|&(column, index)| Some((column, index?))) {
            let requested_type = requested[column].data_type();
            if is_converted(column) {
                requested[column] = Arc::clone(&decoded[index]);
            } else if is_as_stored(&requested[column])
                && without_encoding(requested_type) == without_encoding(decoded[index].data_type())
            {
                // Left to itself, DataFusion would decode the values and then cast them back.
                decoded[index] = Arc::new(Field::clone(&decoded[index]).with_data_type(requested_type.clone()));
            }
        }
        let batches = self.start(metadata, Arc::new(Schema::new(requested)), Some(Schema::new(decoded)))?;
        let schema = Arc::new(self.schema.project(&self.columns)?);
        Ok(batches.map(move |batch| convert_batch(&batch?, &meanings, &schema)).boxed())
    }

    fn start(&self, metadata: Arc<ParquetMetaData>, requested: SchemaRef, decoded: Option<Schema>) -> Result<Batches> {
        let Range { start, end } = self.bytes;
        let mut part = PartitionedFile::new_from_meta(self.file.meta()).with_range(start as i64, end as i64);
        if let Some(decoded) = decoded {
            part = part.with_arrow_schema(Arc::new(decoded));
        }
        let mut options = TableParquetOptions::default();
        options.global = self.context.session_config().options().execution.parquet.clone();
        options.global.coerce_int96 = Some(DFTimeUnit::Microsecond);
        let mut source = ParquetSource::new(requested)
            .with_table_parquet_options(options)
            .with_parquet_file_reader_factory(Arc::new(FileReader { file: Arc::clone(&self.file), metadata }));
        if let Some(predicate) = &self.predicate {
            source = source.with_predicate(Arc::clone(predicate));
        }
        let scan = FileScanConfigBuilder::new(self.file.file.store_url()?, Arc::new(source)).with_file(part);
        let scan = scan.with_projection_indices(Some(self.columns.clone()))?.build();
        Ok(scan.open(0, Arc::clone(&self.context))?.boxed())
    }
}

fn is_as_stored(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Dictionary(..) | DataType::Decimal64(..))
}

/// Returns `metadata` and its schema `stored`, with bytes for the intervals and INT96 leaves of the given columns.
fn declare_columns_as_bytes(
    metadata: Arc<ParquetMetaData>,
    stored: Schema,
    column_indices: &HashSet<usize>,
) -> Result<(Arc<ParquetMetaData>, Schema)> {
    let root = metadata.file_metadata().schema();
    let columns = root.get_fields().iter().enumerate().map(|(index, column)| match column_indices.contains(&index) {
        true => declare_as_bytes(column, |leaf| is_interval(leaf) || is_int96(leaf)),
        false => Ok(Arc::clone(column)),
    });
    let columns: Vec<_> = columns.try_collect()?;
    if columns == root.get_fields() {
        return Ok((metadata, stored));
    }
    let leaves = Arc::new(SchemaDescriptor::new(with_fields(root, columns)));
    let metadata = rebuild_metadata(&metadata, leaves, metadata.row_groups().to_vec());
    get_arrow_schema(&metadata).map(|stored| (metadata, stored))
}

/// Converts the columns of `batch` that have a meaning to their types in `schema`.
fn convert_batch(batch: &RecordBatch, meanings: &[Option<Meaning>], schema: &SchemaRef) -> Result<RecordBatch> {
    let columns =
        batch.columns().iter().zip(meanings).zip(schema.fields()).map(|((column, meaning), field)| match meaning {
            Some(meaning) => conform_to_field(meaning.restore(column), field),
            None => Ok(Arc::clone(column)),
        });
    Ok(RecordBatch::try_new(Arc::clone(schema), columns.try_collect()?)?)
}

/// Converts `column` to the type of `field`, and names the field in an error.
fn conform_to_field(column: Result<ArrayRef>, field: &Field) -> Result<ArrayRef> {
    let conformed = column.and_then(|column| conform(&column, field.data_type()));
    conformed.map_err(|error| exec_datafusion_err!("column {}: {}", field.name(), error_message(&error)))
}

fn blamed(file: Arc<Pinned>, batches: Batches) -> Batches {
    let blame = move |outcome| match outcome {
        Ok(Ok(batch)) => Ok(batch),
        Ok(Err(error @ DataFusionError::ResourcesExhausted(_))) => Err(error),
        failed => Err(file.file.error(cause(&file, failed))),
    };
    AssertUnwindSafe(batches).catch_unwind().map(blame).boxed()
}

/// Why reading failed. The decoder panics on some damage, which counts as an error too.
fn cause<T>(file: &Pinned, outcome: std::thread::Result<Result<T>>) -> String {
    match (file.failure(), outcome) {
        (Some(failure), _) => failure.to_owned(),
        (_, Ok(Err(error))) if file.archived().is_some() => error_message(&error),
        (_, Ok(Err(error))) => {
            format!("cannot be read as Parquet: {}", error_message(&error).replace("Parquet error: ", ""))
        }
        _ => "cannot be read as Parquet: the file is damaged".to_owned(),
    }
}
