//! Replaces Debezium's placeholder for an unchanged large value with the key's previous value.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, UInt64Type};
use datafusion::common::Result;
use itertools::Itertools;

use super::before_image::find_fillers;
use super::events::EventKind;
use super::layout::LogLayout;
use crate::lake::{conform, item_of};
use crate::planner::leaf;

/// The default of the connectors' `unavailable.value.placeholder`.
pub(super) const PLACEHOLDER: &str = "__debezium_unavailable_value";
/// The placeholder as text, as binary data in Base64 and in hexadecimal, as an `hstore`, and as a name-based UUID.
const TEXT_PLACEHOLDERS: [&str; 5] = [
    PLACEHOLDER,
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "5f5f646562657a69756d5f756e617661696c61626c655f76616c7565",
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
];

/// Returns the names of the columns of `rows` that have a placeholder.
pub(super) fn list_unavailable_columns(layout: &LogLayout, rows: &RecordBatch) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for field in &layout.row_fields {
        if let Some(values) = rows.column_by_name(field.name())
            && find_placeholders(values)?.count_set_bits() > 0
        {
            names.push(field.name().clone());
        }
    }
    Ok(names)
}

fn find_placeholders(values: &ArrayRef) -> Result<BooleanBuffer> {
    let is_text_placeholder = |text: Option<&str>| text.is_some_and(|text| TEXT_PLACEHOLDERS.contains(&text));
    Ok(match values.data_type() {
        DataType::Utf8 => values.as_string::<i32>().iter().map(is_text_placeholder).collect(),
        DataType::Utf8View => values.as_string_view().iter().map(is_text_placeholder).collect(),
        DataType::LargeUtf8 => values.as_string::<i64>().iter().map(is_text_placeholder).collect(),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            let values = cast(values, &DataType::BinaryView)?;
            values.as_binary_view().iter().map(|bytes| bytes == Some(PLACEHOLDER.as_bytes())).collect()
        }
        DataType::Dictionary(_, value_type) => find_placeholders(&cast(values, value_type)?)?,
        data_type if let Some(item) = item_of(data_type) => {
            let (items, offsets) = leaf::items(values)?;
            let ranges = offsets.array_windows().map(|&[start, end]| start as usize..end as usize);
            if item.data_type().is_integer() {
                // An unavailable integer array has the bytes of the placeholder.
                let integers = cast(&items, &DataType::Int64)?;
                let integers = integers.as_primitive::<Int64Type>().values();
                ranges.map(|range| integers[range].iter().copied().eq(PLACEHOLDER.bytes().map(i64::from))).collect()
            } else {
                let is_map = matches!(data_type, DataType::Map(..));
                let is_placeholder = find_placeholders(if is_map { items.as_struct().column(0) } else { &items })?;
                ranges.map(|range| range.len() == 1 && is_placeholder.value(range.start)).collect()
            }
        }
        _ => BooleanBuffer::new_unset(values.len()),
    })
}

/// The input of a kernel that a value is taken from. The discriminant is the index of its side.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Input {
    Log,
    Base,
}

/// One column that has placeholders, for the rows of one input.
pub(super) struct PartialColumn<'a> {
    pub hashes: &'a [u64],
    is_unavailable: &'a BooleanArray,
    pub values: &'a ArrayRef,
}

impl<'a> PartialColumn<'a> {
    /// The number of arrays that represent the column in a bucket.
    pub const ARRAY_COUNT: usize = 3;

    /// Returns the arrays that follow the hashes for the column `field` of `rows`.
    pub fn encode(field: &Field, rows: &RecordBatch, input: Input) -> Result<[ArrayRef; 2]> {
        let (column, row_count) = (rows.column_by_name(field.name()), rows.num_rows());
        // The log has binary data as text in an encoding that the connector's settings choose.
        let convertible = column.filter(|column| !(column.data_type().is_binary() && field.data_type().is_string()));
        let converted = convertible.and_then(|column| conform(column, field.data_type()).ok());
        let is_unavailable = match column {
            _ if input == Input::Base && converted.is_none() => BooleanBuffer::new_set(row_count),
            Some(column) => find_placeholders(column)?,
            None => BooleanBuffer::new_unset(row_count),
        };
        let values = converted.unwrap_or_else(|| new_null_array(field.data_type(), row_count));
        Ok([Arc::new(BooleanArray::from(is_unavailable)), values])
    }

    pub fn decode([hashes, is_unavailable, values]: &'a [ArrayRef; 3]) -> Self {
        Self {
            hashes: hashes.as_primitive::<UInt64Type>().values(),
            is_unavailable: is_unavailable.as_boolean(),
            values,
        }
    }

    /// Returns the value that each event has in this column, with placeholders replaced where possible.
    ///
    /// `histories` has, for each key, its row in `base` and its events sorted by `ranks`, then by `kinds`.
    pub fn resolve_placeholders<'h>(
        &self,
        base: Option<&Self>,
        histories: impl Iterator<Item = (Option<usize>, &'h [u32])>,
        kinds: &[EventKind],
        ranks: &[i64],
    ) -> Result<Vec<ResolvedValue>> {
        let get_own_value =
            |index: usize| ResolvedValue { hash: self.hashes[index], source: Some((Input::Log, index)) };
        let mut resolved = self.hashes.iter().map(|&hash| ResolvedValue { hash, source: None }).collect_vec();
        let is_filler = find_fillers(self.values)?;
        for (base_index, events) in histories {
            let mut current = base.zip(base_index).map(|(base, index)| ResolvedValue {
                hash: base.hashes[index],
                source: (!base.is_unavailable.value(index)).then_some((Input::Base, index)),
            });
            for tied_events in events.chunk_by(|&a, &b| ranks[a as usize] == ranks[b as usize]) {
                let indices = || tied_events.iter().map(|&index| index as usize);
                let is_available = |index: &usize| !self.is_unavailable.value(*index);
                let after_image = indices().find(|&index| kinds[index] == EventKind::After);
                // The tied changes that set the column. If they disagree, its value is ambiguous.
                let writes = || indices().filter(is_available).filter(|&index| kinds[index] >= EventKind::After);
                for index in indices() {
                    match (kinds[index], after_image) {
                        (EventKind::Delete, _) | (EventKind::Before, None) => current = None,
                        // SQL Server omits an unchanged value from the before-image.
                        (EventKind::Before, Some(after)) if !is_available(&index) => {
                            resolved[index].hash = self.hashes[after];
                        }
                        (EventKind::Before, _) if is_filler.value(index) => {}
                        (EventKind::Before, _) => current = current.or(Some(get_own_value(index))),
                        _ if is_available(&index) => current = Some(get_own_value(index)),
                        // A change of key is logged as an insert, whose value is that of another key.
                        (EventKind::Insert, _) => {
                            resolved[index].hash = !resolved[index].hash;
                            current = Some(resolved[index]);
                        }
                        _ => {
                            resolved[index] = writes().next().map(get_own_value).or(current).unwrap_or(resolved[index])
                        }
                    }
                }
                if !writes().map(|index| self.hashes[index]).all_equal() {
                    current = None;
                }
            }
        }
        Ok(resolved)
    }
}

#[derive(Clone, Copy)]
pub(super) struct ResolvedValue {
    pub hash: u64,
    /// The input and the row to take the value from. `None` leaves the logged value as it is.
    pub source: Option<(Input, usize)>,
}
