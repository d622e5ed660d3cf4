//! Computes the net changes of the keys in one bucket.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StructArray, UInt32Array};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::compute::{concat, interleave, take};
use datafusion::arrow::datatypes::{DataType, Field, UInt8Type};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{DataFusionError, Result};
use itertools::{Itertools, izip};

use super::events::{AmbiguousOrder, Event, EventKind, NetOperation, PriorState, UNKNOWN_VALUES, resolve_ties};
use super::kernel::Netting;
use super::layout::AFTER;
use super::unavailable::{PartialColumn, ResolvedValue};
use crate::planner::buckets::{Groups, words};
use crate::planner::combine;
use crate::planner::rows::{Operand, batch};

/// The keyed rows of one input. Their columns are one or two key hashes, the values hash, the event columns (only
/// in the log), the partial columns and the output columns (in the base, only after a truncate).
struct KeyedRows<'a> {
    key_hashes: [&'a [u64]; 2],
    /// The hash of the compared columns that have no placeholders.
    values_hashes: &'a [u64],
    event_columns: &'a [ArrayRef],
    partial_columns: Vec<PartialColumn<'a>>,
    output_columns: &'a [ArrayRef],
}

impl<'a> KeyedRows<'a> {
    fn decode(rows: &'a RecordBatch, event_count: usize, partial_count: usize, output_count: usize) -> Self {
        let (rest, output_columns) = rows.columns().split_at(rows.num_columns() - output_count);
        let (rest, partial_arrays) = rest.split_at(rest.len() - partial_count * PartialColumn::ARRAY_COUNT);
        let (hashes, event_columns) = rest.split_at(rest.len() - event_count);
        Self {
            key_hashes: [words(rows, 0), words(rows, hashes.len() - 2)],
            values_hashes: words(rows, hashes.len() - 1),
            event_columns,
            partial_columns: partial_arrays.as_chunks().0.iter().map(PartialColumn::decode).collect(),
            output_columns,
        }
    }
}

/// The rank and the index of a key's first and last event.
#[derive(Clone, Copy)]
struct EventSpan {
    first: (i64, u32),
    last: (i64, u32),
    has_tie: bool,
}

impl EventSpan {
    const EMPTY: Self = Self { first: (i64::MAX, u32::MAX), last: (i64::MIN, u32::MAX), has_tie: false };

    fn is_empty(&self) -> bool {
        self.first.1 == u32::MAX
    }
}

/// All events and base rows of some keys.
pub(super) struct Bucket<'a> {
    netting: &'a Netting,
    log: KeyedRows<'a>,
    base: Option<KeyedRows<'a>>,
    /// The three kinds of event column: the discriminant of the kind, the order, and the key for error messages.
    kinds: &'a [u8],
    order: &'a [ArrayRef],
    key: &'a [ArrayRef],
    ranks: ScalarBuffer<i64>,
    /// The index of the key of each event, and then of each base row.
    key_indices: Vec<u32>,
    key_count: usize,
}

impl<'a> Bucket<'a> {
    pub fn decode(netting: &'a Netting, sides: &'a [RecordBatch]) -> Result<Self> {
        let layout = &netting.layout;
        let (partial_count, output_count) = (netting.list_partial_fields().len(), netting.output_fields.len());
        let log = KeyedRows::decode(&sides[0], 1 + layout.order.len() + layout.key.len(), partial_count, output_count);
        let base_output_count = if netting.has_truncate() { output_count } else { 0 };
        let base = sides.get(1).map(|rows| KeyedRows::decode(rows, 0, partial_count, base_output_count));
        let kinds = log.event_columns[0].as_primitive::<UInt8Type>().values();
        let (order, key) = log.event_columns[1..].split_at(layout.order.len());
        let (key_indices, key_count) = match &base {
            None => Groups::number(log.key_hashes[0], log.key_hashes[1]),
            Some(base) => {
                let [low, high] = [0, 1].map(|half| [log.key_hashes[half], base.key_hashes[half]].concat());
                Groups::number(&low, &high)
            }
        };
        let ranks = layout.compute_ranks(order, kinds)?;
        Ok(Self { netting, log, base, kinds, order, key, ranks, key_indices, key_count })
    }

