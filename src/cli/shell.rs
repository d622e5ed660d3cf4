//! The interactive SQL shell.

use std::collections::BTreeSet;
use std::env;
use std::path::PathBuf;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::utils::quote_identifier;
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper, Highlighter, Hinter};

use super::console;
use super::sql::Runner;

const MAX_ROWS: usize = 1000;
const QUIT: [&str; 3] = ["\\q", "quit", "exit"];
const HELP: [&str; 2] = ["\\?", "help"];
const GUIDE: &str = "\
End a statement with a semicolon. Tab completes names, Ctrl-C cancels, Ctrl-D leaves.
  SELECT statement FROM schema_diff('old', 'new');
  SELECT * FROM 'orders.csv' LIMIT 5;
  SHOW TABLES;";

pub async fn run(runner: Runner) -> Result<()> {
    let runner = Runner { max_rows: MAX_ROWS, ..runner };
    let failure = |error: ReadlineError| DataFusionError::External(error.into());
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(1000).map_err(failure)?;
    let mut editor = Editor::<Assistant, FileHistory>::with_config(config.build()).map_err(failure)?;
    let history = history_file();
    // The shell is of use without a history, and the first run has none.
    history.iter().for_each(|path| drop(editor.load_history(path)));
    eprintln!("lakediff {}. Type help for a start.", env!("CARGO_PKG_VERSION"));

    loop {
        editor.set_helper(Some(Assistant { names: names(&runner.ctx).await }));
        let input = match editor.readline("lakediff> ") {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(failure(error)),
        };
        editor.add_history_entry(input.trim()).map_err(failure)?;
        history.iter().for_each(|path| drop(editor.append_history(path)));
        if is_one_of(&QUIT, &input) {
            return Ok(());
        } else if is_one_of(&HELP, &input) {
            eprintln!("{GUIDE}");
        } else {
            run_until_interrupted(runner.clone(), input).await;
        }
    }
}

/// The statement is a task of its own, so that Ctrl-C is seen even while it does not yield.
async fn run_until_interrupted(runner: Runner, script: String) {
    tokio::select! {
        outcome = SpawnedTask::spawn(async move { runner.run(&script).await }) => match outcome {
            Ok(Ok(())) => {}
            Ok(Err(error)) => console::error(&crate::error_message(&error)),
            Err(_) => console::report_panic(),
        },
        _ = tokio::signal::ctrl_c() => console::cancelled(),
    }
}

fn history_file() -> Option<PathBuf> {
    env::var_os("LAKEDIFF_HISTORY").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".lakediff_history")))
}

fn is_one_of(words: &[&str], input: &str) -> bool {
    words.contains(&input.trim().trim_end_matches(';').to_lowercase().as_str())
}

/// The functions, tables and columns that the session knows, as they are typed.
async fn names(ctx: &SessionContext) -> BTreeSet<String> {
    let state = ctx.state();
    let functions = (state.scalar_functions().keys().chain(state.aggregate_functions().keys()))
        .chain(state.window_functions().keys().chain(state.table_functions().keys()));
    let mut names: BTreeSet<String> = functions.map(|name| format!("{name}(")).collect();
    let options = &state.config_options().catalog;
    if let Some(schema) =
        ctx.catalog(&options.default_catalog).and_then(|catalog| catalog.schema(&options.default_schema))
    {
        for name in schema.table_names() {
            if let Ok(Some(table)) = schema.table(&name).await {
                names.extend(table.schema().fields().iter().map(|field| quote_identifier(field.name()).into_owned()));
            }
            names.insert(quote_identifier(&name).into_owned());
        }
    }
    names
}

#[derive(Helper, Highlighter, Hinter)]
struct Assistant {
    names: BTreeSet<String>,
}

impl Completer for Assistant {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _context: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let typed = &line[..cursor];
        if typed.matches('\'').count() % 2 == 1 {
            return FilenameCompleter::new().complete_path(line, cursor);
        }
        let start = typed.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_' || c == '"').len();
        let plain = |name: &str| name.trim_start_matches('"').to_lowercase();
        let prefix = plain(&typed[start..]);
        let matches = self.names.iter().filter(|name| !prefix.is_empty() && plain(name).starts_with(&prefix));
        Ok((start, matches.map(|name| Pair { display: crate::one_line(name), replacement: name.clone() }).collect()))
    }
}

impl Validator for Assistant {
    /// Input is complete at a semicolon that is outside strings and comments.
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let input = context.input();
        let is_complete = match Tokenizer::new(&GenericDialect {}, input).tokenize() {
            _ if is_one_of(&QUIT, input) || is_one_of(&HELP, input) => true,
            Ok(tokens) => tokens
                .iter()
                .rfind(|token| !matches!(token, Token::Whitespace(_)))
                .is_none_or(|last| *last == Token::SemiColon),
            Err(_) => false,
        };
        Ok(if is_complete { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}
