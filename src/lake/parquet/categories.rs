//! The categories of a column that was a dictionary to its writer, as those of pandas are.
//!
//! Their order says how the column sorts, and is that of the dictionary page. Parquet's writer would list the values
//! as they appear, and leave out those that do not.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::basic::PageType;
use datafusion::parquet::column::page::{CompressedPage, Page, PageReader, PageWriteSpec, PageWriter};
use datafusion::parquet::column::writer::{ColumnCloseResult, get_column_writer, get_typed_column_writer};
use datafusion::parquet::data_type::{ByteArray, ByteArrayType};
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use datafusion::parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use datafusion::parquet::schema::types::ColumnDescPtr;
use itertools::Itertools;

use super::metadata::fetch_pages;
use crate::lake::pinned::Pinned;

/// A larger dictionary is a way of storing text, and no list that someone has put in order.
const MAX_BYTES: i64 = 256 << 10;

/// By the name of the column.
pub(super) type Categories = BTreeMap<String, Vec<String>>;

/// Those of the first row group. `schema` has the types that the writer's Arrow metadata asks for.
pub(super) async fn read(file: &Pinned, metadata: &ParquetMetaData, schema: &Schema) -> Result<Categories> {
    let is_categorical = |name: &String| {
        schema
            .field_with_name(name)
            .is_ok_and(|field| matches!(field.data_type(), DataType::Dictionary(_, values) if values.is_string()))
    };
    let mut categories = Categories::new();
    for chunk in metadata.row_groups().first().map_or(&[][..], |group| group.columns()) {
        if let [name] = chunk.column_path().parts()
            && is_categorical(name)
            && let Some(start) = chunk.dictionary_page_offset()
            && (1..=MAX_BYTES).contains(&(chunk.data_page_offset() - start))
        {
            let page = fetch_pages(file, chunk, chunk.data_page_offset() - start).await?.get_next_page()?;
            categories
                .extend(page.and_then(texts).filter(|texts| !texts.is_empty()).map(|texts| (name.clone(), texts)));
        }
    }
    Ok(categories)
}

/// Each value of a dictionary page is its length in four bytes, and then its text.
fn texts(page: Page) -> Option<Vec<String>> {
    let Page::DictionaryPage { buf, num_values, .. } = page else {
        return None;
    };
    let mut rest = &buf[..];
    let next = |_| {
        let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        String::from_utf8(rest.split_off(..length as usize)?.into()).ok()
    };
    (0..num_values).map(next).collect()
}

/// A column chunk of text whose dictionary starts with the categories.
///
/// They are written first, as whole pages of rows that are then left out.
pub(crate) fn write(
    column: ColumnDescPtr,
    compression: Compression,
    categories: &[String],
    values: &ArrayRef,
) -> Result<(Bytes, ColumnCloseResult)> {
    let page_rows = categories.len().next_multiple_of(8192);
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_dictionary_page_size_limit(usize::MAX)
        .set_data_page_size_limit(usize::MAX)
        .set_data_page_row_count_limit(page_rows);
    let (mut bytes, is_optional) = (TrackedWrite::new(Vec::new()), column.max_def_level() > 0);
    let pages = WithoutFirstRows { pages: SerializedPageWriter::new(&mut bytes), rows: page_rows };
    let mut writer = get_typed_column_writer::<ByteArrayType>(get_column_writer(
        column,
        Arc::new(properties.build()),
        Box::new(pages),
    ));

    let first = categories.iter().map(|text| ByteArray::from(text.as_str())).collect_vec();
    let first = first.into_iter().cycle().take(page_rows).collect_vec();
    writer.write_batch(&first, is_optional.then_some(&vec![1; page_rows]), None)?;
    let levels = (0..values.len()).map(|row| i16::from(values.is_valid(row))).collect_vec();
    let texts = values.as_string_view().iter().flatten().map(ByteArray::from).collect_vec();
    writer.write_batch(&texts, is_optional.then_some(&levels), None)?;

    let mut chunk = writer.close()?;
    chunk.rows_written = values.len() as u64;
    chunk.metadata = chunk
        .metadata
        .into_builder()
        .clear_page_encoding_stats()
        .set_definition_level_histogram(None)
        .set_unencoded_byte_array_data_bytes(None)
        .build()?;
    Ok((bytes.into_inner()?.into(), chunk))
}

struct WithoutFirstRows<'a> {
    pages: SerializedPageWriter<'a, Vec<u8>>,
    rows: usize,
}

impl PageWriter for WithoutFirstRows<'_> {
    fn write_page(&mut self, page: CompressedPage) -> Result<PageWriteSpec, ParquetError> {
        if page.page_type() == PageType::DICTIONARY_PAGE || self.rows == 0 {
            return self.pages.write_page(page);
        }
        let rest = self.rows.checked_sub(page.num_values() as usize);
        self.rows = rest.ok_or_else(|| ParquetError::General("a page holds both categories and rows".to_owned()))?;
        // An index page is the one kind that the writer keeps no account of.
        Ok(PageWriteSpec { page_type: PageType::INDEX_PAGE, ..PageWriteSpec::new() })
    }

    fn close(&mut self) -> Result<(), ParquetError> {
        self.pages.close()
    }
}
