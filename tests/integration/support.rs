//! Scratch folders, and short ways to ask questions about them.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use datafusion::prelude::{SessionConfig, SessionContext};
use lakediff::diff::Diff;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_lakediff");

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

pub fn session() -> SessionContext {
    session_with(SessionConfig::new())
}

pub fn session_with(config: SessionConfig) -> SessionContext {
    let ctx = SessionContext::new_with_config(config);
    lakediff::register(&ctx).unwrap();
    lakediff::with_file_tables(ctx)
}

pub fn cells(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let rows = batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
    rows.map(|(batch, row)| {
        let columns = batch.columns().iter();
        columns.map(|column| ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string()).collect()
    })
    .collect()
}

/// Each row of the result, with `|` between its values.
pub async fn try_query(ctx: &SessionContext, sql: &str) -> Result<Vec<String>> {
    Ok(cells(&ctx.sql(sql).await?.collect().await?).iter().map(|row| row.join("|")).collect())
}

pub async fn query(ctx: &SessionContext, sql: &str) -> Vec<String> {
    try_query(ctx, sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
}

/// A temporary folder and a session. In SQL, `$DIR` stands for the folder.
pub struct Scratch {
    folder: TempDir,
    pub ctx: SessionContext,
}

#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), ctx: session() }
    }

    pub fn with(files: &[(&str, &str)]) -> Self {
        let scratch = Self::new();
        files.iter().for_each(|(name, content)| scratch.write(name, content));
        scratch
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = PathBuf::from(self.path(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn copy_from(&self, source: &str, name: &str) {
        files_in(source).iter().for_each(|(path, bytes)| self.write(&format!("{name}/{path}"), bytes));
    }

    /// Writes the rows of `select` with DataFusion's own writer for the name's extension.
    pub async fn save(&self, name: &str, select: &str) {
        self.query(&format!("COPY ({select}) TO '{}'", self.path(name))).await;
    }

    pub async fn query(&self, sql: &str) -> Vec<String> {
        query(&self.ctx, &sql.replace("$DIR/", &self.path(""))).await
    }

    pub async fn error(&self, sql: &str) -> String {
        let error = try_query(&self.ctx, &sql.replace("$DIR/", &self.path(""))).await.unwrap_err();
        lakediff::error_message(&error).replace(&self.path(""), "")
    }

    /// Compares the folders `old` and `new`.
    pub async fn diff(&self) -> Diff {
        lakediff::schema_diff(&self.ctx, &self.path("old"), &self.path("new")).await.unwrap()
    }

    /// The statements of [`diff`](Self::diff), sorted.
    pub async fn statements(&self) -> Vec<String> {
        let mut statements: Vec<_> = self.diff().await.operations.into_iter().map(|found| found.statement).collect();
        statements.sort();
        statements
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        let output = self.command(arguments).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { status: output.status.code().unwrap(), stdout, stderr }
    }
}

/// The content of each file, by its path inside the folder.
pub fn files_in(folder: &str) -> BTreeMap<String, Vec<u8>> {
    let files =
        walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    files.map(|file| (file.relative_path().display().to_string(), fs::read(file.path()).unwrap())).collect()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, is_met: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_met() {
        assert!(start.elapsed() < Duration::from_secs(45), "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// As Ctrl-C does.
pub fn interrupt(process: &Child) {
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", process.id())]).status().unwrap().success());
}
