//! Defines a [`Job`]: one probe or gate on one target, with every default applied. `resolve` makes
//! jobs, `plan/` schedules them and `check/` judges them.

use std::path::PathBuf;
use std::sync::Arc;

use super::expect::{ArrayExpect, MetricLimits, OutputExpect};
use super::model::{Gate, Probe};
use super::names::Map;
use super::work::{Need, Work};
use super::{Count, MetricExpect, Release, Slowdown};
use crate::id::JobId;
use crate::trace::Region;

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    /// As the file has it, with no architecture and no values of a matrix.
    pub declared: JobId,
    /// Its own architecture or its target's, even if it uses no GPU.
    pub arch: Option<String>,
    /// The digest of the suite that it is from.
    pub suite_digest: Arc<str>,
    pub kind: Kind,
    pub work: Work,
    pub skip: Option<String>,
    pub since: Option<Release>,
    pub xfail: Map<String>,
    pub baseline: Option<Baseline>,
    pub tags: Vec<String>,
    /// The command line added to its command or its variables, so it may run only some of its tests.
    pub is_narrowed: bool,
}

/// What a job is compared with.
#[derive(Clone, Debug)]
pub struct Baseline {
    /// The same job on the baseline's target.
    pub id: JobId,
    /// That job, once a plan has found it. The error says why it cannot run.
    pub job: Result<Box<Job>, String>,
    pub max_slowdown: Option<Slowdown>,
    pub rounds: Option<Count>,
    pub metrics: Map<MetricLimits>,
    pub arrays: Map<ArrayExpect>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Setup(Setup),
    /// The path is the folder of the probe's recording, relative to the suite's folder.
    Probe(Box<Probe>, Option<PathBuf>),
    Gate(Box<Gate>),
}

/// What a target's selected jobs need of it.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub rocm: Option<String>,
    /// The ROCm version must be found, to check it or for a job's `since`.
    pub reads_version: bool,
    pub gpus: Vec<Need>,
    /// There is a probe among them.
    pub profiler: bool,
    /// There is a gate among them.
    pub gates: bool,
}

impl Job {
    pub fn probe(&self) -> Option<&Probe> {
        if let Kind::Probe(probe, _) = &self.kind { Some(probe) } else { None }
    }

    pub fn gate(&self) -> Option<&Gate> {
        if let Kind::Gate(gate) = &self.kind { Some(gate) } else { None }
    }

    pub fn metrics(&self) -> impl Iterator<Item = (&String, &MetricExpect)> {
        let of_probe = self.probe().map(|probe| &probe.expect.metrics);
        of_probe.or(self.gate().map(|gate| &gate.expect.metrics)).into_iter().flatten()
    }

    pub fn output(&self) -> Option<&OutputExpect> {
        match &self.kind {
            Kind::Probe(probe, _) => probe.expect.output.as_ref(),
            Kind::Gate(gate) => gate.expect.output.as_ref(),
            Kind::Setup(_) => None,
        }
    }

    /// Whether the suite lets some of its tests fail.
    pub fn excuses_tests(&self) -> bool {
        let names_tests = |name: &String| name.split('.').next() == Some("junit");
        self.gate().is_some_and(|gate| !gate.flaky.is_empty()) || self.xfail.keys().any(names_tests)
    }

    pub fn is_of_a_matrix(&self) -> bool {
        self.id.name() != self.declared.name()
    }

    pub fn bounds_lds(&self) -> bool {
        self.probe().is_some_and(|probe| probe.expect.kernels.values().any(|it| it.lds.is_some()))
    }

    /// Whether it and its baseline take turns on the same GPUs. No time counts under an emulator.
    pub fn takes_rounds(&self) -> bool {
        let has_limit = |it: &Baseline| it.max_slowdown.is_some() || !it.metrics.is_empty();
        self.baseline.as_ref().is_some_and(has_limit) && !self.work.emulated
    }

    pub fn compares_arrays(&self) -> bool {
        self.baseline.as_ref().is_some_and(|baseline| !baseline.arrays.is_empty())
    }

    /// The job that this one is compared with, if there is one that can run.
    pub fn baseline_job(&self) -> Option<&Self> {
        self.baseline.as_ref()?.job.as_deref().ok()
    }

    pub fn setup(&self) -> Option<&Setup> {
        if let Kind::Setup(setup) = &self.kind { Some(setup) } else { None }
    }
}

impl Probe {
    pub fn has_region(&self) -> bool {
        self.region.is_some() || self.region_regex.is_some()
    }

    pub fn scope(&self) -> Result<Option<Region>, String> {
        let region = if let Some(pattern) = &self.region_regex {
            Region::from_regex(pattern.0.as_str()).map_err(|error| error.to_string())?
        } else if let Some(message) = &self.region {
            Region::named(message)
        } else {
            return Ok(None);
        };
        Ok(Some(region.threads(self.threads)))
    }
}
