//! Writes a version into a directory.
//!
//! All files are first written as drafts, which readers ignore. They are then renamed one by one, and an
//! [`IncompleteCheckout`] makes readers refuse them until the last rename is done.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::path::Path;

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::Serialize;
use tempfile::TempPath;

use super::convert::{Converted, TableFormat};
use super::line::heads;
use super::restore::restore;
use super::union;
use crate::error::{InputError, error_message, input_error};
use crate::lake::archive::{
    self, Archive, CHECKOUT, Home, Id, IncompleteCheckout, Put, Readers, Reference, Version, resolve_path,
};
use crate::lake::{DataFile, Listing, is_part, local_path};
use crate::tasks::at_once;

/// About what one segment takes in memory while it is decoded and encoded.
const SEGMENT_BYTES: usize = 64 << 20;

/// What to check out.
#[derive(Clone, Debug, Default)]
pub struct Checkout {
    /// `LAKE@3` or `LAKE@latest`. `LAKE@2,3` is the union of the rows of those versions.
    pub version: String,
    /// A local folder, which need not exist.
    pub folder: String,
    /// By default each table has its own.
    pub format: Option<TableFormat>,
    /// Replace files, and remove those of the folder's last version that this one lacks.
    pub force: bool,
}

/// What a checkout did.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CheckedOut {
    /// The parents of the folder's next commit.
    pub versions: Vec<u64>,
    /// The files that were written, relative to the folder.
    pub files: Vec<String>,
}

/// Where the content of a file comes from.
pub(super) enum Source {
    /// It is written as it was.
    File(DataFile),
    Table(Converted),
}

/// A complete file that does not have its name yet.
struct Draft {
    /// Relative to the directory of the checkout.
    path: String,
    file: TempPath,
    readers: Readers,
}

impl Source {
    /// Returns the users who could read all of its files when they were committed, and still can in the lake.
    fn get_readers(&self, home: &Home) -> Readers {
        let files = match self {
            Self::File(file) => vec![file],
            Self::Table(table) => table.versions.iter().flat_map(|version| version.files()).collect(),
        };
        let lake = local_path(&home.lake);
        let current = Readers::of_files(&lake, files.iter().map(|file| lake.join(&file.relative)));
        let recorded = files.iter().map(|file| file.archived.as_ref().and_then(|archived| archived.entry.readers));
        recorded.map(|readers| readers.unwrap_or_else(|| home.archive.get_readers())).fold(current, Readers::intersect)
    }
}

impl Checkout {
    /// In the tables' own formats, and without overwriting anything.
    pub fn new(version: impl Into<String>, folder: impl Into<String>) -> Self {
        Self { version: version.into(), folder: folder.into(), ..Self::default() }
    }

    /// No file gets its name before all are written. If the process is killed between two renames, the files cannot
    /// be read or committed until a checkout into the same directory has succeeded.
    pub async fn run(&self, ctx: &SessionContext) -> Result<CheckedOut> {
        let Some(Reference { lake, versions: requested, inner: "" }) = Reference::parse(&self.version) else {
            return Err(input_error(
                &self.version,
                "names no version of a whole lake; write LAKE@3, LAKE@latest or LAKE@2,3",
            ));
        };
        let (home, own) = (Home::of(ctx, lake).await?, Home::own_folder(ctx, &self.folder)?);
        let Some(root) = own.folder().and_then(Path::parent) else {
            return Err(input_error(&self.folder, "a checkout goes into a local folder"));
        };
        let (mut versions, mut listings) = (Vec::new(), Vec::new());
        for selector in requested {
            let version = home.version(selector).await?;
            if !versions.contains(&version.number) {
                versions.push(version.number);
                listings.push(home.listing(&version).await?);
            }
        }
        let sources = union::sources(ctx, listings, self.format).await?;
        let files = sources.iter().map(|(path, _)| path.clone()).collect_vec();
        // The directories above the lake and its store protect the data too, unless they also contain the checkout.
        let store_parent = home.archive.folder().and_then(Path::parent).map(resolve_path);
        let origins = store_parent.into_iter().chain([resolve_path(&local_path(lake))]);
        let origin_readers = Readers::of_paths(origins, &resolve_path(root));
        let readers = sources.iter().map(|(_, source)| source.get_readers(&home).intersect(origin_readers));
        let readers = readers.collect_vec();

        let root_readers = readers.iter().copied().max().unwrap_or(Readers::Owner);
        root_readers.create_directories(root).map_err(|cause| input_error(&self.folder, cause))?;
        let _lock = self.lock(root)?;
        let interrupted = own.read::<IncompleteCheckout>(IncompleteCheckout::NAME).await;
        let interrupted_files = match interrupted {
            Err(_) if self.force => HashSet::new(),
            interrupted => interrupted?.into_iter().flat_map(|checkout| checkout.files).collect(),
        };
        let outdated = self.check(ctx, &home, &own, root, &files, &interrupted_files).await?;
        archive::remove_abandoned_drafts(root);
        let mut drafts = self.write_drafts(ctx, &home, root, sources.into_iter().zip(readers)).await?;

        let pointer = archive::Checkout {
            id: Id::of(format!("{} {}", own.address(), chrono::Utc::now())),
            store: (!own.is_same(&home.archive)).then(|| home.archive.identity()),
            versions: versions.clone(),
            after: home.latest().await?,
            files: files.clone(),
        };
        let _exit_guard = archive::defer_exit().await;
        // The pointer and the record list the names of all files.
        if !own.is_same(&home.archive) {
            own.restrict_to(drafts.iter().map(|draft| draft.readers).fold(root_readers, Readers::intersect))?;
        }
        let paths = files.iter().map(String::as_str).collect_vec();
        own.migrate(&paths).await?;
        let record = IncompleteCheckout { versions: versions.clone(), files: [&files[..], &outdated].concat() };
        own.write(IncompleteCheckout::NAME, &record, Put::Replace).await?;
        outdated.iter().try_for_each(|path| self.remove_file(root, path))?;
        // The most readable file goes first, as it shows how readable its directories were.
        drafts.sort_by_key(|draft| std::cmp::Reverse(draft.readers));
        for draft in drafts {
            let can_replace = self.force || interrupted_files.contains(&draft.path);
            self.rename_draft(root, draft, can_replace)?;
        }
        own.write(CHECKOUT, &pointer, Put::Replace).await?;
        own.remove(IncompleteCheckout::NAME).await?;
        Ok(CheckedOut { versions, files })
    }

