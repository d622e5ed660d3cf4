//! The content of any file as rows from which it can be written again.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::archive::{Archive, Segment};
use super::file::{DataFile, Format};
use super::parquet::Shell;
use super::pinned::Pinned;
use super::read::Batches;
use super::text::pieces::{self, Splitter};
use crate::error::error_message;
use crate::tasks::{blocking, spawn};

/// What it takes, beside its rows, to write a file again.
pub(crate) enum Frame {
    Parquet(Shell),
    Text { separator: String },
}

impl DataFile {
    pub async fn raw_rows(&self, context: &TaskContext) -> Result<(Frame, Batches)> {
        let pinned = Pinned::new(self.clone(), &context.runtime_env())?;
        if self.format == Format::Parquet {
            let shell = Shell::of_file(&pinned, context).await?;
            let rows = shell.rows(pinned).map_err(|error| self.error(error_message(&error)))?;
            return Ok((Frame::Parquet(shell), rows));
        }
        let file = Arc::clone(&pinned);
        let blame = move |error| file.file.error(file.failure().map_or_else(|| error_message(&error), str::to_owned));
        let open =
            move || Ok(Splitter::new(pinned.file.compression().convert_read(pinned.reader()?)?, pinned.file.format)?);
        let splitter = blocking(open).await.map_err(&blame)?;
        let frame = Frame::Text { separator: splitter.separator() };
        let next = |mut splitter: Splitter| blocking(move || Ok(splitter.next_batch()?.map(|batch| (batch, splitter))));
        Ok((frame, stream::try_unfold(splitter, next).map_err(blame).boxed()))
    }
}

/// The bytes of a text file that is in a store, uncompressed.
pub(crate) fn archived_text(
    archive: &Archive,
    segments: &[Segment],
    separator: &str,
) -> BoxStream<'static, Result<Bytes>> {
    let (archive, separator) = (archive.clone(), separator.to_owned());
    let read = move |segment: Segment| {
        let (archive, separator) = (archive.clone(), separator.clone());
        spawn(async move {
            let decoded = segment.read(&archive, &(0..segment.columns).collect_vec()).await?;
            Ok(pieces::join(&decoded.columns, &separator)?.into())
        })
    };
    stream::iter(segments.to_vec()).map(read).buffered(2).boxed()
}
