//! Turns a suite and the command line's selection into a [`Plan`]: the jobs to run, each with the
//! names of all its checks, which `check` supplies. `steps` then turns each job into steps.
//! `execute` runs a plan, and the commands that read a stored run make its plan again.

mod arguments;
mod balance;
mod baselines;
mod estimates;
mod parts;
mod runner_asks;
mod selection;
mod steps;
mod stored;
mod summary;
mod tags;

use std::collections::{BTreeSet, HashMap};

pub use arguments::refuse_ignored_arguments;
pub use parts::{Parts, archs};

use selection::Filtered;
pub use steps::{
    CONTROL_STATUS, CacheUse, Step, When, baseline_run_step, helper_step, main_step, prepare_step,
    round_step, steps,
};
pub use stored::{measured_entries, read_evidence};
pub use summary::summary;
pub use tags::check_tags;

use crate::check;
use crate::id::{CheckId, CheckKind, CheckName, JobId};
use crate::outcome::{CheckResult, Fault, Verdict};
use crate::store::{LeftOut, Provenance, Selection};
use crate::suite::{Job, Map, SuiteFile, Target};
use crate::text;

pub const ALL_SKIPPED: &str = "all skipped: every selected job is skipped";

#[derive(Clone, Debug)]
pub struct Planned {
    pub job: Job,
    pub checks: Vec<CheckName>,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Target by target, each one's `setup` first if that has any check.
    pub jobs: Vec<Planned>,
    /// The suite's targets, after `--image`.
    pub targets: Map<Target>,
    /// The `setup` job of each target that runs anything, whether or not it has a check.
    pub setups: Map<Job>,
    pub left_out: Vec<LeftOut>,
    /// How the selected jobs are split between machines.
    pub parts: Parts,
    /// Why the selection, over all its shards, proves less than was asked for.
    pub empty: Option<String>,
}

impl Planned {
    pub fn runs(&self) -> bool {
        self.job.skip.is_none()
    }

    /// The baseline's job, if this plan compares with one.
    pub fn baseline(&self) -> Option<&Job> {
        let kinds = [CheckKind::Speed, CheckKind::Baseline, CheckKind::Array];
        let is_compared = self.runs() && kinds.iter().any(|&kind| self.has(kind));
        if is_compared { self.job.baseline_job() } else { None }
    }

    pub fn has(&self, kind: CheckKind) -> bool {
        self.checks.iter().any(|name| name.kind() == kind)
    }

    /// Each of its checks with one verdict.
    pub fn all(&self, verdict: &Verdict) -> Vec<CheckResult> {
        self.checks
            .iter()
            .map(|name| CheckResult::new(&self.job.id, name.clone(), verdict.clone()))
            .collect()
    }

    /// Its results before it has run.
    pub fn pending(&self, why: &str) -> Vec<CheckResult> {
        self.all(&match &self.job.skip {
            Some(reason) => Verdict::skip(reason),
            None => Fault::unproved(format!("not run: {why}")).into(),
        })
    }
}

impl Plan {
    pub fn new(
        file: &SuiteFile,
        selection: &Selection,
        evidence: Provenance,
    ) -> anyhow::Result<Self> {
        let mut plan = Self { targets: selection::targets(file, selection)?, ..Self::default() };
        let every = plan.every_job(file, selection)?;
        let archs = archs(&every, selection.only_arch.as_deref())?;
        let Filtered { jobs, unmatched_glob } = selection::filter(file, every, selection)?;
        let selected: Vec<_> =
            jobs.into_iter().filter_map(|job| plan.with_checks(job, evidence)).collect();
        plan.empty =
            unmatched_glob.or_else(|| plan.why_empty(&selected, selection).map(str::to_owned));

        plan.parts = Parts::new(&selected, archs, selection);
        let is_ours = plan.parts.choose(selection.only_arch.as_deref(), selection.shard);
        if selection.shard.is_none() && selection.only_arch.is_some() && !is_ours.contains(&true) {
            plan.empty.get_or_insert("nothing selected: no such job is for this --arch".into());
        }
        let mut ours = Vec::new();
        for (planned, is_ours) in selected.iter().zip(is_ours) {
            if is_ours {
                ours.push(planned);
            }
        }
        let served = served_by_target(ours.iter().copied());
        let by_all_shards = served_by_target(&selected);
        let mut ours = ours.into_iter().peekable();
        for target in plan.targets.keys().cloned().collect::<Vec<_>>() {
            if let Some(jobs) = served.get(&*target) {
                let jobs =
                    if selection.sets_up_for_all_shards { &by_all_shards[&*target] } else { jobs };
                plan.add_setup(jobs, evidence);
            }
            while let Some(planned) = ours.next_if(|it| it.job.id.target() == target) {
                plan.jobs.push(planned.clone());
            }
        }
        Ok(plan)
    }

    /// The job called `id`, where a target needs no architecture if it has only one.
    pub fn find(&self, id: &JobId) -> anyhow::Result<&Planned> {
        if let Some(exact) = self.jobs.iter().find(|planned| planned.job.id == *id) {
            return Ok(exact);
        }
        let is_meant = |it: &&Planned| {
            it.job.declared.target() == id.target() && it.job.id.name() == id.name()
        };
        let meant: Vec<_> = self.jobs.iter().filter(is_meant).collect();
        if let [only] = meant[..] {
            return Ok(only);
        }
        let ids: Vec<_> = self.jobs.iter().map(|planned| planned.job.id.to_string()).collect();
        let hint = text::suggest(&id.to_string(), ids.iter().map(String::as_str));
        anyhow::bail!("has no job `{id}`; {hint}")
    }

