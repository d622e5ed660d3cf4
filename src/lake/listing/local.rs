//! Lists a local directory. The object store's own listing would skip a broken link without an error.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io;
use std::path::Path as LocalPath;

use datafusion::common::Result;
use object_store::ObjectMeta;
use object_store::path::Path;
use walkdir::WalkDir;

use super::Entry;
use crate::error::input_error;
use crate::lake::file::{FileName, STAGING_DIRECTORY, is_hidden};
use crate::lake::limits;

/// Returns the files under `root`. A hidden or staging directory is one entry, and is not entered.
pub(super) fn list_local(root: &LocalPath) -> Result<Vec<Entry>> {
    let failure = |cause: &dyn std::fmt::Display| input_error(&root.to_string_lossy(), cause);
    let relative = |path: &LocalPath| {
        path.strip_prefix(root).unwrap_or(path).iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
    };
    let (mut entries, mut link_counts) = (Vec::new(), HashMap::new());
    let mut walk = WalkDir::new(root).follow_links(true).into_iter();
    while let Some(entry) = walk.next().filter(|_| entries.len() <= limits::FILES) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let cause = error.io_error().map_or_else(|| error.to_string(), io::Error::to_string);
                match error.path().filter(|_| error.depth() > 0) {
                    Some(path) => entries.push(Entry { relative: relative(path), meta: Err(cause) }),
                    None if root.to_string_lossy().contains('*') => {
                        return Err(failure(&format!("{cause}; a path is no pattern, so name the folder")));
                    }
                    None => return Err(failure(&cause)),
                }
                continue;
            }
        };
        if entry.file_type().is_dir() {
            let name = entry.file_name().to_string_lossy();
            if entry.depth() > 0 && (is_hidden(&name) || name == STAGING_DIRECTORY) {
                walk.skip_current_dir();
            } else {
                if entry.path_is_symlink() {
                    let target = entry.path().canonicalize().map_err(|cause| failure(&cause))?;
                    let link_count: &mut usize = link_counts.entry(target.clone()).or_default();
                    *link_count += 1;
                    if *link_count > limits::PATHS_PER_DIRECTORY {
                        return Err(failure(&limits::describe_link_limit(&target)));
                    }
                }
                continue;
            }
        } else if !entry.file_type().is_file() && entry.depth() == 0 {
            return Err(failure(&"is a pipe or a device, but a table is read more than once; save it to a file"));
        }
        let meta = fs::metadata(entry.path()).and_then(|metadata| build_object_meta(entry.path(), &metadata));
        entries.push(Entry { relative: relative(entry.path()), meta: meta.map_err(|cause| cause.to_string()) });
    }
    Ok(entries)
}

fn build_object_meta(path: &LocalPath, metadata: &Metadata) -> io::Result<ObjectMeta> {
    if !metadata.is_file() && !metadata.is_dir() && FileName::parse(&path.to_string_lossy()).is_some() {
        return Err(io::Error::other("is not a regular file"));
    }
    Ok(ObjectMeta {
        location: Path::from_filesystem_path(path).map_err(io::Error::other)?,
        last_modified: metadata.modified()?.into(),
        // An empty file is not opened to detect its format, and opening a pipe would block.
        size: if metadata.is_file() { metadata.len() } else { 0 },
        e_tag: build_entity_tag(metadata),
        version: None,
    })
}

/// A program can restore a file's modification time, but not the change time of its inode.
#[cfg(unix)]
fn build_entity_tag(metadata: &Metadata) -> Option<String> {
    use std::os::unix::fs::MetadataExt;
    Some(format!("{}:{}.{}", metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
}

#[cfg(not(unix))]
fn build_entity_tag(_: &Metadata) -> Option<String> {
    None
}
