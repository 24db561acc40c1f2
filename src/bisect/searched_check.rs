//! Names the check or the job whose regression `bisect` searches for, and reads from each run
//! whether its candidate is good, bad or undecided.

use std::path::Path;

use anyhow::{anyhow, bail, ensure};

use super::search::Observation;
use crate::id::{CheckKind, CheckName, JobId};
use crate::outcome::{Cause, CheckResult, Status};
use crate::plan::Plan;
use crate::store::{GpuHealth, Role, Run, Stored};
use crate::text;

/// Checks of `setup` whose failure means that a candidate cannot be had, or cannot run here.
const NEVER_THE_REGRESSION: [CheckKind; 2] = [CheckKind::Image, CheckKind::Gpu];

pub struct SearchedCheck {
    pub job: JobId,
    check: Option<String>,
    /// The job to run: the same one, or for `setup` one that needs it.
    pub to_run: JobId,
}

/// What one run says, and why.
pub struct Reading {
    pub observation: Observation,
    pub message: String,
    /// The job's command failed too, so the searched check may fail only for that.
    pub crashed: bool,
}

impl SearchedCheck {
    /// `id` is `TARGET/JOB` or `TARGET/JOB/CHECK`.
    pub fn new(id: &str, plan: &Plan) -> anyhow::Result<Self> {
        let (job, check) = JobId::parse_with_check(id).map_err(anyhow::Error::msg)?;
        let planned = plan.find(&job).map_err(|problem| anyhow!("the suite {problem}"))?;
        let job = planned.job.id.clone();
        if let Some(reason) = &planned.job.skip {
            bail!("{job} is skipped ({reason}), so no run could decide it");
        }
        if let Some(check) = check {
            let name = CheckName::parse(check);
            let is_case = name.kind() == CheckKind::TestCase && planned.has(CheckKind::Junit);
            let hint = || text::suggest(check, planned.checks.iter().map(CheckName::as_str));
            ensure!(
                planned.checks.contains(&name) || is_case,
                "{job} has no check `{check}`; {}",
                hint()
            );
            let is_refused = job.is_setup() && NEVER_THE_REGRESSION.contains(&name.kind());
            ensure!(
                !is_refused,
                "a candidate that fails {id} is stepped round; name another check"
            );
        }
        let running = plan.jobs.iter().filter(|it| it.runs()).map(|it| &it.job);
        let of_target =
            running.filter(|other| other.id.target() == job.target() && !other.id.is_setup());
        let mut to_run = job.clone();
        // Only a probe has `setup` try the profiler.
        if job.is_setup()
            && let Some(other) = of_target.min_by_key(|other| other.probe().is_none())
        {
            to_run = other.id.clone();
        }
        Ok(Self { to_run, job, check: check.map(str::to_owned) })
    }

    /// `folder` is the run's.
    pub fn read(&self, run: &Run, folder: &Path) -> Reading {
        let reading = self.read_checks(run);
        if reading.observation == Observation::Skipped && self.has_broken_image(folder) {
            let message = "the GPU does not work in it, and works in the first candidate".into();
            return Reading {
                observation: Observation::Bad,
                message,
                crashed: self.check.is_some(),
            };
        }
        reading
    }

    /// Whether a health check blamed the candidate, in the job or in the `setup` that blocked it.
    fn has_broken_image(&self, folder: &Path) -> bool {
        let Ok(stored) = Stored::open_records(folder) else { return false };
        let jobs = stored.jobs().filter(|(entry, ..)| entry.id.target() == self.job.target());
        let mut steps = jobs.flat_map(|(_, record, _)| &record.steps);
        steps.any(|step| {
            step.gpu_health == Some(GpuHealth::BrokenImage)
                && !matches!(step.role, Role::BaselineRound(_) | Role::BaselineRun(_))
        })
    }

    fn read_checks(&self, run: &Run) -> Reading {
        let of_job = || run.checks.iter().filter(|check| *check.job() == self.job);
        let checks: Vec<_> = of_job()
            .filter(|check| self.check.as_deref().is_none_or(|name| check.name() == name))
            .collect();
        // An `xfail` changes nothing for a check that the search names. In a search of a whole job,
        // it says that this failure is not the regression.
        let is_named_xfail =
            |check: &CheckResult| self.check.is_some() && check.verdict.status == Status::Xfail;
        let is_red = |check: &CheckResult| check.is_red() && !check.verdict.is_unexpected_pass;
        let is_regression = |check: &&&CheckResult| {
            let is_own = check.verdict.blocked_by.is_none()
                && !(self.job.is_setup() && NEVER_THE_REGRESSION.contains(&check.kind()));
            let is_workloads = is_red(check) && check.verdict.cause == Some(Cause::Workload);
            is_own && (is_workloads || is_named_xfail(check))
        };
        let regression = checks.iter().find(is_regression);
        let undecided = checks.iter().find(|check| is_red(check));
        let decided = checks.iter().find(|check| check.verdict.status != Status::Skip);
        let (observation, shown) = match (regression, undecided, decided) {
            (Some(check), ..) => (Observation::Bad, Some(check)),
            (_, Some(check), _) => (Observation::Skipped, Some(check)),
            (.., Some(check)) if self.check.is_some() => (Observation::Good, Some(check)),
            (.., Some(_)) => (Observation::Good, None),
            _ => (Observation::Skipped, checks.first()),
        };
        let message = match shown {
            Some(check) => format!(
                "{}: {}",
                check.name(),
                text::clip(text::first_line(&check.verdict.message), 300)
            ),
            None if observation == Observation::Good => "no check is red".into(),
            None => "that run has no such check".into(),
        };
        let exit_is_red = of_job().any(|check| check.kind() == CheckKind::Exit && is_red(check));
        Reading { observation, message, crashed: self.check.is_some() && exit_is_red }
    }

    /// If the run's test report has no case of the searched name, the names that are nearest.
    pub fn misspelling(&self, run: &Run) -> Option<String> {
        let name = self.check.as_deref()?;
        let of_job = || run.checks.iter().filter(|check| *check.job() == self.job);
        let cases = || of_job().filter(|check| check.kind() == CheckKind::TestCase);
        let is_absent = cases().next().is_some() && of_job().all(|check| check.name() != name);
        if is_absent { Some(text::suggest(name, cases().map(CheckResult::name))) } else { None }
    }
}
