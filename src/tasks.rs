//! Work on other threads, which stops when its result is no longer wanted.

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionContext;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

/// Starts `work` now, as a task of its own.
pub(crate) fn spawn<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    joined(SpawnedTask::spawn(work))
}

/// Starts `work` now, on a thread that may block.
pub(crate) fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    joined(SpawnedTask::spawn_blocking(work))
}

async fn joined<T: 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}

/// The same items, of which another thread reads a few ahead.
pub(crate) fn prefetched<T: Send + 'static>(
    mut items: BoxStream<'static, Result<T>>,
    ahead: usize,
) -> BoxStream<'static, Result<T>> {
    let (sender, mut receiver) = mpsc::channel(ahead.max(1));
    let read = async move {
        while let Some(item) = items.try_next().await?
            && sender.send(Ok(item)).await.is_ok()
        {}
        Ok(None)
    };
    // As tasks, the reader and its consumer would wake each other on one thread, and take turns.
    let runtime = Handle::current();
    let reader = blocking(move || runtime.block_on(read));
    stream::poll_fn(move |waker| receiver.poll_recv(waker))
        .chain(stream::once(reader).filter_map(async |end| end.transpose()))
        .boxed()
}

pub(crate) fn limit_of(runtime: &RuntimeEnv) -> Option<usize> {
    if let MemoryLimit::Finite(bytes) = runtime.memory_pool.memory_limit() { Some(bytes.max(1)) } else { None }
}

pub(crate) fn memory_limit(ctx: &SessionContext) -> usize {
    limit_of(&ctx.runtime_env()).unwrap_or(usize::MAX)
}

/// How many jobs of this size the cores and the memory allow side by side.
pub(crate) fn at_once(ctx: &SessionContext, bytes: usize) -> usize {
    (memory_limit(ctx) / bytes).min(ctx.copied_config().target_partitions()).max(1)
}
