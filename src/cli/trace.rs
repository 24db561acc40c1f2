//! `probegate trace` has `crate::trace` read a profiler's output, and prints its kernel report.
//! `profile` prints its report through this file too.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::ProgressBar;

use super::flags::{Format, Scope};
use super::print;
use super::status::Exit;
use crate::outcome::exit;
use crate::report::terminal::{bar_style, is_interactive};
use crate::trace::{self, KernelReport, Meter};

/// Print the kernel report of any rocprofv3 output
///
/// It exits 1 if the trace has no dispatch, or if the region is missing or empty.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  probegate trace probes/recorded/rocm-7.2/matmul --region probe_region"
)]
pub struct Args {
    /// A file or a folder: CSV, JSON or rocpd, gzipped or not
    path: PathBuf,
    #[command(flatten)]
    scope: Scope,
}

impl Args {
    pub fn run(self) -> Exit {
        show(&self.path, &self.scope)
    }
}

pub fn show(path: &Path, scope: &Scope) -> Exit {
    let meter = Meter::default();
    let region = scope.region();
    let scoped = std::thread::scope(|threads| {
        let (_reading, done) = mpsc::channel();
        threads.spawn(|| draw_progress(&meter, done));
        trace::load(path, region.as_ref(), trace::Prefer::Quickest, &meter)
    })?;
    let mut report = KernelReport::new(&scoped, scope.top).with_flaws(&scoped);
    if scope.by_kernel {
        report.kernels = Some(trace::by_kernel(&scoped));
    }
    // The process is about to end, and freeing a million rows one by one takes a while.
    std::mem::forget(scoped);
    match scope.format {
        Format::Text => print::text(&report.to_string())?,
        Format::Json => print::json(&report)?,
    }
    Ok(if report.total > 0 && (report.scoped || region.is_none()) {
        exit::OK
    } else {
        exit::WORKLOAD
    })
}

/// Draws a bar until `done` is closed; a short read never shows one.
fn draw_progress(meter: &Meter, done: mpsc::Receiver<()>) {
    let mut bar = None;
    while is_interactive()
        && done.recv_timeout(Duration::from_millis(150)) == Err(RecvTimeoutError::Timeout)
    {
        let (read, all) = meter.position();
        let new = || {
            ProgressBar::new(all)
                .with_style(bar_style("reading {bar:30} {bytes}/{total_bytes} {elapsed}"))
        };
        bar.get_or_insert_with(new).set_position(read);
    }
    if let Some(bar) = bar {
        bar.finish_and_clear();
    }
}
