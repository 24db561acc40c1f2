//! Decides whether the tests that may fail explain a command's exit status.
//!
//! They do only if the command is the test runner itself, the status is that runner's own for failed
//! tests, and the run finished. Behind a script, something else may have failed, or never run.

use std::sync::LazyLock;

use regex::Regex;

use crate::check::{Evidence, TestCommand, TestRunner, diagnose};
use crate::outcome::Cause;
use crate::store::{Ending, FileKind, GpuHealth, Role};

pub enum Explanation {
    /// No test failed, or one did that the suite does not list.
    None,
    Complete,
    /// Only listed tests failed, and this says why that is not enough.
    Incomplete(String),
}

pub fn explain(evidence: &Evidence, ending: Ending) -> Explanation {
    if !evidence.tests().is_some_and(|report| report.is_ok_and(|it| it.has_only_excused_failures()))
    {
        return Explanation::None;
    }
    let why = match (beyond_excuse(evidence, ending), runner(evidence)) {
        (Some(why), _) => why.into(),
        (None, None) => "the command is not the test runner itself, so something else may have failed or never run; \
            let the script go on, as with `pytest ... || [ $? = 1 ]` or `ctest ... || [ $? = 8 ]`, and `junit` will judge the tests".into(),
        (None, Some(runner)) if !runner.means_failed_tests(ending) => {
            format!("{ending} is not how {runner} says that tests failed")
        }
        (None, Some(runner)) if runner.may_stop_early(&evidence.job.work.run) => {
            format!("{runner} was told to stop at a failure")
        }
        (None, Some(_)) => match another_complaint(evidence) {
Some(why) => why.into(),
None => return Explanation::Complete,
},
    };
    Explanation::Incomplete(why)
}

/// What no `xfail` of `exit` covers.
pub fn beyond_excuse(evidence: &Evidence, ending: Ending) -> Option<&'static str> {
    if let Some(why) = diagnose::unfinished_tests(evidence) {
        return Some(why);
    }
    if evidence.step().is_some_and(|step| step.gpu_health == Some(GpuHealth::BrokenByTheJob)) {
        return Some("it breaks the GPUs that it is given");
    }
    // A suite that lists only `exit` may mean a known crash.
    if !evidence.job.excuses_tests() {
        return None;
    }
    // `timeout` exits 124, and a shell gives a signal as a status above that.
    if !matches!(ending, Ending::Code(1..124)) || shows_a_crash(evidence) {
        Some("something crashed or timed out")
    } else if diagnose::known_failure(evidence).is_some_and(|known| known.cause == Cause::Runner) {
        Some("the runner is at fault")
    } else {
        None
    }
}

fn runner(evidence: &Evidence) -> Option<TestRunner> {
    // A wrapper may fail for reasons of its own, with the same status.
    if !evidence.job.work.wrap.is_empty() {
        return None;
    }
    match TestCommand::of(&evidence.job.work.run) {
        TestCommand::Runner(runner) => Some(runner),
        TestCommand::Program(_) => {
            let step = evidence.record.step(Role::IdentifyProgram)?;
            evidence.end_of(step, FileKind::Stdout).trim().parse().ok()
        }
        TestCommand::Script => None,
    }
}

/// A shell or make turns a signal into a status of its own, and says so in these words.
pub static CRASH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?mx)
        (^|\]\ |line\ \d+:\ +\d+\ )(Segmentation\ fault|Aborted|Bus\ error|Illegal\ instruction|Floating\ point\ exception|Killed|Terminated)(\ |$)
        | ^\S*make\S*:\ \*\*\*\ .*\ Error\ (12[4-9]|1[3-9]\d)$
        | ^Fatal\ Python\ error | ^==\d+==\ ?ERROR:\ \w+Sanitizer",
    )
    .unwrap()
});

fn shows_a_crash(evidence: &Evidence) -> bool {
    let Some(step) = evidence.step() else { return false };
    let has_crashed_test = || {
        let report = evidence.tests().and_then(Result::ok);
        report.is_some_and(|it| it.failures().any(|test| test.inexcusable == Some(super::CRASHED)))
    };
    CRASH.is_match(&evidence.end_of(step, FileKind::Stderr)) || has_crashed_test()
}

/// pytest-cov fails the session with the same status as a failed test, and so does Python.
fn another_complaint(evidence: &Evidence) -> Option<&'static str> {
    if diagnose::pytest_plugin_left(evidence, "failed-by-a-hook") {
        return Some("a hook failed the session as well");
    }
    let said = |log| evidence.step().map(|step| evidence.end_of(step, log)).unwrap_or_default();
    if said(FileKind::Stdout).contains("\nFAIL Required test coverage") {
        return Some("the coverage is too low as well");
    }
    said(FileKind::Stderr)
        .contains("console_main\n")
        .then_some("pytest itself ended in an exception")
}
