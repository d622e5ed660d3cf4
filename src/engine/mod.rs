//! A session with the defaults that the command and the Python package use.

mod corrections;
mod script;
mod writes;

use std::sync::Arc;

use datafusion::common::{Result, config_datafusion_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};

use self::corrections::{CountCopies, RefuseSamples};
pub use self::script::Script;
use crate::Options;
use crate::output::CheckJsonCopy;
use crate::runtime::runtime;

/// Where and how a session runs. To use a `SessionContext` of your own, call [`register`](crate::register) instead.
#[derive(Clone, Debug, Default)]
pub struct Engine {
    /// The most bytes that a query's operators may hold. The default is half of the machine's or container's memory.
    pub memory_limit: Option<usize>,
    /// The `HOST:PORT` of a scheduler, on whose executors the stages then run.
    #[cfg(feature = "cluster")]
    pub cluster: Option<String>,
    /// Names and values, as for `SET`. A name without a dot is one of lakediff's.
    pub settings: Vec<(String, String)>,
}

impl Engine {
    /// A session with lakediff's functions, in which `FROM 'path'` reads a file.
    pub async fn start(&self) -> Result<SessionContext> {
        let mut config =
            SessionConfig::from_env()?.with_information_schema(true).with_option_extension(Options::default());
        let reserve = &mut config.options_mut().execution.sort_spill_reservation_bytes;
        *reserve = self.memory_limit.map_or(*reserve, |limit| (limit / 8).min(*reserve));
        for (name, value) in &self.settings {
            config
                .options_mut()
                .set(&if name.contains('.') { name.clone() } else { format!("lakediff.{name}") }, value)?;
        }
        let state = SessionStateBuilder::new_with_default_features()
            .with_config(config)
            .with_runtime_env(runtime(self.memory_limit).build_arc()?)
            .with_physical_optimizer_rule(Arc::new(CheckJsonCopy));
        let ctx = SessionContext::from(state.build());
        ctx.add_analyzer_rule(Arc::new(CountCopies));
        ctx.register_relation_planner(Arc::new(RefuseSamples))?;
        crate::register(&ctx)?;
        #[cfg(feature = "cluster")]
        if let Some(scheduler) = &self.cluster {
            crate::cluster::connect(&ctx, scheduler).await?;
        }
        Ok(crate::with_file_tables(ctx))
    }

    /// Cancels the session's jobs on a cluster and removes its temporary files, for a process that is about to end.
    pub async fn stop(ctx: &SessionContext) {
        #[cfg(feature = "cluster")]
        crate::cluster::disconnect(ctx).await;
        for folder in ctx.runtime_env().disk_manager.temp_dir_paths() {
            std::fs::remove_dir_all(folder).ok();
        }
    }

    /// The bytes in a size such as `512M` or `4GiB`.
    pub fn parse_size(text: &str) -> Result<usize> {
        let size = text.to_uppercase();
        SessionContext::parse_capacity_limit("", size.trim_end_matches('B').trim_end_matches('I'))
            .ok()
            .filter(|&bytes| bytes > 0)
            .ok_or_else(|| config_datafusion_err!("expected a number followed by K, M or G, but got '{text}'"))
    }
}
