//! The memory, caches and object stores of a session or an executor.

use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::lake::Stores;

/// The most that footers and small remote files may take, beside the memory limit.
const MAX_CACHE_BYTES: usize = 128 << 20;

pub(crate) fn runtime(memory_limit: Option<usize>) -> RuntimeEnvBuilder {
    let limit = memory_limit.unwrap_or_else(default_memory_limit);
    RuntimeEnvBuilder::new()
        .with_memory_limit(limit, 1.0)
        .with_metadata_cache_limit(MAX_CACHE_BYTES.min(limit / 4))
        // A cached listing would hide the files that arrive while a shell is open.
        .with_object_list_cache_limit(0)
        .with_object_store_registry(Arc::new(Stores::default()))
}

/// The other half is for what the pool does not count, such as the readers' buffers.
pub(crate) fn default_memory_limit() -> usize {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()));
    let total =
        |system: System| system.cgroup_limits().map_or(system.total_memory(), |container| container.total_memory);
    let bytes = system.map_or(0, total);
    usize::try_from(bytes / 2).ok().filter(|&half| half > 0).unwrap_or(usize::MAX)
}
