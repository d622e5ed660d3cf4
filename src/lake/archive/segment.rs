//! The layers of a segment as Parquet files, and the rows that they add up to.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::{DataType, Field, Schema, UInt32Type};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::arrow::{ArrowWriter, ProjectionMask};
use datafusion::parquet::basic::{Compression, Encoding, ZstdLevel};
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use datafusion::parquet::schema::types::ColumnPath;
use futures::future::try_join_all;
use itertools::Itertools;

use super::{Archive, Kind, Layer, Segment};
use crate::lake::parquet::as_view;
use crate::tasks::blocking;

/// A column with more different values than fit here is smaller without a dictionary.
const DICTIONARY_BYTES: usize = 96 << 10;

/// New values for some slots of one column.
pub(crate) struct Patch {
    /// Empty for those of the layer's order.
    pub slots: Vec<u32>,
    pub values: ArrayRef,
}

/// Some columns of a segment, in the order of its rows.
pub(crate) struct Decoded {
    pub columns: Vec<ArrayRef>,
    /// The slot of each row, unless they count from 0.
    pub order: Option<Vec<u32>>,
    /// For each column that has patches, the layer in which each row's value is. Otherwise only the one layer.
    pub origins: Vec<Vec<u8>>,
}

/// One column of one layer, with its slots unless they count from 0.
type Source = (usize, Option<Vec<u32>>, ArrayRef);

impl Segment {
    pub async fn read(&self, archive: &Archive, columns: &[usize]) -> Result<Decoded> {
        let is_needed = |layer: &Layer| {
            (layer.has_order && !columns.is_empty()) || columns.iter().any(|&column| layer.column(column).is_some())
        };
        let fetch = async |(number, layer): (usize, Layer)| {
            archive.object(layer.object, Kind::Data).await.map(|bytes| (number, layer, bytes))
        };
        let needed = self.layers.iter().cloned().enumerate().filter(|(_, layer)| is_needed(layer));
        let layers = try_join_all(needed.map(fetch).collect_vec()).await?;
        let (rows, slots, columns) = (self.rows, self.slots, columns.to_vec());
        blocking(move || decode(rows, slots, layers, &columns)).await
    }
}

fn decode(rows: usize, slots: usize, layers: Vec<(usize, Layer, Bytes)>, columns: &[usize]) -> Result<Decoded> {
    let (mut sources, mut order) = (vec![Vec::<Source>::new(); columns.len()], None);
    for (number, layer, bytes) in layers {
        let stored = columns.iter().map(|&column| layer.column(column)).collect_vec();
        let roots = |&column: &usize| if layer.is_base { column..column + 1 } else { 1 + 2 * column..3 + 2 * column };
        let wanted = stored.iter().flatten().flat_map(roots).chain((!layer.is_base).then_some(0));
        let wanted = wanted.sorted().dedup().collect_vec();
        let batch = read(bytes, layer.is_base, &wanted)?;
        let root = |root| batch.columns().get(wanted.partition_point(|&other| other < root)).ok_or_else(inconsistent);
        let items = |number| -> Result<ArrayRef> {
            Ok(Arc::clone(root(number)?.as_list_opt::<i32>().ok_or_else(inconsistent)?.values()))
        };
        let slots = |number| -> Result<Vec<u32>> {
            Ok(from_skips(items(number)?.as_primitive_opt::<UInt32Type>().ok_or_else(inconsistent)?))
        };
        if layer.has_order {
            order = Some(slots(0)?);
        }
        for (sources, column) in sources.iter_mut().zip(stored) {
            sources.extend(match column {
                Some(column) if layer.is_base => Some((number, None, Arc::clone(root(column)?))),
                Some(column) => {
                    let own = slots(1 + 2 * column)?;
                    Some((number, Some(if own.is_empty() { slots(0)? } else { own }), items(2 + 2 * column)?))
                }
                None => None,
            });
        }
    }
    if order.as_ref().is_some_and(|order| order.len() != rows) {
        return Err(inconsistent());
    }
    let columns = sources.iter().map(|sources| overlay(rows, slots, order.as_deref(), sources));
    let (columns, origins) = columns.collect::<Result<_>>()?;
    Ok(Decoded { columns, order, origins })
}

fn overlay(rows: usize, slots: usize, order: Option<&[u32]>, sources: &[Source]) -> Result<(ArrayRef, Vec<u8>)> {
    let in_order = || (0..rows).map(|row| order.map_or(row as u32, |order| order[row]));
    if let [(layer, own_slots, values)] = sources
        && values.len() == rows
        && own_slots.as_ref().map_or(order.is_none(), |own| in_order().eq(own.iter().copied()))
    {
        return Ok((Arc::clone(values), vec![*layer as u8]));
    }
    let mut places = vec![(u32::MAX, 0); slots];
    for (source, (_, own_slots, values)) in sources.iter().enumerate() {
        for index in 0..values.len() {
            let slot = own_slots.as_ref().map_or(Some(index), |own| Some(*own.get(index)? as usize));
            *slot.and_then(|slot| places.get_mut(slot)).ok_or_else(inconsistent)? = (source as u32, index as u32);
        }
    }
    let place = |slot: u32| places.get(slot as usize).filter(|(source, _)| *source != u32::MAX);
    let picks = in_order().map(|slot| place(slot).map(|&(source, index)| (source as usize, index as usize)));
    let picks = picks.collect::<Option<Vec<_>>>().ok_or_else(inconsistent)?;
    let arrays = sources.iter().map(|(.., values)| values.as_ref()).collect_vec();
    Ok((interleave(&arrays, &picks)?, picks.iter().map(|&(source, _)| sources[source].0 as u8).collect()))
}

