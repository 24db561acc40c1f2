//! `probegate repro` shows what `execute::repro` finds about a stored job, and asks before granting
//! it any access. It then runs the job, opens a shell in it, or prints its commands.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{bail, ensure};

use super::flags::RunnerFlags;
use super::print;
use super::status::Exit;
use crate::backend::{Reader, Reproduction, commands};
use crate::execute::repro::{Changes, Repro};
use crate::execute::{self, Options, Signals};
use crate::id::JobId;
use crate::outcome::{Fault, exit};
use crate::store::Provenance;
use crate::store::{Stored, keep_apart};
use crate::text;

/// Run one job of a stored run again, as it ran, on this machine's GPUs
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probegate repro probegate-out rocm-7.2/matmul\n  probegate repro probegate-out rocm-7.2/matmul --shell"
)]
pub struct Args {
    /// The run folder, which is never changed
    run: PathBuf,
    /// The job
    #[arg(value_name = "TARGET/JOB")]
    job: JobId,
    /// Open an interactive shell where the job would run
    #[arg(long)]
    shell: bool,
    /// Print shell commands that run the job, and run nothing
    #[arg(long, conflicts_with = "shell")]
    print: bool,
    /// The checkout to copy in [default: .]
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
    /// Run on this image instead of the run's
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    #[command(flatten)]
    set: super::flags::Set,
    /// Grant what the run asks for beyond its GPUs, without asking
    #[arg(long)]
    yes: bool,
    /// The new run folder
    #[arg(long, value_name = "DIR", default_value = "probegate-out-repro")]
    out: PathBuf,
    #[command(flatten)]
    runner: RunnerFlags,
    #[command(flatten)]
    runtime: super::flags::ChooseRuntime,
}

impl Args {
    pub async fn run(self) -> Exit {
        ensure!(!self.shell || io::stdin().is_terminal(), "--shell needs a terminal; try --print");
        let stored = Stored::open(&self.run)?;
        let evidence =
            if self.shell || self.print { Provenance::Live } else { stored.run.evidence };
        let options = self.runner.options(self.out.clone(), evidence, None);
        let image = self.image.clone();
        let changes = Changes { image, set: self.set.set.clone(), runtime: self.runtime.runtime };
        let source = self.source.clone().unwrap_or(".".into());
        let mut repro = Repro::new(&stored, &self.job, &source, changes, &options).await?;
        if self.shell {
            repro.grants.push("your checkout and its ignored files, to read and to change".into());
        }
        for difference in &repro.differences {
            print::aside(&format!("differs: {}", text::line(difference)));
        }
        if repro.differences.is_empty() && evidence == Provenance::Live {
            print::aside("nothing that is on record differs from that run");
        }
        ensure!(
            !repro.lacks_source || self.source.is_some() || self.print || self.shell,
            "this folder does not hold that run's source, which a run folder leaves out; name the \
             checkout with --source DIR, or pass `--source .` if the job needs none of its files"
        );
        if !repro.grants.is_empty() {
            let grants: String =
                repro.grants.iter().map(|grant| format!("\n  - {}", text::line(grant))).collect();
            print::aside(&format!("Beyond its GPUs, this run folder asks for:{grants}"));
            self.ask()?;
        }
        if self.print {
            return transcript(&repro, &options);
        } else if self.shell {
            return repro.shell(&options, |news| print::aside(&text::line(&news))).await;
        }
        keep_apart(&self.run, &self.out)?;
        Ok(execute::run(Ok(repro.request), options, &Signals::listen()?).await?.exit_code)
    }

    fn ask(&self) -> anyhow::Result<()> {
        if self.yes || self.print {
            return Ok(());
        }
        ensure!(
            io::stdin().is_terminal(),
            "there is no terminal to ask at; if you trust this run folder, add --yes"
        );
        print::aside("Grant all of that? [y/N]");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(
            matches!(&*answer.trim().to_lowercase(), "y" | "yes"),
            "not granted, so nothing ran"
        );
        Ok(())
    }
}

fn transcript(repro: &Repro, options: &Options) -> Exit {
    if repro.job.work.needs().any(|need| need.count > repro.gpus.len()) {
        bail!(Fault::runner(
            "the commands name this machine's GPUs, and it has too few; run `probegate doctor`"
        ));
    }
    if let Some(baseline) = &repro.job.baseline {
        print::aside(&format!(
            "these commands run it once, and do not time it against {}",
            baseline.id
        ));
    }
    let reproduction = Reproduction {
        site: &repro.request.site(&options.machine),
        job: &repro.job,
        main: crate::plan::main_step(&repro.job, &repro.profiler_help),
        reader: Reader::Here { gpus: &repro.gpus, probegate: &std::env::current_exe()? },
    };
    let commands = commands::transcript(&*repro.request.backends.of(&repro.job), &reproduction);
    // Spelling such characters out would change the command, and printing them could hide some of it.
    ensure!(
        text::block(&commands) == commands,
        "the job's command contains control characters, so it cannot be shown; read its job.json"
    );
    print::with(|out| writeln!(out, "{commands}")).map(|()| exit::OK)
}
