//! The `junit` check: the gate's own test report has enough passes, few enough skips and no
//! failure. Each of its test cases also becomes a result in our reports. `read` opens the report.

mod case;
mod ctest;
mod googletest;
mod model;
mod own_reports;
mod parse;
mod printed;
mod progress;
mod read;
mod several;
mod spoil;

pub use ctest::ctest_failures;
pub use model::{CASE, Excuse, ExcuseKind, Test, TestReport};
pub use printed::without_verbose_ctest;
pub use progress::Progress;
pub use read::printed;
use spoil::Spoil;

use super::broken_copy::BrokenCopy;
use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged, diagnose, excuses};
use crate::id::{CheckKind, CheckName};
use crate::outcome::{CheckResult, Fault, Status, Verdict};
use crate::store::Ending;
use crate::suite::{Job, JunitExpect};

/// A control adds at most this many skips. A larger `max_skipped` is not tried.
const MAX_ADDED: usize = 100_000;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(expect) = job.gate().and_then(|gate| gate.expect.junit.as_ref()) else {
        return Vec::new();
    };
    vec![Check::live(CheckKind::Junit, |evidence| judge(evidence, expect))]
}

#[derive(Clone, Copy, Default)]
struct Tally {
    passed: usize,
    skipped: usize,
    /// Those that the suite does not list by name.
    failed: usize,
}

impl Tally {
    fn of(report: &TestReport, job: &Job) -> Self {
        let mut tally = Self::default();
        for test in &report.tests {
            // Even a `flaky` of every test must not hide the failure that a control adds.
            let kind = test.excuse.as_ref().filter(|_| !test.name.ends_with(spoil::ADDED));
            match (test.status, kind.map(|excuse| excuse.kind)) {
                (Status::Skip, _) => tally.skipped += 1,
                // The test that was picked to run alone may be a flaky one.
                (Status::Pass, Some(ExcuseKind::Flaky)) if !job.is_narrowed => {}
                (Status::Pass, _) => tally.passed += 1,
                (_, Some(ExcuseKind::Flaky | ExcuseKind::Xfail)) => {}
                _ => tally.failed += 1,
            }
        }
        tally
    }
}

fn judge(evidence: &Evidence, expect: &JunitExpect) -> Judged {
    let job = evidence.job;
    let report =
        evidence.tests().unwrap_or_else(|| Err(Fault::internal("no report is expected")))?;
    // Another job of the matrix may be the one that has the test.
    if let Some(stray) = &report.stray_excuse
        && !job.is_narrowed
        && !job.is_of_a_matrix()
    {
        return Err(Fault::workload(format!("{stray}, and {} has no such case", expect.path)));
    }
    let tally = Tally::of(report, job);
    let min = expect.min_passed.unwrap_or(1);
    let max = expect.max_skipped;
    if let Some(program) = report.partly_counted.first()
        && tally.failed == 0
        && (max.is_some() || tally.passed < min)
    {
        return Err(Fault::unproved(format!(
            "ctest kept too little of what {program} printed to count its cases; pass ctest `--test-output-size-passed 67108864`, or raise CTEST_CUSTOM_MAXIMUM_PASSED_TEST_OUTPUT_SIZE if CTestCustom.cmake sets it"
        )));
    }
    let whose_counts = match report.counted_by_ctest {
        0 => String::new(),
        count => format!(" ({count} by ctest's own count, in which a whole program is one test)"),
    };
    let test = |&Tally { passed, skipped, failed }: &Tally| -> Finding {
        let seen = format!("{passed} passed, {skipped} skipped and {failed} failed{whose_counts}");
        let budget = max.map(|max| format!(", at most {max} skipped")).unwrap_or_default();
        if passed >= min && max.is_none_or(|max| skipped <= max) && failed == 0 {
            return Ok(seen);
        }
        Err(format!("expected at least {min} passed{budget} and none failed, saw {seen}"))
    };
    let mut verdict = prove(&tally, test, controls(evidence, expect, tally));
    let unfinished = diagnose::unfinished_tests(evidence);
    // The report of a run that stopped early lacks the tests that would have failed.
    if let Some(why) = unfinished
        && verdict.status == Status::Pass
        && (why == diagnose::CUT_SHORT || report.failures().next().is_some())
    {
        verdict =
            Verdict::fail(format!("expected every test to run, but {why}: {}", verdict.message));
    }
    verdict.inexcusable = unfinished
        .or((tally.passed < min).then_some("too few tests passed"))
        .or(report.failures().find_map(|test| test.inexcusable.filter(|_| test.excuse.is_none())));
    if tally.failed == 0 { diagnose::unless_the_runners(evidence, verdict) } else { Ok(verdict) }
}

