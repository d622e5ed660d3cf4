//! Decides whether a delete or a before-image has the values that the row had.
//!
//! An incomplete image that was taken as complete could equal the row's final values, and so hide an update.

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{cast, is_not_null, is_null};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::events::EventKind;
use super::layout::{EventBatch, LogLayout, Producer, extract_outer_values, has_any_value};
use super::summary::LogSummary;
use super::unavailable::PLACEHOLDER;
use crate::lake::item_of;
use crate::planner::rows::Operand;

/// Returns the indices of the deletes and before-images in `events` whose values may differ from the removed row's.
pub(super) fn find_incomplete_images(
    layout: &LogLayout,
    summary: &LogSummary,
    events: &EventBatch,
) -> Result<Vec<usize>> {
    let EventBatch { kinds, rows, .. } = events;
    if layout.values.is_empty() || !kinds.iter().any(|kind| kind.is_removal()) {
        return Ok(Vec::new());
    }
    let mut is_complete = match layout.producer {
        Producer::Debezium if !summary.has_full_before_images => has_any_non_filler(&layout.values, rows)?,
        _ => has_any_value(&layout.values, rows)?,
    };
    if layout.producer == Producer::SqlServer {
        // The old value of a large object column is logged as NULL.
        for column in &layout.values {
            let values = extract_outer_values(column, rows)?;
            if values.data_type().is_string() || values.data_type().is_binary() || values.data_type().is_null() {
                is_complete = &is_complete & is_not_null(&values)?.values();
            }
        }
    }
    // Debezium also uses a column's default as its filler, which cannot be recognized by value.
    let has_filler_in_deletes = layout.producer == Producer::Debezium && summary.has_updates_without_before_image;
    let is_incomplete = |&index: &usize| match kinds[index] {
        EventKind::Delete if has_filler_in_deletes => true,
        kind => kind.is_removal() && !is_complete.value(index),
    };
    Ok((0..kinds.len()).filter(is_incomplete).collect())
}

/// Returns the `rows` in which any of `columns` is not a [filler](find_fillers).
pub(super) fn has_any_non_filler(columns: &[Operand], rows: &RecordBatch) -> Result<BooleanBuffer> {
    let mut is_all_filler = BooleanBuffer::new_set(rows.num_rows());
    for column in columns {
        if is_all_filler.count_set_bits() == 0 {
            break;
        }
        is_all_filler = &is_all_filler & &find_fillers(&extract_outer_values(column, rows)?)?;
    }
    Ok(!&is_all_filler)
}

/// Returns the `values` that Debezium could have written for a column that the database did not log: null, or for a
/// `NOT NULL` column the zero value of its type.
pub(super) fn find_fillers(values: &ArrayRef) -> Result<BooleanBuffer> {
    let is_null = is_null(values)?.into_parts().0;
    let is_zero = match values.data_type() {
        DataType::Map(..) => values.as_map().offsets().lengths().map(|length| length == 0).collect(),
        data_type if let Some(item) = item_of(data_type) => {
            let lists = cast(values, &DataType::LargeList(item.clone()))?;
            lists.as_list::<i64>().offsets().lengths().map(|length| length == 0).collect()
        }
        data_type if data_type.is_nested() => return Ok(is_null),
        _ => {
            let texts = cast(values, &DataType::Utf8View)?;
            texts.as_string_view().iter().map(|text| text.is_some_and(is_zero_text)).collect()
        }
    };
    Ok(&is_null | &is_zero)
}

fn is_zero_text(text: &str) -> bool {
    // `AA==` is a decimal zero in Kafka Connect's JSON.
    matches!(text, "false" | "{}" | "AA==" | PLACEHOLDER)
        || text.strip_prefix("1970-01-01").unwrap_or(text).bytes().all(|byte| b"\x000.:+-TZ".contains(&byte))
}
