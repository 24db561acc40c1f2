//! Flags that several commands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::bail;

use crate::execute::{Options, Sharing};
use crate::machine::{Machine, Selector};
use crate::report::terminal::Style;
use crate::store::{Provenance, Selection, Shard};
use crate::suite::{SuiteFile, Time};
use crate::trace::{Region, Threads};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Choose {
    /// The suite file
    #[arg(default_value = "probegate.yaml")]
    pub suite: PathBuf,
    /// Only jobs whose TARGET/JOB matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Run a target on this image instead of its own; may be repeated
    #[arg(long, value_name = "TARGET=IMAGE")]
    image: Vec<String>,
    /// Only the Ith of N parts of the jobs, counting from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Judge each target's recordings; needs no GPU, Docker or network
    #[arg(long)]
    recorded: bool,
}

impl Choose {
    pub fn evidence(&self) -> Provenance {
        if self.recorded { Provenance::Recorded } else { Provenance::Live }
    }

    pub fn load(&self) -> anyhow::Result<(SuiteFile, Selection)> {
        let file = SuiteFile::load(&self.suite)?;
        let mut selection =
            Selection { only: self.only.clone(), shard: self.shard, ..Selection::default() };
        for given in &self.image {
            let sole = file.suite.targets.keys().next().filter(|_| file.suite.targets.len() == 1);
            match given.split_once('=').or(sole.map(|target| (&**target, &**given))) {
                Some((target, image)) if !image.is_empty() => {
                    selection.images.insert(target.into(), image.into())
                }
                _ => {
                    bail!("--image {given} does not name a target and an image; write TARGET=IMAGE")
                }
            };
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
pub struct Runner {
    #[command(flatten)]
    pub gpus: Gpus,
    /// How long to wait for GPUs that another run holds
    #[arg(long, value_name = "TIME", default_value = "30m")]
    gpu_wait: Time,
    /// Run a job again, up to N times, if the runner is at fault
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u32,
}

impl Runner {
    pub fn options(
        &self,
        out: PathBuf,
        evidence: Provenance,
        parallel: Option<NonZeroUsize>,
    ) -> Options {
        let sharing = Sharing {
            gpus: self.gpus.gpus.clone(),
            parallel: parallel.map(usize::from),
            gpu_wait: self.gpu_wait,
        };
        Options {
            out,
            evidence,
            machine: self.gpus.machine(),
            sharing,
            retries: self.retries,
            style: Style::default(),
        }
    }
}

#[derive(clap::Args)]
pub struct Scope {
    /// Scope by the roctx ranges with exactly this message
    #[arg(long, value_name = "MESSAGE", allow_hyphen_values = true)]
    pub region: Option<String>,
    /// Scope by the ranges whose whole message matches
    #[arg(long, value_name = "REGEX", conflicts_with = "region", value_parser = Region::matching)]
    pub region_regex: Option<Region>,
    /// Whose launches count as inside a range
    #[arg(long, value_enum, default_value_t)]
    pub threads: Threads,
    /// How many dispatches to list; 0 is all
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub top: usize,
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
    annotate: bool,
}

impl Annotate {
    pub fn style(&self) -> Style {
        Style { annotate: self.annotate, ..Style::default() }
    }
}