fn controls<'a>(
    evidence: &'a Evidence,
    expect: &'a JunitExpect,
    tally: Tally,
) -> Vec<Control<'a, Tally>> {
    let control = |what: String, how: Spoil| {
        let spoil = move |broken: &mut BrokenCopy| {
            // The first report that has a case stands for them all, as there may be thousands.
            let mut is_spoilt = false;
            for file in read::reports(evidence, expect).map_err(std::io::Error::other)? {
                let name = file.in_folder(evidence);
                if !is_spoilt {
                    let xml = read::open(&file.copy)?;
                    broken.write(name, |out| {
                        spoil::write(xml, how, out).map(|had| is_spoilt = had)
                    })?;
                } else if let Spoil::SkipEveryTest = how {
                    broken.remove(name)?;
                }
            }
            Ok(())
        };
        // Each control must fail by the one count that it is for.
        let read = move |broken: &Evidence| {
            let seen = Tally::of(&read::read(broken, expect)?, broken.job);
            Ok(match how {
                Spoil::SkipEveryTest => Tally { passed: seen.passed, ..tally },
                Spoil::AddFailure => Tally { failed: seen.failed, ..tally },
                Spoil::AddSkips(_) => Tally { skipped: seen.skipped, ..tally },
            })
        };
        Control::stored(what, evidence, spoil, read)
    };
    let mut controls = vec![
        control("every test in the report skipped".into(), Spoil::SkipEveryTest),
        control("a failed test added".into(), Spoil::AddFailure),
    ];
    let room = expect.max_skipped.map(|max| max.saturating_sub(tally.skipped));
    if let Some(room) = room.filter(|&room| room < MAX_ADDED) {
        let what = format!("{} added", crate::text::count(room + 1, "skip"));
        controls.push(control(what, Spoil::AddSkips(room + 1)));
    }
    controls
}

/// A result for each test in the report. If the job died before it wrote one, they are those that its
/// log shows.
pub fn case_results<'a>(
    evidence: &'a Evidence,
    planned: &[CheckResult],
) -> impl Iterator<Item = CheckResult> + use<'a> {
    let was_judged = planned
        .iter()
        .any(|check| check.kind() == CheckKind::Junit && check.verdict.blocked_by.is_none());
    let tests = match evidence.tests.get().filter(|_| was_judged) {
        Some(Ok(report)) => &report.tests[..],
        Some(Err(_))
            if evidence.ended().is_ok_and(|it| it.ending != Ending::SUCCESS)
                || !evidence.progress().running.is_empty() =>
        {
            &evidence.progress().tests
        }
        _ => &[],
    };
    let job = evidence.job;
    tests.iter().map(move |test| {
        let attempts =
            vec!["it failed, and its runner ran it again".to_owned(); test.reruns as usize];
        CheckResult {
            attempts,
            seconds: test.seconds,
            address: (test.status == Status::Fail).then(|| Box::new(test.address.clone())),
            known_flaky: test.flaky_reason().map(str::to_owned),
            ..CheckResult::new(&job.id, CheckName::parse(&test.name), excuses::verdict_of(test))
        }
    })
}