    /// The job to run again for `id`: itself, or for a `setup` job the first that depends on it.
    pub fn job_to_repeat(&self, id: &JobId) -> anyhow::Result<Job> {
        let found = &self.find(id).map_err(|problem| anyhow::anyhow!("that run {problem}"))?.job;
        if let Some(reason) = &found.skip {
            anyhow::bail!("{id} was skipped ({reason}), so there is nothing to run again");
        }
        if !found.id.is_setup() {
            return Ok(found.clone());
        }
        let target = found.id.target();
        let needs_it = |planned: &&Planned| {
            let mut jobs = [&planned.job].into_iter().chain(planned.baseline());
            planned.runs()
                && !planned.job.id.is_setup()
                && jobs.any(|job| job.id.target() == target)
        };
        let first = self.jobs.iter().filter(needs_it).min_by_key(|it| it.job.id.target() != target);
        first.map(|it| it.job.clone()).ok_or_else(|| anyhow::anyhow!("that target has no job"))
    }

    fn every_job(&self, file: &SuiteFile, selection: &Selection) -> anyhow::Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for (name, target) in &self.targets {
            for mut job in file.jobs(name, target) {
                if let Some(arch) = &selection.other_arch {
                    let of_prepare =
                        job.work.prepare.iter_mut().flat_map(|prepare| &mut prepare.gpu);
                    for need in of_prepare.chain(&mut job.work.gpu) {
                        need.arch.clone_from(arch);
                    }
                }
                check_xfails(file, &job)?;
                jobs.push(job);
            }
        }
        Ok(jobs)
    }

    /// The job with those of its checks that this kind of evidence can decide, if there are any.
    fn with_checks(&mut self, job: Job, evidence: Provenance) -> Option<Planned> {
        let mut checks = Vec::new();
        for check in check::checks(&job) {
            match check.why_left_out(&job, evidence) {
                None => checks.push(check.name),
                Some(reason) => self
                    .left_out
                    .push(LeftOut { id: CheckId::new(&job.id, check.name), reason: reason.into() }),
            }
        }
        if checks.is_empty() { None } else { Some(Planned { job, checks }) }
    }

    fn why_empty(&self, selected: &[Planned], selection: &Selection) -> Option<&'static str> {
        match selected {
            [] if !self.left_out.is_empty() => {
                Some("recordings can decide none of the selected checks")
            }
            [] if selection.jobs.is_some() => Some("nothing selected: no such job was red"),
            [] if !selection.tags.is_empty() => Some("nothing selected: the tags leave no job"),
            [] => Some("nothing selected: the suite has no probe or gate"),
            _ if !selected.iter().any(Planned::runs) => Some(ALL_SKIPPED),
            _ => None,
        }
    }

    /// The job that sets up a target for these of its jobs.
    pub fn setup_for(&self, served: &[&Job]) -> Option<Job> {
        self.targets.get(served.first()?.id.target())?.setup(served)
    }

    fn add_setup(&mut self, served: &[&Job], evidence: Provenance) {
        let Some(setup) = self.setup_for(served) else { return };
        self.setups.insert(setup.id.target().into(), setup.clone());
        if let Some(planned) = self.with_checks(setup, evidence) {
            self.jobs.push(planned);
        }
    }

    /// The error of a run that would prove nothing.
    pub fn emptiness(&self) -> Option<CheckResult> {
        let why = self.empty.as_ref()?;
        Some(CheckResult::new(&JobId::whole_run(), CheckKind::Selection, Fault::unproved(why)))
    }
}

/// What each target is set up for: those of these jobs that run, and their baselines.
pub fn served_by_target<'a>(
    jobs: impl IntoIterator<Item = &'a Planned>,
) -> HashMap<&'a str, Vec<&'a Job>> {
    let mut served: HashMap<_, Vec<_>> = HashMap::new();
    for planned in jobs.into_iter().filter(|planned| planned.runs() && !planned.job.id.is_setup()) {
        for job in [&planned.job].into_iter().chain(planned.baseline()) {
            served.entry(job.id.target()).or_default().push(job);
        }
    }
    served
}

/// An `xfail` for a check that does not exist would hide a typo.
fn check_xfails(file: &SuiteFile, job: &Job) -> anyhow::Result<()> {
    if job.xfail.is_empty() {
        return Ok(());
    }
    let names: BTreeSet<_> = check::checks(job).into_iter().map(|check| check.name).collect();
    // Only its own report can say which cases a gate has.
    let has_cases = names.contains(&CheckKind::Junit.into());
    let is_known = |name: CheckName| {
        names.contains(&name) || (has_cases && name.kind() == CheckKind::TestCase)
    };
    let Some(unknown) = job.xfail.keys().find(|name| !is_known(CheckName::parse(*name))) else {
        return Ok(());
    };
    let hint = text::suggest(unknown, names.iter().map(CheckName::as_str));
    let problem = format!("{} has no check `{unknown}`; {hint}", job.id);
    Err(file.job_error(job, &["xfail", unknown], problem).into())
}
