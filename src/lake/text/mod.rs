//! Reads CSV and JSON.
//!
//! A file is read once to take its [`Census`], and then as often as needed into arrays. Both
//! passes get their records from the same parsers, so they skip the same rows.

mod blocks;
mod builder;
mod census;
mod codes;
mod csv;
mod csv_layout;
mod date;
mod dialect;
mod header;
mod json;
mod json_layout;
mod json_parser;
mod json_tables;
mod keys;
mod marks;
mod notation;
mod number;
mod options;
mod parts;
pub(super) mod pieces;
mod preamble;
mod quoted_empty;
mod reconcile;
mod records;
mod scalars;
mod settle;
mod shape;
mod values;
mod verbatim;

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use futures::future::{self, BoxFuture};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use self::blocks::{Block, Blocks, Layout};
use self::builder::TableBuilder;
pub(crate) use self::census::{Census, TextTable};
use self::dialect::{Escape, Quoting};
use self::header::FirstRows;
pub(super) use self::options::TextOptions;
pub(super) use self::parts::{MISSING_HEADER, merge_files};
pub(super) use self::reconcile::OtherColumn;
pub(crate) use self::reconcile::Purpose;
use self::records::Irregularities;
pub(super) use self::scalars::parse_one;
pub(super) use self::shape::Shape;
pub(crate) use self::values::{JsonKind, Source, Values};
pub(crate) use self::verbatim::Verbatim;
use super::pinned::Pinned;
use super::read::Batches;
use crate::error::error_message;

const INSPECTED_BYTES: usize = 1 << 20;
/// One thread cuts blocks for at most so many that parse them.
const MAX_BLOCKS_AT_ONCE: usize = 8;

/// Why a file cannot be read, in words for the user.
type Fallible<T = (), E = String> = Result<T, E>;

/// Why a file cannot be parsed, and the quotings with which it may be.
struct Failure {
    message: String,
    alternatives: Vec<Quoting>,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, alternatives: Vec::new() }
    }
}

/// What reading a file to its end has shown.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Inspection {
    pub census: Census,
    /// What the user should know of how the file was read.
    pub notes: Vec<String>,
    pub skipped_row_count: usize,
    /// That of a CSV file which does not parse with the initial quoting.
    quoting: Option<Quoting>,
    first_rows: Option<FirstRows>,
}

/// Reads a file to its end. The first escaped quote of a CSV file may be anywhere, so only a failure shows its quoting.
pub(super) async fn inspect(
    file: Arc<Pinned>,
    options: TextOptions,
    context: Arc<TaskContext>,
) -> Fallible<Inspection> {
    let attempt = |quoting| inspect_with(Arc::clone(&file), options.clone(), quoting, Arc::clone(&context));
    let failure = match attempt(options.initial_quoting()).await {
        Ok(inspection) => return Ok(inspection),
        Err(failure) => failure,
    };
    for quoting in failure.alternatives {
        if let Ok(mut inspection) = attempt(quoting).await {
            inspection.notes.push(match quoting {
                Quoting { quote: None, escape: Escape::None, .. } => {
                    "quotes are read as text (--quote overrides)".to_owned()
                }
                _ => "is read with escape characters (--escape overrides)".to_owned(),
            });
            return Ok(Inspection { quoting: Some(quoting), ..inspection });
        }
    }
    Err(failure.message)
}

async fn inspect_with(
    file: Arc<Pinned>,
    options: TextOptions,
    quoting: Quoting,
    context: Arc<TaskContext>,
) -> Fallible<Inspection, Failure> {
    let mut parts = parse_blocks(file, (options, quoting), context, INSPECTED_BYTES, |block, options| {
        let mut census = Census::of_bytes(block.text.len());
        let irregularities = records::feed(&block, options, &mut census)?;
        Ok((census, irregularities, block.notes, block.layout))
    });
    let (mut whole, mut all_irregularities) = (Inspection::default(), Irregularities::default());
    while let Some((census, irregularities, notes, layout)) = parts.try_next().await? {
        whole.census.merge(&census)?;
        whole.notes.extend(notes);
        all_irregularities.append(irregularities);
        if let Layout::Csv(layout) = layout {
            whole.first_rows.get_or_insert_with(|| layout.first_rows.clone());
        }
    }
    whole.census.finish_file();
    whole.notes.extend(all_irregularities.list_notes());
    whole.skipped_row_count = all_irregularities.skipped_row_count;
    Ok(whole)
}

/// The file's rows, with these `columns` of the table.
pub(super) fn read(
    file: Arc<Pinned>,
    table: Arc<TextTable>,
    columns: Vec<usize>,
    options: TextOptions,
    context: Arc<TaskContext>,
) -> Batches {
    let block_bytes = table.block_bytes(context.session_config().batch_size());
    let quoting = table.quotings.get(&file.file.identity).copied().unwrap_or_else(|| options.initial_quoting());
    let batches = parse_blocks(Arc::clone(&file), (options, quoting), context, block_bytes, move |block, options| {
        let mut builder = TableBuilder::new(&table, &columns, block.text.len());
        records::feed(&block, options, &mut builder)?;
        Ok(builder.finish().map_err(|error| error.to_string())?)
    });
    let batches = batches.map_err(move |failure| file.file.error(failure.message));
    batches.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed()
}

/// Cuts the file into blocks on one thread and parses them on others. The results come in order.
fn parse_blocks<T: Send + 'static>(
    file: Arc<Pinned>,
    (options, quoting): (TextOptions, Quoting),
    context: Arc<TaskContext>,
    block_bytes: usize,
    parse: impl Fn(Block, &TextOptions) -> Fallible<T, Failure> + Send + Sync + 'static,
) -> BoxStream<'static, Fallible<T, Failure>> {
    let at_once = context.session_config().target_partitions().clamp(1, MAX_BLOCKS_AT_ONCE);
    let (sender, mut receiver) = mpsc::channel::<BoxFuture<Fallible<T, Failure>>>(2 * at_once);
    let pinned = Arc::clone(&file);
    let cut = SpawnedTask::spawn_blocking(move || {
        let open = || file.file.compression().convert_read(file.reader()?);
        let bytes = open().map_err(|error| error_message(&error))?;
        let mut blocks = Blocks::open(bytes, &file.file, &options, quoting)?;
        let parse = Arc::new(move |block| parse(block, &options));
        loop {
            let (block, parse) = (blocks.next(block_bytes)?, Arc::clone(&parse));
            if block.is_last {
                return file.failure().map_or_else(|| parse(block), |cause| Err(cause.to_owned().into()));
            }
            let parsed = outcome(SpawnedTask::spawn(async move { parse(block) }));
            sender.blocking_send(parsed.boxed()).map_err(|_| "the query was cancelled".to_owned())?;
        }
    });
    let all_but_last = stream::poll_fn(move |waker| receiver.poll_recv(waker)).then(|parsed| parsed);
    let parts = all_but_last.chain(outcome(cut).into_stream());
    parts.map_err(move |failure| pinned.failure().map_or(failure, |cause| cause.to_owned().into())).boxed()
}

async fn outcome<T: 'static>(task: SpawnedTask<Fallible<T, Failure>>) -> Fallible<T, Failure> {
    task.join_unwind().await.map_err(|error| error.to_string())?
}
