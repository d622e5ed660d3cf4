//! Reduces a change log to one row for each key that it changes.
//!
//! A [`LogLayout`] splits records into events. The [`Netting`] kernel groups them by key and compares the first with
//! the last. Some events can be interpreted only with a [`LogSummary`] of the whole log, which takes an extra pass, so
//! the kernel first runs without one and is restarted if it meets such an event.

mod before_image;
mod bucket;
mod events;
mod kernel;
mod layout;
mod order;
mod summary;
mod unavailable;

use datafusion::arrow::datatypes::Fields;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, TryStreamExt, stream};

pub(crate) use self::kernel::Netting;
pub(crate) use self::layout::{AFTER, BEFORE, LogLayout, OrderColumn, Producer};
pub(crate) use self::summary::LogSummarizer;
use self::summary::LogSummary;
use super::only;
use crate::error::InputError;
use crate::lake::Batches;
use crate::planner::Planner;
use crate::planner::buckets::AnyKernel;

/// The cause of the error with which [`Netting`] requests a [`LogSummary`].
const SUMMARY_REQUIRED: &str = "the log has events that require its summary";

/// The inputs of `net_changes`.
#[derive(Clone)]
pub(crate) struct NettingStage {
    pub layout: LogLayout,
    pub log: LogicalPlan,
    /// The table before the log.
    pub base: Option<LogicalPlan>,
}

impl Planner {
    /// Returns `columns` of the net changes. Column 0 is the net operation, and `output_fields` of the log follow it.
    pub async fn net_changes(&self, stage: NettingStage, output_fields: Fields, columns: &[usize]) -> Result<Batches> {
        let NettingStage { layout, log, base } = stage;
        let output_names = output_fields.iter().map(|field| field.name());
        let log = only(&log, layout.list_input_columns().iter().chain(output_names))?;
        let run_netting = async |summary: Option<LogSummary>| {
            let mut sides = vec![vec![log.clone()]];
            if let Some(base) = &base {
                let names = layout.key.iter().chain(&layout.values).map(|operand| &operand.path.column);
                let names = names.filter(|name| base.schema().has_column_with_unqualified_name(name));
                sides.push(vec![only(base, names)?]);
            }
            let (layout, output_fields) = (layout.clone(), output_fields.clone());
            let netting = Netting { layout, summary, has_base: base.is_some(), output_fields };
            self.bucketed(AnyKernel::Netting(netting), sides, Some(columns)).await
        };
        let mut batches = run_netting(None).await?;
        match batches.try_next().await {
            Err(error) if InputError::of(&error).is_some_and(|error| error.cause == SUMMARY_REQUIRED) => {
                drop(batches);
                let summary = self.summarize_log(&layout, &log).await?;
                Ok(run_netting(Some(summary)).await?.boxed())
            }
            first_batch => Ok(stream::iter(first_batch?.map(Ok)).chain(batches).boxed()),
        }
    }
}
