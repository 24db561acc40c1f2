//! One pass over a job's logs, which finds the known phrases and where they stand.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex::Regex;

use super::known::KNOWN_FAILURES;
use crate::store::{FileKind, JobFolder, StepRecord};
use crate::{profiler, text};

const MAX_LINE: u64 = 64 << 10;
/// A failure is told in the last lines of a log, though a traceback and a summary may follow it.
const FAILURE_LINES: usize = 200;

/// How pytest, GoogleTest, ctest, unittest, cargo and TAP say that one test is not a failure.
static TEST_PASSED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(PASS(ED)?|SKIPPED|XFAIL)\b|\[ +OK +\]| Passed +[\d.]+ sec|\.\.\. ok$|^ok \d")
        .unwrap()
});
static TEST_FAILED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bFAIL(ED)?\b|\*\*\*Failed|^not ok \d").unwrap());

pub fn says_a_test_passed(line: &str) -> bool {
    TEST_PASSED.is_match(line)
}

pub fn says_a_test_failed(line: &str) -> bool {
    TEST_FAILED.is_match(line)
}

static PHRASES: LazyLock<(Vec<&str>, AhoCorasick)> = LazyLock::new(|| {
    let phrases: Vec<_> =
        KNOWN_FAILURES.iter().flat_map(|family| family.phrases).copied().collect();
    let finder = AhoCorasick::new(&phrases).unwrap();
    (phrases, finder)
});

#[derive(Default)]
pub struct Scan {
    /// Each phrase that is there, and whether it is part of how the job failed.
    pub found: BTreeMap<&'static str, bool>,
    /// Something aborted under the profiler.
    pub aborted: bool,
}

/// What one log holds.
#[derive(Default)]
struct Log {
    /// The last line of each phrase, unless all its lines are warnings.
    phrases: BTreeMap<&'static str, Option<usize>>,
    /// Of the lines that say anything.
    lines: usize,
    last_pass: usize,
    has_failed_test: bool,
    aborted: bool,
}

impl Log {
    fn read(path: &Path) -> Self {
        let mut log = Self::default();
        let mut bytes = Vec::new();
        let Ok(mut file) = File::open(path).map(BufReader::new) else { return log };
        while let Ok(1..) = file.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes) {
            log.add(text::uncolour(&bytes).trim_end());
            bytes.clear();
        }
        log
    }

    fn add(&mut self, line: &str) {
        self.aborted |= profiler::log::is_fatal(line) || profiler::log::is_abort(line);
        self.lines += usize::from(!profiler::log::is_routine(line));
        if says_a_test_failed(line) {
            self.has_failed_test = true;
        } else if says_a_test_passed(line) {
            self.last_pass = self.lines;
        }
        for found in PHRASES.1.find_overlapping_iter(line) {
            let is_warning = line[..found.start()].to_lowercase().contains("warning");
            let last = self.phrases.entry(PHRASES.0[found.pattern()]).or_default();
            *last = if is_warning { *last } else { Some(self.lines) };
        }
    }
}

impl Scan {
    pub fn of(step: &StepRecord, folder: &JobFolder) -> Self {
        let own = [FileKind::Stdout, FileKind::Stderr].into_iter().filter_map(|log| step.file(log));
        let hip_logs =
            step.file(FileKind::HipLogs).and_then(|name| folder.join(name).read_dir().ok());
        let hip_logs = hip_logs.into_iter().flatten().flatten().map(|entry| entry.path());
        let logs: Vec<_> = own
            .map(|name| folder.join(name))
            .chain(hip_logs)
            .map(|path| Log::read(&path))
            .collect();

        let any_test_failed = logs.iter().any(|log| log.has_failed_test);
        let mut scan = Self { aborted: logs.iter().any(|log| log.aborted), ..Self::default() };
        for log in &logs {
            // Two logs have no order between them, so one cannot explain a failed test in the other.
            let tells_the_failure = log.has_failed_test || !any_test_failed;
            for (&phrase, line) in &log.phrases {
                let is_last_word = line
                    .is_some_and(|line| line > log.last_pass && log.lines - line < FAILURE_LINES);
                *scan.found.entry(phrase).or_default() |= tells_the_failure && is_last_word;
            }
        }
        scan
    }
}
