//! All that goes to stderr: progress, warnings and errors.

use std::io::Write;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::one_line;
use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use log::{Level, LevelFilter, Log, Metadata, Record};

/// Shorter runs show no progress.
const QUIET_PERIOD: Duration = Duration::from_millis(700);

static PROGRESS: Mutex<Option<ProgressBar>> = Mutex::new(None);
static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

pub fn install() {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
    // The reader turns a decoder's panic on a damaged file into an error, which says it better.
    std::panic::set_hook(Box::new(|panic| {
        *LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner) = panic.to_string()
    }));
}

/// A scheduler or executor tells what it does, and passes on Ballista's warnings.
pub fn log_as_node() {
    log::set_max_level(LevelFilter::Debug);
}

fn is_node() -> bool {
    log::max_level() == LevelFilter::Debug
}

/// Shows on a terminal what the library is doing, once `work` has run for a while.
pub async fn with_progress<T>(work: impl Future<Output = T>) -> T {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
    let bar = ProgressBar::hidden().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    let _shown = Shown::new(bar.clone());
    let show = async {
        tokio::time::sleep(QUIET_PERIOD).await;
        bar.set_draw_target(ProgressDrawTarget::stderr());
        bar.enable_steady_tick(Duration::from_millis(100));
        std::future::pending().await
    };
    tokio::select! {
        result = work => result,
        never = show => never,
    }
}

/// Clears the progress line when the work ends or is cancelled.
struct Shown;

impl Shown {
    fn new(bar: ProgressBar) -> Self {
        *progress() = Some(bar);
        Self
    }
}

impl Drop for Shown {
    fn drop(&mut self) {
        progress().take().iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn progress() -> std::sync::MutexGuard<'static, Option<ProgressBar>> {
    PROGRESS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn error(message: &str) {
    say("error", AnsiColor::Red, message);
}

pub fn cancelled() {
    drop(Shown);
    writeln!(anstream::stderr(), "\rcancelled").ok();
}

pub fn report_panic() {
    let panic = LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner).clone();
    error(&format!("this is a bug in lakediff, please report it: {panic}"));
}

fn say(label: &str, colour: AnsiColor, message: &str) {
    let style = Style::new().bold().fg_color(Some(colour.into()));
    let message = one_line(&message.lines().map(str::trim).collect::<Vec<_>>().join(" "));
    let print = || writeln!(anstream::stderr(), "{style}{label}:{style:#} {message}").ok();
    progress().as_ref().map_or_else(print, |bar| bar.suspend(print));
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        let is_from = |name| metadata.target().starts_with(name);
        is_from("lakediff") || (is_node() && is_from("ballista") && metadata.level() <= Level::Warn)
    }

    fn log(&self, record: &Record) {
        match record.level() {
            _ if !self.enabled(record.metadata()) => {}
            Level::Error | Level::Warn => say("warning", AnsiColor::Yellow, &record.args().to_string()),
            _ if is_node() || record.target() == "lakediff::notice" => {
                say("info", AnsiColor::Blue, &record.args().to_string())
            }
            _ => progress().iter().for_each(|bar| bar.set_message(one_line(&record.args().to_string()))),
        }
    }

    fn flush(&self) {}
}
