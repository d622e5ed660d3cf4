//! Runs `COPY` and `INSERT` so that a failed write names its file and its cause.
//!
//! DataFusion's CSV and JSON sinks discard the store's error, and report an internal error in its place.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::physical_plan::collect;
use datafusion::prelude::DataFrame;
use futures::stream::BoxStream;
use futures::{FutureExt, TryFutureExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult, UploadPart,
};
use url::{Position, Url};

use crate::error::{describe_root_cause, describe_store_error, input_error};

type StoreResult<T> = object_store::Result<T>;
/// The file and the cause of the first write that failed.
type FirstFailure = Arc<OnceLock<(String, String)>>;

/// Runs a statement that returns no rows.
pub(super) async fn execute_statement(statement: DataFrame) -> Result<()> {
    let (context, failure) = (statement.task_ctx(), FirstFailure::default());
    let mut runtime = Arc::unwrap_or_clone(context.runtime_env());
    runtime.object_store_registry =
        Arc::new(RecordingRegistry { inner: runtime.object_store_registry, failure: Arc::clone(&failure) });
    let plan = statement.create_physical_plan().await?;
    collect(plan, Arc::new(context.with_runtime(Arc::new(runtime)))).await.map(drop).map_err(|error| {
        failure.get().map_or(error, |(file, cause)| input_error(file, format!("cannot be written: {cause}")))
    })
}

#[derive(Debug)]
struct RecordingRegistry {
    inner: Arc<dyn ObjectStoreRegistry>,
    failure: FirstFailure,
}

impl ObjectStoreRegistry for RecordingRegistry {
    fn register_store(&self, url: &Url, store: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        self.inner.register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        let root = if url.scheme() == "file" { "" } else { &url[..Position::BeforePath] }.to_owned();
        Ok(Arc::new(RecordingStore { inner: self.inner.get_store(url)?, root, failure: Arc::clone(&self.failure) }))
    }
}

/// Records the errors of the writes to one file.
#[derive(Clone, Debug)]
struct FailureRecorder {
    file: String,
    failure: FirstFailure,
}

impl FailureRecorder {
    fn record_error(&self, error: &object_store::Error) {
        // The error of a local write names a temporary file.
        let cause = if self.file.starts_with('/') { describe_root_cause(error) } else { describe_store_error(error) };
        self.failure.get_or_init(|| (self.file.clone(), cause));
    }
}

#[derive(Debug)]
struct RecordingStore {
    inner: Arc<dyn ObjectStore>,
    /// The scheme and authority of the store's URL. Empty for the local file system.
    root: String,
    failure: FirstFailure,
}

impl RecordingStore {
    fn create_recorder(&self, location: &Path) -> FailureRecorder {
        FailureRecorder { file: format!("{}/{location}", self.root), failure: Arc::clone(&self.failure) }
    }
}

impl Display for RecordingStore {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Display::fmt(&self.inner, f)
    }
}

#[async_trait]
impl ObjectStore for RecordingStore {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> StoreResult<PutResult> {
        let result = self.inner.put_opts(location, payload, options).await;
        result.inspect_err(|error| self.create_recorder(location).record_error(error))
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> StoreResult<Box<dyn MultipartUpload>> {
        let recorder = self.create_recorder(location);
        let inner = self.inner.put_multipart_opts(location, options).await;
        Ok(Box::new(RecordingUpload { inner: inner.inspect_err(|error| recorder.record_error(error))?, recorder }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> StoreResult<GetResult> {
        self.inner.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> StoreResult<Vec<Bytes>> {
        self.inner.get_ranges(location, ranges).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> StoreResult<()> {
        self.inner.copy_opts(from, to, options).await
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> StoreResult<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, StoreResult<ObjectMeta>> {
        self.inner.list(prefix)
    }

    fn delete_stream(&self, locations: BoxStream<'static, StoreResult<Path>>) -> BoxStream<'static, StoreResult<Path>> {
        self.inner.delete_stream(locations)
    }
}

#[derive(Debug)]
struct RecordingUpload {
    inner: Box<dyn MultipartUpload>,
    recorder: FailureRecorder,
}

#[async_trait]
impl MultipartUpload for RecordingUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let recorder = self.recorder.clone();
        self.inner.put_part(data).inspect_err(move |error| recorder.record_error(error)).boxed()
    }

    async fn complete(&mut self) -> StoreResult<PutResult> {
        self.inner.complete().await.inspect_err(|error| self.recorder.record_error(error))
    }

    async fn abort(&mut self) -> StoreResult<()> {
        self.inner.abort().await
    }
}