fn inconsistent() -> DataFusionError {
    exec_datafusion_err!("a manifest of the store does not fit its data files")
}

/// As one batch, with views for the text and bytes that the segment has at its top.
fn read(bytes: Bytes, is_base: bool, roots: &[usize]) -> Result<RecordBatch> {
    let stored = ArrowReaderMetadata::load(&bytes, ArrowReaderOptions::new())?;

    let fields = stored.schema().fields().iter().map(|field| match field.data_type() {
        DataType::List(item) if !is_base => Field::clone(field).with_data_type(DataType::List(as_view(item).into())),
        _ => as_view(field),
    });
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect_vec())));
    let metadata = ArrowReaderMetadata::try_new(Arc::clone(stored.metadata()), options)?;
    if roots.last().is_some_and(|&root| root >= metadata.schema().fields().len()) {
        return Err(inconsistent());
    }
    let mask = ProjectionMask::roots(metadata.parquet_schema(), roots.iter().copied());
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, metadata).with_projection(mask);
    Ok(reader.with_batch_size(usize::MAX).build()?.next().ok_or_else(inconsistent)??)
}

/// A layer with all the values of these rows.
pub(crate) fn write_base(rows: &RecordBatch) -> Result<Bytes> {
    let columns = rows.schema_ref().fields().iter().map(|field| (vec![field.name().clone()], field.data_type()));
    write(rows, columns.fold(properties(), |properties, (path, data_type)| with_encoding(properties, path, data_type)))
}

/// A layer of one row. Its first list is the order, and each patch has two more.
pub(crate) fn write_patches(order: &[u32], patches: Vec<Patch>) -> Result<Bytes> {
    let path = |name: &str| vec![name.to_owned(), "list".to_owned(), Field::LIST_FIELD_DEFAULT_NAME.to_owned()];
    let (mut lists, mut properties) = (vec![("order".to_owned(), to_skips(order))], properties());
    for (number, Patch { slots, values }) in patches.into_iter().enumerate() {
        let name = format!("values_{number}");
        properties = with_encoding(properties, path(&name), values.data_type());
        lists.extend([(format!("slots_{number}"), to_skips(&slots)), (name, values)]);
    }
    for (name, _) in lists.iter().filter(|(name, _)| !name.starts_with("values")) {
        let column = ColumnPath::new(path(name));
        properties = properties.set_column_dictionary_enabled(column.clone(), false);
        properties = properties.set_column_encoding(column, Encoding::BYTE_STREAM_SPLIT);
    }
    let list = |(name, items): (String, ArrayRef)| {
        let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        (name, Arc::new(ListArray::new(item, OffsetBuffer::from_lengths([items.len()]), items, None)) as ArrayRef)
    };
    write(&RecordBatch::try_from_iter(lists.into_iter().map(list))?, properties)
}

/// How far each slot is from following the one before. Parquet's own deltas would widen a whole block for each jump.
fn to_skips(slots: &[u32]) -> ArrayRef {
    let skips = slots.iter().scan(0, |next, &slot| Some(slot.wrapping_sub(std::mem::replace(next, slot + 1))));
    Arc::new(UInt32Array::from_iter_values(skips))
}

fn from_skips(skips: &UInt32Array) -> Vec<u32> {
    let mut last = u32::MAX;
    let slot = |skip: &u32| {
        last = last.wrapping_add(1).wrapping_add(*skip);
        last
    };
    skips.values().iter().map(slot).collect()
}

fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_max_row_group_row_count(None)
        .set_data_page_row_count_limit(usize::MAX)
        .set_created_by("lakediff".to_owned())
}

/// What takes over from the dictionary.
fn with_encoding(properties: WriterPropertiesBuilder, path: Vec<String>, of: &DataType) -> WriterPropertiesBuilder {
    let encoding = match of {
        DataType::Utf8View | DataType::BinaryView => Encoding::DELTA_LENGTH_BYTE_ARRAY,
        // INT96 timestamps and intervals.
        DataType::FixedSizeBinary(12) => Encoding::BYTE_STREAM_SPLIT,
        DataType::Decimal128(..=18, _) => Encoding::DELTA_BINARY_PACKED,
        number if number.is_integer() || number.is_temporal() => Encoding::DELTA_BINARY_PACKED,
        _ => return properties,
    };
    properties.set_column_encoding(ColumnPath::new(path), encoding)
}

fn write(rows: &RecordBatch, properties: WriterPropertiesBuilder) -> Result<Bytes> {
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), rows.schema(), options)?;
    writer.write(rows)?;
    Ok(writer.into_inner()?.into())
}
