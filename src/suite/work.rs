//! Describes what a job runs: its image, command, variables, GPUs and files. `resolve` fills this
//! in, and `plan/` turns it into steps. What is expected of the job is in `expect`.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::model::{Build, Container};
use super::names::Map;
use super::profiling::{Attach, Counters, ThreadTrace, TraceFormat};
use super::{CachePlace, EnvValue, Glob, Iterations, Pattern, Time, WorkPath};

/// The GPUs that a job asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Need {
    pub arch: String,
    pub count: usize,
}

impl std::fmt::Display for Need {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&crate::text::count(self.count, &format!("{} GPU", self.arch)))
    }
}

/// Where a target's software comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Build(Build),
    Image(String),
    #[default]
    Host,
}

impl Origin {
    pub fn has_image(&self) -> bool {
        *self != Self::Host
    }

    /// The image's name, unless it is built.
    pub fn image(&self) -> Option<&str> {
        if let Self::Image(name) = self { Some(name) } else { None }
    }
}

/// An `image` that starts with this names a file that `docker save` wrote.
pub const DOCKER_ARCHIVE: &str = "docker-archive:";

pub fn is_sif(image: &str) -> bool {
    image.ends_with(".sif")
}

/// Whether `image` names a file, and not something that a registry has.
pub fn is_image_file(image: &str) -> bool {
    is_sif(image) || image.starts_with(DOCKER_ARCHIVE)
}

#[derive(Clone, Debug)]
pub struct Work {
    pub origin: Origin,
    pub container: Container,
    pub caches: Map<CachePlace>,
    pub prepare: Option<Preparation>,
    pub env: Map<EnvValue>,
    /// The target's part of `env`, which is all that a health check gets.
    pub target_env: Map<EnvValue>,
    pub gpu: Option<Need>,
    /// With too few GPUs the job is skipped.
    pub gpu_is_optional: bool,
    pub emulated: bool,
    /// How many GPUs an emulated target's emulator provides.
    pub emulated_gpus: Option<usize>,
    pub wrap: Vec<String>,
    pub run: Vec<String>,
    pub workdir: Option<WorkPath>,
    pub timeout: Time,
    pub profile: Option<Profile>,
    pub report: Option<Vec<String>>,
    pub canaries: IndexMap<WorkPath, String>,
    /// Files that the job must write.
    pub outputs: Vec<WorkPath>,
    /// Where else each of those may be, if its path is a glob or the job has a `workdir`, and the
    /// files that `code` reads.
    pub output_globs: Vec<Glob>,
    /// Files that are kept if they are there. Like `outputs`, they start at the top of the source.
    pub artifacts: Vec<Glob>,
}

/// A target's `prepare`, with its defaults applied.
#[derive(Clone, Debug)]
pub struct Preparation {
    pub run: Vec<String>,
    pub inputs: Option<Vec<Glob>>,
    pub env: Map<EnvValue>,
    pub timeout: Time,
    pub gpu: Option<Need>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub hip_trace: bool,
    pub counters: Option<Counters>,
    pub thread_trace: Option<ThreadTrace>,
    pub attach: Option<Attach>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<TraceFormat>,
}

impl Profile {
    /// The kernels and the launches of each that counters or a thread trace are limited to.
    pub fn filter(&self) -> (Option<&Pattern>, Option<Iterations>) {
        match (&self.counters, &self.thread_trace) {
            (_, Some(trace)) => (trace.kernels.as_ref(), Some(trace.launches())),
            (Some(counters), None) => (counters.kernels.as_ref(), counters.iterations.clone()),
            (None, None) => (None, None),
        }
    }
}

impl Work {
    /// A path that the job's command would give as `path`, from the top of the source.
    pub fn in_workdir(&self, path: &WorkPath) -> WorkPath {
        self.workdir.as_ref().map_or(path.clone(), |folder| WorkPath(format!("{folder}/{path}")))
    }

    /// A job's glob is tried from its `workdir`, and then from the top of the source.
    fn readings(&self, glob: &Glob) -> Vec<Glob> {
        match self.workdir.as_ref().and_then(|folder| glob.within(folder)) {
            Some(in_workdir) => vec![in_workdir, glob.clone()],
            None => vec![glob.clone()],
        }
    }

    /// Where else an expected file may be, if it is not at its path in the `workdir`.
    pub fn other_places(&self, path: &WorkPath) -> Vec<Glob> {
        let mut places = Vec::new();
        if self.workdir.is_some()
            && let Some(from_top) = Glob::literal(path)
        {
            places.push(from_top);
        }
        if Glob::is_pattern(&path.0)
            && let Ok(glob) = path.0.parse()
        {
            places.extend(self.readings(&glob));
        }
        places
    }

    /// The globs for the files that `glob` matches, and for those in the folders that it matches.
    pub fn globs_beneath(&self, glob: &Glob) -> Vec<Glob> {
        let mut globs = self.readings(glob);
        let beneath: Vec<Glob> =
            globs.iter().filter_map(|it| format!("{it}/**").parse().ok()).collect();
        globs.extend(beneath);
        globs
    }

    pub(super) fn keep(&mut self, artifacts: &[Glob]) {
        self.artifacts = artifacts.iter().flat_map(|glob| self.readings(glob)).collect();
    }

    pub(super) fn expect_arrays(&mut self, baseline: Option<&super::expect::BaselineExpect>) {
        for array in baseline.iter().flat_map(|baseline| baseline.arrays.values()) {
            self.expect(&array.path);
        }
    }

    pub(super) fn expect(&mut self, path: &WorkPath) {
        if self.outputs.contains(&self.in_workdir(path)) {
            return;
        }
        self.outputs.push(self.in_workdir(path));
        self.output_globs.extend(self.other_places(path));
    }

    /// The paths of the workspace that a mount or a cache lies over.
    pub fn mounted_in_workspace(&self) -> Vec<PathBuf> {
        let caches = self.caches.values().filter_map(|place| match place {
            CachePlace::Workspace(path) => Some(PathBuf::from(&path.0)),
            _ => None,
        });
        self.container.mounted_in_workspace().into_iter().chain(caches).collect()
    }

    /// The real GPUs that the job's command gets.
    pub fn device(&self) -> Option<&Need> {
        self.gpu.as_ref().filter(|_| !self.emulated)
    }

    /// The GPUs without which the runner is at fault.
    pub fn needs(&self) -> impl Iterator<Item = Need> {
        let least = |need: &Need| Need {
            count: if self.gpu_is_optional { 1 } else { need.count },
            ..need.clone()
        };
        let of_prepare = self.prepare.as_ref().and_then(|prepare| prepare.gpu.clone());
        let of_command = self.device().map(least);
        [of_prepare, of_command].into_iter().flatten()
    }

    /// The variables that come from the runner: the job's name for each, and the runner's.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        let of_prepare = self.prepare.iter().flat_map(|prepare| &prepare.env);
        let of_prepare = of_prepare.filter(|(name, value)| self.env.get(*name) != Some(value));
        self.env.iter().chain(of_prepare).filter_map(|(name, value)| match value {
            EnvValue::Secret(secret) => Some((name.as_str(), secret.from_env.as_str())),
            _ => None,
        })
    }
}
