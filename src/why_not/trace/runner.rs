//! Runs the plans of one question, and keeps the candidates that they give.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{Field, Schema, UInt64Type};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, ScalarValue, exec_err};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{CrossJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use itertools::Itertools;

use super::rows::{Columns, Counts, FAULTS, Faults, Rows, among, builder, called};
use crate::planner::Among;
use crate::tasks::memory_limit;

/// So few keys become literals, by which a scan can skip row groups.
const FEW_KEYS: usize = 20;
const EXCESS: u64 = 4;
const FEW_ROWS: u64 = 1 << 15;
const FEW_CANDIDATES: &str = "lakediff_few_candidates";
/// More keys than this are not worth sending to a scan.
const MAX_KEYS: usize = 1 << 19;
/// The share of the memory limit in which candidates are kept. Those that do not fit are worked out again each time.
const KEPT_SHARE: usize = 4;

/// The different values of an expression.
pub(in crate::why_not) struct Keys {
    /// `None` if there are too many.
    values: Option<ArrayRef>,
}

impl Keys {
    pub fn len(&self) -> usize {
        self.values.as_ref().map_or(MAX_KEYS, |values| values.len())
    }

    /// A test that `expr` is one of them, if that is worth making.
    pub fn test(&self, expr: Expr) -> Result<Option<Expr>> {
        let test = |values: &ArrayRef| match values.len() {
            0 => Ok(lit(false)),
            1..=FEW_KEYS => Ok(expr.in_list(
                (0..values.len()).map(|row| ScalarValue::try_from_array(values, row).map(lit)).try_collect()?,
                false,
            )),
            _ => Among::test(expr, values),
        };
        self.values.as_ref().filter(|values| !values.data_type().is_nested()).map(test).transpose()
    }
}

pub(in crate::why_not) struct Runner {
    state: SessionState,
    /// For plans on few candidates, which take less time to run than to plan well.
    light: SessionState,
    kept: MemoryReservation,
    room: usize,
    /// The most rows that one step has given, and the most that one may give.
    largest: AtomicU64,
    budget: AtomicU64,
}

impl Runner {
    pub fn new(ctx: &SessionContext) -> Self {
        let kept = MemoryConsumer::new("why_not").register(&ctx.runtime_env().memory_pool);
        let mut state = ctx.state();
        // It gives two columns one name where a field of an unnested struct is read on both sides of a filter.
        state.config_mut().options_mut().optimizer.enable_leaf_expression_pushdown = false;
        let mut light = state.clone();
        let options = light.config_mut().options_mut();
        (options.optimizer.max_passes, options.execution.target_partitions) = (1, 1);
        Self {
            state,
            light,
            kept,
            room: memory_limit(ctx) / KEPT_SHARE,
            largest: AtomicU64::new(0),
            budget: AtomicU64::new(u64::MAX),
        }
    }

    /// `None` if the work has far more candidates than any before it, as a join on the wrong key may.
    pub async fn unless_excessive<T>(&self, work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        self.budget.store(self.largest.load(Relaxed).saturating_mul(EXCESS).max(MAX_KEYS as u64), Relaxed);
        let outcome = work.await;
        let is_excessive = self.budget.swap(u64::MAX, Relaxed) == 0;
        if is_excessive { Ok(None) } else { outcome.map(Some) }
    }

    /// Slower, but a hash join cannot spill.
    pub fn spill_joins(&mut self) {
        self.state.config_mut().options_mut().optimizer.prefer_hash_join = false;
        self.room /= KEPT_SHARE;
    }

    pub async fn stream(&self, plan: &LogicalPlan) -> Result<SendableRecordBatchStream> {
        let mut is_small = true;
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                is_small &= scan.table_name.table().starts_with(FEW_CANDIDATES);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        let state = if is_small { &self.light } else { &self.state };
        let plan = state.create_physical_plan(plan).await?.transform_up(interruptible)?.data;
        execute_stream(plan, state.task_ctx())
    }

    pub fn optimized(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        self.state.optimize(plan)
    }

    pub async fn collect(&self, plan: &LogicalPlan) -> Result<RecordBatch> {
        let batches = self.stream(plan).await?;
        let planned = batches.schema();
        let batches: Vec<_> = batches.try_collect().await?;
        Ok(concat_batches(&batches.first().map_or(planned, RecordBatch::schema), &batches)?)
    }

