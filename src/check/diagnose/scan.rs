//! Reads a step's logs once, and finds the phrases in `known`. It also notes whether each phrase is
//! part of how the job failed, or only appears earlier or in a warning.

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

static PHRASES: LazyLock<Vec<&str>> =
    LazyLock::new(|| KNOWN_FAILURES.iter().flat_map(|failure| failure.phrases).copied().collect());
static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| AhoCorasick::new(&*PHRASES).unwrap());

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
    /// The number of lines, not counting the profiler's routine ones.
    lines: usize,
    /// The last line that says that a test passed.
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
        for found in FINDER.find_overlapping_iter(line) {
            let is_warning = line[..found.start()].to_lowercase().contains("warning");
            let last = self.phrases.entry(PHRASES[found.pattern()]).or_default();
            if !is_warning {
                *last = Some(self.lines);
            }
        }
    }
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
