use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::ensure;

use super::Exit;
use super::flags::{Annotate, Choose, Runner};
use crate::run::{self, Request, Stored};
use crate::suite::SETUP;

/// Build the images, run the probes and gates, judge them, and write the reports
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probegate run\n  probegate run --recorded\n  probegate run --only 'rocm-7.2/*' --gpus 0,1"
)]
pub struct Args {
    #[command(flatten)]
    choose: Choose,
    /// The run folder; an earlier run there is moved aside
    #[arg(long, value_name = "DIR", default_value = "probegate-out")]
    out: PathBuf,
    /// How many jobs run at once [default: as many as our GPUs allow]
    #[arg(long, value_name = "N")]
    parallel: Option<NonZeroUsize>,
    /// Only the jobs that were red in this run folder
    #[arg(long, value_name = "RUN")]
    rerun_failed: Option<PathBuf>,
    #[command(flatten)]
    runner: Runner,
    #[command(flatten)]
    annotate: Annotate,
}

impl Args {
    pub async fn run(self) -> Exit {
        let options = self.runner.options(self.out.clone(), self.choose.evidence(), self.parallel);
        self.annotate.finish(&run::run(self.request(), options).await?)
    }

    fn request(&self) -> anyhow::Result<Request> {
        let (file, mut selection) = self.choose.load()?;
        if let Some(folder) = &self.rerun_failed {
            let earlier = Stored::summary(folder)?;
            // A red `setup` made red the jobs that it blocked, and they bring it with them.
            let red = earlier.checks.iter().filter(|check| check.is_red() && check.repro.is_some());
            let red: BTreeSet<_> = red.map(|check| check.job().to_owned()).collect();
            for (target, job) in red.iter().filter_map(|id| id.split_once('/')) {
                let suite = &file.suite;
                let known =
                    job == SETUP || suite.probes.contains_key(job) || suite.gates.contains_key(job);
                let problem = format!(
                    "{target}/{job} was red in {}, and {} lacks it",
                    folder.display(),
                    file.path.display()
                );
                ensure!(
                    known && suite.targets.contains_key(target),
                    "{problem}; name the suite that it ran with"
                );
            }
            selection.jobs = Some(red);
            selection.images =
                earlier.selection.images.into_iter().chain(selection.images).collect();
        }
        Ok(Request::new(file, selection))
    }
}
