//! Writes tables in a checkout that cannot be given back file by file.

use std::fs::File;
use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch, new_null_array};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::union;
use crate::error::input_error;
use crate::lake::Batches;
use crate::lake::{FieldPath, Format, LakeTable, Table, Verbatim, conform, merge};
pub use crate::output::TableFormat;
use crate::output::{TableWriter, encode_csv, mark_as_raw_json};

/// One table, or the union of several versions of it.
pub(super) struct Converted {
    pub versions: Vec<Arc<Table>>,
    pub schema: SchemaRef,
    pub format: TableFormat,
    /// That of the CSV file from which it came.
    pub separator: u8,
}

impl Converted {
    pub fn check(&self) -> Result<()> {
        let nested = self.schema.fields().iter().find(|field| field.data_type().is_nested());
        match nested.filter(|_| self.format == TableFormat::Csv) {
            Some(field) => Err(input_error(
                &self.versions[0].name,
                format!("{} is nested, which CSV cannot hold; choose parquet or jsonl", field.name()),
            )),
            None => Ok(()),
        }
    }

    pub async fn write(&self, ctx: &SessionContext, file: File) -> Result<()> {
        let verbatim = self.to_verbatim();
        let source = verbatim.as_ref().unwrap_or(self);
        let delimiter = self.separator;
        let to_csv = move |rows: &RecordBatch, with_header| encode_csv(rows, delimiter, with_header);
        let mut writer = TableWriter::new(file, self.format, &source.schema, Box::new(to_csv))?;
        for (version, is_new) in union::new_rows(ctx, self).await?.into_iter().enumerate() {
            let (mut batches, mut start) = (source.rows(ctx, version).await?, 0);
            while let Some(rows) = batches.try_next().await? {
                let picks = is_new.as_ref().map(|is_new| BooleanArray::new(is_new.slice(start, rows.num_rows()), None));
                start += rows.num_rows();
                writer.write(&picks.map_or(Ok(rows.clone()), |picks| filter_record_batch(&rows, &picks))?)?;
            }
        }
        writer.finish()
    }

    /// Returns this conversion with the values that parsing would alter read as text, if it is from text to text.
    fn to_verbatim(&self) -> Option<Self> {
        let is_json = |table: &Arc<Table>| table.files().iter().all(|file| file.format == Format::Json);
        let has_one_date_format =
            |(path, _): &(FieldPath, _)| self.versions.iter().filter_map(|table| table.date_spelling(path)).all_equal();
        // A column in two date formats would be read back as text.
        if self.format == TableFormat::Parquet || !FieldPath::leaves(&self.schema).iter().all(has_one_date_format) {
            return None;
        }
        let is_json_to_json = self.format != TableFormat::Csv && self.versions.iter().all(is_json);
        let verbatim = if is_json_to_json { Verbatim::Json } else { Verbatim::Dates };
        let (mut versions, mut fields) = (Vec::new(), Fields::empty());
        for table in &self.versions {
            let provider = table.provider.downcast_ref::<LakeTable>()?.to_verbatim(verbatim)?;
            fields = merge(&fields, provider.schema().fields()).ok()?;
            versions.push(Arc::new(Table::new(&table.name, Arc::new(provider))));
        }
        let is_raw_json = |field: &Field| versions.iter().all(|table| table.is_raw_json(field.name()));
        let fields =
            fields.iter().map(|field| if is_raw_json(field) { mark_as_raw_json(field) } else { Arc::clone(field) });
        Some(Self { schema: Arc::new(Schema::new(fields.collect::<Fields>())), versions, ..*self })
    }

    /// In the order of the files, and in the common schema.
    pub async fn rows(&self, ctx: &SessionContext, version: usize) -> Result<Batches> {
        let schema = Arc::clone(&self.schema);
        let conformed = move |rows: Result<RecordBatch>| {
            let rows = rows?;
            let columns = schema.fields().iter().map(|field| match rows.column_by_name(field.name()) {
                Some(column) => conform(column, field.data_type()),
                None => Ok(new_null_array(field.data_type(), rows.num_rows())),
            });
            Ok(RecordBatch::try_new(Arc::clone(&schema), columns.try_collect()?)?)
        };
        Ok(self.versions[version].rows_in_order(ctx, None).await?.map(conformed).boxed())
    }
}
