//! Defines the flags that several commands share, and turns them into the suite, the selection and
//! the options that `execute` takes.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use crate::execute::{HealthCheck, Options, Sharing};
use crate::machine::{Machine, Selector};
use crate::report::terminal::Style;
use crate::store::{Provenance, Runtime, Selection, Shard, Split, Stored, Tags, Timings};
use crate::suite::{SuiteFile, Time, Values};
use crate::trace::{Region, Threads};

pub const DEFAULT_SUITE: &str = "probegate.yaml";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Set {
    /// Give one of the suite's `vars` this value; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub set: Vec<(String, String)>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE")
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = assignment(text)?;
    crate::suite::check_env_name(&name).map(|()| (name, value))
}

impl Set {
    /// `earlier` is what an earlier run's `--set` gave.
    pub fn load(
        &self,
        path: &Path,
        earlier: &BTreeMap<String, String>,
    ) -> anyhow::Result<SuiteFile> {
        let set = earlier.clone().into_iter().chain(self.set.clone()).collect();
        let file =
            SuiteFile::load(path, &Values { set, ..Values::default() }, crate::source::paths)?;
        file.check_set(self.set.iter().map(|(name, _)| name))?;
        crate::secrets::refuse_in_inputs(&file, &Selection::default())?;
        Ok(file)
    }
}

#[derive(clap::Args)]
pub struct ChooseTags {
    /// Only jobs that have this tag; may be repeated, and then any will do
    #[arg(long, value_name = "TAG")]
    tag: Vec<String>,
    /// Leave out the jobs that have this tag, whatever --tag says; may be repeated
    #[arg(long, value_name = "TAG")]
    skip_tag: Vec<String>,
}

impl ChooseTags {
    pub fn tags(&self) -> Tags {
        Tags {
            wanted: self.tag.iter().cloned().collect(),
            skipped: self.skip_tag.iter().cloned().collect(),
        }
    }
}

#[derive(clap::Args)]
pub struct ChooseRuntime {
    /// How to run the targets that have an image [default: docker]
    #[arg(long, value_enum, env = "PROBEGATE_RUNTIME")]
    pub runtime: Option<Runtime>,
}

impl ChooseRuntime {
    pub fn or_default(&self) -> Runtime {
        self.runtime.unwrap_or_default()
    }
}

#[derive(clap::Args)]
pub struct Choose {
    /// The suite file [default: probegate.yaml]
    suite: Option<PathBuf>,
    /// Add these words to the command of the one job that --only selects
    #[arg(last = true, value_name = "ARGS")]
    after_dashes: Vec<String>,
    #[command(flatten)]
    tags: ChooseTags,
    /// Only jobs whose TARGET/JOB matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Set a variable for the selected jobs, such as GTEST_FILTER; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Run a target on this image instead of its own; may be repeated
    #[arg(long, value_name = "TARGET=IMAGE")]
    image: Vec<String>,
    /// Only the Ith of N parts of the jobs, counting from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Balance the shards by the times in this run folder; every shard needs the same one
    #[arg(long, value_name = "RUN")]
    timings: Option<PathBuf>,
    #[command(flatten)]
    runtime: ChooseRuntime,
    /// Only this architecture's part of the jobs
    #[arg(long, value_name = "ARCH")]
    arch: Option<String>,
    #[command(flatten)]
    set: Set,
    /// Run `prepare` afresh, with empty caches that are removed when the run ends
    #[arg(long)]
    no_cache: bool,
    /// Judge each target's recordings; needs no GPU, Docker or network
    #[arg(long)]
    recorded: bool,
}

impl Choose {
    pub fn evidence(&self) -> Provenance {
        if self.recorded { Provenance::Recorded } else { Provenance::Live }
    }

