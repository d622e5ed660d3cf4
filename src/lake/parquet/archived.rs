//! Reads a Parquet file of an earlier version from the store.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::footer::{ColumnDescription, describe_columns};
use super::metadata::{fetch_metadata, get_arrow_schema};
use super::{Scan, ValueSummary, conform_to_field};
use crate::lake::archive::{Archive, Entry, Segment};
use crate::lake::read::Batches;
use crate::lake::schema::{conform, find_field};

struct Reader {
    archive: Archive,
    schema: SchemaRef,
    /// For each column of `schema` that the file has, its index and its description there.
    stored: Vec<Option<(usize, ColumnDescription)>>,
    batch_rows: usize,
}

impl Scan {
    pub(super) async fn archived(&self, archive: &Archive, entry: &Entry) -> Result<Batches> {
        let metadata = fetch_metadata(&self.file, &self.context).await?;
        let (file_schema, schema) = (get_arrow_schema(&metadata)?, Arc::new(self.schema.project(&self.columns)?));
        let summary = ValueSummary::of_entry(entry);
        let columns = describe_columns(metadata.file_metadata(), &file_schema, &summary)?;
        let stored = schema.fields().iter().map(|field| {
            let (index, _) = find_field(file_schema.fields(), self.schema.fields(), field.name())?;
            Some((index, columns[index].clone()))
        });
        let stored = stored.collect();
        let batch_rows = self.context.session_config().batch_size();
        let reader = Arc::new(Reader { archive: archive.clone(), schema, stored, batch_rows });

        // A segment counts as starting at its share of the file's bytes.
        let start = |number: usize| self.file.file.size / entry.segments.len() as u64 * number as u64;
        let segments = entry.segments.iter().enumerate().filter(|&(number, _)| self.bytes.contains(&start(number)));
        let segments = stream::iter(segments.map(|(_, segment)| segment.clone()).collect_vec());
        Ok(segments.then(move |segment| Arc::clone(&reader).read(segment)).try_flatten().boxed())
    }
}

impl Reader {
    async fn read(self: Arc<Self>, segment: Segment) -> Result<Batches> {
        let wanted = self.stored.iter().flatten().map(|(index, ..)| *index).collect_vec();
        let mut raw = segment.read(&self.archive, &wanted).await?.columns.into_iter();
        let columns = self.schema.fields().iter().zip(&self.stored).map(|(field, stored)| {
            match stored.as_ref().and_then(|stored| Some((stored, raw.next()?))) {
                Some(((_, ColumnDescription { data_type, meaning, .. }), raw)) => {
                    conform_to_field(meaning.restore(&raw).and_then(|restored| conform(&restored, data_type)), field)
                }
                None => Ok(new_null_array(field.data_type(), segment.rows)),
            }
        });
        let options = RecordBatchOptions::new().with_row_count(Some(segment.rows));
        let rows = RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns.try_collect()?, &options)?;
        let starts = (0..segment.rows).step_by(self.batch_rows);
        let slices = starts.map(move |start| Ok(rows.slice(start, self.batch_rows.min(segment.rows - start))));
        Ok(stream::iter(slices).boxed())
    }
}
