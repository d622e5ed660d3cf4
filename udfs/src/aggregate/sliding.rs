//! Lets an aggregate that cannot forget a value run over a window frame whose start moves.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::concat;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::Accumulator;

use super::{Bound, Single, Summary};

const RUN_ROWS: usize = 256;

/// Keeps the rows of the frame, and aggregates them afresh for each result.
#[derive(Debug)]
pub(super) struct Sliding<S> {
    bound: Arc<Bound<S>>,
    frame: VecDeque<Vec<ArrayRef>>,
}

impl<S: Summary> Sliding<S> {
    pub fn new(bound: Arc<Bound<S>>) -> Self {
        Self { bound, frame: VecDeque::new() }
    }

    fn aggregate(&self) -> Result<Single<S>> {
        let mut accumulator = Single::new(Arc::clone(&self.bound));
        self.frame.iter().try_for_each(|rows| accumulator.update_batch(rows))?;
        Ok(accumulator)
    }
}

impl<S: Summary> Accumulator for Sliding<S> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        // Rows come one at a time, and are read many times, which is much cheaper in runs.
        match self.frame.back_mut() {
            Some(last) if last[0].len() + values[0].len() <= RUN_ROWS => {
                *last = last.iter().zip(values).map(|(run, more)| concat(&[run, more])).collect::<Result<_, _>>()?;
            }
            _ => self.frame.push_back(values.to_vec()),
        }
        Ok(())
    }

    /// Rows leave a frame in the order in which they entered it.
    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let mut leaving = values[0].len();
        while let Some(oldest) = self.frame.pop_front() {
            let rows = oldest[0].len();
            if rows > leaving {
                self.frame.push_front(oldest.iter().map(|column| column.slice(leaving, rows - leaving)).collect());
                break;
            }
            leaving -= rows;
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.aggregate()?.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.aggregate()?.state()
    }

    fn merge_batch(&mut self, _states: &[ArrayRef]) -> Result<()> {
        internal_err!("lakediff: a window frame cannot be merged")
    }

    fn size(&self) -> usize {
        let slice_size = |column: &ArrayRef| column.to_data().get_slice_memory_size().unwrap_or(0);
        size_of_val(self) + self.frame.iter().flatten().map(slice_size).sum::<usize>()
    }
}
