//! A probe or a gate on one target, with defaults and exceptions applied.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::model::{
    Attach, Build, Container, Counters, Gate, GpuRequest, Map, Probe, Suite, Target, ThreadTrace,
};
use super::shapes::EnvValue;
use super::values::{Iterations, Pattern, Time, WorkPath};
use crate::id::{JobId, SETUP};
use crate::trace::Region;

const DEFAULT_TIMEOUT: Time = Time(Duration::from_secs(600));

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    /// Of the suite that it is from.
    pub suite_digest: Arc<str>,
    pub kind: Kind,
    pub work: Work,
    pub skip: Option<String>,
    pub xfail: Map<String>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Setup(Setup),
    /// With its recording's folder, from the suite's.
    Probe(Box<Probe>, Option<PathBuf>),
    Gate(Box<Gate>),
}

/// What a target's selected jobs need of it.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub rocm: Option<String>,
    pub gpus: Vec<Need>,
    /// There is a probe among them.
    pub profiler: bool,
    pub gates: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Need {
    pub arch: String,
    pub count: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Build(Build),
    Image(String),
    #[default]
    Host,
}

/// What is run, as opposed to what is expected of it.
#[derive(Clone, Debug)]
pub struct Work {
    pub origin: Origin,
    pub container: Container,
    pub env: Map<EnvValue>,
    pub gpu: Option<Need>,
    pub run: Vec<String>,
    pub timeout: Time,
    pub profile: Option<Profile>,
    pub report: Option<Vec<String>>,
    pub canaries: IndexMap<WorkPath, String>,
    /// Files that the job must write.
    pub outputs: Vec<WorkPath>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub hip_trace: bool,
    pub counters: Option<Counters>,
    pub thread_trace: Option<ThreadTrace>,
    pub attach: Option<Attach>,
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
    /// The variables that come from the runner: the job's name for each, and the runner's.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        self.env.iter().filter_map(|(name, value)| match value {
            EnvValue::Secret(secret) => Some((name.as_str(), secret.from_env.as_str())),
            _ => None,
        })
    }
}

impl Job {
    pub fn probe(&self) -> Option<&Probe> {
        if let Kind::Probe(probe, _) = &self.kind { Some(probe) } else { None }
    }

    pub fn gate(&self) -> Option<&Gate> {
        if let Kind::Gate(gate) = &self.kind { Some(gate) } else { None }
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
        let matching =
            self.region_regex.as_ref().map(|p| Region::matching(p.0.as_str())).transpose()?;
        Ok(matching.or(self.region.as_deref().map(Region::named)).map(|r| r.threads(self.threads)))
    }
}

fn replace<T>(own: &mut Option<T>, other: Option<T>) {
    *own = other.or(own.take());
}

