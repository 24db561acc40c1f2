//! `probegate compare` opens two runs, and prints what `crate::compare` finds.

use super::print;
use super::status::Exit;
use crate::compare::{ComparedRun, compare};
use crate::suite::Slowdown;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
}

/// Show what changed between two runs, or two targets
///
/// It exits 1 if a check got worse, became skipped or vanished, and 4 if --max-slowdown lacks a
/// time to compare. A check that is emulated on one side only is bad input.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  probegate compare probegate-out:rocm-6.4 probegate-out:rocm-7.2"
)]
pub struct Args {
    /// Before: RUN or RUN:TARGET
    a: String,
    /// After: RUN or RUN:TARGET
    b: String,
    /// Also exit 1 if a region's GPU time grew by more than this, such as 15%
    #[arg(long, value_name = "PERCENT")]
    max_slowdown: Option<Slowdown>,
    /// How to print the changes
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Exit {
        let comparison =
            compare(&ComparedRun::open(&self.a)?, &ComparedRun::open(&self.b)?, self.max_slowdown)?;
        match self.format {
            Format::Text => print::text(&comparison.text())?,
            Format::Markdown => print::text(&comparison.markdown())?,
            Format::Json => print::json(&comparison)?,
        }
        Ok(comparison.exit_code())
    }
}
