//! The kernel that computes the net change of each key.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, RecordBatch, StructArray, UInt8Array, UInt64Array, new_null_array,
};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::SUMMARY_REQUIRED;
use super::before_image::find_incomplete_images;
use super::bucket::Bucket;
use super::events::{EventKind, UNKNOWN_VALUES};
use super::layout::{BEFORE, EventBatch, LogLayout, Producer};
use super::summary::LogSummary;
use super::unavailable::{Input, PartialColumn, list_unavailable_columns};
use crate::lake::conform;
use crate::planner::buckets::Kernel;
use crate::planner::rows::operand::{absorb, key_words};
use crate::planner::rows::{Operand, conformed, plain, word_columns};

/// The key hash of a truncate, which must not share a group with a row, not even one whose key is null.
const TRUNCATE_KEY_HASH: u64 = 0xbb67_ae85_84ca_a73b;

/// Its sides are the log and, if `has_base`, the table before it. [`Bucket`] describes their keyed form.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Netting {
    pub(super) layout: LogLayout,
    pub(super) summary: Option<LogSummary>,
    pub(super) has_base: bool,
    /// The log's columns that follow the net operation in the result.
    pub(super) output_fields: Fields,
}

impl Kernel for Netting {
    fn key(&self, input: usize, rows: &RecordBatch) -> Result<RecordBatch> {
        if input == Input::Base as usize {
            return self.encode_base(rows);
        }
        let events = self.layout.split_events(rows)?;
        let batches: Vec<_> = events.into_iter().map(|events| self.encode_events(events)).try_collect()?;
        Ok(concat_batches(batches[0].schema_ref(), &batches)?)
    }

    fn reduce(&self, sides: &[RecordBatch]) -> Result<RecordBatch> {
        Bucket::decode(self, sides)?.compute_net_changes()
    }
}

impl Netting {
    pub(super) fn has_truncate(&self) -> bool {
        self.summary.as_ref().is_some_and(|summary| summary.truncate_position.is_some())
    }

    /// Returns the fields of a table row that have placeholders.
    pub(super) fn list_partial_fields(&self) -> Vec<&FieldRef> {
        let names = self.summary.iter().flat_map(|summary| &summary.unavailable_columns);
        names.filter_map(|name| Some(self.layout.row_fields.find(name)?.1)).collect()
    }

    fn requires_summary(&self, events: &EventBatch) -> Result<bool> {
        let layout = &self.layout;
        let is_required_by = |kind: &EventKind| match kind {
            EventKind::Truncate => true,
            EventKind::Snapshot => layout.emit_time.is_some(),
            EventKind::After => !self.has_base,
            EventKind::Delete | EventKind::Before => !self.has_base && layout.producer == Producer::Debezium,
            EventKind::InitialLoad | EventKind::Insert | EventKind::Update => false,
        };
        Ok(events.kinds.iter().any(is_required_by) || !list_unavailable_columns(layout, &events.rows)?.is_empty())
    }

    fn encode_events(&self, mut events: EventBatch) -> Result<RecordBatch> {
        let (layout, default_summary) = (&self.layout, LogSummary::default());
        let summary = match &self.summary {
            Some(summary) => summary,
            None if self.requires_summary(&events)? => return Err(layout.error(SUMMARY_REQUIRED)),
            None => &default_summary,
        };
        if summary.starts_with_snapshot() {
            let snapshots = events.kinds.iter_mut().filter(|kind| **kind == EventKind::Snapshot);
            snapshots.for_each(|kind| *kind = EventKind::InitialLoad);
        }
        if let Some(position) = &summary.truncate_position {
            events = self.discard_truncated_events(events, position)?;
        }
        let EventBatch { kinds, records, rows } = &events;
        let (mut hashes, mut values_hashes) = (key_words(&layout.key, rows)?, self.hash_complete_columns(rows)?);
        if self.has_truncate() {
            for index in kinds.iter().positions(|&kind| kind == EventKind::Truncate) {
                hashes.iter_mut().for_each(|hashes| hashes[index] = TRUNCATE_KEY_HASH);
            }
        }
        if !self.has_base {
            for index in find_incomplete_images(layout, summary, &events)? {
                values_hashes[index] = UNKNOWN_VALUES;
            }
        }
        hashes.push(values_hashes);

        let mut columns: Vec<ArrayRef> =
            vec![Arc::new(UInt8Array::from_iter_values(kinds.iter().map(|&kind| kind as u8)))];
        columns.extend(layout.extract_order(&events)?);
        for operand in &layout.key {
            let values = operand.values(rows)?;
            // The two images of an envelope can have different types.
            let field =
                Field::new("", if layout.is_envelope { DataType::Utf8 } else { values.data_type().clone() }, true);
            columns.push(cast(&values, plain(&field).data_type())?);
        }
        columns.extend(self.encode_partial_columns(rows, Input::Log)?);
        columns.extend(conformed(records, &self.output_fields)?);
        build_keyed_batch(hashes, columns)
    }