    pub fn compute_net_changes(&self) -> Result<RecordBatch> {
        let (spans, base_rows) = (self.find_event_spans(), self.match_base_rows());
        let resolved_columns = self.resolve_partial_columns(&base_rows)?;
        let get_event = |index: u32| Event {
            kind: EventKind::ALL[usize::from(self.kinds[index as usize])],
            values_hash: combine_hashes(
                self.log.values_hashes[index as usize],
                resolved_columns.iter().map(|column| column[index as usize].hash),
            ),
            index,
        };
        let has_before_images = self.netting.summary.as_ref().is_some_and(|summary| summary.has_before_images);
        let has_truncate = self.netting.has_truncate();
        let groups = spans.iter().any(|span| span.has_tie).then(|| self.group_events());

        let (mut operations, mut last_events) = (Vec::with_capacity(spans.len()), Vec::with_capacity(spans.len()));
        let mut truncated_rows = Vec::new();
        for (key_index, span) in spans.iter().enumerate() {
            let base_row = base_rows.get(key_index).copied().flatten();
            if span.is_empty() {
                truncated_rows.extend(base_row.filter(|_| has_truncate).map(|row| row.index));
                continue;
            }
            let get_prior_state = |first: Event| match base_row {
                Some(row) => PriorState::Present { values_hash: row.values_hash },
                None if self.base.is_some() || has_truncate => PriorState::Absent,
                None => PriorState::from_first_event(first, has_before_images),
            };
            let net_change = match &groups {
                Some(Groups { rows, starts }) if span.has_tie => {
                    let events = rows[starts[key_index] as usize..starts[key_index + 1] as usize].iter().copied();
                    let [firsts, lasts] = [span.first, span.last].map(|(rank, _)| {
                        events.clone().filter(|&index| self.ranks[index as usize] == rank).map(get_event).collect_vec()
                    });
                    let (_, tied_event) = if lasts.len() > 1 { span.last } else { span.first };
                    resolve_ties(&firsts, &lasts, self.netting.layout.is_position_exact, get_prior_state)
                        .map_err(|AmbiguousOrder| self.tie_error(tied_event))?
                }
                _ => {
                    let last = get_event(span.last.1);
                    let operation = get_prior_state(get_event(span.first.1)).compute_net_operation(last);
                    operation.map(|operation| (operation, last))
                }
            };
            if let Some((operation, last)) = net_change {
                operations.push(operation);
                last_events.push(last.index);
            }
        }
        operations.extend(truncated_rows.iter().map(|_| NetOperation::Delete));
        self.build_output(&operations, &last_events.into(), &truncated_rows.into(), &resolved_columns)
    }

    fn find_event_spans(&self) -> Vec<EventSpan> {
        let mut spans = vec![EventSpan::EMPTY; self.key_count];
        for (index, &key_index, &rank) in izip!(0.., &self.key_indices, &self.ranks) {
            let EventSpan { first, last, has_tie } = &mut spans[key_index as usize];
            *has_tie |= (rank == first.0) | (rank == last.0);
            *first = if rank <= first.0 { (rank, index) } else { *first };
            *last = if rank >= last.0 { (rank, index) } else { *last };
        }
        spans
    }

    fn group_events(&self) -> Groups {
        Groups::of_numbers(self.key_indices[..self.kinds.len()].iter().map(|&index| index as usize), self.key_count)
    }

    /// Returns the base row of each key. The result is empty without a base.
    fn match_base_rows(&self) -> Vec<Option<BaseRow>> {
        let Some(base) = &self.base else {
            return Vec::new();
        };
        let mut base_rows = vec![None::<BaseRow>; self.key_count];
        for (index, &key_index) in self.key_indices[self.kinds.len()..].iter().enumerate() {
            let partial_hashes = base.partial_columns.iter().map(|column| column.hashes[index]);
            let values_hash = combine_hashes(base.values_hashes[index], partial_hashes);
            let row = base_rows[key_index as usize].get_or_insert(BaseRow { index: index as u32, values_hash });
            if row.values_hash != values_hash {
                row.values_hash = UNKNOWN_VALUES;
            }
        }
        base_rows
    }

