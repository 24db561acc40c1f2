//! The test cases of a gate's own JUnit report. `parse` makes them, and `junit`, `flaky` and
//! `diagnose` read them.

use std::sync::LazyLock;

use regex::Regex;

use crate::outcome::{Status, Verdict};
use crate::text;

/// The start of the check name of each of a gate's own test cases.
pub const CASE: &str = "junit.";

pub struct TestReport {
    pub tests: Vec<Test>,
}

pub struct Test {
    /// As a check's name, and unique.
    pub name: String,
    pub status: Status,
    /// For a failure, its message and then its traceback.
    pub message: String,
    /// How often it failed and was run again.
    pub reruns: u32,
    pub seconds: Option<f64>,
    /// Why it stands for tests that never ran.
    pub unfinished: Option<&'static str>,
}

impl Test {
    /// By the words of pytest-xdist, pytest-timeout and ctest.
    pub fn crashed_or_timed_out(&self) -> bool {
        static WORDS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"crashed while running|CRASHED with signal|Failed: Timeout|^\w+: (Timeout|SEGFAULT|ILLEGAL|NUMERICAL|INTERRUPT|OTHER_FAULT|Bus error|Subprocess \w+|SIG[A-Z]+)$").unwrap()
        });
        self.status == Status::Fail && WORDS.is_match(text::first_line(&self.message))
    }

    pub fn verdict(&self) -> Verdict {
        let verdict = match self.status {
            Status::Pass if self.reruns > 0 => Verdict::pass(format!(
                "flaky: passed after {}",
                text::count(self.reruns as usize, "rerun")
            )),
            Status::Pass => Verdict::pass("passed"),
            Status::Skip => Verdict::skip(&self.message),
            _ => Verdict::fail(&self.message),
        };
        Verdict { inexcusable: self.unfinished, ..verdict }
    }
}

impl TestReport {
    pub fn unfinished(&self) -> Option<&'static str> {
        self.tests.iter().find_map(|test| test.unfinished)
    }

    /// Whether every test was skipped, and some of them with these words.
    pub fn skips_all_for(&self, phrase: &str) -> bool {
        self.tests.iter().all(|test| test.status == Status::Skip)
            && self.tests.iter().any(|test| test.message.contains(phrase))
    }

    pub fn first_failure(&self) -> Option<&str> {
        self.tests.iter().find(|test| test.status == Status::Fail).map(|test| test.message.as_str())
    }
}
