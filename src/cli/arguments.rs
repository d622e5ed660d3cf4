//! The command line's grammar, which is also its help.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, Parser, Subcommand, ValueEnum};
use datafusion::common::DataFusionError;

use super::reading::ReadingArguments;
use super::versions::{CheckoutArguments, CommitArguments, HistoryArguments, VerifyArguments};
use super::watch::WatchArguments;
use super::why_not::WhyNotArguments;
use super::windows::WindowsCommand;
use crate::Engine;
use crate::diff::Diff;

/// Reads two versions of a data lake and says what happened to the columns.
#[derive(Parser)]
#[command(
    name = "lakediff",
    bin_name = "lakediff",
    version,
    after_help = "Exit status: 0 when it ran, 1 when --fail-on is met, 2 for any error."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Report the renames, moves, copies and other changes between two lakes
    Diff(DiffArguments),
    /// Report the rows that were inserted, updated or deleted, following renamed columns
    Rows(RowsArguments),
    /// Describe each column of a lake: its type, class, nulls and distinct values
    Profile(LakeArguments),
    /// Find the keys of a lake's tables, and the foreign keys between them
    Keys(KeysArguments),
    /// Run SQL with lakediff's functions; without -f or -c, start a shell
    Sql(SqlArguments),
    /// Keep the lake's present state as a version
    Commit(CommitArguments),
    /// List a lake's versions, the newest first
    Log(LakeArguments),
    /// Write a version's tables into a folder
    Checkout(CheckoutArguments),
    /// Check every byte of a lake's versions; damage gives status 2
    Verify(VerifyArguments),
    /// Report the operations from each version of a lake to the next
    History(HistoryArguments),
    /// Commit and compare a lake whenever it changes, and publish the results
    Watch(WatchArguments),
    /// Name the clauses of a query that lose an expected row
    WhyNot(WhyNotArguments),
    /// Replay stream windows, or find the semantics that made a table
    #[command(subcommand)]
    Windows(WindowsCommand),
    /// Start a cluster's scheduler, which shares out the work
    Scheduler(SchedulerArguments),
    /// Start a cluster's executor, which reads the data
    Executor(ExecutorArguments),
    /// Print a script that completes commands and options in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of `diff --format json`
    JsonSchema,
}

