//! Suite and selection to jobs, each with the names of all its checks.

mod selection;
mod shard;

use std::collections::BTreeSet;

pub use selection::Selection;
use serde::{Deserialize, Serialize};
pub use shard::Shard;

use crate::check;
use crate::evidence::Source;
use crate::outcome::{CheckResult, Fault, RUN_JOB, Verdict};
use crate::suite::{Job, SuiteFile, Target};
use crate::text;

#[derive(Clone, Debug)]
pub struct Planned {
    pub job: Job,
    pub checks: Vec<String>,
}

/// A check that recordings cannot decide.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeftOut {
    pub id: String,
    pub reason: String,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Target by target, each one's `setup` first.
    pub jobs: Vec<Planned>,
    pub left_out: Vec<LeftOut>,
    /// Why the selection, over all its shards, proves less than was asked for.
    pub empty: Option<String>,
}

impl Planned {
    /// Its results before it has run.
    pub fn pending(&self, why: &str) -> Vec<CheckResult> {
        let verdict = match &self.job.skip {
            Some(reason) => Verdict::skip(reason),
            None => Fault::unproved(format!("not run: {why}")).into(),
        };
        let id = self.job.id();
        self.checks.iter().map(|name| CheckResult::new(&id, name, verdict.clone())).collect()
    }
}

impl Plan {
    pub fn new(file: &SuiteFile, selection: &Selection, source: Source) -> anyhow::Result<Self> {
        let targets = selection.targets(file)?;
        let mut plan = Self::default();
        let mut groups: Vec<(&String, &Target, Vec<Planned>)> = Vec::new();
        let mut all = Vec::new();
        for (name, target) in &targets {
            for mut job in file.suite.jobs(name, target) {
                check_xfails(file, &job)?;
                if let (Some(need), Some(arch)) = (&mut job.work.gpu, &selection.arch) {
                    need.arch.clone_from(arch);
                }
                all.push(job);
            }
        }
        let (selected, unmatched) = selection.filter(all)?;
        let mut selected = selected.into_iter().peekable();
        for (name, target) in &targets {
            let own = std::iter::from_fn(|| selected.next_if(|job| job.target == *name));
            groups.push((name, target, own.filter_map(|job| plan.planned(job, source)).collect()));
        }
        let runs = |planned: &&Planned| planned.job.skip.is_none();
        let jobs = || groups.iter().flat_map(|group| &group.2);
        let empty = match (jobs().next(), jobs().find(runs)) {
            (None, _) if !plan.left_out.is_empty() => {
                Some("recordings can decide none of the selected checks")
            }
            (None, _) if selection.jobs.is_some() => Some("nothing selected: no such job was red"),
            (None, _) => Some("nothing selected: the suite has no probe or gate"),
            (_, None) => Some("all skipped: every selected job is skipped"),
            _ => None,
        };

        plan.empty = unmatched.or(empty.map(str::to_owned));

        let sizes: Vec<_> = groups.iter().map(|group| group.2.len()).collect();
        let ours = selection.shard.map_or(0..usize::MAX, |shard| shard.share(&sizes));
        let mut position = 0..;
        for (name, target, mut jobs) in groups {
            // From the whole selection, so that every shard plans the same `setup` checks.
            let setup =
                target.setup(name, &jobs.iter().filter(runs).map(|p| &p.job).collect::<Vec<_>>());
            jobs.retain(|_| position.next().is_some_and(|at| ours.contains(&at)));
            if jobs.iter().any(|planned| runs(&planned)) {
                let setup = plan.planned(setup, source);
                plan.jobs.extend(setup);
            }
            plan.jobs.append(&mut jobs);
        }
        Ok(plan)
    }

    fn planned(&mut self, job: Job, source: Source) -> Option<Planned> {
        let has_recording = job.probe().is_none_or(|probe| probe.recorded);
        let mut checks = Vec::new();
        for check in check::checks(&job) {
            if source == Source::Live || (check.from_trace && has_recording) {
                checks.push(check.name);
            } else {
                let reason = if has_recording { "needs a live run" } else { "has no recording" };
                let id = format!("{}/{}", job.id(), check.name);
                self.left_out.push(LeftOut { id, reason: reason.into() });
            }
        }
        (!checks.is_empty()).then_some(Planned { job, checks })
    }

    /// The error of a run that would prove nothing.
    pub fn emptiness(&self) -> Option<CheckResult> {
        self.empty.as_ref().map(|why| CheckResult::new(RUN_JOB, "selection", Fault::unproved(why)))
    }
}

/// An `xfail` for a check that does not exist would hide a typo.
fn check_xfails(file: &SuiteFile, job: &Job) -> anyhow::Result<()> {
    if job.xfail.is_empty() {
        return Ok(());
    }
    let names: BTreeSet<_> = check::checks(job).into_iter().map(|check| check.name).collect();
    // Only its own report can say which cases a gate has.
    let is_case = |name: &str| name.starts_with(check::CASE) && names.contains("junit");
    let Some(unknown) = job.xfail.keys().find(|name| !names.contains(*name) && !is_case(name))
    else {
        return Ok(());
    };
    let (section, everywhere) = match job.probe() {
        Some(probe) => ("probes", probe.xfail.contains_key(unknown)),
        None => ("gates", job.gate().is_some_and(|gate| gate.xfail.contains_key(unknown))),
    };
    let exception = if everywhere { &[][..] } else { &["per_target", &job.target] };
    let path = [&[section, &job.name], exception, &["xfail", unknown]].concat();
    let hint = text::suggest(unknown, names.iter().map(String::as_str));
    Err(file.error(&path, format!("{} has no check `{unknown}`; {hint}", job.id())).into())
}
