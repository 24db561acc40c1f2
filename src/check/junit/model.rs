//! The tests of a gate's own report, as its runner meant them.

use crate::outcome::{Status, Verdict};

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
    /// Why it stands for tests that never ran.
    pub unfinished: Option<&'static str>,
}

impl Test {
    pub fn verdict(&self) -> Verdict {
        let verdict = match self.status {
            Status::Pass if self.reruns > 0 => {
                Verdict::pass(format!("flaky: passed after {} rerun(s)", self.reruns))
            }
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
