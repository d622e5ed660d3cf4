//! Orders the events of a change log.

use std::sync::Arc;

use chrono::Utc;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, StringArray};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, Int64Type};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::Result;
use itertools::Itertools;

use super::events::EventKind;
use super::layout::{EventBatch, LogLayout};
use crate::planner::rows::plain;

impl LogLayout {
    /// Returns the order columns of `events`. A null precedes all values, and is valid only in a snapshot row.
    pub(super) fn extract_order(&self, events: &EventBatch) -> Result<Vec<ArrayRef>> {
        let mut columns = Vec::new();
        for column in &self.order {
            let values = column.operand.values(&events.records)?;
            let values = cast(&values, plain(&Field::new("", values.data_type().clone(), true)).data_type())?;
            let (nulls, texts) = (values.logical_nulls(), values.as_string_opt::<i32>());
            let lacks_position = |(index, kind): (usize, &EventKind)| {
                *kind > EventKind::Snapshot
                    && (nulls.as_ref().is_some_and(|nulls| nulls.is_null(index))
                        || texts.is_some_and(|texts| texts.value_length(index) == 0))
            };
            let is_checked = !column.is_implicit && (nulls.is_some() || texts.is_some());
            if is_checked && events.kinds.iter().enumerate().any(lacks_position) {
                return Err(
                    self.error(format!("{} is null on some rows, which then have no order", column.operand.path))
                );
            }
            columns.push(values);
        }
        Ok(columns)
    }

    /// Encodes the `order` columns as byte strings that sort by position, also across batches.
    pub(super) fn encode_positions(&self, order: &[ArrayRef]) -> Result<Rows> {
        let mut columns = Vec::new();
        for (column, values) in self.order.iter().zip(order) {
            let has_nan = || values.as_primitive::<Float64Type>().iter().flatten().any(f64::is_nan);
            let sortable = match values.data_type() {
                DataType::Utf8 => encode_text_positions(values.as_string()),
                DataType::Float64 if has_nan() => Err(MIXED_FORMATS),
                _ => Ok(Arc::clone(values)),
            };
            let path = &column.operand.path;
            columns.push(sortable.map_err(|cause| self.error(format!("{path} {cause}, so it has no order")))?);
        }
        let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
        Ok(RowConverter::new(fields.collect())?.convert_columns(&columns)?)
    }

    /// Returns an integer for each event that sorts by position. `kinds` has their discriminants.
    pub(super) fn compute_ranks(&self, order: &[ArrayRef], kinds: &[u8]) -> Result<ScalarBuffer<i64>> {
        let initial_load = EventKind::InitialLoad as u8;
        if let [only] = order
            && (only.data_type().is_signed_integer() || matches!(only.data_type(), DataType::Timestamp(..)))
            && only.null_count() == 0
            && !kinds.contains(&initial_load)
        {
            return Ok(cast(only, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone());
        }
        let positions = self.encode_positions(order)?;
        let get_sort_key = |index: usize| (kinds[index] != initial_load, positions.row(index));
        let sorted = (0..kinds.len()).sorted_unstable_by_key(|&index| get_sort_key(index)).collect_vec();
        let mut ranks = vec![0; kinds.len()];
        for &[previous, index] in sorted.array_windows() {
            ranks[index] = ranks[previous] + i64::from(get_sort_key(previous) != get_sort_key(index));
        }
        Ok(ranks.into())
    }
}

const MIXED_FORMATS: &str = "mixes numbers with other values";

#[derive(Clone, Copy, PartialEq)]
enum PositionFormat {
    /// `17`, `1.25`, `v10` or `0x0000002B00000110`.
    Number,
    Timestamp,
    /// Several numbers or words: `1/A8`, `mysql-bin.000003:154`, `0000002b:00000110:0003` or `["99","100"]`.
    Compound,
}

/// Returns a binary sort key for each of `texts`, or the reason why they cannot be compared.
fn encode_text_positions(texts: &StringArray) -> Result<ArrayRef, &'static str> {
    let mut sort_keys = BinaryBuilder::with_capacity(texts.len(), texts.values().len());
    let (mut sort_key, mut column_format) = (Vec::new(), None);
    for text in texts {
        let Some(text) = text.filter(|text| !text.is_empty()) else {
            sort_keys.append_null();
            continue;
        };
        if text.ends_with('=') {
            return Err("is Base64 text, which must be decoded first");
        }
        sort_key.clear();
        let format = encode_text_position(text, &mut sort_key);
        if *column_format.get_or_insert(format) != format {
            return Err(MIXED_FORMATS);
        }
        sort_keys.append_value(&sort_key);
    }
    Ok(Arc::new(sort_keys.finish()))
}

fn encode_text_position(text: &str, sort_key: &mut Vec<u8>) -> PositionFormat {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        encode_number(text, sort_key);
        PositionFormat::Number
    } else if let Some((integer, fraction)) = text.split_once('.')
        && is_digits(integer)
        && is_digits(fraction)
    {
        encode_number(integer, sort_key);
        sort_key.extend(fraction.trim_end_matches('0').bytes());
        PositionFormat::Number
    } else if text.as_bytes().get(4) == Some(&b'-')
        && let Ok(instant) = string_to_datetime(&Utc, text)
    {
        sort_key.extend((instant.timestamp() ^ i64::MIN).to_be_bytes());
        sort_key.extend(instant.timestamp_subsec_nanos().to_be_bytes());
        PositionFormat::Timestamp
    } else {
        for token in text.split(|c: char| !c.is_alphanumeric()).filter(|token| !token.is_empty()) {
            // Debezium's `sequence` starts with null until the connector has seen a commit.
            encode_number(if token == "null" { "" } else { token }, sort_key);
        }
        PositionFormat::Compound
    }
}

/// Appends a key that sorts `digits` numerically in any base: by length without leading zeros, then by bytes.
fn encode_number(digits: &str, sort_key: &mut Vec<u8>) {
    let digits = digits.strip_prefix("0x").unwrap_or(digits).trim_start_matches('0');
    sort_key.extend((digits.len() as u32).to_be_bytes());
    sort_key.extend(digits.bytes());
}
