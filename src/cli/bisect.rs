//! `probegate bisect` reads the candidates, and has `crate::bisect` search them.

use std::path::PathBuf;

use anyhow::Context;

use super::flags::{Format, RunnerFlags, Set};
use super::print;
use super::status::Exit;
use crate::bisect::Bisect;
use crate::execute::Signals;
use crate::outcome::exit;
use crate::store::Provenance;
use crate::text;

/// Find the first image, or value of a variable, on which a check fails
///
/// It exits 0 if it names one candidate, and 4 if the list does not go from good to bad or several
/// candidates remain.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  probegate bisect nightly/gemm/speed --from images.txt\n  \
    probegate bisect nightly/gemm --var NIGHTLY 7.13.0a20260401 7.13.0a20260402 7.13.0a20260403")]
pub struct Args {
    /// One check, or a job, in which any red check counts
    #[arg(value_name = "TARGET/JOB[/CHECK]")]
    id: String,
    /// Images, oldest first: the first is good, and the last is bad
    #[arg(value_name = "CANDIDATE")]
    candidates: Vec<String>,
    /// Take the candidates from this file, one on each line
    #[arg(long, value_name = "FILE", conflicts_with = "candidates")]
    from: Option<PathBuf>,
    /// The candidates are values of this one of the suite's `vars`
    #[arg(long, value_name = "NAME")]
    var: Option<String>,
    /// The suite file
    #[arg(long, value_name = "FILE", default_value = "probegate.yaml")]
    suite: PathBuf,
    #[command(flatten)]
    set: Set,
    /// The folder for every trial; a search that was interrupted there goes on
    #[arg(long, value_name = "DIR", default_value = "probegate-out-bisect")]
    out: PathBuf,
    /// Remove each image that the search pulled, once it has no more need of it
    #[arg(long)]
    drop_images: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    runner: RunnerFlags,
    #[command(flatten)]
    runtime: super::flags::ChooseRuntime,
}

impl Args {
    fn candidates(&self) -> anyhow::Result<Vec<String>> {
        let Some(path) = &self.from else { return Ok(self.candidates.clone()) };
        let named = || format!("--from {}", path.display());
        let bytes = std::fs::read(path).with_context(named)?;
        let list = text::decode_strictly(&bytes).with_context(named)?;
        let lines = list.lines().map(|line| line.split(" #").next().unwrap_or(line).trim());
        Ok(lines
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(str::to_owned)
            .collect())
    }

    pub async fn run(self) -> Exit {
        let mut options = self.runner.options(self.out.clone(), Provenance::Live, None);
        options.style.to_stderr = true;
        let bisect = Bisect {
            candidates: self.candidates()?,
            suite: self.suite,
            id: self.id,
            var: self.var,
            set: self.set.set.into_iter().collect(),
            drop_images: self.drop_images,
            runtime: self.runtime.or_default(),
            options,
        };
        let signals = Signals::listen()?;
        let say = |news: String| print::aside(&format!("bisect: {}", text::line(&news)));
        let Some(conclusion) = bisect.run(&signals, say).await? else {
            say("stopped; the same command goes on from here".into());
            return Ok(signals.caught().map_or(exit::UNPROVED, |signal| signal.exit_code));
        };
        match self.format {
            Format::Text => print::text(&conclusion.text())?,
            Format::Json => print::json(&conclusion)?,
        }
        Ok(if conclusion.first_bad.is_some() && !conclusion.is_confounded {
            exit::OK
        } else {
            exit::UNPROVED
        })
    }
}
