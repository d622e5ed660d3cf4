//! Runs lakediff's stages on [Apache Ballista](https://datafusion.apache.org/ballista/).
//!
//! Start a [`Scheduler`] and some [`Executor`]s. After [`connect`], a session's stages run there.
//! Every node must see the lake under the same path or URL.
//!
//! ```
//! use lakediff::cluster::{self, Executor, Scheduler};
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//!
//! let scheduler = Scheduler::bind(([127, 0, 0, 1], 0).into()).await?;
//! let address = scheduler.address()?.to_string();
//! tokio::spawn(scheduler.run());
//! tokio::spawn(Executor::new(&address).run());
//!
//! let ctx = datafusion::prelude::SessionContext::new();
//! cluster::connect(&ctx, &address).await?;
//! let diff = lakediff::schema_diff(&ctx, "testdata/demo/old", "testdata/demo/new").await?;
//! assert_eq!(diff.operations.len(), 7);
//! # Ok(())
//! # }
//! ```

mod cancel;
mod codec;
mod job;
mod nodes;
mod router;
mod shuffles;
mod subqueries;

use std::sync::Arc;
use std::time::Duration;

use ballista_core::config::BallistaConfig;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::GetJobStatusParams;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use tokio::sync::RwLock;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::Url;

pub use self::nodes::{Executor, Scheduler};
use self::router::Router;
use crate::Options;
use crate::error::input_error;

/// The result of a stage is one row, which cannot be split into several messages.
const MAX_MESSAGE_BYTES: u32 = 256 << 20;
const TABLES_AT_ONCE: usize = 16;
const PATIENCE: Duration = Duration::from_secs(3);

/// Makes the session read lakes on the cluster whose scheduler is at `HOST:PORT`.
pub async fn connect(ctx: &SessionContext, scheduler: &str) -> Result<()> {
    let cluster = Arc::new(Cluster::new(scheduler)?);
    cluster.reach().await?;
    let state = ctx.state();
    let mut options = Options::of(state.config());
    options.tables_at_once.get_or_insert(TABLES_AT_ONCE);
    let config = state
        .config()
        .clone()
        .with_option_extension(options)
        .with_option_extension(BallistaConfig::default())
        .with_ballista_grpc_client_max_message_size(MAX_MESSAGE_BYTES as usize)
        // Only a client that polls learns its job's id in time to cancel it.
        .set_bool("ballista.client.pull", true)
        .with_round_robin_repartition(false)
        .with_extension(Arc::clone(&cluster));
    *ctx.state_ref().write() = SessionStateBuilder::new_from_existing(state)
        .with_session_id(ctx.session_id())
        .with_config(config.with_create_default_catalog_and_schema(false))
        .with_query_planner(Arc::new(Router(cluster)))
        .build();
    Ok(())
}

/// Cancels the session's jobs, and waits until the scheduler knows. A job whose stream is dropped ends by itself.
pub async fn disconnect(ctx: &SessionContext) {
    if let Some(cluster) = ctx.copied_config().get_extension::<Cluster>() {
        cluster.closed.cancel();
        timeout(PATIENCE, cluster.jobs.write()).await.ok();
    }
}

/// A client's view of a cluster.
#[derive(Debug)]
struct Cluster {
    host: String,
    port: u16,
    /// Each job holds this for reading, until it has cleaned up.
    jobs: Arc<RwLock<()>>,
    closed: CancellationToken,
}

impl Cluster {
    fn new(address: &str) -> Result<Self> {
        let url = Url::parse(&format!("df://{}", address.split_once("://").map_or(address, |(_, rest)| rest))).ok();
        let parts = url.and_then(|url| Some((url.host_str()?.to_owned(), url.port()?)));
        let (host, port) = parts.ok_or_else(|| input_error(address, "expected a scheduler's HOST:PORT"))?;
        Ok(Self { host, port, jobs: Arc::default(), closed: CancellationToken::new() })
    }

    fn url(&self) -> String {
        format!("http://{}:{}", self.host, self.port)
    }

    /// Asks a question, as any server would accept a connection.
    async fn reach(&self) -> Result<()> {
        let ask = async {
            let mut scheduler = SchedulerGrpcClient::connect(self.url()).await.map_err(|error| {
                let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
                causes.last().map(ToString::to_string).unwrap_or_default()
            })?;
            let answer = scheduler.get_job_status(GetJobStatusParams::default()).await;
            answer.map(drop).map_err(|_| "something else listens there".to_owned())
        };
        let outcome = timeout(PATIENCE, ask).await.unwrap_or_else(|_| Err("it does not answer".to_owned()));
        outcome.map_err(|cause| self.error(format!("cannot reach the scheduler: {cause}")))
    }

    fn error(&self, cause: impl std::fmt::Display) -> DataFusionError {
        input_error(&format!("{}:{}", self.host, self.port), cause)
    }
}
