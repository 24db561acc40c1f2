//! Pairs a probe or a gate of `model` with one target, and applies the defaults and `per_target`.
//! The result is a [`Job`].

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use super::expand::Variant;
use super::expect::BaselineExpect;
use super::job::{Baseline, Job, Kind, Setup};
use super::model::{Common, Exception, Gate, GpuRequest, Lineage, Probe, Suite, Target};
use super::names::Map;
use super::work::{Need, Origin, Preparation, Profile, Work};
use super::{EnvValue, Release, Time};
use crate::id::{JobId, SETUP};

const PREPARE_TIMEOUT: Time = Time(Duration::from_secs(3600));
/// A shell is never stopped. This only tells `clean` on other machines how long it may be in use.
const SHELL_TIMEOUT: Time = Time(Duration::from_secs(7 * 24 * 3600));
const DEFAULT_TIMEOUT: Time = Time(Duration::from_secs(600));

/// An exception replaces a value only if it sets one.
fn replace<T>(own: &mut Option<T>, exception: Option<T>) {
    if exception.is_some() {
        *own = exception;
    }
}

impl Suite {
    /// The key by which `other` gives its jobs other files.
    pub fn source_difference(&self, other: &Self) -> Option<&'static str> {
        let plain = |path: &PathBuf| PathBuf::from(".").join(path);
        if plain(&self.source) != plain(&other.source) {
            Some("source")
        } else if self.with_git != other.with_git {
            Some("with_git")
        } else if self.include != other.include {
            Some("include")
        } else {
            None
        }
    }

    /// The target called `name`, with what it takes from the suite filled in.
    pub(super) fn complete_target(&self, name: &str, lineage: Lineage) -> Target {
        let target = self.targets[name].clone();
        let mut gpu = target.gpu.unwrap_or(self.gpu.clone());
        gpu.arch = gpu.arch.or(self.gpu.arch.clone()).map(|arch| arch.to_lowercase());
        let trace_format = target.trace_format.or(self.trace_format);
        Target {
            env: layered(&self.env, &target.env),
            gpu: Some(gpu),
            trace_format,
            lineage,
            ..target
        }
    }
}

fn layered(under: &Map<EnvValue>, over: &Map<EnvValue>) -> Map<EnvValue> {
    under.clone().into_iter().chain(over.clone()).collect()
}

impl Variant {
    /// `None` on the baseline's own target.
    fn baseline(
        &self,
        name: &str,
        asked: Option<&BaselineExpect>,
        on: &str,
        target: &Target,
    ) -> Option<Baseline> {
        let asked = asked?;
        // If the baseline's target exists for several architectures, take the one that is ours.
        let for_our_arch = target.arch().and_then(|arch| {
            let wanted = format!("{}+{arch}", asked.target);
            self.suite.targets.keys().find(|whole| whole.eq_ignore_ascii_case(&wanted))
        });
        let other = for_our_arch.unwrap_or(&asked.target);
        if other == on {
            return None;
        }
        Some(Baseline {
            id: JobId::new(other, name),
            job: Err("is not planned".into()),
            max_slowdown: asked.max_slowdown,
            rounds: asked.rounds,
            metrics: asked.metrics.clone(),
            arrays: asked.arrays.clone(),
        })
    }

    pub(super) fn jobs(&self, on: &str, target: &Target, digest: &Arc<str>) -> Vec<Job> {
        let job = |name: &str, common: &Common, kind, work| {
            let declared = self.declared.get(name).map_or(name, String::as_str);
            Job {
                id: JobId::new(on, name),
                declared: JobId::new(&target.lineage.declared, declared),
                arch: target.arch_of(common.gpu.as_ref()),
                suite_digest: digest.clone(),
                kind,
                work,
                skip: common.skip.clone().or(target.too_old_for(common.since.as_ref())),
                since: common.since.clone(),
                xfail: common.xfail.clone(),
                baseline: self.baseline(name, common.baseline.as_ref(), on, target),
                tags: common.tags.clone(),
                is_narrowed: false,
            }
        };
        let is_here = |common: &Common| target.is_among(on, common.targets.as_deref());
        let mut jobs = Vec::new();
        for (name, probe) in self.suite.probes.iter().filter(|(_, it)| is_here(&it.common)) {
            let probe = probe.on(on, target);
            let recording = target.recorded.as_ref().map(|folder| folder.join(name));
            let (common, work) = (probe.common.clone(), probe.work(target));
            jobs.push(job(name, &common, Kind::Probe(probe.into(), recording), work));
        }
        for (name, gate) in self.suite.gates.iter().filter(|(_, it)| is_here(&it.common)) {
            let mut gate = gate.on(on, target);
            if self.baseline(name, gate.common.baseline.as_ref(), on, target).is_none() {
                gate.expect_its_arrays();
            }
            let (common, work) = (gate.common.clone(), gate.work(target));
            jobs.push(job(name, &common, Kind::Gate(gate.into()), work));
        }
        jobs.retain(|job| target.takes(job.arch.as_deref()));
        jobs
    }
}

