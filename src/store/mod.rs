//! Defines the run folder: its types, how it is written, its digests, and how every released format
//! is read. `execute` writes run folders, and every command that takes one reads it through
//! [`Stored`].
//!
//! Stored runs outlive releases. So the types here hold none of the suite's, and a new field needs
//! a default.

pub mod digest;
mod gpu_use;
mod job_folder;
mod record;
mod run;
mod run_folder;
pub mod run_json;
mod runtime;
mod selection;
mod shard;
mod split;
mod step;
mod stored;
mod upgrade;
mod work;

pub use gpu_use::{GpuTally, GpuUse};
pub use job_folder::{JobFolder, create_file};
pub use record::{BaselineRecord, ExitControl, Image, Provenance, Record, TargetRecord, Unmasked};
pub use run::{Checkout, JobEntry, LeftOut, Measurements, Note, NoteKind, Occasion, Run};
pub use run_folder::{
    DEBUG_LOG, EXPANDED_SUITE, JUNIT, RUN, RunFolder, SEARCH, SUITE, holds_results, keep_apart,
    runs_in,
};
pub use runtime::Runtime;
pub use selection::{Selection, Tags};
pub use shard::Shard;
pub use split::{Split, Timings};
pub use step::{
    Attached, Ending, FileKind, GpuHealth, NearMiss, Role, StepRecord, Witness, WorkspaceRecord,
};
pub use stored::Stored;
pub use work::StoredWork;

/// The version of the run folder's format.
pub const SCHEMA: u32 = 3;
/// From this many seconds, the terminal shows a job's overhead too.
pub const NOTABLE_OVERHEAD: f64 = 2.0;
/// In a `setup` folder: what the engine said as it built the image.
pub const BUILD_LOG: &str = "build.log";

fn refuse_newer(content: &serde_json::Value) -> anyhow::Result<()> {
    match content["schema"].as_u64() {
        Some(schema) if schema > SCHEMA.into() => anyhow::bail!(
            "it has schema {schema}, which is newer than this release's {SCHEMA}; upgrade probegate"
        ),
        _ => Ok(()),
    }
}
