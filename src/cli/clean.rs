//! `probegate clean` has `backend::clean` remove what dead runs left, and prints what it removes.

use std::cell::Cell;
use std::io::Read;

use super::print;
use super::status::Exit;
use crate::backend::Backends;
use crate::backend::clean::{Cleaner, DeadRun};
use crate::machine::ProcessId;
use crate::outcome::exit;
use crate::secrets::Secrets;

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

/// The run sends its secrets on stdin, which closes when it dies.
fn wait_for_death(id: ProcessId) -> std::io::Result<DeadRun> {
    let mut sent = Vec::new();
    std::io::stdin().read_to_end(&mut sent)?;
    // A run that died while it sent them had opened no shell.
    Ok(DeadRun { id, secrets: Secrets::receive(&sent).unwrap_or_default() })
}

impl Args {
    pub async fn run(self) -> Exit {
        let dead = self.after_run.map(wait_for_death).transpose()?;
        let found = Cell::new(false);
        let say = |line: String| found.set(print::text(&line).is_ok());
        let backends = match self.runtime {
            // A flag may have given the watchdog's run another runtime than the variable names.
            Some(runtime) if dead.is_none() => Backends::new(runtime).without_other_runtimes(),
            _ => Backends::new(Default::default()),
        };
        let cleaner = Cleaner::new(self.dry_run, self.caches, dead, &say);
        cleaner.clean(&backends).await;
        cleaner.finish()?;
        if !found.get() {
            print::text("nothing to clean")?;
        }
        Ok(exit::OK)
    }
}
