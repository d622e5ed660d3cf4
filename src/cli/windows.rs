//! `lakediff windows`

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;

use super::arguments::{EngineArguments, RowFormat, TextOrJson, parsed};
use super::{RAN, console, gate, in_session, rows, to_json};
use crate::error::{input_error, one_line};
use crate::phrases::counted;
use crate::report::{FitsText, to_batch, to_csv};
use crate::windows::{self, Closed, Flags, Inference, Preset, Probes, Replay, Settings, Span, Tick, Unit};

#[derive(Subcommand)]
pub enum WindowsCommand {
    /// Give the reports that an engine would make of an input
    Replay(ReplayArguments),
    /// Find the parameters of the engine that made an output
    Infer(InferArguments),
    /// Say how the engines that made two outputs differ
    Compare(CompareArguments),
    /// Write a few inputs that tell apart all engines that can be told apart
    Probes(ProbesArguments),
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct ReplayArguments {
    /// A table with the columns id and time, and perhaps batch and value, in order of arrival
    input: String,
    /// The length of a window: a number, or for timestamps a length such as 5min
    #[arg(long, value_parser = parsed::<Span>)]
    size: Span,
    /// The distance from one window to the next [default: the size]
    #[arg(long, value_parser = parsed::<Span>)]
    slide: Option<Span>,
    /// That of periodic reports
    #[arg(long, value_parser = parsed::<Span>)]
    period: Option<Span>,
    /// A preset, which the options below change
    #[arg(long = "engine", value_name = "ENGINE", value_enum, ignore_case = true)]
    preset: Option<Preset>,
    /// What size and slide count [default: time]
    #[arg(long, value_enum, ignore_case = true)]
    unit: Option<Unit>,
    /// What makes the engine act [default: time]
    #[arg(long, value_enum, ignore_case = true)]
    tick: Option<Tick>,
    /// When it reports: some of cc, wc, ne and pr, or none [default: wc+ne]
    #[arg(long, value_name = "FLAGS", value_parser = parsed::<Flags>)]
    report: Option<Flags>,
    /// The first window: a time, or stream, coral8, oracle, epoch, truncated or first [default: epoch]
    #[arg(long)]
    start: Option<String>,
    /// Which end of a window belongs to it [default: left]
    #[arg(long, value_name = "END", value_enum, ignore_case = true)]
    closed: Option<Closed>,
    /// Whether the open windows are reported when the input ends [default: true]
    #[arg(long, num_args = 0..=1, default_missing_value = "true")]
    flush: Option<bool>,
    /// How to print rows
    #[arg(long, value_enum, default_value = "table")]
    format: RowFormat,
    #[command(flatten)]
    engine: EngineArguments,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct InferArguments {
    /// What the engine read, as for replay
    input: String,
    /// Its reports in order, with some of the columns min_id, max_id, count and sum
    output: String,
    /// The length of a window [default: searched for]
    #[arg(long, value_parser = parsed::<Span>)]
    size: Option<Span>,
    /// The distance from one window to the next [default: searched for]
    #[arg(long, value_parser = parsed::<Span>)]
    slide: Option<Span>,
    /// That of periodic reports [default: 1]
    #[arg(long, value_parser = parsed::<Span>)]
    period: Option<Span>,
    /// Where the first window starts, as for replay [default: each formula is tried]
    #[arg(long)]
    start: Option<String>,
    /// Search sizes and slides up to this, besides round lengths of time [default: 24]
    #[arg(long, value_name = "N")]
    max_size: Option<usize>,
    /// How to print the report
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    engine: EngineArguments,
}

#[derive(Args)]
pub struct CompareArguments {
    #[command(flatten)]
    first: InferArguments,
    /// The reports of the other engine
    #[arg(help_heading = None::<&str>)]
    other: String,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct ProbesArguments {
    /// Where to write probe_1.csv and so on [default: print them as one table]
    folder: Option<PathBuf>,
    /// The length of a window
    #[arg(long)]
    size: i64,
    /// The distance from one window to the next [default: the size]
    #[arg(long)]
    slide: Option<i64>,
    /// That of periodic reports
    #[arg(long, default_value_t = 1)]
    period: i64,
    /// Only for the 96 sets of the SECRET model's time windows with two starts
    #[arg(long)]
    paper: bool,
}

pub async fn run(command: &WindowsCommand) -> Result<u8> {
    match command {
        WindowsCommand::Replay(given) => in_session(&given.engine, given, replay).await,
        WindowsCommand::Infer(given) => in_session(&given.engine, given, infer).await,
        WindowsCommand::Compare(given) => in_session(&given.first.engine, given, compare).await,
        WindowsCommand::Probes(given) => probes(given),
    }
}

async fn replay(ctx: &SessionContext, arguments: &ReplayArguments) -> Result<u8> {
    let &ReplayArguments { size, slide, period, preset, unit, tick, report, closed, flush, .. } = arguments;
    let settings = Settings { engine: preset, unit, tick, report, start: arguments.start.clone(), closed, flush };
    let replay =
        Replay { period, ..Replay::new(&arguments.input, size, slide.unwrap_or(size), settings) }.open(ctx).await?;
    let (schema, mut reports) = (replay.schema(), replay.reports().await?);
    let first = reports.try_next().await?.unwrap_or_else(|| RecordBatch::new_empty(schema));
    rows::print(first, reports, arguments.format, usize::MAX).await.map(|()| RAN)
}

impl InferArguments {
    fn inference(&self) -> Inference {
        let &Self { size, slide, period, max_size, .. } = self;
        Inference {
            size,
            slide,
            period,
            start: self.start.clone(),
            max_size,
            ..Inference::new(&self.input, &self.output)
        }
    }
}

async fn infer(ctx: &SessionContext, arguments: &InferArguments) -> Result<u8> {
    let fits = console::with_progress(arguments.inference().run(ctx)).await?;
    let report = if let TextOrJson::Json = arguments.format { to_json(&fits)? } else { FitsText(&fits).to_string() };
    gate(io::stdout().write_all(report.as_bytes()), false)
}

async fn compare(ctx: &SessionContext, CompareArguments { first, other }: &CompareArguments) -> Result<u8> {
    let differences = console::with_progress(windows::compare(ctx, &first.inference(), other)).await?;
    let names = [&first.output, other].map(|name| one_line(name));
    let lines = differences
        .iter()
        .map(|own| format!("{}\n  {} {}.\n  {} {}.\n", own.parameter, names[0], own.first, names[1], own.second));
    let report = match first.format {
        TextOrJson::Json => to_json(&differences)?,
        TextOrJson::Text if differences.is_empty() => "The engines do not differ on this input.\n".to_owned(),
        TextOrJson::Text => lines.collect(),
    };
    gate(io::stdout().write_all(report.as_bytes()), false)
}

fn probes(arguments: &ProbesArguments) -> Result<u8> {
    let Probes { tuples, sets, classes } =
        Probes::search(arguments.size, arguments.slide.unwrap_or(arguments.size), arguments.period, arguments.paper)?;
    let Some(folder) = &arguments.folder else {
        return gate(io::stdout().write_all(&to_csv(&to_batch(&tuples)?, true)?), false);
    };
    let failure = |cause: &dyn std::fmt::Display| input_error(&folder.to_string_lossy(), cause);
    if fs::create_dir_all(folder).and_then(|()| folder.read_dir()).map_err(|cause| failure(&cause))?.next().is_some() {
        return Err(failure(&"is not empty, and its files would be read as probes too"));
    }
    let probes: Vec<_> = tuples.chunk_by(|a, b| a.probe == b.probe).collect();
    for probe in &probes {
        let (path, rows) = (folder.join(format!("probe_{}.csv", probe[0].probe)), to_csv(&to_batch(probe)?, true)?);
        File::create_new(path).and_then(|mut file| file.write_all(&rows)).map_err(|cause| failure(&cause))?;
    }
    let [probes, tuples] = [counted(probes.len(), "probe"), counted(tuples.len(), "tuple")];
    gate(
        writeln!(io::stdout(), "Wrote {probes} with {tuples}, which tell apart {classes} classes of {sets} sets."),
        false,
    )
}