impl Common {
    /// Applies the exceptions for the target called `name`, and returns what they expect. One that
    /// names its architecture is last.
    fn except<E>(&mut self, all: &mut Map<Exception<E>>, name: &str, target: &Target) -> Vec<E> {
        let mut all = std::mem::take(all);
        let mut expects = Vec::new();
        for name in [&target.lineage.declared, name] {
            if let Some(Exception { skip, xfail, expect }) = all.swap_remove(name) {
                replace(&mut self.skip, skip);
                self.xfail.extend(xfail);
                expects.push(expect);
            }
        }
        expects
    }

    fn work(&self, target: &Target, gpu: Option<&GpuRequest>) -> Work {
        let mut work = target.work(&self.run, self.timeout, &self.env);
        work.workdir.clone_from(&self.workdir.0);
        work.keep(&self.artifacts);
        work.gpu = target.need(gpu);
        work.gpu_is_optional = gpu.is_some_and(|gpu| gpu.optional);
        work
    }
}

impl Probe {
    /// With its exceptions for one target applied.
    pub(super) fn on(&self, name: &str, target: &Target) -> Self {
        let mut probe = self.clone();
        for expect in probe.common.except(&mut probe.per_target, name, target) {
            replace(&mut probe.expect.dispatches, expect.dispatches);
            replace(&mut probe.expect.ranges, expect.ranges);
            replace(&mut probe.expect.processes, expect.processes);
            replace(&mut probe.expect.gpus, expect.gpus);
            replace(&mut probe.expect.output, expect.output);
            probe.expect.kernels.extend(expect.kernels);
            probe.expect.metrics.extend(expect.metrics);
            probe.expect.counters.extend(expect.counters);
        }
        probe
    }

    fn work(&self, target: &Target) -> Work {
        let gpu = self.common.gpu.as_ref().or(target.gpu.as_ref());
        let mut work = self.common.work(target, gpu);
        work.expect_arrays(self.common.baseline.as_ref());
        work.report = self.report.as_ref().map(|report| report.run.clone());
        work.profile = Some(Profile {
            hip_trace: self.hip_trace,
            counters: self.counters.clone(),
            thread_trace: self.thread_trace.clone(),
            attach: self.attach,
            format: self.trace_format.or(target.trace_format),
        });
        if self.attach.is_some() && !target.host {
            work.container.cap_add.push("SYS_PTRACE".into());
        }
        work
    }
}

impl Gate {
    /// With its exceptions for one target applied.
    pub(super) fn on(&self, name: &str, target: &Target) -> Self {
        let mut gate = self.clone();
        for expect in gate.common.except(&mut gate.per_target, name, target) {
            replace(&mut gate.expect.junit, expect.junit);
            replace(&mut gate.expect.header, expect.header);
            replace(&mut gate.expect.output, expect.output);
            replace(&mut gate.expect.flags, expect.flags);
            replace(&mut gate.expect.files, expect.files);
            replace(&mut gate.expect.code, expect.code);
            gate.expect.metrics.extend(expect.metrics);
        }
        gate
    }

    /// On the baseline's own target no array is compared, so the gate must at least write them.
    fn expect_its_arrays(&mut self) {
        for array in self.common.baseline.iter().flat_map(|baseline| baseline.arrays.values()) {
            let files = self.expect.files.get_or_insert_default();
            if !files.contains(&array.path) {
                files.push(array.path.clone());
            }
        }
    }

    fn work(&self, target: &Target) -> Work {
        let mut work = self.common.work(target, self.common.gpu.as_ref());
        work.canaries = self.canaries.clone();
        for path in self.expect.files.iter().flatten() {
            work.expect(path);
        }
        if let Some(junit) = &self.expect.junit {
            work.expect(&junit.path);
        }
        work.expect_arrays(self.common.baseline.as_ref());
        for glob in self.expect.code.iter().flat_map(|code| &code.files) {
            work.output_globs.extend(work.globs_beneath(glob));
        }
        work
    }
}

impl Target {
    pub fn arch(&self) -> Option<&str> {
        self.gpu.as_ref()?.arch.as_deref()
    }

    /// The architecture of a job that has this `gpu` of its own.
    fn arch_of(&self, own: Option<&GpuRequest>) -> Option<String> {
        own.and_then(|gpu| gpu.arch.as_deref()).or(self.arch()).map(str::to_lowercase)
    }

