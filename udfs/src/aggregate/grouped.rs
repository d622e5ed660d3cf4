//! The accumulator for `GROUP BY`, which reads each column once for all of its groups.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, new_empty_array};
use datafusion::arrow::compute::filter;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

use super::{Bound, StateReader, StateWriter, Summary};
use crate::value::{elements_by_row, for_each_value};

/// Adding up the groups' sizes takes a visit to each, so it waits for this many rows to a group.
const ROWS_BETWEEN_MEASURES: usize = 8;
/// Until then, a value is taken to add this much besides its own bytes.
const BYTES_PER_VALUE: usize = 64;

const CACHED_GROUPS: usize = 2048;

pub(super) struct Grouped<S> {
    bound: Arc<Bound<S>>,
    groups: Vec<S>,
    heap_size: usize,
    unmeasured_rows: usize,
}

impl<S: Summary> Grouped<S> {
    pub fn new(bound: Arc<Bound<S>>) -> Self {
        Self { bound, groups: Vec::new(), heap_size: 0, unmeasured_rows: 0 }
    }

    fn measure(&mut self) {
        (self.heap_size, self.unmeasured_rows) = (self.groups.iter().map(S::heap_size).sum(), 0);
    }

    fn take(&mut self, emit_to: EmitTo) -> Vec<S> {
        let taken = emit_to.take_needed(&mut self.groups);
        self.measure();
        taken
    }
}

impl<S: Summary> GroupsAccumulator for Grouped<S> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        opt_filter: Option<&BooleanArray>,
        total_groups: usize,
    ) -> Result<()> {
        self.groups.resize_with(total_groups, || self.bound.start());
        let (mut values, kept_groups) = (
            values.to_vec(),
            opt_filter.map(|kept| {
                groups
                    .iter()
                    .zip(kept)
                    .filter(|(_, kept)| *kept == Some(true))
                    .map(|(&group, _)| group)
                    .collect::<Vec<_>>()
            }),
        );
        if let Some(kept) = opt_filter {
            values = values.iter().map(|column| filter(column, kept)).collect::<Result<_, _>>()?;
        }
        let (call, groups) = (&self.bound.call, kept_groups.as_deref().unwrap_or(groups));
        for (side, column) in call.columns(&values)?.iter().enumerate() {
            let (items, groups) = elements_by_row(column, groups)?;
            if S::CAN_TOUCH && total_groups > CACHED_GROUPS {
                // The cache misses of reads overlap, while those of writes may wait for each other.
                let mut read = false;
                for_each_value(
                    &items,
                    call.text,
                    #[inline(always)]
                    |item, value| read ^= self.groups[groups[item]].touch(call, side, value),
                )?;
                std::hint::black_box(read);
            }
            for_each_value(
                &items,
                call.text,
                #[inline(always)]
                |item, value| self.groups[groups[item]].insert(call, side, value, 1),
            )?;
            self.heap_size += items.len() * BYTES_PER_VALUE + items.to_data().get_slice_memory_size()?;
        }
        self.unmeasured_rows += groups.len();
        if self.unmeasured_rows >= ROWS_BETWEEN_MEASURES * total_groups {
            self.measure();
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total_groups: usize) -> Result<()> {
        self.groups.resize_with(total_groups, || self.bound.start());
        StateReader::rows(states).try_for_each(|(row, mut state)| {
            let summary = &mut self.groups[groups[row]];
            let before = summary.heap_size();
            summary.merge(&mut state)?;
            self.heap_size = (self.heap_size + summary.heap_size()).saturating_sub(before);
            Ok(())
        })
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let mut state = StateWriter::for_groups();
        for mut summary in self.take(emit_to) {
            summary.save(&mut state)?;
            state.end_row();
        }
        Ok(state.finish())
    }

    fn convert_to_state(&self, values: &[ArrayRef], opt_filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (mut rows, count) = (Self::new(Arc::clone(&self.bound)), values[0].len());
        rows.update_batch(values, &Vec::from_iter(0..count), opt_filter, count)?;
        rows.state(EmitTo::All)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let results = self.take(emit_to).into_iter().map(|mut summary| self.bound.finish(&mut summary));
        match results.collect::<Result<Vec<_>>>()? {
            results if results.is_empty() => Ok(new_empty_array(&self.bound.definition.returns)),
            results => ScalarValue::iter_to_array(results),
        }
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<S>() + self.heap_size
    }
}
