//! Exact work on all the rows that share a key, in bounded memory.
//!
//! A [`Kernel`] gives each row the hash of its key. The rows are then scattered by that hash into
//! buckets, which spill to disk at the memory limit, and the kernel gets one whole bucket at a time.
//! On a cluster, a shuffle by the hash comes first.
//!
//! DataFusion's `GROUP BY` and sort spill too, but can run out of memory while they merge, and its
//! hash join does not spill.

mod exec;
mod groups;
mod heap;

use std::fmt::Debug;
use std::ops::Deref;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::union::UnionExec;
use datafusion::prelude::DataFrame;
use serde::{Deserialize, Serialize};

pub(crate) use self::exec::{BucketExec, KeyExec};
pub(super) use self::groups::{Groups, words};
use super::inclusions::Inclusions;
use super::repeats::{Repeats, Varies};
use super::{LogSummarizer, Netting, Pairing, Planner, missing_result};

pub(crate) trait Kernel: Debug + Send + Sync {
    /// What is kept of some rows of an input. The first column is the `UInt64` hash of the key.
    ///
    /// It has no views or dictionaries, whose slices would each carry all the values.
    fn key(&self, input: usize, rows: &RecordBatch) -> Result<RecordBatch>;

    /// The result for some keys, given all their rows on each side.
    fn reduce(&self, sides: &[RecordBatch]) -> Result<RecordBatch>;
}

/// The kernels, in a form that can be sent to a cluster.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum AnyKernel {
    Inclusions(Inclusions),
    LogSummarizer(LogSummarizer),
    Netting(Netting),
    Pairing(Pairing),
    Repeats(Repeats),
    Varies(Varies),
}

impl Deref for AnyKernel {
    type Target = dyn Kernel;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Inclusions(kernel) => kernel,
            Self::LogSummarizer(kernel) => kernel,
            Self::Netting(kernel) => kernel,
            Self::Pairing(kernel) => kernel,
            Self::Repeats(kernel) => kernel,
            Self::Varies(kernel) => kernel,
        }
    }
}

/// The results of a kernel, as a table. A logical node would need a planner in the user's session.
#[derive(Debug)]
pub(crate) struct Bucketed {
    pub kernel: Arc<AnyKernel>,
    /// The inputs of each side. The kernel numbers them through all sides.
    pub sides: Vec<Vec<LogicalPlan>>,
    /// Whether the partitions may run in different processes.
    is_shuffled: bool,
    schema: SchemaRef,
}

impl Bucketed {
    pub fn try_new(kernel: Arc<AnyKernel>, sides: Vec<Vec<LogicalPlan>>, is_shuffled: bool) -> Result<Self> {
        let (mut keyed, mut input) = (Vec::new(), 0);
        for plans in &sides {
            let schema = Arc::clone(plans.first().ok_or_else(missing_result)?.schema().inner());
            keyed.push(kernel.key(input, &RecordBatch::new_empty(schema))?);
            input += plans.len();
        }
        Ok(Self { schema: kernel.reduce(&keyed)?.schema(), kernel, sides, is_shuffled })
    }
}

#[async_trait]
impl TableProvider for Bucketed {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (mut sides, mut input) = (Vec::new(), 0);
        for plans in &self.sides {
            let mut keyed: Vec<Arc<dyn ExecutionPlan>> = Vec::new();
            for plan in plans {
                let rows = session.create_physical_plan(plan).await?;
                keyed.push(Arc::new(KeyExec::try_new(rows, Arc::clone(&self.kernel), input)?));
                input += 1;
            }
            sides.push(UnionExec::try_new(keyed)?);
        }
        let projection = projection.map_or_else(|| (0..self.schema.fields().len()).collect(), Vec::from);
        Ok(Arc::new(BucketExec::try_new(sides, Arc::clone(&self.kernel), projection, self.is_shuffled)?))
    }
}

impl Planner {
    pub(super) async fn bucketed(
        &self,
        kernel: AnyKernel,
        sides: Vec<Vec<LogicalPlan>>,
        columns: Option<&[usize]>,
    ) -> Result<SendableRecordBatchStream> {
        let table = Arc::new(Bucketed::try_new(Arc::new(kernel), sides, false)?);
        let plan = LogicalPlanBuilder::scan("buckets", provider_as_source(table), columns.map(Vec::from))?.build()?;
        DataFrame::new(self.ctx.state(), plan).execute_stream().await
    }
}
