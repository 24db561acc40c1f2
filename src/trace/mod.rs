//! Reads what rocprofv3 wrote, and finds the dispatches that lie inside a roctx range.
//!
//! Start with [`kernel_report()`]. It reads CSV, JSON and rocpd files, gzipped or not. A file that
//! cannot be read gives a [`TraceError`]. A trace that can be read but is incomplete gives a report
//! that has [`Flaw`]s.
//!
//! Inside this module, `discover` finds the files, `csv`, `json` and `rocpd` read them, and
//! `assemble` joins their rows into the types of `model`. Then `scope` places each dispatch, and
//! `flaws` looks for anything that is missing.

mod assemble;
mod by_kernel;
mod csv;
mod discover;
mod error;
mod flaws;
mod hip_log;
mod input;
mod json;
mod kernel_report;
mod launches;
mod location;
mod logs;
mod model;
mod passes;
mod rocpd;
mod scope;

use std::path::Path;

pub use by_kernel::KernelSummary;
pub(crate) use by_kernel::{by_kernel, total};
pub(crate) use discover::Prefer;
pub use error::{TraceError, TraceErrorKind};
pub(crate) use flaws::{Asked, flaws};
pub use flaws::{Flaw, FlawKind};
pub(crate) use hip_log::{HIP_LOGS, HipLibrary};
pub(crate) use input::Meter;
pub(crate) use kernel_report::{Claim, axes, header, known};
pub use kernel_report::{KernelReport, KernelRow};
pub(crate) use model::{Counter, Dispatch, Kernel, Shape, Trace, tally};
pub use scope::{Attribution, PatternError, PatternErrorKind, Region, Threads};
pub(crate) use scope::{Scoped, State};

/// Reads whatever rocprofv3 wrote at `path`, a file or a folder, and lists the `top` slowest
/// dispatches of `region` (all of them if `top` is 0).
pub fn kernel_report(
    path: &Path,
    region: Option<&Region>,
    top: usize,
) -> Result<KernelReport, TraceError> {
    let scoped = load(path, region, Prefer::Quickest, &Meter::default())?;
    Ok(KernelReport::new(&scoped, top).with_flaws(&scoped))
}

/// The same as [`kernel_report()`], with a summary of each kernel in [`KernelReport::kernels`].
/// This is what `probegate trace --by-kernel` prints. `top` does not limit the summaries.
pub fn report_by_kernel(
    path: &Path,
    region: Option<&Region>,
    top: usize,
) -> Result<KernelReport, TraceError> {
    let scoped = load(path, region, Prefer::Quickest, &Meter::default())?;
    let mut report = KernelReport::new(&scoped, top).with_flaws(&scoped);
    report.kernels = Some(by_kernel(&scoped));
    Ok(report)
}

pub(crate) fn load(
    path: &Path,
    region: Option<&Region>,
    prefer: Prefer,
    meter: &Meter,
) -> Result<Scoped, TraceError> {
    let found = discover::find(path, prefer)?;
    meter.expect(found.bytes());
    let mut reading = assemble::Reading::default();
    for file in &found.json {
        json::read(&file.path, &file.location, meter, &mut reading)?;
    }
    for file in &found.rocpd {
        rocpd::read(&file.path, &file.location, meter, &mut reading)?;
    }
    csv::read(&found.csv, meter, &mut reading)?;
    let mut trace = reading.finish();
    logs::read(&found.logs, &mut trace);
    Scoped::new(trace, region.cloned())
        .map_err(|problem| TraceError::new(TraceErrorKind::CannotScope, path, problem))
}
