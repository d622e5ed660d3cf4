//! What a watch has found. The results are also its outbox.

use chrono::{DateTime, Utc};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::diff::Operation;
use crate::lake::archive::{Archive, FILES_AT_ONCE, Home, MISSING};
use crate::lake::mask_partition_values;
use crate::output::{columns, instant, schema};
use crate::report::Row;

pub(super) const FOLDER: &str = "watch/results";

/// A new version, or a change in what could not be read. It holds no cell values but labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WatchResult {
    /// The same each time that this result is delivered.
    pub id: String,
    /// It counts from 1, so that a gap would show.
    pub sequence: u64,
    /// As it was given to the watch.
    pub lake: String,
    /// When the result was made.
    pub time: DateTime<Utc>,
    /// `None` if nothing was compared.
    pub from_version: Option<u64>,
    /// `None` while the lake has no version.
    pub to_version: Option<u64>,
    /// Those whose files differ between the two.
    pub changed_tables: Vec<String>,
    /// Those that messages named since the last result.
    pub announced_tables: Vec<String>,
    /// Whether any operation is.
    pub breaking: bool,
    /// As `diff --format json` gives them, less the omissions that are in `failures`.
    pub operations: Vec<Operation>,
    /// All that is not covered at this time.
    pub failures: Vec<Failure>,
}

/// Something that could not be read or compared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// `None` for the whole lake.
    pub table: Option<String>,
    /// The error.
    pub cause: String,
}

impl Failure {
    /// The name of a partition's folder is a cell value, and so is left out.
    pub(super) fn new(table: Option<String>, cause: &str) -> Self {
        Self { table, cause: mask_partition_values(cause) }
    }
}

/// All the results that watching a lake has given, in order.
pub async fn results(ctx: &SessionContext, lake: &str) -> Result<Vec<WatchResult>> {
    let home = Home::of(ctx, lake).await?;
    let sequences = home.archive.numbers(FOLDER).await?;
    if sequences.is_empty() {
        home.latest().await?;
    }
    read_all(&home.archive, sequences).await
}

pub(super) fn name(sequence: u64) -> String {
    format!("{FOLDER}/{sequence}.json")
}

pub(super) fn report_name(sequence: u64) -> String {
    format!("watch/reports/{sequence}.html")
}

pub(super) async fn read(archive: &Archive, sequence: u64) -> Result<WatchResult> {
    archive.read(&name(sequence)).await?.ok_or_else(|| archive.error(&name(sequence), MISSING))
}

pub(super) async fn read_all(archive: &Archive, sequences: Vec<u64>) -> Result<Vec<WatchResult>> {
    stream::iter(sequences).map(|sequence| read(archive, sequence)).buffered(FILES_AT_ONCE).try_collect().await
}

impl Row for WatchResult {
    fn schema() -> SchemaRef {
        let list_of = |fields| DataType::new_list(DataType::Struct(fields), true);
        schema([
            columns(DataType::Utf8, ["id"]),
            columns(DataType::Int64, ["sequence"]),
            columns(DataType::Utf8, ["lake"]),
            columns(instant(), ["time"]),
            columns(DataType::Int64, ["from_version", "to_version"]),
            columns(DataType::new_list(DataType::Utf8, true), ["changed_tables", "announced_tables"]),
            columns(DataType::Boolean, ["breaking"]),
            columns(list_of(Operation::schema().fields().clone()), ["operations"]),
            columns(list_of(columns(DataType::Utf8, ["table", "cause"]).into()), ["failures"]),
        ])
    }
}
