//! A Parquet file's values with nothing interpreted, so that the file can be written again with the same types.

use std::fs::File;
use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::parquet::DecodeResult;
use datafusion::parquet::arrow::ArrowSchemaConverter;
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use datafusion::parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory};
use datafusion::parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use datafusion::parquet::basic::{Compression, Encoding};
use datafusion::parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataReader,
};
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, TypePtr};
use futures::{FutureExt, StreamExt, stream};
use itertools::Itertools;
use object_store::ObjectStore;
use object_store::path::Path;

use super::categories::{self, Categories};
use super::metadata::{fetch_metadata, get_arrow_schema, get_key_value, to_arrow_schema};
use super::schema_tree::{
    copy_group_annotations, copy_leaf_type, declare_as_bytes, is_int96, is_interval, map_leaves,
    remove_unknown_annotations,
};
use super::summary::DEFAULT_INT96_TYPE;
use super::{ValueSummary, blamed, cause, footer};
use crate::lake::FieldPath;
use crate::lake::archive::{Archive, Id, Kind};
use crate::lake::pinned::Pinned;
use crate::lake::read::Batches;

const BATCH_BYTES: usize = 2 << 20;
const BATCH_ROWS: usize = 8192;
/// About what a value takes in memory beyond its bytes in the file.
const VALUE_BYTES: usize = 16;
/// The key under which a stored shell has its categories, as JSON.
const CATEGORIES: &str = "lakediff.categories";
/// The key that a stored shell has if its INT96 values are stored as bytes.
const INT96_AS_BYTES: &str = "lakediff.int96_as_bytes";

/// A file's schema and metadata, and the categories of its columns.
pub(crate) struct Shell {
    pub(super) metadata: Arc<ParquetMetaData>,
    categories: Categories,
    /// Whether its INT96 values are kept as bytes, because microseconds would lose digits or a declared type.
    keeps_int96: bool,
    /// Empty for a stored shell, as many versions of a file share that.
    summary: ValueSummary,
}

impl Shell {
    pub(in crate::lake) async fn of_file(file: &Pinned, context: &TaskContext) -> Result<Self> {
        let read = async {
            let metadata = fetch_metadata(file, context).await?;
            let schema = get_arrow_schema(&metadata)?;
            let (categories, leaves) = (categories::read(file, &metadata, &schema).await?, FieldPath::leaves(&schema));
            let summary = ValueSummary::read(file, &metadata, &leaves).await?;
            let mut columns = metadata.file_metadata().schema_descr().columns().iter().zip(&leaves);
            let keeps_int96 = !summary.find_int96_types(metadata.file_metadata(), &schema).is_empty()
                || columns.any(|(column, (_, leaf))| is_int96(column.self_type()) && *leaf != DEFAULT_INT96_TYPE);
            Ok(Self { metadata, categories, keeps_int96, summary })
        };
        match AssertUnwindSafe(read).catch_unwind().await {
            Ok(Ok(shell)) => Ok(shell),
            failed => Err(file.file.error(cause(file, failed))),
        }
    }