    /// Keeps the events after the last truncate, which is at `truncate_position`. Without a base, the rows that the
    /// truncate deleted are unknown, so it is kept as well.
    fn discard_truncated_events(&self, events: EventBatch, truncate_position: &[u8]) -> Result<EventBatch> {
        let positions = self.layout.encode_positions(&self.layout.extract_order(&events)?)?;
        let is_kept =
            |(index, kind): (usize, &EventKind)| {
                match (positions.row(index).data().cmp(truncate_position), kind) {
            (Ordering::Less, _) | (_, EventKind::InitialLoad) => Ok(false),
            (Ordering::Greater, _) => Ok(true),
            (Ordering::Equal, EventKind::Truncate) => Ok(!self.has_base),
            (Ordering::Equal, EventKind::Snapshot | EventKind::Delete | EventKind::Before) => Ok(false),
            (Ordering::Equal, _) => Err(self.layout.error(format!(
                "a truncate and another change tie in {}, and their order decides the result; order by more columns",
                self.layout.order.iter().map(|column| &column.operand.path).join(", ")
            ))),
        }
            };
        let mask: Vec<bool> = events.kinds.iter().enumerate().map(is_kept).try_collect()?;
        events.filter(&BooleanArray::from(mask))
    }

    fn encode_base(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut hashes = key_words(&self.layout.key, rows)?;
        hashes.push(self.hash_complete_columns(rows)?);
        let mut columns = self.encode_partial_columns(rows, Input::Base)?;
        if self.has_truncate() {
            columns.extend(self.build_delete_records(rows)?);
        }
        build_keyed_batch(hashes, columns)
    }

    /// Returns the output columns of a delete for each of the base's `rows`. Only the key is set.
    fn build_delete_records(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let key_names = self.layout.key.iter().map(|operand| &operand.path.column).unique();
        let keys = rows.project(&key_names.filter_map(|name| rows.schema_ref().index_of(name).ok()).collect_vec())?;
        let before: ArrayRef = Arc::new(StructArray::from(keys.clone()));
        let build_column = |field: &FieldRef| {
            let column = match self.layout.is_envelope {
                true => (field.name() == BEFORE).then_some(&before),
                false => keys.column_by_name(field.name()),
            };
            let Some(column) = column else {
                return Ok(new_null_array(field.data_type(), rows.num_rows()));
            };
            conform(column, field.data_type()).map_err(|cause| {
                self.layout.error(format!("a key of the truncated base does not fit the log's key type: {cause}"))
            })
        };
        self.output_fields.iter().map(build_column).collect()
    }

    /// Hashes the compared columns that have no placeholders.
    fn hash_complete_columns(&self, rows: &RecordBatch) -> Result<Vec<u64>> {
        let partial_fields = self.list_partial_fields();
        self.hash_columns(rows, |operand| partial_fields.iter().all(|field| *field.name() != operand.path.column))
    }

    fn hash_columns(&self, rows: &RecordBatch, is_included: impl Fn(&Operand) -> bool) -> Result<Vec<u64>> {
        let columns = self.layout.values.iter().filter(|operand| is_included(operand)).cloned().collect_vec();
        let mut hashes = vec![!UNKNOWN_VALUES; rows.num_rows()];
        absorb(&mut hashes, &columns, rows).map(|()| hashes)
    }

    fn encode_partial_columns(&self, rows: &RecordBatch, input: Input) -> Result<Vec<ArrayRef>> {
        let mut columns: Vec<ArrayRef> = Vec::new();
        for field in self.list_partial_fields() {
            let hashes = self.hash_columns(rows, |operand| operand.path.column == *field.name())?;
            columns.push(Arc::new(UInt64Array::from(hashes)));
            columns.extend(PartialColumn::encode(field, rows, input)?);
        }
        Ok(columns)
    }
}

fn build_keyed_batch(hashes: Vec<Vec<u64>>, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true)).collect();
    word_columns(hashes, &fields, columns)
}
