//! The accumulator for a whole table, or for a window.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator;

use super::{Bound, StateReader, StateWriter, Summary};

#[derive(Debug)]
pub(super) struct Single<S> {
    bound: Arc<Bound<S>>,
    summary: S,
    /// DataFusion does not tell a growing window from a table, but only a window goes on after a result.
    is_window: bool,
    /// DataFusion reserves each growth and frees no shrinkage, so it is told the peak.
    peak_size: usize,
}

impl<S> Single<S> {
    pub fn new(bound: Arc<Bound<S>>) -> Self {
        Self { summary: bound.start(), bound, is_window: false, peak_size: 0 }
    }

    pub fn retracting(bound: Arc<Bound<S>>) -> Self {
        Self { is_window: true, ..Self::new(bound) }
    }
}

impl<S: Summary> Accumulator for Single<S> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        if self.is_window {
            self.summary.expect_many_results();
        }
        let call = &self.bound.call;
        call.columns(values)?
            .iter()
            .enumerate()
            .try_for_each(|(side, column)| self.summary.update(call, side, column))?;
        self.peak_size = self.peak_size.max(self.summary.heap_size());
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let call = &self.bound.call;
        call.columns(values)?.iter().enumerate().try_for_each(|(side, column)| self.summary.retract(call, side, column))
    }

    fn supports_retract_batch(&self) -> bool {
        S::CAN_RETRACT
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let mut state = StateWriter::for_one_row();
        self.summary.save(&mut state)?;
        state.end_row();
        state.finish().iter().map(|column| ScalarValue::try_from_array(column, 0)).collect()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        StateReader::rows(states).try_for_each(|(_, mut state)| self.summary.merge(&mut state))?;
        self.peak_size = self.peak_size.max(self.summary.heap_size());
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.is_window = true;
        self.bound.finish(&mut self.summary)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.peak_size
    }
}
