//! Ballista's scheduler and executor, with lakediff's scans and functions.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use ballista_core::error::BallistaError;
use ballista_core::extension::SessionConfigExt;
use ballista_core::utils::default_session_builder;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::cancel::Cancelling;
use super::codec::Codec;
use super::shuffles::KeepShuffles;
use super::{Cluster, MAX_MESSAGE_BYTES, PATIENCE};
use crate::error::input_error;
use crate::{Options, runtime};

/// An executor that is silent for so many seconds is taken for dead, and its tasks run elsewhere.
const SILENCE_SECONDS: u64 = 4;
/// How long jobs wait for a first executor.
const WITHOUT_EXECUTORS: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(100);

type Server = SchedulerServer<LogicalPlanNode, PhysicalPlanNode>;

/// Shares the stages out among the executors. It reads no data.
#[derive(Debug)]
pub struct Scheduler(TcpListener);

impl Scheduler {
    /// Ballista has no authentication, so whoever reaches this address can read what the executors can.
    pub async fn bind(address: SocketAddr) -> Result<Self> {
        TcpListener::bind(address).await.map(Self).map_err(|cause| input_error(&address.to_string(), cause))
    }

    /// Where it listens, which tells the port if that was 0.
    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.0.local_addr()?)
    }

    /// Serves until it is dropped.
    pub async fn run(self) -> Result<()> {
        let (address, cores) = (self.address()?, Arc::new(AtomicUsize::new(0)));
        let known_cores = Arc::clone(&cores);
        let config = SchedulerConfig {
            bind_port: address.port(),
            override_config_producer: Some(Arc::new(node_config)),
            override_session_builder: Some(Arc::new(move |config| {
                node_state(config, known_cores.load(Ordering::Relaxed))
            })),
            override_logical_codec: Some(Arc::new(Codec::default())),
            override_physical_codec: Some(Arc::new(Codec::default())),
            grpc_server_max_decoding_message_size: MAX_MESSAGE_BYTES,
            grpc_server_max_encoding_message_size: MAX_MESSAGE_BYTES,
            grpc_client_max_message_size: MAX_MESSAGE_BYTES,
            executor_timeout_seconds: SILENCE_SECONDS,
            expire_dead_executor_interval_seconds: 1,
            // A client removes its results when it has read them. These are for one that was killed.
            finished_job_data_clean_up_interval_seconds: 3600,
            finished_job_state_clean_up_interval_seconds: 60,
            ..SchedulerConfig::default()
        };
        let cluster = BallistaCluster::new_from_config(&config).await.map_err(external)?;
        let server: Server = create_scheduler(cluster, Arc::new(config)).await.map_err(external)?;
        log::info!("scheduler listening on {address}");
        tokio::select! {
            outcome = watch_executors(server.clone(), &cores) => outcome,
            outcome = start_grpc_service_with_listener(self.0, server) => outcome,
        }
        .map_err(external)
    }
}

/// Counts the cores, and ends the jobs that Ballista would let wait for ever.
async fn watch_executors(server: Server, cores: &AtomicUsize) -> Result<(), BallistaError> {
    let mut last_able = Instant::now();
    loop {
        let executors = server.state.executor_manager.get_executors_state().await?;
        let count = executors.iter().map(|(executor, ..)| executor.specification.vcores as usize).sum();
        if cores.swap(count, Ordering::Relaxed) != count {
            log::info!("executors: {}, cores: {count}", executors.len());
        }
        if count > 0 || server.running_job_number() == 0 {
            last_able = Instant::now();
        } else if last_able.elapsed() > WITHOUT_EXECUTORS {
            for job in server.state.task_manager.get_running_job_cache().keys() {
                server.cancel_job(job.clone()).await?;
            }
        }
        sleep(TICK).await;
    }
}

/// Reads the files and computes the aggregates. It takes the keys of object stores from its own environment.
#[derive(Clone, Debug)]
pub struct Executor {
    /// The scheduler's `HOST:PORT`.
    pub scheduler: String,
    /// The address on which it takes two free ports. Clients and other executors must reach it.
    pub bind: IpAddr,
    /// How many tasks it runs at once. The default is one for each core.
    pub cores: Option<usize>,
    /// As [`Engine::memory_limit`](crate::Engine::memory_limit).
    pub memory_limit: Option<usize>,
}

