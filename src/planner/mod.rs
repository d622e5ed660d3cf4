//! Turns questions about tables into DataFusion plans, and runs them.
//!
//! A stage has one of two shapes: a scan under aggregates whose results are bounded, or exact work in
//! [`buckets`]. The session's query planner decides where it runs, so the same stages serve a Ballista cluster.

mod buckets;
mod cell;
mod claims;
mod inclusions;
mod leaf;
mod predicates;
mod probe;
mod profile;
mod repeats;
mod rows;
mod sample;
mod sampler;
mod stored_types;
mod summary;
mod value_key;
mod values;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;

use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{AggregateUDF, Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::collect;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::{Either, Itertools};
use lakediff_udfs::column_sketch_udaf;
use lakediff_udfs::sketch::{Sketch, brief_sketch_udaf, gram_sketch_udaf};
use tokio::sync::RwLock;

pub(crate) use cell::{Cell, Content, combine};
pub(crate) use predicates::{Among, AnyItem, replace_columns};
pub(crate) use probe::Probe;
pub(crate) use profile::{Column, ColumnRef, Profile};
pub(crate) use rows::{AFTER, BEFORE, LogLayout, LogSummarizer, Netting, NettingStage, OrderColumn, Producer};
pub(crate) use rows::{Likeness, Operand, Pairing, RowStage, Side, Tolerance, plain, row_fingerprints};
pub(crate) use sample::{Cells, Sample, SampleRequest};
pub(crate) use stored_types::ReadStoredTypes;
pub(crate) use value_key::ValueKey;
pub(crate) use values::Values;
#[cfg(feature = "cluster")]
pub(crate) use {
    buckets::{AnyKernel, BucketExec, Bucketed, KeyExec},
    leaf::LeafValues,
    sampler::Sampler,
};

use crate::Options;
use crate::error::is_out_of_memory;
use crate::lake::{LakeTable, Table};
use crate::tasks::spawn;

/// Planning slows down with the square of a plan's width, and a result must fit one message.
const MAX_AGGREGATES: usize = 1024;
const SCAN: &str = "lake";
/// A batch's repeats are handled once, so longer batches are quicker. They suit only narrow tables.
const NARROW_BATCH_ROWS: usize = 32_768;
const MAX_NARROW_COLUMNS: usize = 48;
/// Each table has a task on every core, which holds a row group.
const MAX_TABLES_AT_ONCE: usize = 8;
const MIN_SAMPLE_ROWS: usize = 16;

#[derive(Clone)]
pub(crate) struct Planner {
    ctx: SessionContext,
    sketch: Arc<AggregateUDF>,
    concurrency: usize,
    /// Held for writing by a stage that needs all the memory.
    turns: Arc<RwLock<()>>,
    pub sample_rows: usize,
}

impl Planner {
    pub fn new(ctx: &SessionContext) -> Self {
        let config = ctx.copied_config();
        let options = Options::of(&config);
        Self {
            ctx: ctx.clone(),
            sketch: brief_sketch_udaf(),
            concurrency: options
                .tables_at_once
                .unwrap_or(config.target_partitions().min(MAX_TABLES_AT_ONCE) + 1)
                .max(1),
            turns: Arc::default(),
            sample_rows: options.sample_rows.max(MIN_SAMPLE_ROWS),
        }
    }

    /// Takes a little longer, for sketches that are more precise and have histograms.
    pub fn with_full_sketches(self) -> Self {
        Self { sketch: column_sketch_udaf(), ..self }
    }

    /// Sketches the n-grams of some columns of one table.
    pub async fn gram_sketches(&self, columns: Vec<ColumnRef>) -> Result<Vec<(ColumnRef, Sketch)>> {
        let Some(first) = columns.first() else {
            return Ok(Vec::new());
        };
        log::info!("reading the text of {}", first.table.name);
        let sketches = columns.iter().map(|column| gram_sketch_udaf().call(vec![leaf::values_at(&column.path)]));
        let mut results = self.aggregate_table(&first.table, sketches.collect()).await?;
        columns.into_iter().map(|column| Ok((column, Sketch::from_bytes(results.bytes()?)?))).collect()
    }

    pub async fn sample_one(&self, table: &Table, request: SampleRequest) -> Result<Sample> {
        let sample = self.sample(table, &[request]).await?.pop();
        sample.ok_or_else(missing_result)
    }

    /// Runs `work` on a few items at a time, and keeps their order.
    pub async fn for_each<I, T, F>(&self, items: Vec<I>, work: impl Fn(Self, I) -> F) -> Result<Vec<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let job = |(position, item)| spawn(work(self.clone(), item)).map_ok(move |result| (position, result));
        let jobs = stream::iter(items.into_iter().enumerate().map(job).collect::<Vec<_>>());
        // A large table must not hold up those behind it.
        let results: BTreeMap<usize, T> = jobs.buffer_unordered(self.concurrency).try_collect().await?;
        Ok(results.into_values().collect())
    }

    /// For aggregates of a fixed size. Where they do not fit side by side, they take turns.
    async fn aggregate_table(&self, table: &Table, aggregates: Vec<Expr>) -> Result<Results> {
        let (mut values, mut rest) = (Vec::new(), aggregates.as_slice());
        let (mut width, mut is_alone) = (MAX_AGGREGATES, false);
        while !rest.is_empty() {
            let (chunk, later) = rest.split_at(width.min(rest.len()));
            let _turn =
                if is_alone { Either::Left(self.turns.write().await) } else { Either::Right(self.turns.read().await) };
            let mut state = self.ctx.state();
            if is_alone || table.is_small() {
                state.config_mut().options_mut().execution.target_partitions = 1;
            }
            match run_on_table(state, table, chunk).await {
                Err(error) if is_out_of_memory(&error) && !is_alone => is_alone = true,
                Err(error) if is_out_of_memory(&error) && chunk.len() > 1 => width = chunk.len() / 2,
                row => {
                    values.extend(row?);
                    rest = later;
                }
            }
        }
        Ok(Results { values, next: 0 })
    }

    async fn aggregate(&self, input: LogicalPlanBuilder, aggregates: Vec<Expr>) -> Result<Results> {
        Ok(Results { values: run(self.ctx.state(), input, &aggregates).await?, next: 0 })
    }
}

