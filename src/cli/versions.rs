//! `commit`, `log`, `checkout`, `verify` and `history`.

use std::io::{self, Write};
use std::num::NonZeroUsize;

use clap::Args;
use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use indicatif::HumanBytes;
use itertools::Itertools;

use super::arguments::{EngineArguments, FailOn, LakeArguments, TextOrJson};
use super::{FAILED, RAN, console, fails_gate, gate, has_colour, rows, to_json};
use crate::history::{self, Checkout, Commit, Committed, HistoryRequest, TableFormat, VersionsBy};
use crate::one_line;
use crate::phrases::counted;
use crate::report::{self, HistoryText, to_batch};
use crate::rows::split_list;

const NAMED_TABLES: usize = 5;

#[derive(Args)]
pub struct CommitArguments {
    /// A folder of tables, or a checkout
    lake: String,
    /// What has changed, and why
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: String,
    /// Make no version if the tables are as in the last one
    #[arg(long)]
    if_changed: bool,
    /// How to print the report
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Args)]
pub struct CheckoutArguments {
    /// LAKE@3 or LAKE@latest. LAKE@2,3 is the union of the rows of those versions
    #[arg(value_name = "LAKE@VERSION")]
    version: String,
    /// Where to write the tables
    folder: String,
    /// Write every table in this format [default: each table's own]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<TableFormat>,
    /// Replace files, and remove those of the folder's last version that this one lacks
    #[arg(long, short)]
    force: bool,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Args)]
pub struct VerifyArguments {
    /// A lake with versions
    lake: String,
    /// How to print the report
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Args)]
pub struct HistoryArguments {
    /// A lake with commits, with tables like player_v1, or with partitions like day=2027-01-31
    lake: String,
    /// Follow this column through its renames and moves
    #[arg(long, value_name = "[TABLE.]COLUMN")]
    column: Option<String>,
    /// What the versions are [default: the first that the lake has]
    #[arg(long, value_name = "KIND", value_enum, ignore_case = true)]
    by: Option<VersionsBy>,
    /// A regular expression for names, whose two groups are the table and the version
    #[arg(long, value_name = "REGEX")]
    pattern: Option<String>,
    /// The partition keys that make a version [default: those with times, or else with numbers]
    #[arg(long, value_name = "KEYS")]
    partition: Option<String>,
    /// Report only the newest N steps, so that an earlier change no longer meets --fail-on
    #[arg(long, value_name = "N")]
    last: Option<NonZeroUsize>,
    /// How to print the report
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
    /// Exit with status 1 if there is such a change, or if a table was not compared
    #[arg(long, value_enum, value_name = "CHANGE")]
    fail_on: Option<FailOn>,
    #[command(flatten)]
    pub engine: EngineArguments,
}

pub async fn commit(ctx: &SessionContext, arguments: &CommitArguments) -> Result<u8> {
    let commit = Commit { only_if_changed: arguments.if_changed, ..Commit::new(&arguments.lake, &arguments.message) };
    let committed = console::with_progress(commit.run(ctx)).await?;
    let Committed { version, changed, stored_bytes, .. } = &committed;
    let tables = match changed.len() {
        0 => "no table changed".to_owned(),
        1..=NAMED_TABLES => format!("{}, {} stored", changed.join(", "), HumanBytes(*stored_bytes)),
        count => format!("{count} tables, {} stored", HumanBytes(*stored_bytes)),
    };
    let report = match arguments.format {
        TextOrJson::Json => to_json(&committed)?,
        TextOrJson::Text => {
            one_line(&format!("{} {version}: {tables}", if committed.is_new { "Version" } else { "Still version" }))
                + "\n"
        }
    };
    gate(io::stdout().write_all(report.as_bytes()), false)
}

pub async fn log(ctx: &SessionContext, arguments: &LakeArguments) -> Result<u8> {
    rows::print_all(to_batch(&history::log(ctx, &arguments.lake).await?)?, arguments.format).await
}

pub async fn checkout(ctx: &SessionContext, arguments: &CheckoutArguments) -> Result<u8> {
    let CheckoutArguments { version, folder, format, force, .. } = arguments;
    let checkout = Checkout { format: *format, force: *force, ..Checkout::new(version, folder) };
    let done = console::with_progress(checkout.run(ctx)).await?;
    let (files, versions) = (counted(done.files.len(), "file"), done.versions.iter().join(" and "));
    gate(writeln!(io::stdout(), "Wrote {files} of version {versions} to {}", one_line(folder)), false)
}

pub async fn verify(ctx: &SessionContext, arguments: &VerifyArguments) -> Result<u8> {
    let verified = console::with_progress(history::verify(ctx, &arguments.lake)).await?;
    let lines = verified.damage.iter().map(|damage| match damage.versions.as_slice() {
        [] => format!("{} {}; no version needs it", damage.file, damage.cause),
        [version] => format!("{} {}; this affects version {version}", damage.file, damage.cause),
        versions => format!("{} {}; this affects versions {}", damage.file, damage.cause, versions.iter().join(", ")),
    });
    let versions = counted(verified.versions as usize, "version");
    let summary = match verified.damage.len() {
        0 => format!("{versions}, all intact."),
        count => format!("{versions}, {} damaged or missing.", counted(count, "file")),
    };
    let report = match arguments.format {
        TextOrJson::Json => to_json(&verified)?,
        TextOrJson::Text => lines.chain([summary]).map(|line| one_line(&line) + "\n").collect(),
    };
    gate(io::stdout().write_all(report.as_bytes()), false)?;
    Ok(if verified.damage.is_empty() { RAN } else { FAILED })
}

pub async fn history(ctx: &SessionContext, arguments: &HistoryArguments) -> Result<u8> {
    let request = HistoryRequest {
        lake: arguments.lake.clone(),
        column: arguments.column.clone(),
        by: arguments.by,
        pattern: arguments.pattern.clone(),
        partition: arguments.partition.as_deref().map(split_list).unwrap_or_default(),
        last: arguments.last,
    };
    let history = request.open(ctx).await?;
    let steps = console::with_progress(history.steps()).await?;
    let written = match arguments.format {
        TextOrJson::Text => write!(anstream::stdout(), "{}", HistoryText { steps: &steps, colour: has_colour() }),
        TextOrJson::Json => write!(io::stdout(), "{}", report::to_json(&[history.to_report_batch(&steps)?])?),
    };
    gate(written, steps.iter().any(|step| fails_gate(arguments.fail_on, &step.diff)))
}
