//! Splits the records of a change log into events.

use std::fmt::Display;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{filter_record_batch, is_not_null};
use datafusion::arrow::datatypes::{Field, Fields};
use datafusion::common::{DataFusionError, Result};
use itertools::{Itertools, izip};
use lakediff_udfs::value::{Text, for_each_value};
use serde::{Deserialize, Serialize};

use super::events::EventKind;
use crate::error::input_error;
use crate::lake::Step;
use crate::planner::rows::{Operand, batch};
use crate::planner::{leaf, missing_result};

/// The column of an envelope that has the row before the change.
pub(crate) const BEFORE: &str = "before";
/// The column of an envelope that has the row after the change.
pub(crate) const AFTER: &str = "after";

/// The program that wrote a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Producer {
    Debezium,
    /// Delta Lake's change feed, or Iceberg's changelog view.
    Delta,
    Dms,
    SqlServer,
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OrderColumn {
    pub operand: Operand,
    /// Whether it was added to complete the producer's log position. Such a column may be null.
    pub is_implicit: bool,
}

/// The roles of a log's columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LogLayout {
    /// The log's name in error messages.
    pub name: String,
    pub producer: Producer,
    /// Whether the rows of the table are in the structs [`BEFORE`] and [`AFTER`], and not in the record itself.
    pub is_envelope: bool,
    pub operation: Operand,
    pub order: Vec<OrderColumn>,
    /// Whether `order` includes the producer's complete log position. Events with equal positions then come from one
    /// atomic change, which removes rows before it adds rows.
    pub is_position_exact: bool,
    /// The key columns, relative to a row of the table.
    pub key: Vec<Operand>,
    /// The compared columns, relative to a row of the table.
    pub values: Vec<Operand>,
    /// The top-level fields of a row of the table, in their output types.
    pub row_fields: Fields,
    /// The name of the table that a record belongs to.
    pub source_table: Option<Operand>,
    /// The time at which the producer emitted a record.
    pub emit_time: Option<Operand>,
}

/// Events in columnar form.
pub(super) struct EventBatch {
    pub kinds: Vec<EventKind>,
    /// The log record of each event.
    pub records: RecordBatch,
    /// The table row of each event.
    pub rows: RecordBatch,
}

impl EventBatch {
    pub fn filter(self, mask: &BooleanArray) -> Result<Self> {
        Ok(Self {
            kinds: mask.values().set_indices().map(|index| self.kinds[index]).collect(),
            records: filter_record_batch(&self.records, mask)?,
            rows: filter_record_batch(&self.rows, mask)?,
        })
    }
}

impl LogLayout {
    pub(super) fn error(&self, cause: impl Display) -> DataFusionError {
        input_error(&self.name, cause)
    }

    /// Returns the names of the log's columns that the events are built from.
    pub(super) fn list_input_columns(&self) -> Vec<String> {
        let metadata = self.order.iter().map(|column| &column.operand).chain([&self.operation]);
        let metadata = metadata.chain(&self.source_table).chain(&self.emit_time);
        let row = self.key.iter().chain(&self.values).filter(|_| !self.is_envelope);
        let images = [BEFORE, AFTER].into_iter().filter(|_| self.is_envelope).map(str::to_owned);
        metadata.chain(row).map(|operand| operand.path.column.clone()).chain(images).collect()
    }

    /// Returns one batch for a flat log. An envelope gives two: its before-images and its after-images.
    pub(super) fn split_events(&self, records: &RecordBatch) -> Result<Vec<EventBatch>> {
        let mut kinds = self.parse_operations(records)?;
        if !self.is_envelope {
            if kinds.contains(&None) {
                let has_key = has_any_value(&self.key, records)?;
                for (kind, has_key) in kinds.iter_mut().zip(&has_key).filter(|(kind, _)| kind.is_none()) {
                    *kind = match (has_key, self.producer) {
                        (false, _) => None,
                        (true, Producer::Dms) => Some(EventKind::InitialLoad),
                        (true, _) => return Err(self.null_operation_error()),
                    };
                }
            }
            return Ok(vec![select_events(kinds, records, records.clone())?]);
        }
        let ((before_rows, has_before), (after_rows, has_after)) =
            (extract_image(records, BEFORE)?, extract_image(records, AFTER)?);
        let has_before_key = has_any_value(&self.key, &before_rows)?;
        let split_record =
            |(kind, has_before, has_before_key, has_after): (Option<EventKind>, bool, bool, bool)| match kind {
                // A tombstone, a heartbeat or a transaction boundary.
                None if !has_before && !has_after => Ok((None, None)),
                None => Err(self.null_operation_error()),
                Some(EventKind::Delete | EventKind::Before) if has_before_key => Ok((kind, None)),
                Some(EventKind::Delete | EventKind::Before) => Err(self.error(format!(
                    "a delete has no {} in `{BEFORE}`, so its row is unknown; check the table's replica identity",
                    self.key.iter().map(|operand| &operand.path).join(", ")
                ))),
                Some(EventKind::Truncate) => Ok((None, kind)),
                _ if !has_after => {
                    Err(self.error(format!("`{AFTER}` is null in an insert, update or snapshot record")))
                }
                Some(EventKind::Update) if has_before_key => Ok((Some(EventKind::Before), Some(EventKind::After))),
                _ => Ok((None, kind)),
            };
        let (before_kinds, after_kinds) =
            izip!(kinds, &has_before, &has_before_key, &has_after).map(split_record).collect::<Result<_>>()?;
        Ok(vec![select_events(before_kinds, records, before_rows)?, select_events(after_kinds, records, after_rows)?])
    }

