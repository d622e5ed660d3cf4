//! Fetches a file's metadata, corrects what some writers get wrong in it, and gives it to DataFusion's scan.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::datatypes::{Schema, TimeUnit};
use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::datasource::physical_plan::parquet::{Int96Coercer, ParquetFileReaderFactory};
use datafusion::execution::TaskContext;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataBuilder, ParquetMetaDataReader,
    RowGroupMetaData,
};
use datafusion::parquet::file::serialized_reader::SerializedPageReader;
use datafusion::parquet::schema::types::{SchemaDescPtr, SchemaDescriptor};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::future::{self, BoxFuture};
use futures::{FutureExt, TryFutureExt};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use super::Shell;
use super::thrift::hide_invalid_fields;
use crate::lake::archive::{Body, Entry};
use crate::lake::pinned::Pinned;

/// Returns the metadata of `file`. That of a file in a store has no row groups.
pub(super) async fn fetch_metadata(file: &Pinned, context: &TaskContext) -> Result<Arc<ParquetMetaData>> {
    if let Some((archive, Entry { body: Body::Parquet { shell, .. }, .. })) = file.archived() {
        return Ok(Shell::load(archive, *shell).await?.metadata);
    }
    let (runtime, meta) = (context.runtime_env(), file.meta());
    let footer = DFParquetMetadata::new(file, &meta)
        .with_file_metadata_cache(Some(runtime.cache_manager.get_file_metadata_cache()))
        .with_metadata_size_hint(context.session_config().options().execution.parquet.metadata_size_hint);
    correct_metadata(match footer.fetch_metadata().await {
        Ok(metadata) => metadata,
        Err(error) if file.failure().is_some() => return Err(error),
        Err(error) => Arc::new(fetch_metadata_leniently(file).await.ok_or(error)?),
    })
}

/// Decodes the footer without its invalid optional fields, and without the page index.
async fn fetch_metadata_leniently(file: &Pinned) -> Option<ParquetMetaData> {
    // The file ends with the footer, its length in four bytes, and the magic number.
    let end = file.file.size.checked_sub(8)?;
    let tail = file.get_range(&Path::ROOT, end..file.file.size).await.ok()?;
    let length: [u8; 4] = tail.strip_suffix(b"PAR1")?.try_into().ok()?;
    let start = end.checked_sub(u64::from(u32::from_le_bytes(length)))?;
    let mut footer = file.get_range(&Path::ROOT, start..end).await.ok()?.to_vec();
    hide_invalid_fields(&mut footer)?;
    ParquetMetaDataReader::decode_metadata(&footer).ok()
}

/// Corrects two defects that other readers tolerate. Arrow's reader limits its batches to the footer's `num_rows`, so
/// it reads nothing if that is 0, and it takes a `dictionary_page_offset` of 0 for the start of the column chunk.
fn correct_metadata(metadata: Arc<ParquetMetaData>) -> Result<Arc<ParquetMetaData>> {
    let has_zero_offset = |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset() == Some(0);
    let (row_groups, file_metadata) = (metadata.row_groups(), metadata.file_metadata());
    if count_rows(row_groups) == file_metadata.num_rows()
        && !row_groups.iter().flat_map(RowGroupMetaData::columns).any(has_zero_offset)
    {
        return Ok(metadata);
    }
    let mut row_groups = row_groups.to_vec();
    for chunk in row_groups.iter_mut().flat_map(RowGroupMetaData::columns_mut).filter(|chunk| has_zero_offset(chunk)) {
        *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
    }
    Ok(rebuild_metadata(&metadata, file_metadata.schema_descr_ptr(), row_groups))
}

fn count_rows(row_groups: &[RowGroupMetaData]) -> i64 {
    row_groups.iter().map(RowGroupMetaData::num_rows).fold(0, i64::saturating_add)
}

/// Returns `metadata` with other `leaves` and `row_groups`.
pub(super) fn rebuild_metadata(
    metadata: &ParquetMetaData,
    leaves: SchemaDescPtr,
    row_groups: Vec<RowGroupMetaData>,
) -> Arc<ParquetMetaData> {
    let original = metadata.file_metadata();
    let file_metadata = FileMetaData::new(
        original.version(),
        count_rows(&row_groups),
        original.created_by().map(str::to_owned),
        original.key_value_metadata().cloned(),
        leaves,
        original.column_orders().cloned(),
    );
    let builder = ParquetMetaDataBuilder::new(file_metadata).set_page_index(metadata.page_index().cloned());
    Arc::new(builder.set_row_groups(row_groups).build())
}

/// Returns the value of `key` in the file's key-value metadata.
pub(super) fn get_key_value<'a>(metadata: &'a FileMetaData, key: &str) -> Option<&'a str> {
    metadata.key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref()
}

/// Returns the schema in which Arrow's reader decodes the file.
pub(super) fn get_arrow_schema(metadata: &ParquetMetaData) -> Result<Schema> {
    to_arrow_schema(metadata.file_metadata().schema_descr(), metadata.file_metadata().key_value_metadata())
}

/// INT96 is decoded in microseconds unless `pairs` has another type for it, as nanoseconds end in the year 2262.
pub(super) fn to_arrow_schema(leaves: &SchemaDescriptor, pairs: Option<&Vec<KeyValue>>) -> Result<Schema> {
    let schema = parquet_to_arrow_schema(leaves, pairs)?;
    Ok(Int96Coercer::new(leaves, &schema, &TimeUnit::Microsecond).coerce().unwrap_or(schema))
}

/// Returns a reader of the pages in the first `byte_count` bytes of `chunk`.
pub(super) async fn fetch_pages(
    file: &Pinned,
    chunk: &ColumnChunkMetaData,
    byte_count: i64,
) -> Result<SerializedPageReader<Bytes>> {
    let (start, _) = chunk.byte_range();
    let bytes = file.get_range(&Path::ROOT, start..start.saturating_add(byte_count as u64)).await?;
    let relocated = chunk.clone().into_builder().set_dictionary_page_offset(Some(0));
    let relocated = relocated.set_total_compressed_size(bytes.len() as i64).build()?;
    Ok(SerializedPageReader::new(Arc::new(bytes), &relocated, 0, None)?)
}

/// Reads `file` by `metadata`, and not by its own footer.
#[derive(Clone, Debug)]
pub(super) struct FileReader {
    pub file: Arc<Pinned>,
    pub metadata: Arc<ParquetMetaData>,
}

impl ParquetFileReaderFactory for FileReader {
    fn create_reader(
        &self,
        _partition_index: usize,
        _file: PartitionedFile,
        _metadata_size_hint: Option<usize>,
        _metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(self.clone()))
    }
}

impl AsyncFileReader for FileReader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(vec![range]).map_ok(|mut buffers| buffers.pop().unwrap_or_default()).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        let buffers = async move { self.file.get_ranges(&Path::ROOT, &ranges).await };
        buffers.map_err(|error| ParquetError::External(error.into())).boxed()
    }

    fn get_metadata(&mut self, _: Option<&ArrowReaderOptions>) -> BoxFuture<'_, ParquetResult<Arc<ParquetMetaData>>> {
        future::ok(Arc::clone(&self.metadata)).boxed()
    }
}
