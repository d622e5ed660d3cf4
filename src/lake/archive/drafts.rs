//! Drafts: hidden temporary files that are renamed to their target once they are complete.
//!
//! A draft is removed when it is dropped. A signal ends the process without running destructors, so the directories
//! of all drafts are recorded for [`remove_drafts_before_exit`].

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use tempfile::NamedTempFile;
use tokio::sync::{RwLock, RwLockReadGuard};
use walkdir::{DirEntry, WalkDir};

use super::{Home, Id, Readers};

const PREFIX: &str = ".draft-lakediff-";

/// The prefix of this process's drafts. Containers that share a volume may have equal process ids.
static PROCESS_PREFIX: LazyLock<String> = LazyLock::new(|| {
    format!("{PREFIX}{:08x}", Id::of(format!("{} {}", std::process::id(), chrono::Utc::now())).0 as u32)
});
static DIRECTORIES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
static EXIT_LOCK: RwLock<()> = RwLock::const_new(());

/// Creates a draft of `target`, with the permissions of the file that it will replace.
#[cfg(feature = "cli")]
pub(crate) fn draft(target: &Path) -> io::Result<NamedTempFile> {
    create_draft(target, Readers::Everyone)
}

/// Creates a draft that at most `readers` can read, in the nearest existing directory above `target`.
///
/// If `target` exists, the draft also has no permissions that it lacks.
pub(crate) fn create_draft(target: &Path, readers: Readers) -> io::Result<NamedTempFile> {
    let directory = target.ancestors().skip(1).find(|directory| directory.exists()).unwrap_or(target);
    let readers = readers.intersect(Readers::of(target));
    let draft = {
        let mut directories = DIRECTORIES.lock().unwrap_or_else(PoisonError::into_inner);
        directories.insert(directory.to_owned());
        tempfile::Builder::new().prefix(&*PROCESS_PREFIX).make_in(directory, |path| readers.create_file(path))?
    };
    if let Some(replaced) = fs::metadata(target).ok().filter(fs::Metadata::is_file) {
        readers.copy_permissions(&replaced, draft.as_file())?;
    }
    Ok(draft)
}

/// Makes [`remove_drafts_before_exit`] wait until the returned guard is dropped.
pub(crate) async fn defer_exit() -> RwLockReadGuard<'static, ()> {
    EXIT_LOCK.read().await
}

/// Removes the drafts of this process, and blocks every later attempt to create one.
#[cfg(feature = "cli")]
pub(crate) async fn remove_drafts_before_exit() {
    std::mem::forget(EXIT_LOCK.write().await);
    let directories = DIRECTORIES.lock().unwrap_or_else(PoisonError::into_inner);
    for directory in directories.iter() {
        remove_files_with_prefix(WalkDir::new(directory).max_depth(1), &PROCESS_PREFIX);
    }
    std::mem::forget(directories);
}

/// Removes the drafts that a killed checkout left under `root`. Those of a commit, deeper in the store, stay.
pub(crate) fn remove_abandoned_drafts(root: &Path) {
    let is_searched = |entry: &DirEntry| {
        entry.depth() == 0 || entry.file_type().is_file() || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let tables = WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_searched);
    remove_files_with_prefix(tables.chain(WalkDir::new(root.join(Home::OWN_FOLDER)).max_depth(1)), PREFIX);
}

fn remove_files_with_prefix(entries: impl IntoIterator<Item = Result<DirEntry, walkdir::Error>>, prefix: &str) {
    for entry in entries.into_iter().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            fs::remove_file(entry.path()).ok();
        }
    }
}
