//! Applies `xfail` and `flaky`, which share one rule for what an entry covers.
//!
//! [`mark`] notes on each test whether the suite lets it fail. `exit_status` says whether those
//! tests explain how the command ended, for `exit`, canaries and baselines alike.

mod exit_status;
mod patterns;

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

pub use exit_status::{Explanation, beyond_excuse, explain};
use patterns::Patterns;
use regex::Regex;

use super::Evidence;
use super::junit::{CASE, Excuse, ExcuseKind, Test, TestReport, ctest_failures};
use crate::id::{CheckKind, CheckName};
use crate::outcome::{Status, Verdict};

use crate::store::FileKind;
use crate::suite::Job;
use crate::text;

pub const CRASHED: &str = "it crashed or timed out";
pub const NOT_COVERED: &str = "\nthe excuse does not cover this: ";
const TEARDOWN: &str =
    "a fixture's teardown failed, which pytest reports on whichever test ran last";

pub fn mark(evidence: &Evidence, report: &mut TestReport) {
    let job = evidence.job;
    let Some(gate) = job.gate().filter(|_| job.excuses_tests()) else { return };
    let excuse = |kind, reason: &String| Excuse { kind, reason: Arc::from(reason.as_str()) };
    let flaky: Vec<_> = gate.flaky.values().map(|it| excuse(ExcuseKind::Flaky, it)).collect();
    let written: Vec<_> = gate.flaky.keys().map(String::as_str).collect();
    let patterns = Patterns::new(&written);
    let whole_report = job.xfail.get("junit").map(|it| excuse(ExcuseKind::WholeReport, it));
    let crashed = crashed_under_ctest(evidence);
    let lacks_summary = lacks_ctests_summary(evidence);
    let mut is_used = vec![false; written.len()];
    let mut unused: HashSet<_> = job.xfail.keys().filter(|name| name.starts_with(CASE)).collect();
    let failed_programs: HashSet<_> = report.failures().filter_map(Test::program).collect();
    for test in &mut report.tests {
        let program = test.program();
        let names = [Some(&test.name), program.as_ref()].into_iter().flatten();
        let matching = names.flat_map(|name| patterns.matching(name));
        let first_pattern = matching.inspect(|&at| is_used[at] = true).min();
        unused.remove(&test.name);
        // A program fails as expected if any of its cases does.
        let stands_for_program = |program: &&String| {
            unused.remove(*program);
            test.status == Status::Fail || !failed_programs.contains(*program)
        };
        let of_program =
            program.as_ref().filter(stands_for_program).and_then(|it| job.xfail.get(it));
        let by_name = first_pattern
            .map(|at| flaky[at].clone())
            .or_else(|| Some(excuse(ExcuseKind::Xfail, job.xfail.get(&test.name).or(of_program)?)));
        match test.status {
            Status::Skip => {}
            Status::Pass => test.excuse = by_name,
            _ => {
                let Some(listed) = by_name.or_else(|| whole_report.clone()) else { continue };
                test.inexcusable = why_not_covered(test, listed.kind, &crashed).or_else(|| {
                    let is_unexplained = test.is_whole_program
                        && text::first_line(&test.message).trim() == "failure:";
                    (lacks_summary && is_unexplained && listed.kind != ExcuseKind::WholeReport).then_some(
                        "ctest's summary is not in the log, so it may have crashed or timed out",
                    )
                });
                test.excuse = test.inexcusable.is_none().then_some(listed);
            }
        }
    }
    let of_flaky =
        is_used.iter().position(|used| !used).map(|at| format!("`flaky` names {}", written[at]));
    let of_xfail =
        || job.xfail.keys().find(|it| unused.contains(it)).map(|it| format!("an xfail names {it}"));
    report.stray_excuse = of_flaky.or_else(of_xfail);
}