    /// Runs a plan that gives [`FAULTS`], and keeps the wanted columns if there is room.
    pub(super) async fn settle(&self, plan: &LogicalPlan, wanted: &Columns, unknown: Columns) -> Result<Rows> {
        let columns = among(plan.schema(), wanted).into_iter().chain([Column::new_unqualified(FAULTS)]).collect_vec();
        let plan = builder(plan).project(columns.iter().cloned().map(Expr::from))?.build()?;
        let (mut batches, mut counts) = (self.stream(&plan).await?, Counts::new());
        let (mut kept, mut bytes, mut rows) = (Some(Vec::new()), 0, 0);
        while let Some(batch) = batches.try_next().await? {
            let faults = batch.column(columns.len() - 1).as_primitive::<UInt64Type>().values();
            faults.chunk_by(u64::eq).for_each(|run| *counts.entry(run[0]).or_default() += run.len() as u64);
            rows += batch.num_rows() as u64;
            if rows > self.budget.load(Relaxed) {
                self.budget.store(0, Relaxed);
                return exec_err!("there are too many candidate rows");
            }
            if let Some(all) = &mut kept {
                let batch = compacted(&batch)?;
                let size = batch.get_array_memory_size();
                if self.kept.size() + size <= self.room && self.kept.try_grow(size).is_ok() {
                    bytes += size;
                    all.push(batch);
                } else {
                    self.kept.shrink(bytes);
                    kept = None;
                }
            }
        }
        self.largest.fetch_max(rows, Relaxed);
        let plan = match kept.filter(|batches| !batches.is_empty()) {
            Some(batches) => {
                let (schema, partitions) = (batches[0].schema(), self.state.config().target_partitions());
                let table = MemTable::try_new(
                    schema,
                    batches.chunks(batches.len().div_ceil(partitions).max(4)).map(Vec::from).collect(),
                )?;
                // DataFusion takes two scans of one name for the same.
                let kind = if rows <= FEW_ROWS { FEW_CANDIDATES } else { "many_candidates" };
                let name = format!("{kind}_{:x}", std::ptr::from_ref(table.batches[0].as_ref()).addr());
                let named =
                    columns.iter().enumerate().map(|(number, column)| called(ident(format!("kept_{number}")), column));
                LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(table)), None)?.project(named)?.build()?
            }
            None if counts.is_empty() => builder(&plan).limit(0, Some(0))?.build()?,
            None => plan,
        };
        Ok(Rows { plan, counts, unknown })
    }

    /// Tests that pick the rows with the same whole numbers as the first that has only these faults.
    pub async fn like_first(&self, rows: &Rows, faults: Faults) -> Result<Vec<Expr>> {
        let first = self.collect(&builder(&rows.with_only(faults)?.plan).limit(0, Some(1))?.build()?).await?;
        let cells = rows.plan.schema().columns().into_iter().zip(first.columns());
        let is_key = |(column, cell): &(Column, &ArrayRef)| {
            column.name != FAULTS && cell.data_type().is_integer() && cell.len() > cell.null_count()
        };
        let test =
            |(column, cell): (Column, &ArrayRef)| Ok(Expr::from(column).eq(lit(ScalarValue::try_from_array(cell, 0)?)));
        cells.filter(is_key).map(test).collect()
    }

    pub async fn keys(&self, rows: &Rows, expr: Expr) -> Result<Keys> {
        let values =
            builder(&rows.plan).project([expr.alias("key")])?.filter(ident("key").is_not_null())?.distinct()?;
        let values = self.collect(&values.limit(0, Some(MAX_KEYS))?.build()?).await?;
        Ok(Keys { values: (values.num_rows() < MAX_KEYS).then(|| Arc::clone(values.column(0))) })
    }
}

/// A join without a key gives many batches for each that it reads, and no timer could fire meanwhile.
fn interruptible(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    Ok(match plan.is::<CrossJoinExec>() || plan.is::<NestedLoopJoinExec>() {
        true => Transformed::yes(Arc::new(CooperativeExec::new(plan))),
        false => Transformed::no(plan),
    })
}

/// With columns that are numbered, and views that no longer hold on to all of a page.
fn compacted(batch: &RecordBatch) -> Result<RecordBatch> {
    let compact =
        |column: &ArrayRef| column.as_string_view_opt().map_or(Arc::clone(column), |views| Arc::new(views.gc()));
    let columns = batch.columns().iter().map(compact).collect_vec();
    let fields = columns
        .iter()
        .enumerate()
        .map(|(number, column)| Field::new(format!("kept_{number}"), column.data_type().clone(), true));
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields.collect_vec())), columns)?)
}