#[derive(Args)]
pub struct DiffArguments {
    /// The earlier version: a folder of tables, or one file
    pub old: String,
    /// The later version
    pub new: String,
    /// How to print the report
    #[arg(long, value_enum, default_value = "text")]
    pub format: DiffFormat,
    /// Exit with status 1 if there is such a change
    #[arg(long, value_enum, value_name = "CHANGE")]
    pub fail_on: Option<FailOn>,
    /// Compare only the tables whose names match, such as 'sales_*,shops'
    #[arg(long, value_name = "GLOB")]
    pub tables: Vec<String>,
    /// State or forbid matches, keys and joins, one on each line of this file
    #[arg(long, value_name = "FILE")]
    pub hints: Option<String>,
    /// Say why: the keys, the candidates that lost, and what could not be judged
    #[arg(long)]
    pub explain: bool,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DiffFormat {
    Text,
    Json,
    /// Views that give the old tables back from the new lake
    Sql,
    /// A comment for a pull request
    Markdown,
    /// One page that draws the changes
    Html,
}

#[derive(Args)]
pub struct RowsArguments {
    /// The earlier version: one table, or a folder of tables
    pub old: String,
    /// The later version
    pub new: String,
    /// The columns that tell rows apart, such as 'shop,day' or 'orders.id' [default: inferred]
    #[arg(long, value_name = "COLUMNS")]
    pub key: Vec<String>,
    /// Compare the rows as bags
    #[arg(long, conflicts_with = "key")]
    pub no_key: bool,
    /// Do not compare these columns
    #[arg(long, value_name = "COLUMNS")]
    pub ignore: Vec<String>,
    /// Let numbers differ by so much, as in price=0.01 or price=1%; without a name, all of them
    #[arg(long, value_name = "[COLUMN=]BOUND")]
    pub tolerance: Vec<String>,
    /// Compare only the rows that this SQL predicate picks
    #[arg(long, value_name = "SQL")]
    pub filter: Option<String>,
    /// Stop after so many changes in each table
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroUsize>,
    /// Undo a change of unit or coding before comparing
    #[arg(long)]
    pub follow_recodes: bool,
    /// Print so many changed rows of each table, with their values
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub show: usize,
    /// Write all the changes to a .parquet, .json, .jsonl or .csv file
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// How to print the report
    #[arg(long, value_enum, default_value = "text")]
    pub format: TextOrJson,
    /// Exit with status 1 if a row has changed
    #[arg(long, value_name = "CHANGE", value_parser = ["any"])]
    pub fail_on: Option<String>,
    /// Compare only the tables whose names match, such as 'sales_*,shops'
    #[arg(long, value_name = "GLOB")]
    pub tables: Vec<String>,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum TextOrJson {
    #[value(alias = "table")]
    Text,
    Json,
}

#[derive(Args)]
pub struct KeysArguments {
    /// A folder of tables
    pub lake: String,
    /// How to print the relations
    #[arg(long, value_enum, default_value = "text")]
    pub format: KeysFormat,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum KeysFormat {
    Text,
    Json,
    /// An entity-relationship diagram
    Mermaid,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum FailOn {
    Any,
    Breaking,
}

impl FailOn {
    pub fn is_met(self, diff: &Diff) -> bool {
        diff.operations.iter().any(|operation| self == Self::Any || operation.breaking)
    }
}

#[derive(Args)]
pub struct LakeArguments {
    /// A folder of tables, or one file
    pub lake: String,
    /// How to print rows
    #[arg(long, value_enum, default_value = "table")]
    pub format: RowFormat,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Args)]
pub struct SqlArguments {
    /// Register each table of this lake under its name
    #[arg(long, value_name = "PATH")]
    pub lake: Vec<String>,
    /// Run the statements in this file, before any -c
    #[arg(short, long)]
    pub file: Vec<PathBuf>,
    /// Run these statements
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    pub command: Vec<String>,
    /// How to print rows
    #[arg(long, value_enum, default_value = "table")]
    pub format: RowFormat,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum RowFormat {
    #[value(alias = "text")]
    Table,
    Csv,
    Json,
}

#[derive(Args)]
pub struct SchedulerArguments {
    /// The port to listen on; 0 takes a free one
    #[arg(long, default_value_t = 50050)]
    pub port: u16,
    /// The address to listen on. Whoever reaches it can read what the executors can
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub bind: IpAddr,
}

#[derive(Args)]
pub struct ExecutorArguments {
    /// Where the scheduler listens
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
    pub scheduler: String,
    /// The address to listen on. Whoever reaches it can read what this process can
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub bind: IpAddr,
    /// How many tasks to run at once [default: one for each core]
    #[arg(long)]
    pub cores: Option<usize>,
    #[command(flatten)]
    pub memory: MemoryArguments,
}

#[derive(Args)]
pub struct MemoryArguments {
    /// Spill to disk beyond this, such as 512M or 4G [default: half of the memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub memory_limit: Option<usize>,
}

#[derive(Args)]
#[command(next_help_heading = "Reading and running")]
pub struct EngineArguments {
    /// Where the versions of the lake are kept [default: LAKE/.lakediff]
    #[arg(long, value_name = "PATH")]
    store: Option<String>,
    #[command(flatten)]
    reading: ReadingArguments,
    /// Put the constants that could be personal or secret into reports
    #[arg(long)]
    show_values: bool,
    #[command(flatten)]
    memory: MemoryArguments,
    /// Read the data on the cluster whose scheduler listens here
    #[arg(long, value_name = "HOST:PORT")]
    cluster: Option<String>,
    /// Change a setting, such as sample_rows=8192
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    set: Vec<(String, String)>,
}

pub fn parsed<T: FromStr<Err = DataFusionError>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: DataFusionError| crate::error_message(&error))
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected a name, = and a value")
}

fn parse_size(text: &str) -> Result<usize, &'static str> {
    Engine::parse_size(text).map_err(|_| "expected a number followed by K, M or G")
}

impl EngineArguments {
    pub fn engine(&self) -> Engine {
        let flags = [("store", self.store.clone()), ("show_values", self.show_values.then(|| true.to_string()))];
        let flags = flags.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let settings = flags.chain(self.reading.to_settings()).chain(self.set.clone());
        Engine { memory_limit: self.memory.memory_limit, cluster: self.cluster.clone(), settings: settings.collect() }
    }
}
