//! `probegate merge` has `execute` join the run folders of shards.

use std::path::PathBuf;

use super::flags::Annotate;
use super::status::Exit;
use crate::execute::merge;

/// Join the run folders of shards into one whole run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probegate merge shard-1 shard-2 --out probegate-out")]
pub struct Args {
    /// The shards' run folders, which are never changed
    #[arg(value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// The run folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    annotate: Annotate,
}

impl Args {
    pub fn run(self) -> Exit {
        Ok(merge(&self.runs, &self.out, self.annotate.style())?.exit_code)
    }
}