    fn null_operation_error(&self) -> DataFusionError {
        self.error(format!("{} is null on some rows", self.operation.path))
    }

    /// Returns `None` for a record that has no operation.
    fn parse_operations(&self, records: &RecordBatch) -> Result<Vec<Option<EventKind>>> {
        // Each name is parsed once, and then looked up by its first byte and its length.
        let mut cache = [const { None::<(Vec<u8>, Option<EventKind>)> }; 256];
        let (mut kinds, mut unknown_name) = (vec![None; records.num_rows()], None);
        for_each_value(
            &self.operation.values(records)?,
            Text::Verbatim,
            #[inline(always)]
            |index, value| {
                let text = value.to_text();
                let slot = &mut cache[(usize::from(text.first().copied().unwrap_or(0)) + 37 * text.len()) % 256];
                kinds[index] = match slot {
                    Some((name, kind)) if name.iter().eq(text.iter()) => *kind,
                    _ => slot.insert((text.to_vec(), EventKind::parse(&text, self.producer))).1,
                };
                // Debezium's `m` is a logical decoding message, which changes no row.
                if kinds[index].is_none() && !(text.is_empty() || (self.is_envelope && *text == *b"m")) {
                    unknown_name.get_or_insert_with(|| String::from_utf8_lossy(&text).into_owned());
                }
            },
        )?;
        let Some(name) = unknown_name else {
            return Ok(kinds);
        };
        let is_code = name.parse::<u8>().is_ok() && self.producer != Producer::SqlServer;
        let hint = if is_code { "; SQL Server's codes are read from a column named __$operation" } else { "" };
        Err(self.error(format!("{} has the unknown operation '{name}'{hint}", self.operation.path)))
    }
}

/// Keeps the records whose kind is not `None`.
fn select_events(kinds: Vec<Option<EventKind>>, records: &RecordBatch, rows: RecordBatch) -> Result<EventBatch> {
    let mask = kinds.contains(&None).then(|| kinds.iter().map(Option::is_some).collect::<BooleanArray>());
    let kinds = kinds.into_iter().map(|kind| kind.unwrap_or(EventKind::Update)).collect();
    let events = EventBatch { kinds, records: records.clone(), rows };
    match mask {
        Some(mask) => events.filter(&mask),
        None => Ok(events),
    }
}

/// Returns the fields of the struct `column`, and the records in which it is not null.
fn extract_image(records: &RecordBatch, column: &str) -> Result<(RecordBatch, BooleanBuffer)> {
    let image = records.column_by_name(column).ok_or_else(missing_result)?;
    let fields = image.as_struct_opt().map_or_else(Fields::empty, |image| image.fields().clone());
    let columns = fields.iter().map(|field| leaf::field(image, field.name())).try_collect()?;
    let fields = fields.iter().map(|field| Arc::new(Field::clone(field).with_nullable(true))).collect();
    Ok((batch(fields, columns, records.num_rows())?, is_not_null(image)?.into_parts().0))
}

/// Returns the `rows` in which any of `columns` is not null.
pub(super) fn has_any_value(columns: &[Operand], rows: &RecordBatch) -> Result<BooleanBuffer> {
    columns.iter().try_fold(BooleanBuffer::new_unset(rows.num_rows()), |has_any, column| {
        Ok(&has_any | is_not_null(&extract_outer_values(column, rows)?)?.values())
    })
}

/// Returns the values of `column`, or those of the outermost list that contains it. An image in which that list is
/// always null does not have the list's type.
pub(super) fn extract_outer_values(column: &Operand, rows: &RecordBatch) -> Result<ArrayRef> {
    match column.path.lists().next().and_then(|items| items.without_suffix(&[Step::Items])) {
        Some(path) => Operand { path, likeness: column.likeness }.values(rows),
        None => column.values(rows),
    }
}
