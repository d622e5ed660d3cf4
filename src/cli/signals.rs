//! Ends the process in good order on Ctrl-C or `SIGTERM`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::{future, io, process, thread};

use crate::Engine;
use datafusion::prelude::SessionContext;
use tokio::runtime::Builder;

use super::console;
use crate::lake::archive::remove_drafts_before_exit;

/// As a shell reports a process that these signals have killed.
const INTERRUPTED: i32 = 130;
const TERMINATED: i32 = 143;

static IS_SHELL: AtomicBool = AtomicBool::new(false);
static ENDING: Mutex<()> = Mutex::new(());

/// The shell has its own use for it.
pub fn leave_ctrl_c_alone(is_shell: bool) {
    IS_SHELL.store(is_shell, Ordering::Relaxed);
}

/// It has a thread of its own, so that busy workers cannot delay it.
pub fn stop_on_signal(ctx: &SessionContext) -> io::Result<()> {
    let (ctx, runtime) = (ctx.clone(), Builder::new_current_thread().enable_all().build()?);
    thread::spawn(move || {
        let status = runtime.block_on(async {
            tokio::select! {
                Ok(()) = tokio::signal::ctrl_c(), if !IS_SHELL.load(Ordering::Relaxed) => INTERRUPTED,
                () = terminated() => TERMINATED,
            }
        });
        let _ending = ENDING.lock();
        console::cancelled();
        runtime.block_on(Engine::stop(&ctx));
        runtime.block_on(remove_drafts_before_exit());
        process::exit(status);
    });
    Ok(())
}

/// Never returns after a signal, whose clean-up may have made the work fail.
pub fn yield_to_signal() {
    drop(ENDING.lock().unwrap_or_else(PoisonError::into_inner));
}

async fn terminated() {
    #[cfg(unix)]
    if let Ok(mut signal) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        return signal.recv().await.unwrap_or_default();
    }
    future::pending().await
}
