//! Plans over all the values of one or two columns.
//!
//! The aggregates keep every distinct value in memory. Where those do not fit, the same results
//! come from DataFusion's sort, which spills. Its `GROUP BY` spills too, but can then run out of
//! memory while it merges.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::{AggregateUDF, Expr, LogicalPlan, LogicalPlanBuilder, col, lit, try_cast};
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;
use lakediff_udfs::parts::{DEFAULT_DISTANCE, Gap, NearIndex, Spectrum};
use lakediff_udfs::value::{Line, Text, for_each_value};

use super::{Column, Planner, Probe, ValueKey, leaf, missing_result, scan};
use crate::tasks::limit_of;
use crate::wire;

pub(super) const VALUE: &str = "value";
const SIDES: [&str; 2] = ["a", "b"];
/// What is assumed where the memory pool has a limit but does not tell it.
const UNKNOWN_LIMIT: usize = 256 << 20;

/// A plan with one row for each value of a column.
#[derive(Clone)]
pub(crate) struct Values(LogicalPlan);

impl Values {
    pub fn of(column: &Column, read_as: Option<DataType>) -> Result<Self> {
        let mut plan = scan(&column.table)?.project([leaf::values_at(&column.path).alias(VALUE)])?;
        if column.path.is_repeated() {
            plan = plan.unnest_column(VALUE)?;
        }
        let values = Self(plan.build()?);
        read_as.map_or(Ok(values.clone()), |data_type| values.map(try_cast(col(VALUE), data_type)))
    }

    pub fn data_type(&self) -> &DataType {
        self.0.schema().field(0).data_type()
    }

    pub fn grams(&self) -> Result<Self> {
        Ok(Self(self.map(ValueKey::Grams.of(col(VALUE)))?.builder().unnest_column(VALUE)?.build()?))
    }

    fn map(&self, expr: Expr) -> Result<Self> {
        Ok(Self(self.builder().project([expr.alias(VALUE)])?.build()?))
    }

    pub(super) fn builder(&self) -> LogicalPlanBuilder {
        self.0.clone().into()
    }
}

fn texts(batch: &RecordBatch) -> Result<Vec<Arc<str>>> {
    let mut texts = Vec::new();
    for_each_value(batch.column(0), Text::Verbatim, |_, value| {
        texts.push(String::from_utf8_lossy(&value.to_text()).into())
    })?;
    Ok(texts)
}

impl Planner {
    /// One of the measures, on the two columns stacked.
    pub async fn in_memory(&self, measure: &AggregateUDF, sides: &[Values; 2]) -> Result<Option<f64>> {
        let [a, b] = [0, 1].map(|side| {
            let column = |other: usize| {
                Ok(if other == side { col(VALUE) } else { lit(ScalarValue::try_from(sides[other].data_type())?) }
                    .alias(SIDES[other]))
            };
            sides[side].builder().project([0, 1].map(column).into_iter().collect::<Result<Vec<_>>>()?)
        });
        let mut result = self.aggregate(a?.union(b?.build()?)?, vec![measure.call(SIDES.map(col).into())]).await?;
        Ok(result.take()?.as_primitive_opt::<Float64Type>().ok_or_else(missing_result)?.iter().next().flatten())
    }

    pub async fn spilled_jaccard(&self, sides: &[Values; 2]) -> Result<Option<f64>> {
        let mut spectrum = Spectrum::default();
        self.for_each_key(sides, ValueKey::Hash, |counts| spectrum.add(counts.map(|count| count.min(1)), 1)).await?;
        Ok(spectrum.jaccard())
    }

    pub async fn spilled_ks_statistic(&self, sides: &[Values; 2]) -> Result<Option<f64>> {
        let key = ValueKey::Order(Line::of(sides[0].data_type(), sides[1].data_type()));
        let mut totals = [0; 2];
        for (total, side) in totals.iter_mut().zip(sides) {
            *total = self.aggregate(side.builder(), vec![count(key.of(col(VALUE)))]).await?.count()?;
        }
        let (mut gap, mut passed) = (Gap::new(totals), [0; 2]);
        let pass = |[a, b]: [u64; 2]| {
            passed = [passed[0] + a, passed[1] + b];
            gap.note(passed);
        };
        self.for_each_key(sides, key, pass).await?;
        Ok(gap.statistic())
    }

