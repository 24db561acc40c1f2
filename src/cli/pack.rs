use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::ensure;

use super::{Exit, print};
use crate::outcome::exit;
use crate::runtime::source;

/// Write, as a tar, the files that a job starts with; `repro --print` uses it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probegate pack | tar -t")]
pub struct Args {
    /// The source
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Also pack .git
    #[arg(long)]
    with_git: bool,
}

impl Args {
    pub fn run(self) -> Exit {
        ensure!(self.dir.is_dir(), "{} is not a folder; name the source", self.dir.display());
        ensure!(
            !std::io::stdout().is_terminal(),
            "this writes a tar; pipe it, as in `probegate pack | tar -t`"
        );
        print::with(|out| {
            source::finish(source::pack(&self.dir, self.with_git, out)?.1, None).map(drop)
        })?;
        Ok(exit::OK)
    }
}
