//! Writes `debug.log`, which says what a run did and when, for use in a bug report. It receives the
//! `tracing` events of the whole crate, and holds no job's output.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::store::DEBUG_LOG;

/// One process may do several runs, but can set up `tracing` only once.
static FILE: Mutex<Option<File>> = Mutex::new(None);

fn file() -> MutexGuard<'static, Option<File>> {
    FILE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Closes the log when it is dropped.
pub struct DebugLog;

impl Drop for DebugLog {
    fn drop(&mut self) {
        *file() = None;
    }
}

struct Writer;

impl Write for Writer {
    /// A log that cannot be written is no reason to stop a run.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(file) = file().as_mut() {
            let _ = file.write_all(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn open(folder: &Path) -> DebugLog {
    static SET_UP: Once = Once::new();
    SET_UP.call_once(|| {
        // Only our own events are logged, since a library's requests can hold secrets.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), LevelFilter::DEBUG);
        let _ = tracing_subscriber::fmt::layer()
            .with_writer(|| Writer)
            .with_filter(ours)
            .with_subscriber(tracing_subscriber::registry())
            .try_init();
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            tracing::error!("{panic}\n{}", std::backtrace::Backtrace::force_capture());
            usual(panic);
        }));
    });
    *file() = File::create(folder.join(DEBUG_LOG)).ok();
    tracing::info!("probegate {} begins", env!("CARGO_PKG_VERSION"));
    DebugLog
}