    /// The flags that choose the same suite, images and variables again.
    pub fn again(&self, selection: &Selection) -> Vec<String> {
        let suite = self.suite.as_deref();
        // A path that starts with a dash would be taken for a flag.
        let dot =
            if suite.is_some_and(|it| it.to_string_lossy().starts_with('-')) { "./" } else { "" };
        let mut words: Vec<_> =
            suite.iter().map(|path| format!("{dot}{}", path.display())).collect();
        let assigned =
            [("--set", &selection.set), ("--image", &selection.images), ("--env", &selection.env)];
        for (flag, values) in assigned {
            words.extend(
                values.iter().flat_map(|(name, value)| [flag.into(), format!("{name}={value}")]),
            );
        }
        if !selection.runtime.is_default() {
            let runtime = clap::ValueEnum::to_possible_value(&selection.runtime);
            words.extend(runtime.iter().flat_map(|it| ["--runtime".into(), it.get_name().into()]));
        }
        if self.recorded {
            words.push("--recorded".into());
        }
        words
    }

    pub fn split(&self) -> anyhow::Result<Split> {
        let Some(folder) = &self.timings else { return Ok(Split::RunningJobs) };
        let timings = Stored::summary(folder).and_then(|run| Timings::of(&run));
        timings.map(Split::Timings).with_context(|| format!("--timings {}", folder.display()))
    }

    /// `earlier` is that of a run whose choices are to be used again, other than of which jobs run.
    pub fn load(&self, earlier: Selection) -> anyhow::Result<(SuiteFile, Selection)> {
        let suite = self.suite.as_deref().unwrap_or(Path::new(DEFAULT_SUITE));
        let mut arguments = self.after_dashes.clone();
        if arguments.is_empty() {
            arguments = earlier.arguments;
        }
        let file = self.set.load(suite, &earlier.set)?;
        let mut selection = Selection {
            tags: self.tags.tags(),
            arguments,
            env: earlier.env.into_iter().chain(self.env.clone()).collect(),
            only: self.only.clone(),
            shard: self.shard,
            runtime: self.runtime.runtime.unwrap_or(earlier.runtime.for_a_rerun()),
            only_arch: self.arch.as_deref().map(str::to_lowercase),
            no_cache: self.no_cache || earlier.no_cache,
            images: earlier.images,
            ..Selection::default()
        };
        let split = self.split()?;
        if self.shard.is_some() {
            selection.split = split;
        }
        let declared: BTreeSet<_> =
            file.targets.values().map(|target| &target.lineage.declared).collect();
        for given in &self.image {
            let target_and_image = match declared.first() {
                // A suite with one target needs no name before the image.
                Some(sole) if declared.len() == 1 && !given.contains('=') => {
                    Some((sole.as_str(), given.as_str()))
                }
                _ => given.split_once('='),
            };
            let Some((target, image)) = target_and_image.filter(|(_, image)| !image.is_empty())
            else {
                bail!("an --image does not name a target and an image; write TARGET=IMAGE");
            };
            selection.images.insert(target.into(), image.into());
        }
        Ok((file, selection))
    }
}

fn folder(text: &str) -> Result<PathBuf, String> {
    let path = std::path::Path::new(text).canonicalize().ok().filter(|path| path.is_dir());
    path.ok_or("there is no such folder".into())
}

#[derive(clap::Args)]
pub struct Gpus {
    /// Use only these GPUs: indexes, render nodes such as renderD128, or UUIDs
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub gpus: Option<Vec<Selector>>,
    /// Look for sys/class/kfd, sys/class/drm, dev/kfd, dev/dri and etc/podinfo under this folder
    #[arg(long, value_name = "DIR", value_parser = folder)]
    sysroot: Option<PathBuf>,
}

impl Gpus {
    pub fn machine(&self) -> Machine {
        Machine { sysroot: self.sysroot.clone() }
    }
}

