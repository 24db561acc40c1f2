use super::{Exit, print};
use crate::backend::clean::clean;
use crate::outcome::exit;

/// Remove the containers and temporary folders of your dead runs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probegate clean --dry-run")]
pub struct Args {
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub async fn run(self) -> Exit {
        let found = std::cell::Cell::new(false);
        clean(self.dry_run, |line| found.set(print::text(&line).is_ok())).await?;
        if !found.get() {
            print::text("nothing to clean")?;
        }
        Ok(exit::OK)
    }
}