    /// The reason to skip a job, if the target's own `rocm` already shows that `since` is later.
    fn too_old_for(&self, since: Option<&Release>) -> Option<String> {
        let since = since?;
        let declared = self.rocm.as_deref()?;
        let is_too_old = Release::of_version(declared)?.is_wholly_before(since);
        is_too_old.then(|| since.skip_reason(declared))
    }

    /// Whether a job's `targets` includes this one, whose whole name is `name`.
    pub(super) fn is_among(&self, name: &str, targets: Option<&[String]>) -> bool {
        targets.is_none_or(|all| all.iter().any(|it| it == name || *it == self.lineage.declared))
    }

    /// Whether a job for this architecture runs here.
    pub(super) fn takes(&self, arch: Option<&str>) -> bool {
        !self.lineage.is_bound || arch == self.arch()
    }

    pub(super) fn need(&self, own: Option<&GpuRequest>) -> Option<Need> {
        let need = Need { arch: self.arch_of(own)?, count: own?.count.unwrap_or(1) };
        Some(need).filter(|need| need.count > 0)
    }

    fn work(&self, run: &[String], timeout: Option<Time>, env: &Map<EnvValue>) -> Work {
        let origin = match (&self.image, &self.build) {
            (Some(image), _) => Origin::Image(image.clone()),
            (None, Some(build)) => Origin::Build(build.clone()),
            (None, None) => Origin::Host,
        };
        let gpu_count = self.need(self.gpu.as_ref()).map_or(1, |need| need.count);
        let prepare = self.prepare.as_ref().map(|prepare| Preparation {
            run: prepare.run.clone(),
            inputs: prepare.inputs.clone(),
            env: layered(&self.env, &prepare.env),
            timeout: prepare.timeout.unwrap_or(PREPARE_TIMEOUT),
            gpu: self.need(prepare.gpu.as_ref()).filter(|_| !self.emulated),
        });
        Work {
            origin,
            container: self.container.clone(),
            caches: self.caches.clone(),
            prepare,
            env: layered(&self.env, env),
            target_env: self.env.clone(),
            gpu: None,
            gpu_is_optional: false,
            emulated: self.emulated,
            emulated_gpus: self.emulated.then_some(gpu_count),
            wrap: self.wrap.clone(),
            run: run.to_vec(),
            workdir: None,
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
            profile: None,
            report: None,
            canaries: IndexMap::new(),
            outputs: Vec::new(),
            output_globs: Vec::new(),
            artifacts: Vec::new(),
        }
    }

    /// A job for `probegate shell` on this target, which is called `name`.
    pub fn shell(&self, name: &str, command: &[String], gpu_count: usize) -> Job {
        let mut work = self.work(command, Some(SHELL_TIMEOUT), &Map::new());
        work.gpu = self.need(Some(&GpuRequest { count: Some(gpu_count), ..GpuRequest::default() }));
        Job {
            id: JobId::new(name, "shell"),
            declared: JobId::new(&self.lineage.declared, "shell"),
            arch: self.arch_of(None),
            suite_digest: "".into(),
            kind: Kind::Setup(Setup::default()),
            work,
            skip: None,
            baseline: None,
            since: None,
            xfail: Map::new(),
            tags: Vec::new(),
            is_narrowed: false,
        }
    }

    /// The job that readies this target for `jobs`, if there are any.
    pub fn setup(&self, jobs: &[&Job]) -> Option<Job> {
        let first = jobs.first()?;
        let mut work = self.work(&[], Some(Time(Duration::from_secs(180))), &Map::new());
        work.prepare.clone_from(&first.work.prepare);
        let mut setup = Setup { rocm: self.rocm.clone(), ..Setup::default() };
        setup.reads_version = self.rocm.is_some() || jobs.iter().any(|job| job.since.is_some());
        for need in jobs.iter().flat_map(|job| job.work.needs()) {
            if !setup.gpus.contains(&need) {
                setup.gpus.push(need);
            }
        }
        let probe = jobs.iter().find(|job| job.probe().is_some());
        setup.profiler = probe.is_some();
        setup.gates = jobs.iter().any(|job| job.gate().is_some());
        work.gpu = probe.and_then(|job| job.work.gpu.clone()).map(|need| Need { count: 1, ..need });
        work.env.retain(|_, value| !matches!(value, EnvValue::Secret(_)));
        Some(Job {
            id: JobId::new(first.id.target(), SETUP),
            declared: JobId::new(first.declared.target(), SETUP),
            arch: first.arch.clone(),
            suite_digest: first.suite_digest.clone(),
            kind: Kind::Setup(setup),
            work,
            skip: None,
            baseline: None,
            since: None,
            xfail: Map::new(),
            tags: Vec::new(),
            is_narrowed: false,
        })
    }
}