/// The optimizer has nothing to add to a scan of files under aggregates, and takes the square of its width.
async fn run_on_table(mut state: SessionState, table: &Table, aggregates: &[Expr]) -> Result<Vec<ArrayRef>> {
    if !table.provider.is::<LakeTable>() {
        return run(state, scan(table)?, aggregates).await;
    }
    let used: HashSet<&str> = aggregates.iter().flat_map(Expr::column_refs).map(|column| column.name()).collect();
    let schema = table.provider.schema();
    let projection = schema.fields().iter().positions(|field| used.contains(field.name().as_str())).collect_vec();
    if projection.len() <= MAX_NARROW_COLUMNS && state.config().batch_size() == SessionConfig::new().batch_size() {
        *state.config_mut() = state.config().clone().with_batch_size(NARROW_BATCH_ROWS);
    }
    let input = LogicalPlanBuilder::scan(SCAN, provider_as_source(Arc::clone(&table.provider)), Some(projection))?;
    let plan = state.query_planner().create_physical_plan(&aggregated(input, aggregates)?, &state).await?;
    only_row(&collect(plan, state.task_ctx()).await?)
}

async fn run(state: SessionState, input: LogicalPlanBuilder, aggregates: &[Expr]) -> Result<Vec<ArrayRef>> {
    only_row(&DataFrame::new(state, aggregated(input, aggregates)?).collect().await?)
}

fn aggregated(input: LogicalPlanBuilder, aggregates: &[Expr]) -> Result<LogicalPlan> {
    let named = aggregates.iter().enumerate().map(|(number, aggregate)| aggregate.clone().alias(number.to_string()));
    input.aggregate(Vec::<Expr>::new(), named)?.build()
}

fn only_row(batches: &[RecordBatch]) -> Result<Vec<ArrayRef>> {
    Ok(batches.iter().find(|batch| batch.num_rows() == 1).ok_or_else(missing_result)?.columns().to_vec())
}

fn scan(table: &Table) -> Result<LogicalPlanBuilder> {
    LogicalPlanBuilder::scan(SCAN, provider_as_source(Arc::clone(&table.provider)), None)
}

/// A plan for some columns of one table.
fn values_of<'a>(columns: impl Iterator<Item = &'a ColumnRef>) -> Result<LogicalPlanBuilder> {
    let mut columns = columns.peekable();
    let table = scan(&columns.peek().ok_or_else(missing_result)?.table)?;
    table.project(columns.enumerate().map(|(number, column)| leaf::values_at(&column.path).alias(number.to_string())))
}

/// The values of a stage's aggregates, to be taken in order.
struct Results {
    values: Vec<ArrayRef>,
    next: usize,
}

impl Results {
    fn take(&mut self) -> Result<&ArrayRef> {
        self.next += 1;
        self.values.get(self.next - 1).ok_or_else(missing_result)
    }

    fn count(&mut self) -> Result<u64> {
        Ok(self.take()?.as_primitive_opt::<Int64Type>().ok_or_else(missing_result)?.iter().flatten().sum::<i64>()
            as u64)
    }

    fn bytes(&mut self) -> Result<&[u8]> {
        Ok(self.take()?.as_binary_opt::<i32>().ok_or_else(missing_result)?.value(0))
    }
}

fn missing_result() -> DataFusionError {
    internal_datafusion_err!("a stage of lakediff did not return its result")
}
