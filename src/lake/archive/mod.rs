//! The store of a lake's versions, file by file. `docs/store.md` has the format.
//!
//! A version is a list of files, so `LAKE@3` becomes tables by the same steps as a folder does.

mod drafts;
mod incomplete;
mod manifest;
mod memo;
mod migration;
mod permissions;
mod reference;
mod seal;
mod segment;

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::{Path as LocalPath, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use walkdir::WalkDir;

pub(crate) use self::drafts::{create_draft, defer_exit, remove_abandoned_drafts};
#[cfg(feature = "cli")]
pub(crate) use self::drafts::{draft, remove_drafts_before_exit};
pub(crate) use self::incomplete::IncompleteCheckout;
pub(crate) use self::manifest::{Body, Checkout, Entry, Id, Kind, Layer, Marker, Segment, Stamp, Version};
pub(crate) use self::memo::Memo;
use self::migration::{FORMAT_FILE, to_current_name, to_format_1_name};
pub(crate) use self::permissions::{Readers, resolve_path};
pub(crate) use self::reference::{Archived, CHECKOUT, Home, Reference, Wanted};
pub(crate) use self::seal::Unsealed;
pub(crate) use self::segment::{Decoded, Patch, write_base, write_patches};
use super::stores;
use crate::error::{error_message, input_error};
use crate::tasks::blocking;

pub(crate) const MARKER: &str = "store";
pub(crate) const MISSING: &str = "is missing";
/// So many small files are fetched side by side.
pub(crate) const FILES_AT_ONCE: usize = 16;

/// A directory or a prefix whose files appear whole or not at all.
///
/// The public methods take the name of a file in either format, read it in either, and write it in format 2.
#[derive(Clone, Debug)]
pub(crate) struct Archive {
    /// As the user would write it.
    pub shown: String,
    place: Place,
}

#[derive(Clone, Debug)]
enum Place {
    /// `object_store` does not flush local files to the disk.
    Local(PathBuf),
    Remote(Arc<dyn ObjectStore>, Path),
}

/// What a write must guarantee.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Put {
    /// It is on the disk, and nothing had the name.
    Create,
    /// It is on the disk.
    Replace,
    /// A power cut may lose it.
    Cache,
}

impl Archive {
    pub fn at(runtime: &RuntimeEnv, path: &str) -> Result<Self> {
        let place = match stores::remote(runtime, path)? {
            Some((_, store, prefix)) => Place::Remote(store, prefix),
            None => Place::Local(std::path::absolute(stores::local(path)).map_err(|cause| input_error(path, cause))?),
        };
        Ok(Self { shown: path.trim_end_matches('/').to_owned(), place })
    }

    pub fn folder(&self) -> Option<&LocalPath> {
        if let Place::Local(folder) = &self.place { Some(folder) } else { None }
    }

    /// A path that means the same in any working directory.
    pub fn address(&self) -> String {
        self.folder().map_or_else(|| self.shown.clone(), |folder| folder.to_string_lossy().into_owned())
    }

    /// Returns the users who may read the store. Those of an object store are unknown, so it counts as private.
    pub fn get_readers(&self) -> Readers {
        self.folder().filter(|directory| directory.exists()).map_or(Readers::Owner, Readers::of)
    }

    /// Creates a local store for `readers`, or closes an existing one to all other users.
    ///
    /// The mode of this directory guards all that it holds, and each new file and subdirectory follows it.
    pub fn restrict_to(&self, readers: Readers) -> Result<()> {
        let Some(directory) = self.folder() else { return Ok(()) };
        let result = readers.create_directories(directory).and_then(|()| readers.restrict(directory));
        result.map_err(|cause| input_error(&self.shown, cause))
    }

    /// Opens the local file `name` so that it can be locked, and creates it if necessary.
    #[cfg(feature = "watch")]
    pub fn open_lock_file(&self, name: &str) -> Result<Option<fs::File>> {
        let open = |directory: &LocalPath| {
            let (path, readers) = (directory.join(name), self.get_readers());
            readers.create_directories(path.parent().unwrap_or(directory))?;
            match readers.create_file(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => fs::File::create(path),
                file => file,
            }
        };
        self.folder().map(open).transpose().map_err(|cause| self.file_error(name, cause))
    }

    pub fn error(&self, name: &str, cause: impl Display) -> DataFusionError {
        self.file_error(to_current_name(name), cause)
    }

    fn file_error(&self, name: &str, cause: impl Display) -> DataFusionError {
        input_error(&format!("{}/{name}", self.shown), cause)
    }

    fn remote_error(&self, name: &str, error: &object_store::Error) -> DataFusionError {
        self.file_error(name, stores::describe(error))
    }