impl Executor {
    /// One that listens on loopback.
    pub fn new(scheduler: impl Into<String>) -> Self {
        Self { scheduler: scheduler.into(), bind: Ipv4Addr::LOCALHOST.into(), cores: None, memory_limit: None }
    }

    /// Serves until it is dropped, or the process gets Ctrl-C or `SIGTERM`.
    pub async fn run(self) -> Result<()> {
        let (cluster, start) = (Cluster::new(&self.scheduler)?, Instant::now());
        // The two are often started together.
        while let Err(error) = cluster.reach().await {
            if start.elapsed() > PATIENCE {
                return Err(error);
            }
            sleep(TICK).await;
        }
        let folder = tempfile::Builder::new().prefix("lakediff-").tempdir()?;
        let runtime = runtime::runtime(self.memory_limit).with_temp_file_path(folder.path()).build_arc()?;
        let host = if self.bind.is_ipv6() { format!("[{}]", self.bind) } else { self.bind.to_string() };
        let [port, grpc_port] = free_ports(self.bind).map_err(|cause| input_error(&host, cause))?;
        log::info!("executor listening on {host}, ports {port} and {grpc_port}");
        let config = ExecutorProcessConfig {
            external_host: (!self.bind.is_unspecified()).then(|| host.clone()),
            bind_host: host,
            port,
            grpc_port,
            scheduler_host: cluster.host,
            scheduler_port: cluster.port,
            vcores: self.cores.unwrap_or(0),
            work_dir: Some(folder.path().to_string_lossy().into_owned()),
            memory_pool_size: Some(self.memory_limit.unwrap_or_else(runtime::default_memory_limit) as u64),
            executor_heartbeat_interval_seconds: 1,
            grpc_max_decoding_message_size: MAX_MESSAGE_BYTES,
            grpc_max_encoding_message_size: MAX_MESSAGE_BYTES,
            override_execution_engine: Some(Arc::new(Cancelling)),
            override_function_registry: Some(Arc::new((&node_state(node_config(), 0)?).into())),
            override_runtime_producer: Some(Arc::new(move |_| Ok(Arc::clone(&runtime)))),
            override_config_producer: Some(Arc::new(node_config)),
            override_logical_codec: Some(Arc::new(Codec::default())),
            override_physical_codec: Some(Arc::new(Codec::default())),
            ..ExecutorProcessConfig::default()
        };
        start_executor_process(Arc::new(config)).await.map_err(external)
    }
}

/// Ballista must be told its ports, and cannot take port 0.
fn free_ports(host: IpAddr) -> std::io::Result<[u16; 2]> {
    let [a, b] = [std::net::TcpListener::bind((host, 0))?, std::net::TcpListener::bind((host, 0))?];
    Ok([a.local_addr()?.port(), b.local_addr()?.port()])
}

fn node_config() -> SessionConfig {
    SessionConfig::new_with_ballista()
        .with_ballista_grpc_client_max_message_size(MAX_MESSAGE_BYTES as usize)
        .with_option_extension(Options::default())
}

/// The settings come from the client, whose session is an ordinary one. Those that Ballista needs are put back.
fn node_state(config: SessionConfig, cores: usize) -> Result<SessionState> {
    let config = config
        .with_target_partitions(cores.max(2))
        .set_bool("datafusion.optimizer.prefer_hash_join", false)
        .set_bool("datafusion.optimizer.enable_dynamic_filter_pushdown", false)
        // Otherwise each task of a join sees only its own share of both inputs, and rows are lost.
        .set_bool("datafusion.optimizer.repartition_joins", true)
        // The adaptive planner repeats the rows of a union of ungrouped aggregates.
        .with_ballista_adaptive_query_planner(false);
    let state = SessionStateBuilder::new_from_existing(default_session_builder(config)?);
    let ctx = SessionContext::from(state.with_physical_optimizer_rule(Arc::new(KeepShuffles)).build());
    crate::register(&ctx)?;
    Ok(ctx.state())
}

fn external(error: BallistaError) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
