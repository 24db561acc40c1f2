//! `probegate history` has `crate::history` read the stored runs, and prints them in the chosen
//! format.

use std::path::PathBuf;

use super::print;
use super::status::Exit;
use crate::history::History;
use crate::outcome::{Fault, exit};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Csv,
    Json,
    /// One page, with a chart for each measurement
    Html,
}

/// Show verdicts and measurements over stored runs
///
/// It exits 0 however red they are. Its CSV has a row for each check and measurement, with the
/// columns started, run, marks, job, image, image_id, kind, name, status and value. Its HTML has
/// charts, and links to each run by the path that you gave.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probegate history nightlies/* --format html > history.html")]
pub struct Args {
    /// The run folders, in any order
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// How to print them
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Exit {
        let history = History::read(&self.runs)?;
        match self.format {
            Format::Text => print::text(&history.text())?,
            Format::Csv => print::with(|out| history.write_csv(out))?,
            Format::Json => print::json(&history)?,
            Format::Html => {
                let page = history.html().map_err(Fault::internal)?;
                print::with(|out| writeln!(out, "{page}"))?;
            }
        }
        Ok(exit::OK)
    }
}
