//! A table function whose rows come from stages that run when the query does.

use std::fmt::{self, Debug, Formatter};
use std::sync::Arc;

use async_trait::async_trait;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::prelude::SessionContext;
use futures::{FutureExt, StreamExt, TryFutureExt};

use super::context_of;
use crate::lake::Batches;
use crate::report::{Row, to_batch};

/// Gives the columns that are asked for.
type Work = dyn Fn(SessionContext, Vec<usize>) -> Batches + Send + Sync;

#[derive(Clone)]
pub(super) struct Staged {
    schema: SchemaRef,
    work: Arc<Work>,
}

impl Staged {
    pub fn provider<A, R, F>(arguments: A, work: fn(SessionContext, A) -> F) -> Arc<dyn TableProvider>
    where
        A: Clone + Send + Sync + 'static,
        R: Row,
        F: Future<Output = Result<Vec<R>>> + Send + 'static,
    {
        let work = move |ctx, columns: Vec<usize>| {
            work(ctx, arguments.clone()).map(move |rows| Ok(to_batch(&rows?)?.project(&columns)?)).into_stream().boxed()
        };
        Arc::new(Self { schema: R::schema(), work: Arc::new(work) })
    }

    /// For rows that are too many to collect, of inputs that are open already.
    pub fn streaming<A, F>(schema: SchemaRef, inputs: A, work: fn(A, Vec<usize>) -> F) -> Arc<dyn TableProvider>
    where
        A: Clone + Send + Sync + 'static,
        F: Future<Output = Result<Batches>> + Send + 'static,
    {
        let work = move |_, columns| work(inputs.clone(), columns).try_flatten_stream().boxed();
        Arc::new(Self { schema, work: Arc::new(work) })
    }
}

impl Debug for Staged {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str("Staged")
    }
}

#[async_trait]
impl TableProvider for Staged {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    /// This also runs for `EXPLAIN`, so the work waits until the stream is polled.
    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.map_or_else(|| (0..self.schema.fields().len()).collect(), Vec::from);
        let schema = Arc::new(self.schema.project(&columns)?);
        let run =
            Run { staged: Self { schema: Arc::clone(&schema), ..self.clone() }, ctx: context_of(session)?, columns };
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![Arc::new(run)], None, [], false, limit)?))
    }
}

struct Run {
    staged: Staged,
    ctx: SessionContext,
    columns: Vec<usize>,
}

impl Debug for Run {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.staged.fmt(f)
    }
}

impl PartitionStream for Run {
    fn schema(&self) -> &SchemaRef {
        &self.staged.schema
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let rows = (self.staged.work)(self.ctx.clone(), self.columns.clone());
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(self.schema()), rows))
    }
}