    /// Excludes other checkouts into `root` until the result is dropped, if the file system has locks.
    fn lock(&self, root: &Path) -> Result<Option<File>> {
        let directory = File::open(root).ok();
        match directory.as_ref().map(File::try_lock) {
            Some(Err(TryLockError::WouldBlock)) => {
                Err(input_error(&self.folder, "another checkout is writing to this directory"))
            }
            _ => Ok(directory),
        }
    }

    async fn write_drafts(
        &self,
        ctx: &SessionContext,
        home: &Home,
        root: &Path,
        sources: impl Iterator<Item = ((String, Source), Readers)>,
    ) -> Result<Vec<Draft>> {
        let parallelism = at_once(ctx, SEGMENT_BYTES);
        let write = async |((path, source), readers): ((String, Source), Readers)| {
            log::info!("writing {path}");
            let draft = archive::create_draft(&root.join(&path), readers).map_err(|cause| self.error(&path, cause))?;
            let (output, file) = draft.into_parts();
            let written = match source {
                Source::File(stored) => restore(&home.archive, &stored, output, parallelism).await,
                Source::Table(table) => table.write(ctx, output).await,
            };
            let blame =
                |error| if InputError::of(&error).is_some() { error } else { self.error(&path, error_message(&error)) };
            written.map_err(blame).map(|()| Draft { path, file, readers })
        };
        stream::iter(sources.map(write).collect_vec()).buffer_unordered(parallelism.min(2)).try_collect().await
    }

    fn rename_draft(&self, root: &Path, Draft { path, file, readers }: Draft, can_replace: bool) -> Result<()> {
        let target = root.join(&path);
        readers.create_directories(target.parent().unwrap_or(root)).map_err(|cause| self.error(&path, cause))?;
        let result = if can_replace { file.persist(target) } else { file.persist_noclobber(target) };
        result.map_err(|failure| self.error(&path, failure.error))
    }

    /// Also removes the directories that become empty.
    fn remove_file(&self, root: &Path, path: &str) -> Result<()> {
        fs::remove_file(root.join(path)).map_err(|cause| self.error(path, cause))?;
        let parents = Path::new(path).ancestors().skip(1).take_while(|parent| !parent.as_os_str().is_empty());
        parents.map(|parent| fs::remove_dir(root.join(parent))).take_while(Result::is_ok).for_each(drop);
        Ok(())
    }

    fn error(&self, path: &str, cause: impl std::fmt::Display) -> datafusion::common::DataFusionError {
        input_error(&format!("{}/{path}", self.folder.trim_end_matches('/')), cause)
    }

    /// Returns the files to remove. `interrupted_files` are those of an incomplete checkout, which need no `force`.
    async fn check(
        &self,
        ctx: &SessionContext,
        home: &Home,
        own: &Archive,
        root: &Path,
        files: &[String],
        interrupted_files: &HashSet<String>,
    ) -> Result<Vec<String>> {
        if !own.is_same(&home.archive) && own.latest().await? > 0 {
            return Err(input_error(&self.folder, "is a lake with versions of its own; choose another folder"));
        }
        let is_taken =
            |path: &&String| !interrupted_files.contains(*path) && root.join(path).symlink_metadata().is_ok();
        if let Some(path) = files.iter().find(is_taken).filter(|_| !self.force) {
            return Err(self.error(path, "exists already; choose another folder, or replace it with --force"));
        }
        let target = Home::of(ctx, &self.folder).await?;
        let mut tracked: HashSet<String> = target.checkout.iter().flat_map(|checkout| checkout.files.clone()).collect();
        let is_ours = target.checkout.is_some() || home.is_of(root);
        if is_ours && target.archive.is_same(&home.archive) {
            for Version { manifests, .. } in heads(&target, target.latest().await?).await? {
                for id in manifests {
                    tracked.extend(target.archive.page(id).await?.into_iter().map(|entry| entry.path));
                }
            }
        }
        let expected_paths: HashSet<&String> = files.iter().collect();
        let others = Listing::of(ctx, &self.folder).await?.files.into_iter().map(|file| file.relative);
        let (outdated, foreign): (Vec<_>, Vec<_>) = others
            .filter(|path| !expected_paths.contains(path))
            .partition(|path| interrupted_files.contains(path) || (self.force && tracked.contains(path)));
        let folder_of =
            |path: &str| path.split_once('/').filter(|_| !is_part(path)).map_or("", |(folder, _)| folder).to_owned();
        let folders: HashSet<_> = files.iter().map(|path| folder_of(path)).collect();
        let would_mix = |path: &&String| folders.contains(&folder_of(path)) && path.split('/').any(is_part);
        if let Some(path) = foreign.iter().find(would_mix) {
            return Err(self.error(
                path,
                "would be read as a part of the version's table; commit the folder first, or remove the file",
            ));
        } else if let Some(path) = foreign.first() {
            log::warn!("{}: {} other data files stay beside the version's, such as {path}", self.folder, foreign.len());
        }
        Ok(outdated)
    }
}
