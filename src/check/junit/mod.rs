//! The `junit` check: the gate's own test report has enough passes, few enough skips and no
//! failure. Each of its test cases also becomes a result in our reports. `read` opens the report.

mod flaky;
mod model;
mod parse;
mod printed;
mod read;

pub use flaky::Quarantine;
use model::Test;
pub use model::TestReport;
pub use read::printed;

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged, diagnose, xfail};
use crate::id::{CheckKind, CheckName};
use crate::outcome::{CheckResult, Fault, Status, Verdict};
use crate::suite::{Job, JunitExpect};

fn is_case(check: &str) -> bool {
    CheckName::parse(check).kind() == CheckKind::TestCase
}

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(expect) = job.gate().and_then(|gate| gate.expect.junit.as_ref()) else {
        return Vec::new();
    };
    vec![Check::live(CheckKind::Junit, |evidence| judge(evidence, expect))]
}

#[derive(Clone, Copy)]
struct Tally {
    passed: usize,
    skipped: usize,
    failed: usize,
}

fn judge(evidence: &Evidence, expect: &JunitExpect) -> Judged {
    let report =
        evidence.tests().unwrap_or_else(|| Err(Fault::internal("no report is expected")))?;
    let excuses = &evidence.job.xfail;
    let is_stray =
        |name: &&String| is_case(name) && report.tests.iter().all(|test| test.name != **name);
    let runs_every_test = !evidence.job.has_extra_arguments;
    let quarantine = Quarantine::of(evidence);
    if runs_every_test && let Some(pattern) = quarantine.stray(report) {
        return Err(Fault::workload(format!(
            "`flaky` names {pattern}, and {} has no such case",
            expect.path
        )));
    }
    if runs_every_test && let Some(name) = excuses.keys().find(is_stray) {
        return Err(Fault::workload(format!(
            "an xfail names {name}, and {} has no such case",
            expect.path
        )));
    }
    let counts = |test: &&Test| quarantine.reason_for(test).is_none();
    let count =
        |status| report.tests.iter().filter(counts).filter(move |test| test.status == status);
    let tally = Tally {
        passed: count(Status::Pass).count(),
        skipped: count(Status::Skip).count(),
        // A case that has its own xfail is judged in `case_results`.
        failed: count(Status::Fail).filter(|test| !excuses.contains_key(&test.name)).count(),
    };
    let min = expect.min_passed.unwrap_or(1);
    let max = expect.max_skipped;
    let test = |&Tally { passed, skipped, failed }: &Tally| -> Finding {
        let seen = format!("{passed} passed, {skipped} skipped and {failed} failed");
        let budget = max.map(|max| format!(", at most {max} skipped")).unwrap_or_default();
        if passed >= min && max.is_none_or(|max| skipped <= max) && failed == 0 {
            return Ok(seen);
        }
        Err(format!("expected at least {min} passed{budget} and none failed, saw {seen}"))
    };
    let mut controls = Vec::new();
    if let Some(max) = max {
        let skipped = max.saturating_add(1);
        controls
            .push(Control::new(format!("{skipped} skips"), move || Ok(Tally { skipped, ..tally })));
    }
    controls.push(Control::new("the passes removed", || Ok(Tally { passed: 0, ..tally })));

    let mut verdict = prove(&tally, test, controls);
    if let Some(why) = diagnose::unfinished_tests(evidence) {
        verdict.inexcusable = Some(why);
    } else if tally.passed < min {
        verdict.inexcusable = Some("too few tests passed");
    }
    if tally.failed == 0 { diagnose::unless_the_runners(evidence, verdict) } else { Ok(verdict) }
}

fn flaky_verdict(test: &Test, reason: &str) -> Verdict {
    let verdict = test.verdict();
    let message = format!("known to be flaky ({reason}): {}", verdict.message);
    let status = if test.status == Status::Fail { Status::Xfail } else { test.status };
    Verdict { status, cause: None, message, ..verdict }
}

/// A result for each test, if `junit` got as far as reading them.
pub fn case_results<'a>(
    evidence: &'a Evidence,
    planned: &[CheckResult],
) -> impl Iterator<Item = CheckResult> + use<'a> {
    let was_judged = planned
        .iter()
        .any(|check| check.kind() == CheckKind::Junit && check.verdict.blocked_by.is_none());
    let report =
        evidence.tests.get().and_then(|report| report.as_ref().ok()).filter(|_| was_judged);
    let job = evidence.job;
    let quarantine = Quarantine::of(evidence);
    report.into_iter().flat_map(|report| &report.tests).map(move |test| {
        let for_all = job.xfail.get("junit").filter(|_| test.status == Status::Fail);
        let known_flaky = quarantine.reason_for(test);
        let verdict = match known_flaky {
            Some(reason) => flaky_verdict(test, reason),
            None => xfail::apply(test.verdict(), job.xfail.get(&test.name).or(for_all)),
        };
        let known_flaky = known_flaky.map(str::to_owned);
        let attempts =
            vec!["it failed, and its runner ran it again".to_owned(); test.reruns as usize];
        CheckResult {
            attempts,
            seconds: test.seconds,
            known_flaky,
            ..CheckResult::new(&job.id, CheckName::parse(&test.name), verdict)
        }
    })
}
