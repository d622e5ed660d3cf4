//! Reads a file only as it was when the lake was listed.

use std::any::Any;
use std::fmt::{self, Debug, Display, Formatter};
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use datafusion::common::{DataFusionError, HashMap};
use datafusion::execution::cache::cache_manager::{CachedFileMetadataEntry, FileMetadata, FileMetadataCache};
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    OBJECT_STORE_COALESCE_DEFAULT, ObjectMeta, ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions,
    PutPayload, PutResult, Result, coalesce_ranges,
};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::archive::{Archive, Archived, Body, Entry};
use super::file::DataFile;
use super::raw::archived_text;
use super::stores;
use crate::error::{OWN_STORE_NAME, error_message};

pub(super) const CHANGED: &str = "the file changed while it was being read";
const VANISHED: &str = "the file vanished while it was being read";
/// A remote file up to this size is fetched once, and kept for the later stages.
const KEPT_BYTES: u64 = 4 << 20;
/// Text is fetched in ranges of this size, which bounds the memory of a reader.
const PIECE_BYTES: u64 = 16 << 20;

/// A store with one object, which is what DataFusion's Parquet reader takes.
pub(super) struct Pinned {
    pub file: DataFile,
    place: Place,
    cache: Arc<FileMetadataCache>,
    /// The layers above would bury it in their own errors.
    failure: OnceLock<String>,
}

enum Place {
    Local(PathBuf),
    Remote(Arc<dyn ObjectStore>, Path),
    Archive(Archive, Arc<Archived>),
}

impl Pinned {
    pub fn new(file: DataFile, runtime: &RuntimeEnv) -> Result<Arc<Self>, DataFusionError> {
        let location = stores::parse_key(&file.location)?;
        let place = if let Some(archived) = &file.archived {
            Place::Archive(Archive::at(runtime, &archived.store)?, Arc::clone(archived))
        } else if file.is_local() {
            Place::Local(LocalFileSystem::new().path_to_filesystem(&location)?)
        } else {
            let store = stores::open(&*runtime.object_store_registry, file.store_url()?.as_ref());
            Place::Remote(store.map_err(|error| file.error(error_message(&error)))?, location)
        };
        let cache = runtime.cache_manager.get_file_metadata_cache();
        Ok(Arc::new(Self { file, place, cache, failure: OnceLock::new() }))
    }

    /// DataFusion caches a footer by this. By path and time alone, it would confuse two buckets or two versions.
    pub fn meta(&self) -> ObjectMeta {
        let location = format!("lakediff/{:x}", self.file.identity).into();
        ObjectMeta { location, last_modified: DateTime::UNIX_EPOCH, size: self.file.size, e_tag: None, version: None }
    }

    /// For a file of an earlier version.
    pub fn archived(&self) -> Option<(&Archive, &Entry)> {
        if let Place::Archive(archive, archived) = &self.place { Some((archive, &archived.entry)) } else { None }
    }

    /// Why the bytes could not be read, or are not those that were listed.
    pub fn failure(&self) -> Option<&str> {
        if let Place::Local(path) = &self.place {
            self.check(path).ok();
        }
        self.failure.get().map(String::as_str)
    }

