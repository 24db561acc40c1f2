//! Profiler files to one model; scoping; the kernel report.

mod assemble;
mod csv;
mod discover;
mod error;
mod input;
mod json;
mod model;
mod report;
mod rocpd;
mod scope;
mod tail;

use std::path::Path;

pub use error::TraceError;
pub(crate) use input::Meter;
pub(crate) use model::{Counter, Dispatch, Shape, Trace, tally};
pub(crate) use report::{Claim, axes, header, known};
pub use report::{KernelReport, KernelRow};
pub use scope::{Attribution, Region, Threads};
pub(crate) use scope::{Scoped, State};

/// Reads whatever rocprofv3 wrote at `path`, a file or a folder, and lists the `top` slowest
/// dispatches of `region` (all of them if `top` is 0).
pub fn kernel_report(
    path: &Path,
    region: Option<&Region>,
    top: usize,
) -> Result<KernelReport, TraceError> {
    Ok(KernelReport::new(&load(path, region, &Meter::default())?, top))
}

pub(crate) fn load(
    path: &Path,
    region: Option<&Region>,
    meter: &Meter,
) -> Result<Scoped, TraceError> {
    let found = discover::find(path)?;
    meter.expect(found.bytes());
    let mut reading = assemble::Reading::default();
    for (file, place) in &found.json {
        json::read(file, place, meter, &mut reading)?;
    }
    for (file, place) in &found.rocpd {
        rocpd::read(file, place, meter, &mut reading)?;
    }
    csv::read(&found.csv, meter, &mut reading)?;
    let mut trace = reading.finish();
    trace.warnings.extend(found.logs.iter().find_map(|log| repair_warning(log)));
    Scoped::new(trace, region.cloned()).map_err(|problem| TraceError::new(path, problem))
}

/// The profiler swaps a skewed dispatch's timestamps, and says so only in its log.
pub(crate) fn repair_warning(log: &Path) -> Option<String> {
    let signatures = ["start time is after end time", "Swapping the values"];
    let finder = aho_corasick::AhoCorasick::new(signatures).ok()?;
    finder.stream_find_iter(std::fs::File::open(log).ok()?).next()?.ok()?;
    Some("the profiler had to repair timestamps (clock skew), so do not trust durations".into())
}
