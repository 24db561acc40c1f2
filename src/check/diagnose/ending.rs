//! Reads what a step's logs say about how it ended, such as a program that never started or a crash
//! in Python. The `exit` and `junit` checks use it.

use std::sync::LazyLock;

use regex::Regex;

use crate::check::Evidence;
use crate::profiler::log;
use crate::store::{Ending, FileKind, StepRecord};
use crate::text;

/// How the workload itself ended. A profiler that runs several passes exits 1 for any failure, and
/// gives the workload's status only in its log.
pub fn ending_of(evidence: &Evidence, step: &StepRecord) -> Ending {
    let ending = step.ending.unwrap_or(Ending::SUCCESS);
    if ending != Ending::Code(1) || evidence.job.probe().is_none() {
        return ending;
    }
    match log::status_in_pass(&evidence.end_of(step, FileKind::Stderr)) {
        Some(status) if status != 0 => Ending::Code(status),
        _ => ending,
    }
}

/// The program was not there, or its interpreter found no script to run.
pub fn never_started(evidence: &Evidence, main: &StepRecord) -> bool {
    static NO_SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\S*python[\d.]*: (can't open file|No module named|Error while finding module)|^\S*sh: (0: )?(cannot|[Cc]an't) open|^\S+: execvp failed").unwrap()
    });
    let stderr = evidence.end_of(main, FileKind::Stderr);
    let unprofiled = evidence.unprofiled().and_then(|step| step.ending);
    ending_of(evidence, main).is_failure_to_start()
        || (unprofiled.is_some_and(Ending::is_failure_to_start)
            && main.ending == Some(Ending::Code(1)))
        || evidence.search_for_program().is_some_and(|ending| ending != Ending::SUCCESS)
        || log::failed_to_launch(&stderr)
        || telling_lines(&stderr).last().is_some_and(|line| NO_SCRIPT.is_match(line))
}

fn telling_lines(log: &str) -> Vec<&str> {
    log.lines().map(str::trim).filter(|line| !line.is_empty() && !log::is_routine(line)).collect()
}

/// The lines that say why something aborted under the profiler. Stack frames bury them.
pub fn abort_cause(evidence: &Evidence, step: &StepRecord) -> Option<String> {
    let stderr = evidence.end_of(step, FileKind::Stderr);
    let lines: Vec<_> = stderr.lines().collect();
    let abort = lines.iter().position(|line| log::is_abort(line));
    let cause = match lines.iter().position(|line| log::is_fatal(line)) {
        Some(fatal) => {
            let said = lines[fatal..].iter().take_while(|line| !log::is_routine(line));
            said.map(|line| line.trim()).filter(|line| !line.is_empty()).take(4).collect()
        }
        None => {
            let before = lines[..abort?].iter().rev().take_while(|line| !log::is_routine(line));
            let mut last_two: Vec<_> = before.take(2).map(|line| line.trim()).collect();
            last_two.reverse();
            last_two
        }
    };
    let cause: Vec<_> = cause.into_iter().map(|line| text::clip(line, 300)).collect();
    if cause.is_empty() {
        return None;
    }
    Some(format!("the abort's cause: {}", cause.join("\n")))
}

/// Where Python was when it crashed in native code. It lists the newest frame first, so the end of
/// the log shows only the test runner's own frames.
pub fn python_crash(evidence: &Evidence, step: &StepRecord) -> Option<String> {
    const FATAL: &str = "Fatal Python error";
    let stderr = evidence.end_of(step, FileKind::Stderr);
    let report = &stderr[stderr.find(FATAL)?..];
    let thread = report.find("\nCurrent thread").map_or(report, |start| &report[start..]);
    let is_frame = |line: &&str| line.starts_with("  File ");
    let mut lines = vec![text::first_line(report)];
    if let Some(newest) = thread.lines().find(is_frame) {
        lines.push(newest);
    }
    // The test may be in another thread than the crash.
    if let Some(test) = report.lines().filter(is_frame).find(|frame| frame.contains(" in test")) {
        lines.push(test);
    }
    lines.dedup();
    Some(lines.into_iter().map(|line| text::clip(line, 300)).collect::<Vec<_>>().join("\n"))
}

/// Whether two steps ended alike and with the same last words, but for their numbers.
pub fn failed_alike(evidence: &Evidence, first: &StepRecord, second: &StepRecord) -> bool {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"0x[0-9a-f]+|\d+").unwrap());
    let said = |step| NUMBER.replace_all(&evidence.end_of(step, FileKind::Stderr), "").into_owned();
    let first_said = said(first);
    let second_said = said(second);
    // The profiler adds lines of its own, so the first may have more.
    let same_words = match telling_lines(&second_said).last() {
        Some(last) => first_said.contains(last),
        None => abort_cause(evidence, first).is_none(),
    };
    ending_of(evidence, first) == ending_of(evidence, second) && same_words
}

pub const CUT_SHORT: &str = "the test session was cut short";

/// Why a test runner did not run all its tests, by its own report or its own words.
pub fn unfinished_tests(evidence: &Evidence) -> Option<&'static str> {
    static SIGNS: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
        [
            (r"^!+ Interrupted: .* during collection|^_+ ERROR collecting ", "tests could not be collected"),
            (
                r"^!+ (Interrupted|_pytest\.outcomes\.Exit|KeyboardInterrupt|stopping after|xdist\.dsession)|^INTERNALERROR>|xdist: (maximum crashed|worker .* restarting disabled)",
                CUT_SHORT,
),
            (
                r"^(=+ )?(no tests ran|\d+ deselected) in |^No tests were found|^ERROR: (usage: |file or directory not found|not found: )|^ImportError while loading conftest",
                "no test ran",
            ),
            (r"\(Not Run\)\s*$|^\[  FAILED  \] .*: SetUpTestSuite", "a test could not start"),
        ]
        .map(|(pattern, why)| (Regex::new(&format!("(?m){pattern}")).unwrap(), why))
    });
    let by_report = evidence.tests().and_then(Result::ok).and_then(|tests| tests.unfinished());
    let main = evidence.step()?;
    if by_report.is_some() {
        return by_report;
    }
    let said =
        evidence.end_of(main, FileKind::Stdout) + "\n" + &evidence.end_of(main, FileKind::Stderr);
    let by_words = SIGNS.iter().find(|(sign, _)| sign.is_match(&said)).map(|&(_, why)| why);
    by_words.or_else(|| {
        let by_plugin = pytest_plugin_left(evidence, "stopped");
        (by_plugin || (said.contains("% tests passed") && ctest_stopped_early(evidence)))
            .then_some(CUT_SHORT)
    })
}

/// Whether our pytest plugin left the file that says this of how pytest ended.
pub fn pytest_plugin_left(evidence: &Evidence, name: &str) -> bool {
    let folder = evidence.file(FileKind::TestReports);
    folder.is_some_and(|it| evidence.folder.join(it).join("pytest").join(name).exists())
}

/// ctest's report and its summary have only the tests that it started. Its progress has them all.
fn ctest_stopped_early(evidence: &Evidence) -> bool {
    static PROGRESS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^ *(\d+)/(\d+) Test +#|^\d+% tests passed").unwrap());
    let mut is_behind = false;
    for line in PROGRESS.captures_iter(&evidence.text(FileKind::Stdout).unwrap_or_default()) {
        match (line.get(1), line.get(2)) {
            (Some(done), Some(all)) => is_behind = done.as_str() != all.as_str(),
            _ if is_behind => return true,
            _ => {}
        }
    }
    false
}
