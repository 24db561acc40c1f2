//! `probegate run` builds a [`Request`] from its flags, and has `execute` run it.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::bail;

use super::flags::{Annotate, Choose, RunnerFlags};
use super::status::Exit;
use crate::execute::{self, Request, Signals};
use crate::report::RunCommand;
use crate::store::Stored;

const DEFAULT_OUT: &str = "probegate-out";

/// Build the images, run the probes and gates, judge them, and write the reports
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probegate run\n  probegate run --recorded\n  probegate run --only 'rocm-7.2/*' --gpus 0,1\n  probegate run --only rocm/tests -- -k test_gemm"
)]
pub struct Args {
    #[command(flatten)]
    choose: Choose,
    /// The run folder; an earlier run there is moved aside
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
    /// How many jobs run at once [default: as many as the GPUs allow; jobs that need no GPU have a
    /// separate limit, which is the number of GPUs or 1]
    #[arg(long, value_name = "N")]
    parallel: Option<NonZeroUsize>,
    /// Pull each image, and each build's base images, even if one of that name is here
    #[arg(long)]
    pull: bool,
    /// Only the jobs that were red in this run folder, with its images, variables and added words
    #[arg(long, value_name = "RUN")]
    rerun_failed: Option<PathBuf>,
    #[command(flatten)]
    runner: RunnerFlags,
    #[command(flatten)]
    annotate: Annotate,
}

impl Args {
    pub async fn run(self) -> Exit {
        let mut options =
            self.runner.options(self.out.clone(), self.choose.evidence(), self.parallel);
        options.style.annotate = self.annotate.annotate;
        let signals = Signals::listen()?;
        Ok(execute::run(self.request(), options, &signals).await?.exit_code)
    }

    fn request(&self) -> anyhow::Result<Request> {
        let earlier = self.rerun_failed.as_deref().map(Stored::summary).transpose()?;
        let (file, mut selection) = self
            .choose
            .load(earlier.as_ref().map(|run| run.selection.clone()).unwrap_or_default())?;
        if let Some(folder) = &self.rerun_failed
            && let Some(earlier) = earlier
        {
            // A red `setup` made red the jobs that it blocked, and they bring it with them.
            let red = earlier.checks.iter().filter(|check| check.is_red() && check.repro.is_some());
            let red: BTreeSet<_> = red.map(|check| check.job().to_owned()).collect();
            let known: BTreeSet<_> = file.every_job().into_iter().map(|job| job.id).collect();
            if let Some(lost) = red.iter().find(|id| !id.is_setup() && !known.contains(id)) {
                bail!(
                    "{lost} was red in {}, and {} lacks it; name the suite that it ran with",
                    folder.display(),
                    file.path.display()
                );
            }
            selection.jobs = Some(red);
        }
        let request = Request::new(file, selection);
        let mut flags = [self.choose.again(&request.selection), self.runner.again()].concat();
        if self.out != *DEFAULT_OUT {
            flags.push(format!("--out={}", self.out.display()));
        }
        let command = RunCommand { flags, arguments: request.selection.arguments.clone() };
        Ok(Request { pull: self.pull, command: Some(command), ..request })
    }
}
