use super::{Exit, print};
use crate::backend::clean::{clean, clean_caches};
use crate::outcome::exit;

/// Remove what your dead runs left: containers, volumes, images and temporary folders
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probegate clean --dry-run")]
pub struct Args {
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Also remove all your suites' caches
    #[arg(long)]
    caches: bool,
}

impl Args {
    pub async fn run(self) -> Exit {
        let found = std::cell::Cell::new(false);
        let say = |line: String| found.set(print::text(&line).is_ok());
        clean(self.dry_run, say).await?;
        if self.caches {
            clean_caches(self.dry_run, say).await?;
        }
        if !found.get() {
            print::text("nothing to clean")?;
        }
        Ok(exit::OK)
    }
}