    /// Calls `visit` for each distinct key, in ascending order, with its number of rows on each side.
    async fn for_each_key(&self, sides: &[Values; 2], key: ValueKey, mut visit: impl FnMut([u64; 2])) -> Result<()> {
        let [a, b] = [false, true].map(|side| {
            sides[usize::from(side)].builder().project([key.of(col(VALUE)).alias(VALUE), lit(side).alias("side")])
        });
        let mut batches = self.sorted(a?.union(b?.build()?)?).await?;
        let (mut current, mut counts) = (Vec::new(), [0; 2]);
        while let Some(batch) = batches.try_next().await? {
            let columns = batch.column(0).as_binary_view_opt().zip(batch.column(1).as_boolean_opt());
            let (keys, sides) = columns.ok_or_else(missing_result)?;
            for (key, side) in keys.iter().zip(sides).filter_map(|(key, side)| key.zip(side)) {
                if key != current {
                    visit(std::mem::take(&mut counts));
                    key.clone_into(&mut current);
                }
                counts[usize::from(side)] += 1;
            }
        }
        visit(counts);
        Ok(())
    }

    /// Takes as many of one side's strings as fit, and looks for them in one pass over the other.
    pub async fn spilled_edit_similarity(&self, sides: &[Values; 2]) -> Result<Option<f64>> {
        let (mut partnered, mut total) = (0, 0);
        for (own, other) in [(&sides[0], &sides[1]), (&sides[1], &sides[0])] {
            let (mut batches, mut last) = (self.sorted(own.builder()).await?, None);
            loop {
                let (mut strings, mut bytes) = (Vec::new(), 0);
                while bytes < self.memory_limit() / 2
                    && let Some(batch) = batches.try_next().await?
                {
                    for string in texts(&batch)?
                        .into_iter()
                        .filter(|string| last.replace(Arc::clone(string)).as_ref() != Some(string))
                    {
                        bytes += string.len() + NearIndex::BYTES_PER_STRING;
                        strings.push(string);
                    }
                }
                if strings.is_empty() {
                    break;
                }
                total += strings.len();
                partnered += self.probe(&Probe::new(strings, DEFAULT_DISTANCE), other).await?.len();
            }
        }
        Ok((total > 0).then(|| partnered as f64 / total as f64))
    }

    /// About this share of the distinct strings, picked by their hash, in order.
    pub async fn distinct_texts(&self, values: &Values, share: f64) -> Result<Vec<Arc<str>>> {
        let ceiling = ScalarValue::BinaryView(Some(((share * u128::MAX as f64) as u128).to_be_bytes().into()));
        let plan = values.builder().filter(ValueKey::Hash.of(col(VALUE)).lt_eq(lit(ceiling)))?.distinct()?;
        let batches = self.ctx.execute_logical_plan(plan.build()?).await?.collect().await?;
        let mut texts = batches.iter().map(texts).collect::<Result<Vec<_>>>()?.concat();
        texts.sort_unstable();
        Ok(texts)
    }

    /// The positions of the probe's strings that have a near twin among the values.
    pub async fn probe(&self, probe: &Probe, values: &Values) -> Result<Vec<usize>> {
        let search = AggregateUDF::from(probe.clone()).call(vec![col(VALUE)]);
        wire::decode(self.aggregate(values.builder(), vec![search]).await?.bytes()?)
    }

    pub(super) fn memory_limit(&self) -> usize {
        limit_of(&self.ctx.runtime_env()).unwrap_or(UNKNOWN_LIMIT)
    }

    /// Sorts in one partition. Several would take from each other the memory that each needs to spill.
    async fn sorted(&self, plan: LogicalPlanBuilder) -> Result<SendableRecordBatchStream> {
        let mut state = self.ctx.state();
        let options = state.config_mut().options_mut();
        options.optimizer.repartition_sorts = false;
        options.execution.sort_spill_reservation_bytes =
            options.execution.sort_spill_reservation_bytes.min(self.memory_limit() / 4);
        DataFrame::new(state, plan.sort([col(VALUE).sort(true, false)])?.build()?).execute_stream().await
    }
}
