//! `lakediff why-not`

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::{ArgGroup, Args, ValueEnum};
use datafusion::common::Result;
use datafusion::prelude::SessionContext;

use super::arguments::EngineArguments;
use super::{console, gate, has_colour};
use crate::error::input_error;
use crate::lake::Lake;
use crate::report::{WhyNotText, to_batch, to_json, why_not_html};
use crate::why_not::{Expected, WhyNot};

#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true), group = ArgGroup::new("question").required(true))]
pub struct WhyNotArguments {
    /// The query that lacks the row
    #[arg(group = "source")]
    query: Option<String>,
    /// The same, as for the sql command
    #[arg(short, long, value_name = "SQL", group = "source")]
    command: Option<String>,
    /// Read the query from this file
    #[arg(short, long, group = "source")]
    file: Option<PathBuf>,
    /// What the row meets, such as "name = 'Ada' AND total > 100"
    #[arg(long, value_name = "SQL", visible_alias = "expected", group = "question")]
    expect: Option<String>,
    /// The same as a tree pattern, such as 'town["Ely"] AND people//name["Ada"]'
    #[arg(long, group = "question")]
    pattern: Option<String>,
    /// Register each table of this lake under its name
    #[arg(long, value_name = "PATH")]
    lake: Vec<String>,
    /// The lake on which the query still worked; says which change since lies behind a fault
    #[arg(long, value_name = "OLD", requires = "lake")]
    since: Option<String>,
    /// How to print the report
    #[arg(long, value_enum, default_value = "text")]
    format: WhyNotFormat,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Clone, Copy, ValueEnum)]
enum WhyNotFormat {
    Text,
    Json,
    Html,
}

pub async fn run(ctx: &SessionContext, arguments: &WhyNotArguments) -> Result<u8> {
    let read = |path: &PathBuf| fs::read_to_string(path).map_err(|cause| input_error(&path.to_string_lossy(), cause));
    let typed = arguments.query.clone().or(arguments.command.clone());
    let question = WhyNot {
        query: arguments.file.as_ref().map(read).transpose()?.or(typed).unwrap_or_default(),
        expected: arguments
            .pattern
            .clone()
            .map_or_else(|| Expected::Predicate(arguments.expect.clone().unwrap_or_default()), Expected::Pattern),
        since: arguments.since.clone(),
        lake: None,
    };
    let explain = async {
        for path in &arguments.lake {
            Lake::open(ctx, path).await?.register(ctx)?;
        }
        question.run(ctx).await
    };
    let answer = console::with_progress(explain).await?;
    let written = match arguments.format {
        WhyNotFormat::Text => write!(anstream::stdout(), "{}", WhyNotText { answer: &answer, colour: has_colour() }),
        WhyNotFormat::Json => write!(io::stdout(), "{}", to_json(&[to_batch(&answer.operators)?])?),
        WhyNotFormat::Html => io::stdout().write_all(why_not_html(&answer)?.as_bytes()),
    };
    gate(written, false)
}
