//! Reads a table in the order of its rows.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::{Table, read};
use crate::tasks::{at_once, prefetched};

const PIECE_BYTES: u64 = 1 << 20;
const MAX_PIECES: u64 = 1 << 14;
const MAX_PIECES_AT_ONCE: usize = 8;
/// Each piece is decoded ahead by so many batches of one column, which take about so many bytes.
const COLUMNS_AHEAD: usize = 256;
const AHEAD_BYTES: usize = 64 << 20;

impl Table {
    /// These columns, or all, as one stream in the order in which the rows are stored.
    pub(crate) async fn rows_in_order(
        &self,
        ctx: &SessionContext,
        columns: Option<Vec<usize>>,
    ) -> Result<read::Batches> {
        let (mut in_order, context) = (ctx.state(), ctx.task_ctx());
        // The partitions of a lake's table follow each other, so short ones can be decoded side by side.
        let pieces = self.files().iter().map(|file| file.size).sum::<u64>() / PIECE_BYTES;
        in_order.config_mut().options_mut().execution.target_partitions = pieces.clamp(1, MAX_PIECES) as usize;
        let scan = self.provider.scan(&in_order, columns.as_deref(), &[], None).await?;
        let (ahead, at_once) =
            (COLUMNS_AHEAD / scan.schema().fields().len().max(1), at_once(ctx, AHEAD_BYTES).min(MAX_PIECES_AT_ONCE));
        let partitions = stream::iter(0..scan.properties().partitioning.partition_count());
        let start = move |partition| {
            future::ready(scan.execute(partition, Arc::clone(&context)).map(|rows| prefetched(rows.boxed(), ahead)))
        };
        Ok(partitions.map(start).buffered(at_once + 1).try_flatten().boxed())
    }
}