#[derive(clap::Args)]
pub struct Leasing {
    #[command(flatten)]
    gpus: Gpus,
    /// How long to wait for GPUs that another run holds
    #[arg(long, value_name = "TIME", default_value = "30m")]
    gpu_wait: Time,
    /// A shell command that tests one GPU after a hang; exit 77, 126 or 127 means that it cannot
    /// tell [default: a small PyTorch kernel]
    #[arg(long, value_name = "COMMAND", env = "PROBEGATE_HEALTH_CHECK")]
    health_check: Option<String>,
    /// How long the health check may take
    #[arg(long, value_name = "TIME", env = "PROBEGATE_HEALTH_TIMEOUT", default_value_t = HealthCheck::default().timeout)]
    health_timeout: Time,
}

impl Leasing {
    /// The options of a command that writes no run folder.
    pub fn options(&self) -> Options {
        Options {
            out: PathBuf::new(),
            evidence: Provenance::Live,
            machine: self.gpus.machine(),
            sharing: Sharing {
                gpus: self.gpus.gpus.clone(),
                parallel: None,
                gpu_wait: self.gpu_wait,
                health_check: HealthCheck {
                    command: self.health_check.clone().filter(|it| !it.trim().is_empty()),
                    timeout: self.health_timeout,
                },
            },
            retries: 0,
            style: Style::default(),
        }
    }
}

#[derive(clap::Args)]
pub struct RunnerFlags {
    #[command(flatten)]
    leasing: Leasing,
    /// Print the jobs' output as it comes, each line behind its job's name
    #[arg(long)]
    follow: bool,
    /// Outside a terminal, how often to say what is still running
    #[arg(long, value_name = "TIME", default_value = "30s")]
    heartbeat: Time,
    /// Run a job again, up to N times, if the runner is at fault
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u32,
}

impl RunnerFlags {
    /// The flags that choose the same GPUs again.
    pub fn again(&self) -> Vec<String> {
        let Gpus { gpus, sysroot } = &self.leasing.gpus;
        let gpus = gpus
            .as_ref()
            .map(|gpus| gpus.iter().map(ToString::to_string).collect::<Vec<_>>().join(","));
        let flags =
            [("--gpus", gpus), ("--sysroot", sysroot.as_ref().map(|it| it.display().to_string()))];
        flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.into(), value?]))
            .flatten()
            .collect()
    }

    pub fn options(
        &self,
        out: PathBuf,
        evidence: Provenance,
        parallel: Option<NonZeroUsize>,
    ) -> Options {
        let mut options =
            Options { out, evidence, retries: self.retries, ..self.leasing.options() };
        options.sharing.parallel = parallel.map(usize::from);
        options.style.follow = self.follow;
        options.style.heartbeat = Some(self.heartbeat.0);
        options
    }
}

#[derive(clap::Args)]
pub struct Scope {
    /// Scope by the roctx ranges with exactly this message
    #[arg(long, value_name = "MESSAGE", allow_hyphen_values = true)]
    pub region: Option<String>,
    /// Scope by the ranges whose whole message matches
    #[arg(long, value_name = "REGEX", conflicts_with = "region", value_parser = Region::from_regex)]
    pub region_regex: Option<Region>,
    /// Whose launches count as inside a range
    #[arg(long, value_enum, default_value_t)]
    pub threads: Threads,
    /// How many dispatches to list; 0 is all
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub top: usize,
    /// List every kernel once, with its counts, time and registers, in place of the dispatches
    #[arg(long)]
    pub by_kernel: bool,
    /// How to print the kernel report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,
}

impl Scope {
    pub fn region(&self) -> Option<Region> {
        self.region_regex
            .clone()
            .or(self.region.as_deref().map(Region::named))
            .map(|region| region.threads(self.threads))
    }
}

#[derive(clap::Args)]
pub struct Annotate {
    /// Also print each failure as a GitHub Actions annotation
    #[arg(long)]
    pub annotate: bool,
}

impl Annotate {
    pub fn style(&self) -> Style {
        Style { annotate: self.annotate, ..Style::default() }
    }
}