    pub async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        Ok(self.find(name).await?.map(|(_, bytes)| bytes))
    }

    /// Returns the name under which the file is stored, and its content.
    async fn find(&self, name: &str) -> Result<Option<(String, Bytes)>> {
        let name = to_current_name(name);
        // A concurrent migration may rename the file between the first two attempts.
        let fallbacks = to_format_1_name(name).map(|old_name| [old_name, name.to_owned()]);
        for name in [name.to_owned()].into_iter().chain(fallbacks.into_iter().flatten()) {
            if let Some(bytes) = self.get_file(&name).await? {
                return Ok(Some((name, bytes)));
            }
        }
        Ok(None)
    }

    async fn get_file(&self, name: &str) -> Result<Option<Bytes>> {
        match &self.place {
            Place::Local(folder) => match fs::read(folder.join(name)) {
                Err(error) if is_absent(&error) => Ok(None),
                bytes => Ok(Some(bytes.map_err(|cause| self.file_error(name, cause))?.into())),
            },
            Place::Remote(store, prefix) => match async { store.get(&inside(prefix, name)).await?.bytes().await }.await
            {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                bytes => bytes.map(Some).map_err(|error| self.remote_error(name, &error)),
            },
        }
    }

    /// Gives false if the name had to be free and was not.
    pub async fn put(&self, name: &str, bytes: Bytes, put: Put) -> Result<bool> {
        self.put_file(to_current_name(name), bytes, put).await
    }

    async fn put_file(&self, name: &str, bytes: Bytes, put: Put) -> Result<bool> {
        match &self.place {
            Place::Local(folder) => {
                // The cache may hold samples of files that were never committed, and so never restricted the store.
                let readers = if put == Put::Cache { Readers::Owner } else { self.get_readers() };
                let path = folder.join(name);
                let result = blocking(move || Ok(put_local(&path, &bytes, put, readers))).await?;
                result.map_err(|cause| self.file_error(name, cause))
            }
            Place::Remote(store, prefix) => {
                if put == Put::Create {
                    let check = stores::check_conditional_put(store, prefix).await;
                    check.map_err(|cause| input_error(&self.shown, cause))?;
                }
                let mode = if put == Put::Create { PutMode::Create } else { PutMode::Overwrite };
                match store.put_opts(&inside(prefix, name), bytes.clone().into(), mode.into()).await {
                    // A request that was sent again finds its own first try.
                    Err(object_store::Error::AlreadyExists { .. }) => Ok(self.get_file(name).await? == Some(bytes)),
                    outcome => outcome.map(|_| true).map_err(|error| self.remote_error(name, &error)),
                }
            }
        }
    }

    pub async fn remove(&self, name: &str) -> Result<()> {
        self.remove_file(to_current_name(name)).await
    }

    /// Succeeds if the file does not exist.
    async fn remove_file(&self, name: &str) -> Result<()> {
        match &self.place {
            Place::Local(folder) => self.ignore_absence(name, fs::remove_file(folder.join(name))),
            Place::Remote(store, prefix) => self.ignore_not_found(name, store.delete(&inside(prefix, name)).await),
        }
    }

    /// Succeeds if `old_name` does not exist. An object store copies the file, and then deletes it.
    async fn rename_file(&self, old_name: &str, new_name: &str) -> Result<()> {
        match &self.place {
            Place::Local(folder) => {
                self.ignore_absence(old_name, fs::rename(folder.join(old_name), folder.join(new_name)))
            }
            Place::Remote(store, prefix) => self
                .ignore_not_found(old_name, store.rename(&inside(prefix, old_name), &inside(prefix, new_name)).await),
        }
    }

    fn ignore_absence(&self, name: &str, result: io::Result<()>) -> Result<()> {
        result.or_else(|error| if is_absent(&error) { Ok(()) } else { Err(self.file_error(name, error)) })
    }

    fn ignore_not_found(&self, name: &str, result: object_store::Result<()>) -> Result<()> {
        match result {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            result => result.map_err(|error| self.remote_error(name, &error)),
        }
    }

    /// Returns the path in the store of each file under `directory`, at any depth.
    async fn list_files(&self, directory: &str) -> Result<Vec<String>> {
        match &self.place {
            Place::Local(root) => {
                let mut names = Vec::new();
                for entry in WalkDir::new(root.join(directory)).min_depth(1) {
                    match entry {
                        Ok(entry) if entry.file_type().is_dir() => {}
                        Ok(entry) => {
                            let parts = entry.relative_path().iter().map(|part| part.display()).join("/");
                            names.push(format!("{directory}/{parts}"));
                        }
                        Err(error) if error.io_error().is_some_and(is_absent) => {}
                        Err(error) => return Err(self.file_error(directory, error)),
                    }
                }
                Ok(names)
            }
            Place::Remote(store, prefix) => {
                let objects = store.list(Some(&inside(prefix, directory)));
                let get_name = |location: Path| {
                    location.parts().skip(prefix.parts().count()).map(|part| part.as_ref().to_owned()).join("/")
                };
                let names = objects.map_ok(|meta| get_name(meta.location));
                names.try_collect().await.map_err(|error| self.remote_error(directory, &error))
            }
        }
    }

    /// Returns the names in format 2 of the complete files directly in `directory`.
    pub async fn names(&self, directory: &str) -> Result<Vec<String>> {
        let paths = self.list_files(directory).await?;
        let names = paths.iter().filter_map(|path| to_current_name(path).strip_prefix(directory)?.strip_prefix('/'));
        Ok(names.filter(|name| !name.starts_with('.') && !name.contains('/')).unique().map(str::to_owned).collect())
    }

    /// Returns the names in `directory` that are numbers, in ascending order.
    pub async fn numbers(&self, directory: &str) -> Result<Vec<u64>> {
        Ok(self.names(directory).await?.iter().filter_map(|name| name.parse().ok()).sorted().collect())
    }

    /// Reads a document that carries its own checksum.
    pub async fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let open = |(name, bytes): (String, Bytes)| seal::open(&bytes).map_err(|cause| self.file_error(&name, cause));
        self.find(name).await?.map(open).transpose()
    }

    pub async fn write(&self, name: &str, document: &impl Serialize, put: Put) -> Result<bool> {
        self.put(name, seal::close(document)?.into(), put).await
    }

    /// Reads a file that is named by its checksum.
    pub async fn object(&self, id: Id, kind: Kind) -> Result<Bytes> {
        let name = id.name(kind);
        match self.find(&name).await? {
            Some((_, bytes)) if Id::of(&bytes) == id => Ok(bytes),
            Some((name, _)) => Err(self.file_error(&name, Unsealed::Damaged)),
            None => Err(self.error(&name, MISSING)),
        }
    }

    pub async fn add_object(&self, bytes: Bytes, kind: Kind) -> Result<Id> {
        let id = Id::of(&bytes);
        self.put(&id.name(kind), bytes, Put::Replace).await.map(|_| id)
    }

    /// The highest number that a version has had, or 0. A store of a newer format is refused.
    pub async fn latest(&self) -> Result<u64> {
        let latest = self.read_marker().await?.unwrap_or(0);
        Ok(self.numbers(Version::FOLDER).await?.pop().unwrap_or(0).max(latest))
    }

    /// Returns the latest version according to the marker of either format, or `None` if there is no intact marker.
    pub async fn read_marker(&self) -> Result<Option<u64>> {
        let mut latest = None;
        // A migration writes the second file before it replaces the first.
        for name in [FORMAT_FILE, MARKER] {
            match self.get_file(name).await?.map(|bytes| seal::open::<Marker>(&bytes)) {
                Some(Ok(marker)) => latest = latest.max(Some(marker.latest)),
                Some(Err(newer @ Unsealed::Newer(_))) => return Err(input_error(&self.shown, newer)),
                None | Some(Err(Unsealed::Damaged)) => {}
            }
        }
        Ok(latest)
    }

    pub async fn version(&self, number: u64) -> Result<Version> {
        let name = Version::name(number);
        let version: Version = self.read(&name).await?.ok_or_else(|| self.error(&name, MISSING))?;
        if version.number == number { Ok(version) } else { Err(self.error(&name, "holds another version")) }
    }

    /// Whether a version's own file is there and undamaged. A failure to ask is an error.
    pub async fn is_sound(&self, number: u64) -> Result<bool> {
        let opened = self.get(&Version::name(number)).await?.map(|bytes| seal::open::<Version>(&bytes));
        Ok(!matches!(opened, None | Some(Err(Unsealed::Damaged))))
    }

    pub async fn page(&self, id: Id) -> Result<Vec<Entry>> {
        let failure = |cause: String| self.error(&id.name(Kind::Manifest), cause);
        let mut entries: Vec<Entry> = serde_json::from_slice(&self.object(id, Kind::Manifest).await?)
            .map_err(|cause| failure(cause.to_string()))?;
        entries.iter_mut().for_each(Entry::upgrade);
        match entries.iter().find(|entry| !entry.stays_inside()) {
            Some(entry) => Err(failure(format!("names the file {}, which is outside its lake", entry.path))),
            None => Ok(entries),
        }
    }

    /// The files of a version, in order of path.
    pub async fn entries(&self, version: &Version) -> Result<Vec<Entry>> {
        let pages = version.manifests.iter().map(|&id| self.page(id)).collect_vec();
        stream::iter(pages).buffered(FILES_AT_ONCE).try_concat().await
    }

    /// For a failure that the caller can do without.
    pub fn warn(error: &DataFusionError, consequence: &str) {
        log::warn!("{}; {consequence}", error_message(error));
    }
}

fn inside(prefix: &Path, name: &str) -> Path {
    prefix.parts().chain(name.split('/').map(Into::into)).collect()
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory | io::ErrorKind::IsADirectory)
}

fn put_local(path: &LocalPath, bytes: &[u8], put: Put, readers: Readers) -> io::Result<bool> {
    readers.create_directories(path.parent().unwrap_or(path))?;
    let mut file = create_draft(path, readers)?;
    file.as_file_mut().write_all(bytes)?;
    if put != Put::Cache {
        file.as_file().sync_all()?;
    }
    match if put == Put::Create { file.persist_noclobber(path) } else { file.persist(path) } {
        Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
        outcome => outcome?,
    };
    if let Some(folder) = path.parent().filter(|_| cfg!(unix) && put != Put::Cache) {
        fs::File::open(folder)?.sync_all()?;
    }
    Ok(true)
}
