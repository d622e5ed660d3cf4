//! Runs one plan on the cluster, and sees it through: retried if an executor dies, cancelled if nobody waits.

use std::fmt::{self, Formatter};
use std::sync::Arc;
use std::time::Duration;

use ballista_core::execution_plans::DistributedQueryExec;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{CancelJobParams, CleanJobDataParams};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion_proto::protobuf::LogicalPlanNode;
use futures::{Stream, TryStreamExt, stream};
use tokio::sync::mpsc::{self, Sender};
use tokio::time::sleep;

use super::Cluster;
use super::codec::Codec;
use super::subqueries::inline_scalar_subqueries;
use crate::error::InputError;

const ATTEMPTS: usize = 3;

#[derive(Clone, Debug)]
pub(super) struct JobExec {
    cluster: Arc<Cluster>,
    plan: LogicalPlan,
    properties: Arc<PlanProperties>,
}

type Output = Sender<Result<RecordBatch>>;

impl JobExec {
    pub fn new(cluster: Arc<Cluster>, plan: LogicalPlan) -> Self {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(plan.schema().inner())),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        ));
        Self { cluster, plan, properties }
    }

    /// Runs the job in a task that outlives the returned stream, so that dropping the stream cancels the job.
    fn spawn_job(self, context: Arc<TaskContext>) -> Result<impl Stream<Item = Result<RecordBatch>>> {
        let running =
            Arc::clone(&self.cluster.jobs).try_read_owned().ok().filter(|_| !self.cluster.closed.is_cancelled());
        let running = running.ok_or_else(|| self.cluster.error("the session has left the cluster"))?;
        let (output, mut batches) = mpsc::channel(2);
        tokio::spawn(async move {
            self.run(context, output).await;
            drop(running);
        });
        Ok(stream::poll_fn(move |task| batches.poll_recv(task)))
    }

    async fn run(self, context: Arc<TaskContext>, output: Output) {
        for attempt in 1..=ATTEMPTS {
            let (config, session) = (context.session_config().ballista_config(), context.session_id());
            let codec = Arc::new(Codec::default());
            let job =
                DistributedQueryExec::with_extension(self.cluster.url(), config, self.plan.clone(), codec, session);
            let mut has_sent = false;
            let forward = async {
                let mut batches = job.execute(0, Arc::clone(&context))?;
                while let Some(batch) = batches.try_next().await? {
                    has_sent = true;
                    output.send(Ok(batch)).await.ok();
                }
                Ok::<_, DataFusionError>(())
            };
            let outcome = tokio::select! {
                outcome = forward => Some(outcome),
                () = self.abandoned(&job, &output) => None,
            };
            let failure = match outcome {
                Some(Ok(())) => {
                    drop(output);
                    return self.clean_up(&job, false).await;
                }
                Some(Err(error)) => error.to_string(),
                None => {
                    self.clean_up(&job, true).await;
                    "the job was cancelled".to_owned()
                }
            };
            // Ballista reruns the tasks of a lost executor, but not once the job has ended and its result lies there.
            let is_lost = failure.contains("Fetch") || failure.contains("Grpc");
            let error = match self.cluster.reach().await {
                Ok(()) if is_lost && !has_sent && attempt < ATTEMPTS => continue,
                Ok(()) => self.restore(&failure),
                Err(unreachable) => unreachable,
            };
            output.send(Err(error)).await.ok();
            return;
        }
    }

    /// Ends when nobody wants the rows any more, and the scheduler has named the job.
    async fn abandoned(&self, job: &DistributedQueryExec<LogicalPlanNode>, output: &Output) {
        self.cluster.closed.run_until_cancelled(output.closed()).await;
        while job.job_id().is_none() {
            sleep(Duration::from_millis(5)).await;
        }
    }

    async fn clean_up(&self, job: &DistributedQueryExec<LogicalPlanNode>, is_running: bool) {
        let (Some(id), Ok(mut scheduler)) = (job.job_id(), SchedulerGrpcClient::connect(self.cluster.url()).await)
        else {
            return;
        };
        if is_running {
            scheduler.cancel_job(CancelJobParams { job_id: id.to_string() }).await.ok();
        }
        scheduler
            .clean_job_data(CleanJobDataParams { job_id: id.to_string(), remove_stage_ids: Vec::new() })
            .await
            .ok();
    }

    /// Ballista passes an error on as text. Callers tell by its kind whether to spill, and users need its cause.
    fn restore(&self, failure: &str) -> DataFusionError {
        let exhausted =
            ["ResourcesExhausted(", "Resources exhausted: "].iter().find_map(|mark| failure.split_once(mark));
        match (InputError::find_in(failure), exhausted) {
            (Some(error), _) => DataFusionError::External(Box::new(error)),
            (_, Some((_, report))) => {
                DataFusionError::ResourcesExhausted(report.replace("\\n", "\n").replace('\\', ""))
            }
            _ if failure.ends_with("Cancelled") => {
                self.cluster.error("the scheduler gave the job up, as it does when it has no executors")
            }
            _ => self.cluster.error(failure),
        }
    }
}

impl DisplayAs for JobExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        write!(f, "JobExec: scheduler={}\n{}", self.cluster.url(), self.plan.display_indent())
    }
}

impl ExecutionPlan for JobExec {
    fn name(&self) -> &str {
        "JobExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let job = self.clone();
        let batches = stream::once(async move {
            let plan = inline_scalar_subqueries(&job.cluster, job.plan.clone(), &context).await?;
            Self { plan, ..job }.spawn_job(context)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten())))
    }
}