fn why_not_covered(
    test: &Test,
    kind: ExcuseKind,
    crashed: &HashSet<String>,
) -> Option<&'static str> {
    // By the words of pytest-xdist, pytest-timeout and ctest.
    static CRASH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"crashed while running|CRASHED with signal|Failed: Timeout|test timed out after|^\w+: (Timeout|SEGFAULT|ILLEGAL|NUMERICAL|INTERRUPT|OTHER_FAULT|Bus error|Subprocess \w+|SIG[A-Z]+)$").unwrap()
    });
    if test.unfinished.is_some() {
        test.unfinished
    } else if crashed.contains(&test.name) || CRASH.is_match(text::first_line(&test.message)) {
        Some(CRASHED)
    } else if test.is_whole_program && exit_status::CRASH.is_match(&test.message) {
        // ctest sees only the status of a wrapper.
        Some(CRASHED)
    } else if kind != ExcuseKind::WholeReport && test.failed_in_teardown {
        Some(TEARDOWN)
    } else {
        None
    }
}

fn crashed_under_ctest(evidence: &Evidence) -> HashSet<String> {
    let failures = ctest_failures(evidence).into_iter().filter(|(_, how)| how != "Failed");
    failures.map(|(name, _)| format!("{CASE}{name}.{name}")).collect()
}

/// The command starts ctest, and sends its output elsewhere.
fn lacks_ctests_summary(evidence: &Evidence) -> bool {
    let said = evidence.step().map(|step| evidence.end_of(step, FileKind::Stdout));
    evidence.record.asked_for_full_evidence()
        && evidence.job.work.run.iter().any(|word| word.contains("ctest "))
        && said.is_some_and(|said| !said.contains("% tests passed"))
}

/// A test's result, once its excuse is applied.
pub fn verdict_of(test: &Test) -> Verdict {
    let verdict = test.verdict();
    match (&test.excuse, test.inexcusable) {
        (Some(Excuse { kind: ExcuseKind::Flaky, reason }), _) => {
            let message = format!("known to be flaky ({reason}): {}", verdict.message);
            let status = if test.status == Status::Fail { Status::Xfail } else { test.status };
            Verdict { status, cause: None, message, ..verdict }
        }
        (Some(Excuse { reason, .. }), _) => expect_failure(verdict, reason),
        (None, Some(why)) => not_covered(verdict, why),
        (None, None) => verdict,
    }
}

/// A planned check's result, once any `xfail` of it is applied.
pub fn apply_to_check(job: &Job, name: &CheckName, verdict: Verdict) -> Verdict {
    let Some(reason) = job.xfail.get(name.as_str()) else { return verdict };
    // The test that is known to fail may not have run, or may be a flaky one.
    let has_flaky = job.gate().is_some_and(|gate| !gate.flaky.is_empty());
    let is_of_any_value = job.is_of_a_matrix() && job.excuses_tests();
    let may_pass =
        job.is_narrowed || (name.kind() == CheckKind::Exit && (has_flaky || is_of_any_value));
    if may_pass && verdict.status == Status::Pass {
        verdict
    } else {
        expect_failure(verdict, reason)
    }
}

/// An xfail excuses a check that failed, and never one that could not be decided. A pass is red, so
/// that an excuse is removed once it is not needed.
fn expect_failure(verdict: Verdict, reason: &str) -> Verdict {
    match (verdict.status, verdict.inexcusable) {
        (Status::Fail, Some(why)) => not_covered(verdict, why),
        (Status::Fail, None) => {
            let message = format!("expected to fail ({reason}): {}", verdict.message);
            Verdict { status: Status::Xfail, cause: None, message, ..verdict }
        }
        (Status::Pass, _) => {
            let message = format!(
                "expected to fail ({reason}), but it passed: {}; remove the xfail",
                verdict.message
            );
            Verdict { control: verdict.control, is_unexpected_pass: true, ..Verdict::fail(message) }
        }
        _ => verdict,
    }
}

fn not_covered(verdict: Verdict, why: &str) -> Verdict {
    Verdict { message: format!("{}{NOT_COVERED}{why}", verdict.message), ..verdict }
}
