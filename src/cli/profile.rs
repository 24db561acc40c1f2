//! `probegate profile` makes a suite of one probe from its flags, has `execute` run it, and prints
//! the trace as `probegate trace` would.

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, bail};
use serde_json::json;

use super::flags::{RunnerFlags, Scope};
use super::status::Exit;
use super::{print, trace};
use crate::backend::SuiteIdentity;
use crate::execute::{self, Options, Request, Signals};
use crate::machine;
use crate::store::{FileKind, Provenance, Selection, Stored};
use crate::suggest::suggest;
use crate::suite::{Counters, Iterations, Passes, Pattern, SuiteFile, Target, Time};
use crate::text;

const JOB: &str = "profile";

/// Run one command on one target under the profiler, and print its kernel report
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probegate profile --target rocm-7.2 --region probe_region -- python3 probes/matmul.py\n  \
    probegate profile --image my/rocm --pmc SQ_WAVES --kernel gemm --kernel-iteration-range 2-4 -- ./app"
)]
#[command(group = clap::ArgGroup::new("place").args(["target", "image"]))]
pub struct Args {
    /// A target of the suite; needed only if it has several
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// An image, in place of a suite; the current folder is copied in
    #[arg(long)]
    image: Option<String>,
    /// The suite that has the target
    #[arg(long, value_name = "FILE", default_value = "probegate.yaml", conflicts_with = "image")]
    suite: PathBuf,
    /// Collect these counters
    #[arg(long, value_name = "NAMES", num_args = 1.., value_delimiter = ',')]
    pmc: Vec<String>,
    /// Count only kernels whose name matches
    #[arg(long, value_name = "REGEX", requires = "pmc")]
    kernel: Option<Pattern>,
    /// Count only this launch of each kernel, from 1
    #[arg(long, value_name = "N", requires = "pmc")]
    kernel_iteration: Option<NonZeroU32>,
    /// Count only these launches of each kernel, such as 2-4 or 1,3,5-7
    #[arg(long, value_name = "RANGE", requires = "pmc", conflicts_with = "kernel_iteration")]
    kernel_iteration_range: Option<Iterations>,
    /// Every dispatch is expected inside the region
    #[arg(long)]
    all_inside: bool,
    /// Print an `expect:` block that passes on the trace, in place of the kernel report
    #[arg(long, conflicts_with_all = ["format", "by_kernel"])]
    suggest: bool,
    /// The command does not use HIP
    #[arg(long)]
    no_hip_trace: bool,
    /// How long the command may take
    #[arg(long, value_name = "TIME", default_value = "1h")]
    timeout: Time,
    /// The run folder; an earlier run there is moved aside
    #[arg(long, value_name = "DIR", default_value = "probegate-out")]
    out: PathBuf,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    set: super::flags::Set,
    #[command(flatten)]
    runner: RunnerFlags,
    #[command(flatten)]
    runtime: super::flags::ChooseRuntime,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<String>,
}

impl Args {
    pub async fn run(self) -> Exit {
        let mut options = self.runner.options(self.out.clone(), Provenance::Live, None);
        options.style.to_stderr = true;
        let signals = Signals::listen()?;
        let run = execute::run(self.request(&options), options, &signals).await?;
        let job = run.jobs.iter().find(|entry| entry.id.name() == JOB);
        if let Some(entry) = job
            && self.suggest
        {
            return match suggest(&Stored::open(&self.out)?, &entry.id) {
                Ok(block) => print::text(&block).map(|()| run.exit_code),
                Err(error) if run.exit_code == 0 => Err(error),
                Err(_) => Ok(run.exit_code),
            };
        }
        let trace = job.map(|entry| self.out.join(&entry.folder).join(FileKind::Trace.file_name()));
        match trace.map(|path| trace::show(&path, &self.scope)) {
            // The run has already said why its trace cannot be read.
            Some(shown) if run.exit_code == 0 => shown,
            _ => Ok(run.exit_code),
        }
    }

    /// A suite of one probe. The run folder keeps it, so `replay` and `repro` work as on any run.
    fn request(&self, options: &Options) -> anyhow::Result<Request> {
        let file = match self.image {
            Some(_) => None,
            None => Some(self.set.load(&self.suite, &Default::default())?),
        };
        let (name, target) = match &file {
            Some(file) => self.target(file)?,
            None => ("image".into(), Target { image: self.image.clone(), ..Target::default() }),
        };
        let found = || {
            let ours = machine::assign(&options.machine, options.sharing.gpus.as_deref()).ok()?;
            Some(ours.gpus.first()?.arch.clone())
        };
        // With no GPU at all, any architecture gives the right error.
        let arch = target.arch().map(str::to_owned).or_else(found).unwrap_or("gfx942".into());
        let count = file.as_ref().and_then(|file| file.suite().gpu.count).unwrap_or(1);
        let iterations = self
            .kernel_iteration
            .map(|launch| Iterations::only(launch.get()))
            .or(self.kernel_iteration_range.clone());
        let counters = Counters {
            pmc: Passes::One(self.pmc.clone()),
            kernels: self.kernel.clone(),
            iterations,
        };
        let mut probe = json!({
            "run": self.command,
            "timeout": self.timeout,
            "region": self.scope.region,
            "region_regex": self.scope.region_regex.as_ref().map(|region| region.name()),
            "threads": self.scope.threads,
            "all_inside": self.all_inside,
            "hip_trace": !self.no_hip_trace,
            "counters": if self.pmc.is_empty() { None } else { Some(counters) },
        });
        if let Some(keys) = probe.as_object_mut() {
            keys.retain(|_, value| !value.is_null());
        }
        let suite = json!({
            "version": 1,
            "name": JOB,
            "source": file.as_ref().map_or(".".into(), |file| file.suite().source.clone()),
            "include": file.as_ref().map_or(Vec::new(), |file| file.suite().include.clone()),
            "with_git": file.as_ref().is_some_and(|file| file.suite().with_git),
            "gpu": { "arch": arch, "count": count },
            "targets": { name: target },
            "probes": { JOB: probe },
        });
        let mut made = SuiteFile::parse(
            "the flags, as a suite".as_ref(),
            serde_yaml::to_string(&suite)?,
            &Default::default(),
            crate::suite::NO_SOURCE,
        )?;
        made.folder = file.as_ref().map_or(".".into(), |file| file.folder.clone());
        let identity = SuiteIdentity::of(file.as_ref().unwrap_or(&made));
        let selection = Selection { runtime: self.runtime.or_default(), ..Selection::default() };
        Ok(Request { identity, is_ad_hoc: true, ..Request::new(made, selection) })
    }

    fn target(&self, file: &SuiteFile) -> anyhow::Result<(String, Target)> {
        let targets = &file.targets;
        let name = match (&self.target, targets.first()) {
            (Some(name), _) => name,
            (None, Some((name, _))) if targets.len() == 1 => name,
            _ => bail!(
                "choose one of {} with --target, or name an --image",
                text::list(targets.keys())
            ),
        };
        let hint = || {
            format!(
                "there is no target `{name}`; {}",
                text::suggest(name, targets.keys().map(String::as_str))
            )
        };
        Ok((name.clone(), targets.get(name).with_context(hint)?.clone()))
    }
}
