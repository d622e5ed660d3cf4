//! Statements about a table that one counterexample refutes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::Planner;
use super::buckets::{AnyKernel, words};

/// Remembers which claims have fallen, so that a process tries and reports each only until then.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Claims {
    count: usize,
    #[serde(skip)]
    refuted: OnceLock<Vec<AtomicBool>>,
}

impl Claims {
    pub fn new(count: usize) -> Self {
        Self { count, refuted: OnceLock::new() }
    }

    fn flags(&self) -> &[AtomicBool] {
        self.refuted.get_or_init(|| (0..self.count).map(|_| AtomicBool::new(false)).collect())
    }

    pub fn stands(&self, claim: usize) -> bool {
        !self.flags()[claim].load(Ordering::Relaxed)
    }

    /// A kernel's result.
    pub fn refute(&self, claims: impl IntoIterator<Item = usize>) -> Result<RecordBatch> {
        let news = claims.into_iter().filter(|&claim| !self.flags()[claim].swap(true, Ordering::Relaxed));
        numbers([news.map(|claim| claim as u64).collect()])
    }
}

/// A batch of `UInt64` columns, which are known by their positions.
pub(super) fn numbers(columns: impl IntoIterator<Item = Vec<u64>>) -> Result<RecordBatch> {
    let columns = columns.into_iter().map(|column| Arc::new(UInt64Array::from(column)) as ArrayRef);
    Ok(RecordBatch::try_from_iter(columns.enumerate().map(|(position, column)| (format!("word{position}"), column)))?)
}

impl Planner {
    /// Whether each of so many claims of the kernel holds. It stops when none is left.
    pub(super) async fn test(&self, kernel: AnyKernel, inputs: Vec<LogicalPlan>, count: usize) -> Result<Vec<bool>> {
        let (mut holds, mut refutations) = (vec![true; count], self.bucketed(kernel, vec![inputs], None).await?);
        while holds.contains(&true)
            && let Some(refuted) = refutations.try_next().await?
        {
            words(&refuted, 0).iter().for_each(|&claim| holds[claim as usize] = false);
        }
        Ok(holds)
    }
}
