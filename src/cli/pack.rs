//! `probegate pack` has `source` write a job's files to stdout as a tar.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::ensure;

use super::print;
use super::status::Exit;
use crate::outcome::exit;
use crate::source::{Archive, Listing};
use crate::suite::{Glob, SourceRules};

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
    /// Also pack the ignored files that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    include: Vec<Glob>,
    /// Leave out this path of the workspace, where something is mounted; may be repeated
    #[arg(long, value_name = "PATH")]
    mounted: Vec<PathBuf>,
}

impl Args {
    pub fn run(self) -> Exit {
        ensure!(self.dir.is_dir(), "{} is not a folder; name the source", self.dir.display());
        ensure!(
            !std::io::stdout().is_terminal(),
            "this writes a tar; pipe it, as in `probegate pack | tar -t`"
        );
        print::with(|out| {
            let listing = Listing::of(&SourceRules {
                root: self.dir,
                with_git: self.with_git,
                include: self.include,
            })?;
            if let Some(why) = &listing.git_failure {
                return Err(std::io::Error::other(why.clone()));
            }
            for warning in &listing.warnings {
                print::aside(&format!("warning: {warning}"));
            }
            let mut archive = Archive::new(out, None);
            archive.add_job_folders()?;
            archive.add_source(&listing, &self.mounted)?;
            archive.finish()
        })?;
        Ok(exit::OK)
    }
}
