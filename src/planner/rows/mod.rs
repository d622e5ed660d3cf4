//! The stages that compare rows, and that net out a change log.

mod netting;
mod operand;
mod pairing;
mod tolerance;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident};
use futures::stream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

pub(crate) use self::netting::{AFTER, BEFORE, LogLayout, LogSummarizer, Netting, NettingStage, OrderColumn, Producer};
pub(crate) use self::operand::{Likeness, Operand, plain, row_fingerprints};
use self::pairing::Sieve;
pub(crate) use self::pairing::{Pairing, Side};
pub(crate) use self::tolerance::Tolerance;
use super::buckets::{AnyKernel, words};
use super::{Planner, missing_result};
use crate::lake::Batches;

/// With more changed keys than this, picking them out saves too little.
const MAX_SIEVED: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    Insert,
    Update,
    Delete,
}

impl Change {
    /// From whether the row is there before and after.
    fn between(is_there: [bool; 2]) -> Self {
        match is_there {
            [false, _] => Self::Insert,
            [true, true] => Self::Update,
            [true, false] => Self::Delete,
        }
    }

    fn name(self) -> &'static str {
        ["insert", "update", "delete"][self as usize]
    }
}

/// A comparison of two tables.
#[derive(Clone)]
pub(crate) struct RowStage {
    pub pairing: Pairing,
    pub inputs: [LogicalPlan; 2],
    /// Whether both are too small for a pass over hashes to pay.
    pub is_small: bool,
}

impl Planner {
    /// These columns of [`Pairing`]'s result. With a limit, it has the changes whose keys have the smallest hashes.
    ///
    /// A first pass joins hashes alone. A second, if the columns call for it, fetches the rows that differ.
    pub async fn changed_rows(&self, stage: RowStage, columns: &[usize], limit: Option<usize>) -> Result<Batches> {
        let RowStage { pairing, inputs, is_small } = stage;
        let is_exact = pairing.columns.iter().all(|(_, tolerance)| tolerance.is_exact());
        let limit = limit.filter(|_| is_exact);
        if is_exact && limit.is_none() && columns.iter().all(|&column| column < 2) {
            return self.pair(pairing, &inputs, columns).await;
        }
        let mut sieve = Sieve::open();
        if !is_small || limit.is_some() {
            let room = MAX_SIEVED.min(self.memory_limit() / 64);
            let (mut changes, mut keys) = (self.pair(pairing.clone(), &inputs, &[0]).await?, Vec::new());
            while keys.len() <= room
                && let Some(batch) = changes.try_next().await?
            {
                keys.extend_from_slice(words(&batch, 0));
                if let Some(limit) = limit.filter(|&limit| limit < keys.len()) {
                    keys.select_nth_unstable(limit);
                    keys.truncate(limit);
                }
            }
            if keys.is_empty() {
                return Ok(stream::empty().boxed());
            } else if keys.len() <= room {
                sieve = Sieve::of(&keys);
            }
        }
        self.pair(Pairing { whole_rows: Some(sieve), ..pairing }, &inputs, columns).await
    }

    async fn pair(&self, pairing: Pairing, inputs: &[LogicalPlan; 2], columns: &[usize]) -> Result<Batches> {
        let side = |(input, side): (&LogicalPlan, &Side)| {
            let hashed = side.key.iter().chain(&side.compared).map(|operand| &operand.path.column);
            let carried = side.carried.iter().map(|field| field.name()).filter(|_| pairing.whole_rows.is_some());
            Ok(vec![only(input, hashed.chain(carried))?])
        };
        let sides = inputs.iter().zip(&pairing.sides).map(side).collect::<Result<_>>()?;
        Ok(self.bucketed(AnyKernel::Pairing(pairing), sides, Some(columns)).await?.boxed())
    }
}

/// Reads no other columns than these.
fn only<'a>(plan: &LogicalPlan, columns: impl Iterator<Item = &'a String>) -> Result<LogicalPlan> {
    LogicalPlanBuilder::from(plan.clone()).project(columns.unique().map(ident))?.build()
}

fn batch(fields: Fields, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
}

/// Hashes, and then other columns. All are known by their positions.
fn word_columns(words: Vec<Vec<u64>>, fields: &Fields, others: Vec<ArrayRef>) -> Result<RecordBatch> {
    let (rows, types) =
        (words[0].len(), words.iter().map(|_| &DataType::UInt64).chain(fields.iter().map(|field| field.data_type())));
    let fields = types
        .enumerate()
        .map(|(position, data_type)| Field::new(position.to_string(), data_type.clone(), true))
        .collect();
    batch(fields, words.into_iter().map(|words| Arc::new(UInt64Array::from(words)) as _).chain(others).collect(), rows)
}

/// The columns of these names, in these types.
fn conformed(rows: &RecordBatch, fields: &Fields) -> Result<Vec<ArrayRef>> {
    let column = |field: &Arc<Field>| {
        Ok(cast(rows.column_by_name(field.name()).ok_or_else(missing_result)?, field.data_type())?)
    };
    fields.iter().map(column).collect()
}
