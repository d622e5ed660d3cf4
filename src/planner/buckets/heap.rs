//! Rows scattered into buckets by their hash, in memory while that lasts and then on disk.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat_batches, take_record_batch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};

use super::groups::{Groups, words};
use crate::error::input_error;
use crate::tasks::limit_of;

pub(super) const BITS: u32 = 8;
pub(super) const BUCKETS: usize = 1 << BITS;
/// So much is sorted at a time, which still fits the cache.
const RUN_BYTES: usize = 4 << 20;

/// How the memory limit is shared out.
#[derive(Clone)]
pub(super) struct Budget {
    context: Arc<TaskContext>,
    /// Rows stay in memory while the whole pool holds less than this.
    resident: usize,
    /// What one thread may work on. It takes a few times that, for copies and hash tables.
    pub work: usize,
}

impl Budget {
    pub fn new(context: Arc<TaskContext>, threads: usize) -> Self {
        let limit = limit_of(&context.runtime_env()).unwrap_or(usize::MAX);
        Self { context, resident: limit / 2, work: (limit / (16 * threads)).clamp(1 << 16, 64 << 20) }
    }
}

pub(super) struct Heap {
    schema: SchemaRef,
    /// How many of the hash's high bits all the rows share.
    shift: u32,
    budget: Budget,
    pending: Vec<RecordBatch>,
    pending_bytes: usize,
    /// Rows in order of bucket, and where each bucket starts.
    runs: Vec<(RecordBatch, Vec<u32>)>,
    memory: MemoryReservation,
    disk: Option<Disk>,
    /// About how many bytes each bucket has.
    pub sizes: Vec<usize>,
}

struct Disk {
    file: Mutex<File>,
    /// For each spill, where its buckets start in the file.
    spills: Vec<Vec<u64>>,
}

impl Heap {
    pub fn new(schema: SchemaRef, shift: u32, budget: Budget) -> Self {
        let memory = MemoryConsumer::new("BucketExec").register(budget.context.memory_pool());
        let (pending, runs, sizes) = (Vec::new(), Vec::new(), vec![0; BUCKETS]);
        Self { schema, shift, budget, pending, pending_bytes: 0, runs, memory, disk: None, sizes }
    }

    pub fn push(&mut self, rows: RecordBatch) -> Result<()> {
        self.pending_bytes += bytes_of(&rows)?;
        self.pending.push(rows);
        if self.pending_bytes >= RUN_BYTES.min(self.budget.work) { self.flush() } else { Ok(()) }
    }

    /// Must follow the last [`push`](Self::push).
    pub fn flush(&mut self) -> Result<()> {
        let rows = concat_batches(&self.schema, &std::mem::take(&mut self.pending))?;
        let (bytes, shift) = (std::mem::take(&mut self.pending_bytes), self.shift);
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let buckets = words(&rows, 0).iter().map(|hash| (hash << shift >> (u64::BITS - BITS)) as usize);
        let Groups { rows: order, starts } = Groups::of_numbers(buckets, BUCKETS);
        for (size, [start, end]) in self.sizes.iter_mut().zip(starts.array_windows()) {
            *size += ((end - start) as usize * bytes).div_ceil(rows.num_rows());
        }
        self.runs.push((take_record_batch(&rows, &UInt32Array::from(order))?, starts));
        let has_room = self.budget.context.memory_pool().reserved() + bytes <= self.budget.resident;
        if has_room && self.memory.try_grow(bytes).is_ok() { Ok(()) } else { self.spill() }
    }

    /// The rows of some buckets, in pieces.
    pub fn read(&self, buckets: Range<usize>) -> impl Iterator<Item = Result<RecordBatch>> {
        let spilled = buckets.clone().flat_map(move |bucket| self.disk.iter().flat_map(move |disk| disk.read(bucket)));
        self.resident(buckets).map(Ok).chain(spilled)
    }

    fn resident(&self, buckets: Range<usize>) -> impl Iterator<Item = RecordBatch> {
        self.runs.iter().filter_map(move |(rows, starts)| {
            let (start, end) = (starts[buckets.start] as usize, starts[buckets.end] as usize);
            (start < end).then(|| rows.slice(start, end - start))
        })
    }

    fn spill(&mut self) -> Result<()> {
        let mut disk = self.disk.take().map_or_else(|| Disk::new(&self.budget.context), Ok)?;
        let mut starts = vec![disk.spills.last().map_or(0, |starts| starts[BUCKETS])];
        let mut bytes = Vec::new();
        for bucket in 0..BUCKETS {
            let rows = concat_batches(&self.schema, &self.resident(bucket..bucket + 1).collect::<Vec<_>>())?;
            bytes.clear();
            if rows.num_rows() > 0 {
                StreamWriter::try_new(&mut bytes, &self.schema)?.write(&rows)?;
                disk.file.get_mut().unwrap_or_else(PoisonError::into_inner).write_all(&bytes).map_err(disk_error)?;
            }
            starts.push(starts[bucket] + bytes.len() as u64);
        }
        disk.spills.push(starts);
        self.disk = Some(disk);
        self.runs.clear();
        self.memory.free();
        Ok(())
    }
}

impl Disk {
    /// The file has no name, so it goes away however the process ends. The disk manager only says where.
    fn new(context: &TaskContext) -> Result<Self> {
        let named = context.runtime_env().disk_manager.create_tmp_file("spilling buckets")?;
        let file = named.path().and_then(|path| path.parent()).map_or_else(tempfile::tempfile, tempfile::tempfile_in);
        Ok(Self { file: Mutex::new(file.map_err(disk_error)?), spills: Vec::new() })
    }

    fn read(&self, bucket: usize) -> impl Iterator<Item = Result<RecordBatch>> {
        let pieces = self.spills.iter().map(move |starts| starts[bucket]..starts[bucket + 1]);
        pieces.filter(|piece| !piece.is_empty()).filter_map(|piece| {
            let mut bytes = vec![0; (piece.end - piece.start) as usize];
            let mut read = || {
                let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start(piece.start))?;
                file.read_exact(&mut bytes)
            };
            let decoded = read()
                .map_err(disk_error)
                .and_then(|()| Ok(StreamReader::try_new(Cursor::new(&bytes), None)?.next().transpose()?));
            decoded.transpose()
        })
    }
}

fn disk_error(cause: io::Error) -> DataFusionError {
    input_error("the temporary folder", cause)
}

fn bytes_of(rows: &RecordBatch) -> Result<usize> {
    rows.columns().iter().map(|column| Ok(column.to_data().get_slice_memory_size()?)).sum()
}