impl Suite {
    /// The key by which `other` gives its jobs other files.
    pub fn source_difference(&self, other: &Self) -> Option<&'static str> {
        let plain = |path: &PathBuf| PathBuf::from(".").join(path);
        let differences = [
            (plain(&self.source) != plain(&other.source), "source"),
            (self.with_git != other.with_git, "with_git"),
        ];
        differences.into_iter().find_map(|(differs, key)| differs.then_some(key))
    }

    pub(super) fn need(&self, own: Option<&GpuRequest>) -> Option<Need> {
        let gpu = own.unwrap_or(&self.gpu);
        let arch = gpu.arch.as_ref().or(self.gpu.arch.as_ref())?.to_lowercase();
        Some(Need { arch, count: gpu.count.unwrap_or(1) }).filter(|need| need.count > 0)
    }

    pub(super) fn jobs(&self, on: &str, target: &Target, digest: &Arc<str>) -> Vec<Job> {
        let id = |name| JobId::new(on, name);
        let probes =
            self.probes.iter().map(|(name, own)| self.probe(id(name), target, own, digest));
        let gates = self.gates.iter().map(|(name, own)| self.gate(id(name), target, own, digest));
        probes.chain(gates).collect()
    }

    fn probe(&self, id: JobId, target: &Target, probe: &Probe, digest: &Arc<str>) -> Job {
        let (on, name) = (id.target(), id.name());
        let mut probe = Box::new(probe.clone());
        let exception = std::mem::take(&mut probe.per_target).swap_remove(on).unwrap_or_default();
        replace(&mut probe.expect.dispatches, exception.expect.dispatches);
        replace(&mut probe.expect.ranges, exception.expect.ranges);
        replace(&mut probe.expect.processes, exception.expect.processes);
        probe.expect.kernels.extend(exception.expect.kernels);
        probe.expect.counters.extend(exception.expect.counters);

        let mut work = target.work(&probe.run, probe.timeout, &probe.env);
        work.gpu = self.need(probe.gpu.as_ref());
        work.report = probe.report.as_ref().map(|report| report.run.clone());
        work.profile = Some(Profile {
            hip_trace: probe.hip_trace,
            counters: probe.counters.clone(),
            thread_trace: probe.thread_trace.clone(),
            attach: probe.attach,
        });
        if probe.attach.is_some() && !target.host {
            work.container.cap_add.push("SYS_PTRACE".into());
        }
        Job {
            id: id.clone(),
            suite_digest: digest.clone(),
            skip: exception.skip.or(probe.skip.clone()),
            xfail: probe.xfail.clone().into_iter().chain(exception.xfail).collect(),
            kind: Kind::Probe(probe, target.recorded.as_ref().map(|folder| folder.join(name))),
            work,
        }
    }

    fn gate(&self, id: JobId, target: &Target, gate: &Gate, digest: &Arc<str>) -> Job {
        let on = id.target();
        let mut gate = Box::new(gate.clone());
        let exception = std::mem::take(&mut gate.per_target).swap_remove(on).unwrap_or_default();
        replace(&mut gate.expect.junit, exception.expect.junit);
        replace(&mut gate.expect.header, exception.expect.header);
        replace(&mut gate.expect.output, exception.expect.output);
        replace(&mut gate.expect.flags, exception.expect.flags);
        replace(&mut gate.expect.files, exception.expect.files);

        let mut work = target.work(&gate.run, gate.timeout, &gate.env);
        work.gpu = gate.gpu.as_ref().and_then(|gpu| self.need(Some(gpu)));
        work.canaries = gate.canaries.clone();
        work.outputs = gate.expect.files.clone().unwrap_or_default();
        work.outputs.extend(gate.expect.junit.as_ref().map(|junit| junit.path.clone()));
        Job {
            id,
            suite_digest: digest.clone(),
            skip: exception.skip.or(gate.skip.clone()),
            xfail: gate.xfail.clone().into_iter().chain(exception.xfail).collect(),
            kind: Kind::Gate(gate),
            work,
        }
    }
}

impl Target {
    fn work(&self, run: &[String], timeout: Option<Time>, env: &Map<EnvValue>) -> Work {
        let built = self.build.clone().map(Origin::Build);
        Work {
            origin: self.image.clone().map(Origin::Image).or(built).unwrap_or(Origin::Host),
            container: self.container.clone(),
            env: self.env.clone().into_iter().chain(env.clone()).collect(),
            gpu: None,
            run: run.to_vec(),
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
            profile: None,
            report: None,
            canaries: IndexMap::new(),
            outputs: Vec::new(),
        }
    }

    /// The job that readies this target for `jobs`, if there are any.
    pub fn setup(&self, jobs: &[&Job]) -> Option<Job> {
        let first = jobs.first()?;
        let mut setup = Setup { rocm: self.rocm.clone(), ..Setup::default() };
        for need in jobs.iter().filter_map(|job| job.work.gpu.as_ref()) {
            if !setup.gpus.contains(need) {
                setup.gpus.push(need.clone());
            }
        }
        let mut work = self.work(&[], Some(Time(Duration::from_secs(180))), &Map::new());
        let probe = jobs.iter().find(|job| job.probe().is_some());
        setup.profiler = probe.is_some();
        setup.gates = jobs.iter().any(|job| job.gate().is_some());
        work.gpu = probe.and_then(|job| job.work.gpu.clone()).map(|need| Need { count: 1, ..need });
        work.env.retain(|_, value| !matches!(value, EnvValue::Secret(_)));
        let (id, suite_digest) = (JobId::new(first.id.target(), SETUP), first.suite_digest.clone());
        Some(Job {
            id,
            suite_digest,
            kind: Kind::Setup(setup),
            work,
            skip: None,
            xfail: Map::new(),
        })
    }
}
