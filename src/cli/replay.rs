//! `probegate replay` has `execute` judge a stored run again.

use std::path::PathBuf;

use super::status::Exit;
use crate::execute::replay;
use crate::report::terminal::Style;

/// Judge a run's evidence again, with no Docker or GPU
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probegate replay probegate-out\n  probegate replay probegate-out --suite probegate.yaml --out probegate-out-replay"
)]
pub struct Args {
    /// The run folder, which is never changed
    run: PathBuf,
    /// Try this suite's expectations instead of the run's own
    #[arg(long, value_name = "FILE")]
    suite: Option<PathBuf>,
    /// Write a new run folder; without this, results are only printed
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Exit {
        let run = replay(&self.run, self.suite.as_deref(), self.out.as_deref(), Style::default())?;
        Ok(run.exit_code)
    }
}
