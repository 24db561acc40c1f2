//! Reads a step's logs once, and finds the phrases in `known`. It also notes whether each phrase is
//! part of how the job failed, or only appears earlier or in a warning.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex::bytes::Regex;

use super::known::KNOWN_FAILURES;
use crate::store::{FileKind, JobFolder, StepRecord};
use crate::{profiler, text};

/// A failure is told in the last lines of a log, though a traceback and a summary may follow it.
const FAILURE_LINES: usize = 200;

/// How pytest, GoogleTest, ctest, unittest, cargo and TAP say that one test is not a failure.
static TEST_PASSED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?m-u)\b(PASS(ED)?|SKIPPED|XFAIL)\b|\[ +OK +\]| Passed +[\d.]+ sec|\.\.\. ok$|^ok \d",
    )
    .unwrap()
});

static TEST_FAILED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m-u)\bFAIL(ED|URES)?\b|\*\*\*(Failed|Timeout|Exception|Not Run)|^not ok \d")
        .unwrap()
});

/// How pytest-timeout, Python's fault handler, ctest and lit say that they stopped a test.
static TEST_TIMED_OUT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m-u)\+ Timeout \+|Failed: Timeout|^Timeout \(\d+:\d\d:|\*\*\*Timeout|^TIMEOUT: ")
        .unwrap()
});

pub fn says_a_test_passed(line: &str) -> bool {
    TEST_PASSED.is_match(line.as_bytes())
}

pub fn says_a_test_failed(line: &str) -> bool {
    TEST_FAILED.is_match(line.as_bytes())
}

/// Where the first line begins that says that a test failed.
pub fn first_failed_test(log: &str) -> Option<usize> {
    Some(start_of_line(log, TEST_FAILED.find(log.as_bytes())?.start()))
}

/// Where the last line ends that says that a test passed.
pub fn last_passed_test(log: &str) -> Option<usize> {
    // It is nearly always near the end, so the log is searched from there, a piece at a time.
    let mut end = log.len();
    while end > 0 {
        let start = start_of_line(log, log.floor_char_boundary(end.saturating_sub(1 << 16)));
        if let Some(found) = TEST_PASSED.find_iter(&log.as_bytes()[start..end]).last() {
            let at = start + found.end();
            return Some(log[at..].find('\n').map_or(log.len(), |rest| at + rest + 1));
        }
        end = start;
    }
    None
}

fn start_of_line(log: &str, at: usize) -> usize {
    log[..at].rfind('\n').map_or(0, |end| end + 1)
}

static PHRASES: LazyLock<Vec<&str>> =
    LazyLock::new(|| KNOWN_FAILURES.iter().flat_map(|failure| failure.phrases).copied().collect());

static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let builder = AhoCorasick::builder().kind(Some(aho_corasick::AhoCorasickKind::DFA)).clone();
    builder.build(&*PHRASES).unwrap()
});

#[derive(Default)]
pub struct Scan {
    /// Each phrase that is there, and whether it is part of how the job failed.
    pub found: BTreeMap<&'static str, bool>,
    /// Something aborted under the profiler.
    pub aborted: bool,
    /// A test runner stopped a test at its own time limit.
    pub test_timed_out: bool,
}

/// What one log holds.
struct Log {
    /// Each phrase, and whether it is among the log's last words.
    phrases: BTreeMap<&'static str, bool>,
    has_failed_test: bool,
    aborted: bool,
    test_timed_out: bool,
}

impl Log {
    fn read(path: &Path) -> Self {
        let log = text::uncolour(&std::fs::read(path).unwrap_or_default());
        let last_words = start_of_last_words(&log);
        let mut phrases = BTreeMap::new();
        for found in FINDER.find_overlapping_iter(&log) {
            let phrase = PHRASES[found.pattern()];
            if phrases
                .get(phrase)
                .is_some_and(|&is_last_word| is_last_word || found.start() < last_words)
            {
                continue;
            }
            let near = log.floor_char_boundary(found.start().saturating_sub(1000));
            let before = &log[near..found.start()];
            let before = &before[start_of_line(before, before.len())..];
            if !is_in_quoted_source(before) {
                let is_warning = before.to_lowercase().contains("warning");
                phrases.insert(phrase, found.start() >= last_words && !is_warning);
            }
        }
        Self {
            phrases,
            has_failed_test: first_failed_test(&log).is_some(),
            aborted: profiler::log::shows_an_abort(&log),
            test_timed_out: TEST_TIMED_OUT.is_match(log.as_bytes()),
        }
    }
}

/// A traceback shows source, whose strings may never have been printed. `before` starts its line.
fn is_in_quoted_source(before: &str) -> bool {
    (before.starts_with("    ") || before.starts_with(">   "))
        && ['"', '\''].iter().any(|&quote| before.matches(quote).count() % 2 == 1)
}

/// Where the lines begin that follow the last passed test, and are near the end.
fn start_of_last_words(log: &str) -> usize {
    let mut start = log.len();
    let mut telling = 0;
    for line in log.split_inclusive('\n').rev() {
        let words = line.trim_end();
        if telling == FAILURE_LINES || (says_a_test_passed(words) && !says_a_test_failed(words)) {
            break;
        }
        telling += usize::from(!profiler::log::is_routine(words));
        start -= line.len();
    }
    start
}

impl Scan {
    pub fn of(step: &StepRecord, folder: &JobFolder) -> Self {
        let mut logs = Vec::new();
        for kind in [FileKind::Stdout, FileKind::Stderr] {
            if let Some(name) = step.file(kind) {
                logs.push(Log::read(&folder.join(name)));
            }
        }
        if let Some(name) = step.file(FileKind::HipLogs)
            && let Ok(entries) = folder.join(name).read_dir()
        {
            logs.extend(entries.flatten().map(|entry| Log::read(&entry.path())));
        }
        let any_test_failed = logs.iter().any(|log| log.has_failed_test);
        let mut scan = Self {
            aborted: logs.iter().any(|log| log.aborted),
            test_timed_out: logs.iter().any(|log| log.test_timed_out),
            ..Self::default()
        };
        for log in &logs {
            // Two logs have no order between them, so one cannot explain a failed test in the other.
            let tells_the_failure = log.has_failed_test || !any_test_failed;
            for (&phrase, &is_last_word) in &log.phrases {
                *scan.found.entry(phrase).or_default() |= tells_the_failure && is_last_word;
            }
        }
        scan
    }
}
