//! The `lakediff` command: parse, call, print.

mod arguments;
mod changes;
mod console;
mod reading;
mod rows;
mod shell;
mod signals;
mod sql;
mod versions;
mod watch;
mod why_not;
mod windows;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::panic::AssertUnwindSafe;

use crate::Engine;
use crate::cluster::{Executor, Scheduler};
use crate::diff::{Diff, Request};
use crate::report::{self, Markdown, Mermaid, Text};
use anstream::{AutoStream, ColorChoice};
use clap::{CommandFactory, Parser};
use datafusion::arrow::error::ArrowError;
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::SessionContext;
use serde::Serialize;

use self::arguments::{
    Arguments, Command, DiffArguments, DiffFormat, EngineArguments, ExecutorArguments, FailOn, KeysArguments,
    KeysFormat, LakeArguments, SchedulerArguments,
};

const RAN: u8 = 0;
const CHANGED: u8 = 1;
const FAILED: u8 = 2;

/// Runs a command line, which starts with the program's name, and gives the exit status.
///
/// It takes over the process: its log, its signals and its panics.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = Arguments::parse_from(arguments);
    console::install();
    match std::panic::catch_unwind(AssertUnwindSafe(|| run(arguments.command))) {
        Ok(Ok(status)) => return status,
        Ok(Err(error)) if is_closed_pipe(&error) => return RAN,
        Ok(Err(error)) => console::error(&crate::error_message(&error)),
        Err(_) => console::report_panic(),
    }
    FAILED
}

fn run(command: Command) -> Result<u8> {
    let runtime = tokio::runtime::Runtime::new()?;
    let status = runtime.block_on(dispatch(command));
    // After an error, there is no need to wait for the readers of other files.
    runtime.shutdown_background();
    signals::yield_to_signal();
    status
}

async fn dispatch(command: Command) -> Result<u8> {
    match command {
        Command::Diff(given) => in_session(&given.engine, &given, diff).await,
        Command::Rows(given) => in_session(&given.engine, &given, changes::run).await,
        Command::Profile(given) => in_session(&given.engine, &given, profile).await,
        Command::Keys(given) => in_session(&given.engine, &given, keys).await,
        Command::Sql(given) => {
            signals::leave_ctrl_c_alone(sql::is_interactive(&given));
            in_session(&given.engine, &given, sql::run).await
        }
        Command::Commit(given) => in_session(&given.engine, &given, versions::commit).await,
        Command::Log(given) => in_session(&given.engine, &given, versions::log).await,
        Command::Checkout(given) => in_session(&given.engine, &given, versions::checkout).await,
        Command::Verify(given) => in_session(&given.engine, &given, versions::verify).await,
        Command::History(given) => in_session(&given.engine, &given, versions::history).await,
        Command::Watch(given) => in_session(&given.engine, &given, watch::run).await,
        Command::WhyNot(given) => in_session(&given.engine, &given, why_not::run).await,
        Command::Windows(command) => windows::run(&command).await,
        Command::Scheduler(SchedulerArguments { port, bind }) => {
            console::log_as_node();
            Scheduler::bind((bind, port).into()).await?.run().await.map(|_| RAN)
        }
        Command::Executor(ExecutorArguments { scheduler, bind, cores, memory }) => {
            console::log_as_node();
            Executor { scheduler, bind, cores, memory_limit: memory.memory_limit }.run().await.map(|_| RAN)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "lakediff", &mut script);
            gate(io::stdout().write_all(&script), false)
        }
        Command::JsonSchema => gate(io::stdout().write_all(report::json_schema().as_bytes()), false),
    }
}

async fn in_session<A>(
    engine: &EngineArguments,
    arguments: &A,
    work: impl AsyncFnOnce(&SessionContext, &A) -> Result<u8>,
) -> Result<u8> {
    let ctx = engine.engine().start().await?;
    signals::stop_on_signal(&ctx)?;
    let outcome = work(&ctx, arguments).await;
    Engine::stop(&ctx).await;
    outcome
}

fn has_colour() -> bool {
    AutoStream::choice(&io::stdout()) != ColorChoice::Never
}

fn to_json(report: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(report).map_err(io::Error::from)? + "\n")
}

async fn diff(ctx: &SessionContext, arguments: &DiffArguments) -> Result<u8> {
    let DiffArguments { old, new, tables, hints, .. } = arguments;
    let request = Request { old: old.clone(), new: new.clone(), tables: tables.clone(), hints: hints.clone() };
    let analysis = console::with_progress(request.run(ctx)).await?;
    let diff = &analysis.diff;

    let mut output = Vec::new();
    match arguments.format {
        DiffFormat::Text => write!(output, "{}", Text { diff, colour: has_colour() })?,
        DiffFormat::Json => output.extend(report::to_json(&[report::to_batch(&diff.to_report_rows())?])?.into_bytes()),
        DiffFormat::Markdown => write!(output, "{}", Markdown(diff))?,
        DiffFormat::Html => output.extend(console::with_progress(report::html(&analysis)).await?.into_bytes()),
        DiffFormat::Sql => output.extend(console::with_progress(analysis.views()).await?.into_bytes()),
    }
    match arguments.format {
        _ if !arguments.explain => {}
        DiffFormat::Text => write!(output, "{}", analysis.explanation())?,
        _ => drop(write!(io::stderr(), "{}", analysis.explanation())),
    }

    gate(write_report(&output, arguments.format), fails_gate(arguments.fail_on, diff))
}

/// What was not compared could hide any change, so it meets every `--fail-on`.
fn fails_gate(fail_on: Option<FailOn>, diff: &Diff) -> bool {
    fail_on.is_some_and(|fail_on| fail_on.is_met(diff) || !diff.is_complete())
}

/// A gate must hold even if nobody reads the report to its end.
fn gate(written: io::Result<()>, is_met: bool) -> Result<u8> {
    match written {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(if is_met { CHANGED } else { RAN }),
    }
}

/// Only the text has colours, which a terminal may need translated. A script must stay as it is.
fn write_report(report: &[u8], format: DiffFormat) -> io::Result<()> {
    if format == DiffFormat::Text { anstream::stdout().write_all(report) } else { io::stdout().write_all(report) }
}

async fn keys(ctx: &SessionContext, arguments: &KeysArguments) -> Result<u8> {
    let relations = console::with_progress(crate::keys::relations(ctx, &arguments.lake)).await?;
    let report = match arguments.format {
        KeysFormat::Text => relations.to_string(),
        KeysFormat::Json => to_json(&relations)?,
        KeysFormat::Mermaid => Mermaid(&relations).to_string(),
    };
    gate(io::stdout().write_all(report.as_bytes()), false)
}

async fn profile(ctx: &SessionContext, arguments: &LakeArguments) -> Result<u8> {
    let columns = console::with_progress(crate::profile(ctx, &arguments.lake)).await?;
    rows::print_all(report::to_batch(&columns)?, arguments.format).await
}

fn is_closed_pipe(error: &DataFusionError) -> bool {
    match error {
        DataFusionError::IoError(error) => error.kind() == ErrorKind::BrokenPipe,
        DataFusionError::ArrowError(error, _) => {
            matches!(&**error, ArrowError::IoError(_, error) if error.kind() == ErrorKind::BrokenPipe)
        }
        _ => false,
    }
}
