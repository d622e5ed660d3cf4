//! Stores a file so that it shares with the last version the cells that did not change.
//!
//! It needs no key and no names. For each stretch of rows, [`marks`] finds the stored segment that they came from,
//! [`align`] pairs the columns and the rows, and [`delta`] writes what differs. Hashes only ever propose: cells are
//! compared as they are, so a bad guess costs space and nothing else.

mod align;
mod delta;
mod marks;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::execution::TaskContext;

use datafusion::prelude::SessionContext;
use futures::StreamExt;
use futures::stream::{BoxStream, FuturesOrdered};
use itertools::Itertools;
use tokio::sync::Semaphore;

use self::align::{Alignment, Old};
use self::delta::Draft;
use self::marks::{Hashed, Library, Place};
use crate::lake::archive::{Archive, Body, Entry, Id, Kind, Segment};
use crate::lake::{DataFile, Frame, Shell};
use crate::tasks::{at_once, blocking, memory_limit, prefetched, spawn};

const SEGMENT_ROWS: usize = 1 << 17;
const MAX_SEGMENT_BYTES: usize = 24 << 20;
const MIN_SEGMENT_BYTES: usize = 1 << 20;
/// One file has about so many segments in memory: being read, looked at, compared with, and written.
const SEGMENTS_HELD: usize = 10;
const WRITES_AT_ONCE: usize = 2;
const MAX_FILES_AT_ONCE: usize = 8;
/// So few new rows join a neighbouring segment, however small that is.
const FEW_ROWS: usize = 1024;

pub(super) struct Writer {
    pub archive: Archive,
    context: Arc<TaskContext>,
    before: Vec<Entry>,
    library: OnceLock<Library>,
    segment_bytes: usize,
    turns: Semaphore,
    stored_bytes: AtomicU64,
}

/// The rows of a file that are read, but not yet in a segment.
struct Pending {
    input: BoxStream<'static, Result<RecordBatch>>,
    /// Each with the size of one of its rows.
    batches: VecDeque<(RecordBatch, usize)>,
    has_ended: bool,
}

impl Writer {
    /// `before` are the files of the last version, in order of path.
    pub fn new(ctx: &SessionContext, archive: &Archive, before: Vec<Entry>) -> Arc<Self> {
        let files = at_once(ctx, SEGMENTS_HELD * MAX_SEGMENT_BYTES).min(MAX_FILES_AT_ONCE);
        Arc::new(Self {
            archive: archive.clone(),
            context: ctx.task_ctx(),
            before,
            library: OnceLock::new(),
            segment_bytes: (memory_limit(ctx) / SEGMENTS_HELD).clamp(MIN_SEGMENT_BYTES, MAX_SEGMENT_BYTES),
            turns: Semaphore::new(files),
            stored_bytes: AtomicU64::new(0),
        })
    }

    pub fn before(&self) -> &[Entry] {
        &self.before
    }

    pub fn stored_bytes(&self) -> u64 {
        self.stored_bytes.load(Ordering::Relaxed)
    }

    /// `likely` is the path of the file that this one probably replaces.
    pub async fn store(self: Arc<Self>, file: DataFile, likely: Option<String>, is_settled: bool) -> Result<Entry> {
        // A small file mostly waits for the disk or the network.
        let is_large = file.size as usize > self.segment_bytes / 64;
        let _turn = if is_large { self.turns.acquire().await.ok() } else { None };
        log::info!("storing {}", file.shown);
        let likely = likely.and_then(|path| self.before.binary_search_by(|entry| entry.path.cmp(&path)).ok());
        let (frame, rows) = file.raw_rows(&self.context).await?;
        let body = match frame {
            Frame::Text { separator } => Body::Text { separator },
            Frame::Parquet(shell) => Body::Parquet {
                shell: self.store_shell(&shell, likely.map(|entry| &self.before[entry].body)).await?,
                codec: shell.codec(),
                plain: shell.plain_columns(),
                summary: shell.into_summary(),
            },
        };
        let input = prefetched(rows, self.segment_bytes >> 21);
        let pending = Pending { input, batches: VecDeque::new(), has_ended: false };
        let segments = spawn(Arc::clone(&self).segments(pending, likely.map(|entry| (entry, 0)))).await?;
        Ok(Entry {
            format: Some(file.format),
            compression: Some(file.compression),
            readers: Some(file.get_readers()),
            stamp: file.stamp(),
            path: file.relative,
            is_settled,
            body,
            segments,
        })
    }

    /// An equivalent shell stays, so that a file is unchanged after a checkout.
    async fn store_shell(&self, shell: &Shell, before: Option<&Body>) -> Result<Id> {
        let bytes = shell.to_bytes()?;
        if let Some(&Body::Parquet { shell: id, .. }) = before
            && id != Id::of(&bytes)
            && let Ok(stored) = Shell::load(&self.archive, id).await
            && stored.is_equivalent(shell)?
        {
            return Ok(id);
        }
        self.archive.add_object(bytes, Kind::Data).await
    }

    fn segment(&self, (entry, number): Place) -> Option<&Segment> {
        self.before[entry].segments.get(number)
    }

