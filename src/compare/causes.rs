//! Finds why checks broke between the two sides of `compare`. `report` groups failures by their
//! cause, as it does at the end of a run. This leaves out those that were there before.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::{CheckChange, ComparedRun};
use crate::id::CheckKind;
use crate::outcome::CheckResult;
use crate::plan::read_evidence;
use crate::report::{self, Detail, JobView, Report, RootCause};
use crate::store::Stored;
use crate::text::first_line;

pub fn of_regressions(
    before: &IndexMap<String, &CheckResult>,
    after: &ComparedRun,
    changes: &[CheckChange],
) -> anyhow::Result<Vec<RootCause>> {
    let regressions = changes.iter().filter(|change| change.is_regression());
    let jobs: HashSet<_> = regressions.map(|change| &change.job).collect();
    let was_red: HashMap<_, _> = before.iter().filter(|(_, check)| check.is_red()).collect();
    // A command that already failed may now fail for another reason.
    let is_old = |id: &String, now: &CheckResult| {
        was_red.get(id).is_some_and(|then| {
            now.kind() == CheckKind::TestCase
                || first_line(&then.verdict.message) == first_line(&now.verdict.message)
        })
    };
    let mut checks = Vec::new();
    for (id, check) in after.checks() {
        if after.key(check.job()).is_some_and(|job| jobs.contains(&job)) && !is_old(&id, check) {
            // The run folder may have been moved since it was written.
            let repro =
                check.repro.as_ref().map(|_| report::repro_line(&after.stored.root, check.job()));
            checks.push(CheckResult { repro, ..check.clone() });
        }
    }
    causes_in(&after.stored, &checks)
}

/// The causes of these checks of a stored run. Those of one job must be together.
pub fn causes_in(stored: &Stored, checks: &[CheckResult]) -> anyhow::Result<Vec<RootCause>> {
    let red: HashSet<_> = checks.iter().filter(|it| it.is_red()).map(CheckResult::job).collect();
    if red.is_empty() {
        return Ok(Vec::new());
    }
    let by_job = || checks.chunk_by(|a, b| a.job() == b.job());
    let of_job: HashMap<_, _> = by_job().map(|checks| (checks[0].job(), checks)).collect();
    let details = read_evidence(stored, |entry, evidence| {
        let checks = of_job.get(&entry.id).filter(|_| red.contains(&entry.id))?;
        Some((entry.id.clone(), Detail::of(evidence, checks)))
    });
    let details: HashMap<_, _> = details?.into_iter().collect();
    let jobs = by_job().map(|checks| {
        let id = checks[0].job();
        JobView {
            id,
            checks,
            entry: stored.run.jobs.iter().find(|entry| entry.id == *id),
            detail: details.get(id),
            emulated: stored.run.emulated.contains(id.target()),
        }
    });
    Ok(report::causes(&Report {
        run: &stored.run,
        jobs: jobs.collect(),
        folder: &stored.root,
        command: None,
    }))
}