    /// Returns, for each partial column, the value of each event.
    fn resolve_partial_columns(&self, base_rows: &[Option<BaseRow>]) -> Result<Vec<Vec<ResolvedValue>>> {
        if self.log.partial_columns.is_empty() {
            return Ok(Vec::new());
        }
        let kinds = self.kinds.iter().map(|&kind| EventKind::ALL[usize::from(kind)]).collect_vec();
        let mut groups = self.group_events();
        let mut histories = Vec::new();
        for (key_index, events) in groups.iter_mut().enumerate() {
            events.sort_unstable_by_key(|&index| (self.ranks[index as usize], kinds[index as usize]));
            let base_row = base_rows.get(key_index).copied().flatten().filter(|row| row.values_hash != UNKNOWN_VALUES);
            histories.push((base_row.map(|row| row.index as usize), &*events));
        }
        let resolve_column = |(index, column): (usize, &PartialColumn<'a>)| {
            let base = self.base.as_ref().map(|base| &base.partial_columns[index]);
            column.resolve_placeholders(base, histories.iter().copied(), &kinds, &self.ranks)
        };
        self.log.partial_columns.iter().enumerate().map(resolve_column).collect()
    }

    /// Returns the records of `last_events`, and then a delete for each of the base's `truncated_rows`.
    fn build_output(
        &self,
        operations: &[NetOperation],
        last_events: &UInt32Array,
        truncated_rows: &UInt32Array,
        resolved_columns: &[Vec<ResolvedValue>],
    ) -> Result<RecordBatch> {
        let Netting { layout, output_fields, .. } = self.netting;
        let restore_column = |name: &str, column: ArrayRef| -> Result<ArrayRef> {
            match self.netting.list_partial_fields().iter().position(|field| field.name() == name) {
                Some(index) => self.replace_placeholders(&column, index, last_events, &resolved_columns[index]),
                None => Ok(column),
            }
        };
        let names = operations.iter().map(|operation| operation.as_str());
        let mut columns: Vec<ArrayRef> = vec![Arc::new(StringArray::from_iter_values(names))];
        for (index, field) in output_fields.iter().enumerate() {
            let mut column = take(&self.log.output_columns[index], last_events, None)?;
            if !layout.is_envelope {
                column = restore_column(field.name(), column)?;
            } else if field.name() == AFTER && !resolved_columns.is_empty() {
                let (fields, children, nulls) = column.as_struct().clone().into_parts();
                let children = fields.iter().zip(children).map(|(field, child)| restore_column(field.name(), child));
                column = Arc::new(StructArray::try_new(fields.clone(), children.try_collect()?, nulls)?);
            }
            if let Some(deletes) = self.base.as_ref().and_then(|base| base.output_columns.get(index)) {
                column = concat(&[&column, &take(deletes, truncated_rows, None)?])?;
            }
            columns.push(column);
        }
        let operation = Arc::new(Field::new(layout.operation.path.to_string(), DataType::Utf8, true));
        batch([operation].into_iter().chain(output_fields.iter().cloned()).collect(), columns, operations.len())
    }

    /// Replaces the placeholders in `column`, which has partial column `partial_index` for each of `events`.
    fn replace_placeholders(
        &self,
        column: &ArrayRef,
        partial_index: usize,
        events: &UInt32Array,
        resolved: &[ResolvedValue],
    ) -> Result<ArrayRef> {
        let inputs = [&self.log].into_iter().chain(&self.base).map(|rows| rows.partial_columns[partial_index].values);
        let arrays: Vec<&dyn Array> = [column].into_iter().chain(inputs).map(AsRef::as_ref).collect();
        let indices = events.values().iter().enumerate().map(|(row, &event)| match resolved[event as usize].source {
            Some((input, index)) => (1 + input as usize, index),
            None => (0, row),
        });
        Ok(interleave(&arrays, &indices.collect_vec())?)
    }

    fn tie_error(&self, event: u32) -> DataFusionError {
        let format_value = |(operand, column): (&Operand, &ArrayRef)| {
            format!("{} = {}", operand.path, array_value_to_string(column, event as usize).unwrap_or_default())
        };
        let layout = &self.netting.layout;
        let key = layout.key.iter().zip(self.key).map(format_value).join(", ");
        let order = layout.order.iter().map(|column| &column.operand).zip(self.order).map(format_value).join(", ");
        layout.error(format!(
            "changes to {key} tie at {order}, and their order decides the result; order by more columns"
        ))
    }
}

#[derive(Clone, Copy)]
struct BaseRow {
    index: u32,
    /// [`UNKNOWN_VALUES`] if the base has several rows with this key and different values.
    values_hash: u64,
}

fn combine_hashes(values_hash: u64, partial_hashes: impl Iterator<Item = u64>) -> u64 {
    if values_hash == UNKNOWN_VALUES { values_hash } else { partial_hashes.fold(values_hash, combine) }
}
