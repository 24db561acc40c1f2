//! `probegate clean` has `backend::clean` remove what dead runs left, and prints what it removes.

use std::cell::Cell;

use super::print;
use super::status::Exit;
use crate::backend::Backends;
use crate::backend::clean::Cleaner;
use crate::machine::ProcessId;
use crate::outcome::exit;

/// Remove what your dead runs left, and the stored state that no run can use
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probegate clean --dry-run")]
pub struct Args {
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Also remove all your suites' stored state, with its caches, and converted images
    #[arg(long)]
    caches: bool,
    /// Look only in this runtime and on the machine itself [default: in all of them]
    #[arg(long, value_enum, env = "PROBEGATE_RUNTIME")]
    runtime: Option<crate::store::Runtime>,
    /// For a run's own watchdog: wait for stdin to close, and then remove what this run left
    #[arg(long, hide = true, value_parser = run_id)]
    after_run: Option<ProcessId>,
}

fn run_id(text: &str) -> Result<ProcessId, &'static str> {
    ProcessId::parse(text).ok_or("that names no run")
}

impl Args {
    pub async fn run(self) -> Exit {
        if self.after_run.is_some() {
            std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
        }
        let found = Cell::new(false);
        let say = |line: String| found.set(print::text(&line).is_ok());
        let backends = match self.runtime {
            // A flag may have given the watchdog's run another runtime than the variable names.
            Some(runtime) if self.after_run.is_none() => {
                Backends::new(runtime).without_other_runtimes()
            }
            _ => Backends::new(Default::default()),
        };
        let cleaner = Cleaner::new(self.dry_run, self.caches, self.after_run, &say);
        cleaner.clean(&backends).await;
        cleaner.finish()?;
        if !found.get() {
            print::text("nothing to clean")?;
        }
        Ok(exit::OK)
    }
}