    async fn segments(self: Arc<Self>, mut pending: Pending, mut expected: Option<Place>) -> Result<Vec<Segment>> {
        let (mut segments, mut writes, mut limit) = (Vec::new(), FuturesOrdered::new(), None);
        loop {
            expected.take_if(|&mut place| self.segment(place).is_none());
            let least = expected.and_then(|place| self.segment(place)).map_or(0, |segment| segment.rows);
            let Some((rows, is_whole)) = pending.fill(least, self.segment_bytes, limit.take()).await? else {
                break;
            };
            let length = rows.num_rows();
            let (taken, draft) = match self.find_origin(&rows, expected).await? {
                Some((_, found)) if found.rows.start > FEW_ROWS.max(found.rows.len() / 4) => {
                    limit = Some(found.rows.start);
                    continue;
                }
                Some(((entry, number), found)) => {
                    let (end, is_last) = (found.rows.end, self.segment((entry, number + 1)).is_none());
                    let takes_tail = is_whole && is_last && length - end <= FEW_ROWS.max(end / 4);
                    let goes_on = end == length && !is_whole;
                    expected = Some((entry, number + usize::from(!goes_on)));
                    let taken = if takes_tail { length } else { end };
                    (taken, Some(found))
                }
                None => {
                    expected = expected.map(|(entry, number)| (entry, number + 1));
                    (if is_whole { length } else { (length * 2).div_ceil(3) }, None)
                }
            };
            pending.consume(taken);
            writes.push_back(spawn(Arc::clone(&self).write(rows.slice(0, taken), draft)));
            if writes.len() > WRITES_AT_ONCE {
                segments.extend(writes.next().await.transpose()?);
            }
        }
        while let Some(segment) = writes.next().await {
            segments.push(segment?);
        }
        Ok(segments)
    }

    /// The stored segment that has the most of these rows, if one has any.
    async fn find_origin(
        self: &Arc<Self>,
        rows: &RecordBatch,
        expected: Option<Place>,
    ) -> Result<Option<(Place, Alignment)>> {
        if self.before.is_empty() || rows.num_columns() == 0 {
            return Ok(None);
        }
        let (columns, this) = (rows.columns().to_vec(), Arc::clone(self));
        let (new, places) = blocking(move || {
            let new = Hashed::new(columns)?;
            let places = this.library.get_or_init(|| Library::new(&this.before)).find(&new, expected);
            Ok((Arc::new(new), places))
        })
        .await?;
        for place in places {
            let (new, schema) = (Arc::clone(&new), rows.schema());
            match self.load(place).await {
                Err(error) => Archive::warn(&error, "its rows are stored afresh"),
                Ok(old) => {
                    if let Some(alignment) = blocking(move || Alignment::find(old, &new, schema.fields())).await? {
                        return Ok(Some((place, alignment)));
                    }
                }
            }
        }
        Ok(None)
    }

    async fn load(&self, (entry, number): Place) -> Result<Old> {
        let (body, segment) = (&self.before[entry].body, self.before[entry].segments[number].clone());
        let names = match body {
            Body::Parquet { shell, .. } => {
                let schema = Shell::load(&self.archive, *shell).await?.raw_schema()?;
                schema.fields().iter().map(|field| field.name().clone()).collect()
            }
            Body::Text { .. } => Vec::new(),
        };
        let decoded = segment.read(&self.archive, &(0..segment.columns).collect_vec()).await?;
        Ok(Old { segment, decoded, names })
    }

    async fn write(self: Arc<Self>, rows: RecordBatch, alignment: Option<Alignment>) -> Result<Segment> {
        let Draft { segment, file } = blocking(move || Draft::new(&rows, alignment)).await?;
        if let Some(bytes) = file {
            self.stored_bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            self.archive.add_object(bytes, Kind::Data).await?;
        }
        Ok(segment)
    }
}

impl Pending {
    /// Half as much again as a segment holds, and more than `least` rows. Also says whether that is all up to the
    /// `limit` or the end.
    async fn fill(
        &mut self,
        least: usize,
        segment_bytes: usize,
        limit: Option<usize>,
    ) -> Result<Option<(RecordBatch, bool)>> {
        let size = |(rows, bytes): (usize, usize), (batch, each): &(RecordBatch, usize)| {
            (rows + batch.num_rows(), bytes + batch.num_rows() * each)
        };
        let (mut rows, mut bytes) = self.batches.iter().fold((0, 0), size);
        let wants_more = |rows, bytes| {
            (rows <= least && least < 2 * SEGMENT_ROWS)
                || (2 * rows < 3 * SEGMENT_ROWS && 2 * bytes < 3 * segment_bytes)
        };
        while !self.has_ended && limit.is_none() && wants_more(rows, bytes) {
            match self.input.next().await.transpose()? {
                Some(batch) => {
                    let each =
                        batch.columns().iter().map(|column| bytes_of(column)).sum::<usize>() / batch.num_rows().max(1);
                    (rows, bytes) = size((rows, bytes), self.batches.push_back_mut((batch, each)));
                }
                None => self.has_ended = true,
            }
        }
        let Some((first, _)) = self.batches.front().filter(|_| rows > 0) else {
            return Ok(None);
        };
        let all = concat_batches(first.schema_ref(), self.batches.iter().map(|(batch, _)| batch))?;
        Ok(Some((all.slice(0, limit.unwrap_or(rows)), self.has_ended || limit.is_some())))
    }

    fn consume(&mut self, mut rows: usize) {
        while let Some((batch, each)) = self.batches.pop_front() {
            if batch.num_rows() > rows {
                return self.batches.push_front((batch.slice(rows, batch.num_rows() - rows), each));
            }
            rows -= batch.num_rows();
        }
    }
}

/// Views share their buffers with other arrays.
fn bytes_of(column: &dyn Array) -> usize {
    let of_views = column.as_string_view_opt().map(|views| views.total_buffer_bytes_used());
    match of_views.or_else(|| Some(column.as_binary_view_opt()?.total_buffer_bytes_used())) {
        Some(bytes) => bytes + size_of::<u128>() * column.len(),
        None => column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size()),
    }
}