    /// All the bytes, for a blocking thread. Ask for the [`failure`](Self::failure) at their end.
    pub fn reader(self: &Arc<Self>) -> io::Result<Box<dyn Read + Send>> {
        if let Place::Local(path) = &self.place {
            return Ok(Box::new(File::open(path)?));
        }
        let (pinned, size) = (Arc::clone(self), self.file.size);
        let pieces = match self.archived() {
            Some((archive, Entry { body: Body::Text { separator }, segments, .. })) => {
                archived_text(archive, segments, separator)
                    .map_err(move |error| pinned.fail(error_message(&error)))
                    .boxed()
            }
            _ => stream::iter((0..size).step_by(PIECE_BYTES as usize))
                .map(move |start| {
                    let pinned = Arc::clone(&pinned);
                    async move { pinned.read(start..size.min(start + PIECE_BYTES)).await }
                })
                .buffered(2)
                .boxed(),
        };
        Ok(Box::new(SyncIoBridge::new(StreamReader::new(pieces.map_err(io::Error::from)))))
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.get_ranges(&Path::ROOT, &[range]).await?.pop().unwrap_or_default())
    }

    fn check(&self, path: &PathBuf) -> Result<()> {
        match fs::metadata(path).and_then(|now| Ok((now.len(), DateTime::<Utc>::from(now.modified()?)))) {
            Ok(now) if now == (self.file.size, self.file.modified) => Ok(()),
            Ok(_) => Err(self.fail(CHANGED)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(self.fail(VANISHED)),
            Err(error) => Err(self.fail(error)),
        }
    }

    /// Resumes an interrupted download for as long as each request makes progress. `object_store` resumes only until
    /// its retry timeout, which starts with the first request.
    async fn fetch(&self, store: &dyn ObjectStore, location: &Path, range: Range<u64>) -> Result<Bytes> {
        let length = (range.end - range.start) as usize;
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let offset = bytes.len();
            let body = self.request_range(store, location, range.start + offset as u64..range.end).await?.into_stream();
            let outcome = body.map_ok(|chunk| bytes.extend_from_slice(&chunk)).try_collect::<()>().await;
            if bytes.len() == offset {
                return Err(self.fail(outcome.map_or_else(|error| stores::describe(&error), |()| CHANGED.to_owned())));
            }
        }
        Ok(bytes.into())
    }

    /// Fails unless the object is still the one that was listed.
    async fn request_range(&self, store: &dyn ObjectStore, location: &Path, range: Range<u64>) -> Result<GetResult> {
        let failure = |error| match error {
            Error::NotFound { .. } => self.fail(VANISHED),
            other => self.fail(stores::describe(&other)),
        };
        // The condition comes before the range, which a shorter file would refuse.
        let options = GetOptions::new().with_range(Some(range)).with_if_match(self.file.tag.clone());
        let object = match store.get_opts(location, options).await {
            // Some stores answer so for a missing file too.
            Err(Error::Precondition { .. }) => {
                return Err(store.head(location).await.map_or_else(failure, |_| self.fail(CHANGED)));
            }
            object => object.map_err(failure)?,
        };
        let is_same = match self.file.tag.as_ref().zip(object.meta.e_tag.as_ref()) {
            Some((listed, now)) => listed.trim_matches('"') == now.trim_matches('"'),
            None => self.file.modified.timestamp() == object.meta.last_modified.timestamp(),
        };
        if !is_same || object.meta.size != self.file.size {
            return Err(self.fail(CHANGED));
        }
        Ok(object)
    }

    async fn fetch_and_keep(&self, store: &dyn ObjectStore, location: &Path) -> Result<Bytes> {
        let key = self.meta().location.join("bytes");
        let entry = self.cache.get(&key);
        if let Some(Kept(bytes)) = entry.as_ref().and_then(|entry| entry.file_metadata.as_any().downcast_ref()) {
            return Ok(bytes.clone());
        }
        let bytes = self.fetch(store, location, 0..self.file.size).await?;
        let kept = Arc::new(Kept(bytes.clone()));
        self.cache.put(&key, CachedFileMetadataEntry::new(self.meta(), kept));
        Ok(bytes)
    }

    fn fail(&self, cause: impl Display) -> Error {
        Error::Generic { store: OWN_STORE_NAME, source: self.failure.get_or_init(|| cause.to_string()).as_str().into() }
    }

    fn unsupported<T>(&self) -> Result<T> {
        Err(Error::NotSupported { source: format!("{self} can only be read").into() })
    }
}

/// Reads on the caller's thread: handing the work to another costs more than the page cache does.
fn read_local(path: &PathBuf, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
    let mut file = File::open(path)?;
    let read = |range: &Range<u64>| {
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        io::Seek::seek(&mut file, io::SeekFrom::Start(range.start))?;
        (&mut file).take(range.end - range.start).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    };
    ranges.iter().map(read).collect()
}

#[async_trait]
impl ObjectStore for Pinned {
    async fn get_ranges(&self, _: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.file.size) {
            return Err(Error::Generic { store: OWN_STORE_NAME, source: "the footer points outside the file".into() });
        }
        match &self.place {
            Place::Local(path) => {
                let bytes = read_local(path, ranges);
                self.check(path)?;
                bytes.map_err(|cause| self.fail(cause))
            }
            Place::Archive(..) => Err(self.fail("an earlier version is not read by its bytes")),
            Place::Remote(store, location) if self.file.size <= KEPT_BYTES => {
                let bytes = self.fetch_and_keep(store, location).await?;
                Ok(ranges.iter().map(|range| bytes.slice(range.start as usize..range.end as usize)).collect())
            }
            Place::Remote(store, location) => {
                coalesce_ranges(ranges, |range| self.fetch(store, location, range), OBJECT_STORE_COALESCE_DEFAULT).await
            }
        }
    }

    async fn get_opts(&self, _: &Path, options: GetOptions) -> Result<GetResult> {
        let range = options.range.map_or(Ok(0..self.file.size), |range| range.as_range(self.file.size));
        let range = range.map_err(|cause| self.fail(cause))?;
        let payload = GetResultPayload::Stream(stream::iter([self.read(range.clone()).await]).boxed());
        Ok(GetResult {
            payload,
            meta: self.meta(),
            range,
            attributes: Default::default(),
            extensions: Default::default(),
        })
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        self.unsupported()
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.unsupported()
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        self.unsupported()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        self.unsupported()
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        stream::iter([self.unsupported()]).boxed()
    }

    fn delete_stream(&self, _: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        stream::iter([self.unsupported()]).boxed()
    }
}

impl Display for Pinned {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&self.file.shown)
    }
}

impl Debug for Pinned {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// A whole file in the cache of footers, whose limit then holds for both.
struct Kept(Bytes);

impl FileMetadata for Kept {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn memory_size(&self) -> usize {
        self.0.len()
    }

    fn extra_info(&self) -> HashMap<String, String> {
        HashMap::new()
    }
}
