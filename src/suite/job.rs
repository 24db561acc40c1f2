//! Pairs a probe or a gate of `model` with one target, and applies the defaults and `per_target`.
//! The result is a [`Job`], which `plan/` schedules and `check/` judges.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use super::expand::Variant;
use super::expect::{ArrayExpect, BaselineExpect, MetricLimits, OutputExpect};
use super::model::{Exception, Gate, GpuRequest, Lineage, Probe, Suite, Target};
use super::names::Map;
use super::work::{Need, Origin, Preparation, Profile, Work};
use super::{Count, EnvValue, MetricExpect, Release, Slowdown, Time};
use crate::id::{JobId, SETUP};
use crate::trace::Region;

const PREPARE_TIMEOUT: Time = Time(Duration::from_secs(3600));
/// A shell is never stopped. This only tells `clean` on other machines how long it may be in use.
const SHELL_TIMEOUT: Time = Time(Duration::from_secs(7 * 24 * 3600));
const DEFAULT_TIMEOUT: Time = Time(Duration::from_secs(600));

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
            Region::matching(pattern.0.as_str())?
        } else if let Some(message) = &self.region {
            Region::named(message)
        } else {
            return Ok(None);
        };
        Ok(Some(region.threads(self.threads)))
    }
}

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
        let job = |name: &str, own: Option<&GpuRequest>, kind, work| {
            let declared = self.declared.get(name).map_or(name, String::as_str);
            Job {
                id: JobId::new(on, name),
                declared: JobId::new(&target.lineage.declared, declared),
                arch: target.arch_of(own),
                suite_digest: digest.clone(),
                kind,
                work,
                skip: None,
                baseline: None,
                since: None,
                xfail: Map::new(),
                tags: Vec::new(),
                is_narrowed: false,
            }
        };
        let mut jobs = Vec::new();
        for (name, probe) in &self.suite.probes {
            if !target.is_among(on, probe.targets.as_deref()) {
                continue;
            }
            let probe = probe.on(on, target);
            let recording = target.recorded.as_ref().map(|folder| folder.join(name));
            let gpu = probe.gpu.clone();
            let work = probe.work(target);
            jobs.push(Job {
                skip: probe.skip.clone().or(target.too_old_for(probe.since.as_ref())),
                since: probe.since.clone(),
                xfail: probe.xfail.clone(),
                baseline: self.baseline(name, probe.baseline.as_ref(), on, target),
                tags: probe.tags.clone(),
                ..job(name, gpu.as_ref(), Kind::Probe(probe.into(), recording), work)
            });
        }
        for (name, gate) in &self.suite.gates {
            if !target.is_among(on, gate.targets.as_deref()) {
                continue;
            }
            let mut gate = gate.on(on, target);
            let baseline = self.baseline(name, gate.baseline.as_ref(), on, target);
            if baseline.is_none() {
                gate.expect_its_arrays();
            }
            let gpu = gate.gpu.clone();
            let work = gate.work(target);
            jobs.push(Job {
                skip: gate.skip.clone().or(target.too_old_for(gate.since.as_ref())),
                since: gate.since.clone(),
                xfail: gate.xfail.clone(),
                baseline,
                tags: gate.tags.clone(),
                ..job(name, gpu.as_ref(), Kind::Gate(gate.into()), work)
            });
        }
        jobs.retain(|job| target.takes(job.arch.as_deref()));
        jobs
    }
}

/// Takes out the exceptions for the target called `name`. One that names its architecture is last.
fn exceptions<E>(all: &mut Map<Exception<E>>, name: &str, target: &Target) -> Vec<Exception<E>> {
    let mut all = std::mem::take(all);
    [&target.lineage.declared, name].into_iter().filter_map(|name| all.swap_remove(name)).collect()
}

impl Probe {
    /// With its exceptions for one target applied.
    pub(super) fn on(&self, name: &str, target: &Target) -> Self {
        let mut probe = self.clone();
        for Exception { skip, xfail, expect } in exceptions(&mut probe.per_target, name, target) {
            replace(&mut probe.skip, skip);
            probe.xfail.extend(xfail);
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
        let mut work = target.work(&self.run, self.timeout, &self.env);
        work.workdir.clone_from(&self.workdir.0);
        work.keep(&self.artifacts);
        work.expect_arrays(self.baseline.as_ref());
        let gpu = self.gpu.as_ref().or(target.gpu.as_ref());
        work.gpu = target.need(gpu);
        work.gpu_is_optional = gpu.is_some_and(|gpu| gpu.optional);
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
        for Exception { skip, xfail, expect } in exceptions(&mut gate.per_target, name, target) {
            replace(&mut gate.skip, skip);
            gate.xfail.extend(xfail);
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
        for array in self.baseline.iter().flat_map(|baseline| baseline.arrays.values()) {
            let files = self.expect.files.get_or_insert_default();
            if !files.contains(&array.path) {
                files.push(array.path.clone());
            }
        }
    }

    fn work(&self, target: &Target) -> Work {
        let mut work = target.work(&self.run, self.timeout, &self.env);
        work.workdir.clone_from(&self.workdir.0);
        work.keep(&self.artifacts);
        work.gpu = target.need(self.gpu.as_ref());
        work.gpu_is_optional = self.gpu.as_ref().is_some_and(|gpu| gpu.optional);
        work.canaries = self.canaries.clone();
        for path in self.expect.files.iter().flatten() {
            work.expect(path);
        }
        if let Some(junit) = &self.expect.junit {
            work.expect(&junit.path);
        }
        work.expect_arrays(self.baseline.as_ref());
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
