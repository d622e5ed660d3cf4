//! Refuses table formats that keep superseded files, whose directories would give wrong rows.

use futures::{StreamExt, future};
use object_store::ObjectStore;
use object_store::path::Path;

/// How many objects of a `metadata` directory are searched for one of Iceberg's.
const MAX_PROBED_OBJECTS: usize = 100;

/// Returns the reason to refuse the file at `path`, if it is the metadata of such a format.
pub(super) fn check_metadata_path(path: &str) -> Result<(), String> {
    let has_segment = |name| path.split('/').any(|segment| segment == name);
    let format = if has_segment("_delta_log") {
        "a Delta"
    } else if has_segment(".hoodie") || has_segment(".hoodie_partition_metadata") {
        "a Hudi"
    } else if has_segment("metadata") && is_iceberg_metadata(path) {
        "an Iceberg"
    } else {
        return Ok(());
    };
    Err(format!("this belongs to {format} table, which lakediff cannot read; export a snapshot of it"))
}

/// Returns the reason to refuse `directory`, if it is a partition or the `data` directory of such a table.
///
/// Other directories cost no request. Credentials may be limited to `directory`, so a failed request is no evidence.
pub(super) async fn check_enclosing_table(store: &dyn ObjectStore, directory: &Path) -> Result<(), String> {
    let mut ancestors = std::iter::successors(Some(directory.clone()), Path::parent);
    let Some(root) = ancestors.find(|path| path.filename().is_none_or(|name| !name.contains('='))) else {
        return Ok(());
    };
    let delta_log = (root != *directory).then(|| root.clone().join("_delta_log"));
    let iceberg_metadata = root.parent().filter(|_| root.filename() == Some("data")).map(|path| path.join("metadata"));
    for prefix in delta_log.into_iter().chain(iceberg_metadata) {
        let objects = store.list(Some(&prefix)).take(MAX_PROBED_OBJECTS);
        let objects: Vec<_> = objects.take_while(|object| future::ready(object.is_ok())).collect().await;
        objects.iter().flatten().try_for_each(|object| check_metadata_path(object.location.as_ref()))?;
    }
    Ok(())
}

/// Matches table metadata, manifest lists (`snap-….avro`) and manifests (`…-m0.avro`).
fn is_iceberg_metadata(path: &str) -> bool {
    let (_, name) = super::split_file_name(path);
    let is_manifest = |stem: &str| {
        stem.starts_with("snap-") || stem.rsplit_once("-m").is_some_and(|(_, index)| index.parse::<u32>().is_ok())
    };
    name.trim_end_matches(".gz").ends_with(".metadata.json") || name.strip_suffix(".avro").is_some_and(is_manifest)
}
