use std::path::PathBuf;

use super::Exit;
use super::flags::Annotate;
use crate::run::{Stored, merge};

/// Join the run folders of shards into one whole run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probegate merge shard-1 shard-2 --out probegate-out")]
pub struct Args {
    /// The shards' run folders, which are never changed
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// The run folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    annotate: Annotate,
}

impl Args {
    pub fn run(self) -> Exit {
        let shards =
            self.runs.iter().map(|run| Stored::open(run)).collect::<anyhow::Result<Vec<_>>>()?;
        self.annotate.finish(&merge(&shards, &self.out)?)
    }
}