    pub async fn load(archive: &Archive, id: Id) -> Result<Self> {
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&archive.object(id, Kind::Data).await?)?;
        let categories = get_key_value(metadata.file_metadata(), CATEGORIES).unwrap_or("{}");
        let categories = serde_json::from_str(categories).map_err(io::Error::from)?;
        let keeps_int96 = get_key_value(metadata.file_metadata(), INT96_AS_BYTES).is_some();
        Ok(Self { metadata: Arc::new(metadata), categories, keeps_int96, summary: ValueSummary::default() })
    }

    pub fn into_summary(self) -> ValueSummary {
        self.summary
    }

    /// As a file with no rows.
    pub fn to_bytes(&self) -> Result<Bytes> {
        let mut pairs = self.pairs();
        if !self.categories.is_empty() {
            let categories = serde_json::to_string(&self.categories).map_err(io::Error::from)?;
            pairs.get_or_insert_default().push(KeyValue::new(CATEGORIES.to_owned(), categories));
        }
        if self.keeps_int96 {
            pairs.get_or_insert_default().push(KeyValue::new(INT96_AS_BYTES.to_owned(), "true".to_owned()));
        }
        let properties = WriterProperties::builder().set_key_value_metadata(pairs);
        let properties = Arc::new(properties.set_created_by("lakediff".to_owned()).build());
        let root = remove_unknown_annotations(&self.leaves().root_schema_ptr())?;
        Ok(SerializedFileWriter::new(Vec::new(), root, properties)?.into_inner()?.into())
    }

    pub fn categories(&self, column: &str) -> Option<&[String]> {
        self.categories.get(column).map(Vec::as_slice)
    }

    /// The name of the compression of its first values.
    pub fn codec(&self) -> String {
        let chunk = self.metadata.row_groups().first().and_then(|group| group.columns().first());
        let name = chunk.map_or(Compression::SNAPPY, |chunk| chunk.compression()).to_string().to_lowercase();
        name.split('(').next().unwrap_or_default().to_owned()
    }

    pub fn plain_columns(&self) -> Vec<String> {
        footer::plain_columns(&self.metadata).sorted().dedup().collect()
    }

    fn leaves(&self) -> &SchemaDescriptor {
        self.metadata.file_metadata().schema_descr()
    }

    /// The file's own.
    fn pairs(&self) -> Option<Vec<KeyValue>> {
        let pairs = self.metadata.file_metadata().key_value_metadata()?.iter();
        Some(pairs.filter(|pair| pair.key != CATEGORIES && pair.key != INT96_AS_BYTES).cloned().collect())
    }

    /// With the types that the writer's Arrow metadata asks for.
    fn schema(&self) -> Result<Schema> {
        to_arrow_schema(self.leaves(), self.pairs().as_ref())
    }

    /// With only the types that Parquet has, and bytes for intervals and for the INT96 values that are kept.
    pub fn raw_schema(&self) -> Result<SchemaRef> {
        let schema = to_arrow_schema(&self.raw_leaves()?, None)?;
        Ok(Arc::new(Schema::new(schema.fields().iter().map(|field| as_view(field)).collect_vec())))
    }

    fn raw_leaves(&self) -> Result<SchemaDescriptor> {
        let root = self.leaves().root_schema_ptr();
        Ok(SchemaDescriptor::new(declare_as_bytes(&root, |leaf| {
            is_interval(leaf) || (self.keeps_int96 && is_int96(leaf))
        })?))
    }

    /// All the rows of the file whose shell this is, in the [`raw_schema`](Self::raw_schema).
    pub(in crate::lake) fn rows(&self, file: Arc<Pinned>) -> Result<Batches> {
        let (groups, leaves) = (self.metadata.row_groups(), Arc::new(self.raw_leaves()?));
        let row_bytes = groups.iter().map(|group| group.total_byte_size() / group.num_rows().max(1)).max();
        let row_bytes = row_bytes.unwrap_or(0).max(1) as usize + VALUE_BYTES * leaves.num_columns();
        let head = FileMetaData::new(1, self.metadata.file_metadata().num_rows(), None, None, leaves, None);
        let metadata = ArrowReaderMetadata::try_new(
            Arc::new(ParquetMetaData::new(head, groups.to_vec())),
            ArrowReaderOptions::new().with_schema(self.raw_schema()?),
        )?;
        let decoder = ParquetPushDecoderBuilder::new_with_metadata(metadata)
            .with_batch_size((BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS))
            .build()?;
        let next = async |(mut decoder, file): (ParquetPushDecoder, Arc<Pinned>)| loop {
            match decoder.try_decode()? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = file.get_ranges(&Path::ROOT, &ranges).await?;
                    decoder.push_ranges(ranges, bytes)?;
                }
                DecodeResult::Data(batch) => return Ok(Some((batch, (decoder, file)))),
                DecodeResult::Finished => return Ok::<_, DataFusionError>(None),
            }
        };
        Ok(blamed(Arc::clone(&file), stream::try_unfold((decoder, file), next).boxed()))
    }

    /// Returns a writer of a file with these types and metadata, and encoders that take the
    /// [`raw_schema`](Self::raw_schema). Each encoded chunk goes through [`retype_chunk`](Self::retype_chunk).
    pub fn create_writer(
        &self,
        file: File,
        compression: Compression,
    ) -> Result<(SerializedFileWriter<File>, ArrowRowGroupWriterFactory)> {
        let leaves = SchemaDescriptor::new(self.written_leaves()?);
        let mut properties =
            WriterProperties::builder().set_key_value_metadata(self.pairs()).set_compression(compression);
        // Arrow cannot encode INT96, but its plain encoding is that of 12 bytes. Its order is not that of bytes.
        for leaf in leaves.columns().iter().filter(|leaf| is_int96(leaf.self_type())) {
            properties = properties
                .set_column_dictionary_enabled(leaf.path().clone(), false)
                .set_column_encoding(leaf.path().clone(), Encoding::PLAIN)
                .set_column_statistics_enabled(leaf.path().clone(), EnabledStatistics::None);
        }
        let (root, properties) = (leaves.root_schema_ptr(), Arc::new(properties.build()));
        let template =
            SerializedFileWriter::new(io::sink(), declare_as_bytes(&root, is_int96)?, Arc::clone(&properties))?;
        let factory = ArrowRowGroupWriterFactory::try_new(&template, self.raw_schema()?)?;
        Ok((SerializedFileWriter::new(file, root, properties)?, factory))
    }

    /// Declares `chunk`, which was encoded as bytes, as INT96 if `leaf` is.
    pub fn retype_chunk(mut chunk: ArrowColumnChunk, leaf: ColumnDescPtr) -> Result<ArrowColumnChunk> {
        if is_int96(leaf.self_type()) {
            let metadata = &mut chunk.close_mut().metadata;
            *metadata = ColumnChunkMetaData::builder(leaf)
                .set_compression_codec(metadata.compression_codec())
                .set_encodings_mask(*metadata.encodings_mask())
                .set_num_values(metadata.num_values())
                .set_data_page_offset(metadata.data_page_offset())
                .set_total_compressed_size(metadata.compressed_size())
                .set_total_uncompressed_size(metadata.uncompressed_size())
                .build()?;
        }
        Ok(chunk)
    }

    /// Whether both are read and written alike. Writers differ in how they lay out a type, such as a decimal or a list.
    pub fn is_equivalent(&self, other: &Self) -> Result<bool> {
        Ok((self.pairs(), &self.categories) == (other.pairs(), &other.categories)
            && self.schema()? == other.schema()?
            && self.written_leaves()? == other.written_leaves()?)
    }

    fn written_leaves(&self) -> Result<TypePtr> {
        let mut originals = self.leaves().columns().iter();
        let mut annotate = |leaf: &TypePtr| match originals.next() {
            Some(original) => copy_leaf_type(leaf, original.self_type()),
            None => Ok(Arc::clone(leaf)),
        };
        let plain =
            ArrowSchemaConverter::new().schema_root(self.leaves().name()).convert(self.raw_schema()?.as_ref())?;
        copy_group_annotations(&map_leaves(&plain.root_schema_ptr(), &mut annotate)?, self.leaves().root_schema())
    }
}

pub(in crate::lake) fn as_view(field: &Field) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Utf8 => DataType::Utf8View,
        DataType::Binary => DataType::BinaryView,
        other => other.clone(),
    })
}
