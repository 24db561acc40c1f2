//! `probegate suggest` prints the `expect:` block that `crate::suggest` writes for a stored probe.

use std::path::PathBuf;

use super::print;
use super::status::Exit;
use crate::id::JobId;
use crate::outcome::exit;
use crate::store::Stored;
use crate::suggest::suggest;

/// Print an `expect:` block that passes on a probe's trace
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probegate suggest probegate-out rocm-7.2/matmul")]
pub struct Args {
    /// The run folder, which is never changed
    run: PathBuf,
    /// The probe
    #[arg(value_name = "TARGET/JOB")]
    job: JobId,
}

impl Args {
    pub fn run(self) -> Exit {
        print::text(&suggest(&Stored::open(&self.run)?, &self.job)?).map(|()| exit::OK)
    }
}
