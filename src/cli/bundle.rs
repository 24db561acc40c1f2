//! `probegate bundle` has `crate::bundle` pack one failure, and lists what was packed.

use std::path::PathBuf;

use super::print;
use super::status::Exit;
use crate::bundle::Bundle;
use crate::compare::ComparedRun;
use crate::id::JobId;
use crate::outcome::exit;
use crate::store::Stored;
use crate::text;

/// Pack one failure for someone who has neither your checkout nor probegate
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  probegate bundle probegate-out nightly/gemm --out ../gemm.tar.gz"
)]
pub struct Args {
    /// The run folder, which is never changed
    run: PathBuf,
    /// The job
    #[arg(value_name = "TARGET/JOB")]
    job: JobId,
    /// The file to write
    #[arg(long, value_name = "FILE.tar.gz")]
    out: PathBuf,
    /// A run in which the job passed; the bundle can then run its image too, and says what differs
    #[arg(long, value_name = "RUN[:TARGET]")]
    good: Option<String>,
    /// The checkout to pack
    #[arg(long, value_name = "DIR", default_value = ".")]
    source: PathBuf,
}

impl Args {
    pub fn run(self) -> Exit {
        let stored = Stored::open(&self.run)?;
        let good = self.good.as_deref().map(ComparedRun::open).transpose()?;
        let bundle = Bundle {
            run: &stored,
            job: &self.job,
            good: good.as_ref(),
            source: &self.source,
            out: &self.out,
        };
        let packed = bundle.pack()?;
        print::text(&format!("{} contains:", self.out.display()))?;
        for line in &packed.contents {
            print::text(&format!("  {}", text::line(line)))?;
        }
        for warning in &packed.warnings {
            print::aside(&format!("warning: {}", text::line(&warning.to_string())));
        }
        Ok(exit::OK)
    }
}
