//! Runs the library's work without the GIL, while Python still sees Ctrl-C, progress and warnings.

use std::process;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use lakediff::{InputError, error_message};
use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::prelude::*;
use tokio::runtime::Runtime;
use tokio::time::timeout;

const GLANCE: Duration = Duration::from_millis(50);

pyo3::import_exception!(lakediff.errors, LakediffError);

/// With the process that started it.
static RUNTIME: LazyLock<(std::io::Result<Runtime>, u32)> = LazyLock::new(|| {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
    (Runtime::new(), process::id())
});
static NEWS: Mutex<News> = Mutex::new(News { activity: String::new(), warnings: Vec::new() });

struct News {
    activity: String,
    warnings: Vec<String>,
}

fn news() -> MutexGuard<'static, News> {
    NEWS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn runtime() -> PyResult<&'static Runtime> {
    match &*RUNTIME {
        (_, owner) if *owner != process::id() => Err(LakediffError::new_err(
            "lakediff's threads did not survive a fork; start worker processes with the 'spawn' method",
        )),
        (runtime, _) => runtime.as_ref().map_err(|error| LakediffError::new_err(error.to_string())),
    }
}

/// An exception from a signal handler drops the work, which cancels it.
pub fn wait<T: Send + 'static>(
    py: Python,
    work: impl Future<Output = datafusion::error::Result<T>> + Send + 'static,
) -> PyResult<T> {
    let (runtime, start) = (runtime()?, Instant::now());
    let mut task = {
        let _inside = runtime.enter();
        SpawnedTask::spawn(work)
    };
    let progress = py.import("lakediff._progress")?.call_method0("Progress")?;
    let outcome = (|| loop {
        let outcome = py.detach(|| runtime.block_on(async { timeout(GLANCE, &mut task).await }));
        pass_on_warnings(py)?;
        if let Ok(outcome) = outcome {
            return Ok::<_, PyErr>(outcome);
        }
        py.check_signals()?;
        let activity = news().activity.clone();
        progress.call_method1("show", (activity, start.elapsed().as_secs_f64()))?;
    })();
    news().activity.clear();
    progress.call_method0("clear")?;
    let bug = |panic| LakediffError::new_err(format!("this is a bug in lakediff, please report it: {panic}"));
    outcome?.map_err(bug)?.map_err(|error| exception(py, &error))
}

fn pass_on_warnings(py: Python) -> PyResult<()> {
    let warnings = std::mem::take(&mut news().warnings);
    warnings
        .into_iter()
        .try_for_each(|warning| py.import("lakediff.errors")?.call_method1("warn", (warning,)).map(drop))
}

pub fn exception(py: Python, error: &DataFusionError) -> PyErr {
    let raise = || {
        let (errors, message) = (py.import("lakediff.errors")?, error_message(error));
        match error.find_root() {
            DataFusionError::External(cause) if let Some(InputError { path, cause }) = cause.downcast_ref() => {
                errors.call_method1("InputError", (path, cause))
            }
            DataFusionError::ResourcesExhausted(_) => errors.call_method1("MemoryLimitError", (message,)),
            _ => errors.call_method1("QueryError", (message,)),
        }
    };
    raise().map_or_else(|failure| failure, PyErr::from_value)
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("lakediff")
    }

    fn log(&self, record: &Record) {
        let message = || lakediff::one_line(&record.args().to_string());
        match record.level() {
            _ if !self.enabled(record.metadata()) => {}
            Level::Error | Level::Warn => news().warnings.push(message()),
            _ => news().activity = message(),
        }
    }

    fn flush(&self) {}
}
