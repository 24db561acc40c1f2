//! The test cases of a gate's own JUnit report. `parse` makes them, `excuses` marks those that the
//! suite lets fail, and `junit`, `exit` and `diagnose` read them.

use std::sync::Arc;

pub use crate::outcome::TestAddress;
use crate::outcome::{Status, TestCase, Verdict};
use crate::text;

/// The start of the check name of each of a gate's own test cases.
pub const CASE: &str = "junit.";

/// A test's name, as the name of its check.
pub fn check_name(name: &str) -> String {
    format!("{CASE}{}", text::line(&text::clip(name, 500)))
}

#[derive(Default)]
pub struct TestReport {
    pub tests: Vec<Test>,
    /// Describes an entry of `xfail` or `flaky` that names none of them.
    pub stray_excuse: Option<String>,
    /// The GoogleTest programs of whose cases ctest kept only some.
    pub partly_counted: Vec<String>,
    /// How many of the tests are ctest's own, each of which may have any number of cases inside.
    pub counted_by_ctest: usize,
}

#[derive(Clone)]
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
    /// Its runner skipped it without starting it.
    pub is_unstarted: bool,
    pub failed_in_teardown: bool,
    pub excuse: Option<Excuse>,
    /// Why the entry that lists it does not cover how it failed.
    pub inexcusable: Option<&'static str>,
    pub address: TestAddress,
    /// It is one of ctest's, and what is inside it is not known.
    pub is_whole_program: bool,
}

/// The suite's leave for a test to fail.
#[derive(Clone)]
pub struct Excuse {
    pub kind: ExcuseKind,
    pub reason: Arc<str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ExcuseKind {
    /// It may fail.
    Flaky,
    /// It must fail.
    Xfail,
    /// The `xfail` of `junit` as a whole, which is judged as that check's.
    WholeReport,
}

impl Test {
    pub fn new(name: String, status: Status, message: String) -> Self {
        Self {
            name,
            status,
            message,
            reruns: 0,
            seconds: None,
            unfinished: None,
            is_unstarted: false,
            failed_in_teardown: false,
            excuse: None,
            inexcusable: None,
            address: TestAddress::default(),
            is_whole_program: false,
        }
    }

    /// For a case inside a program that ctest ran, the program's name as a check's. An `xfail` or a
    /// `flaky` of that name is for all its cases.
    pub fn program(&self) -> Option<String> {
        let program = self.address.ctest.as_ref()?;
        Some(check_name(&format!("{program}.{program}"))).filter(|name| *name != self.name)
    }

    /// Its message, less the source that pytest quotes, which may never have run.
    pub fn words_of_failure(&self) -> String {
        if !matches!(self.address.case, Some(TestCase::Pytest { .. })) {
            return self.message.clone();
        }
        let mut lines = self.message.lines();
        let head = lines.next();
        let is_source = |line: &&str| line.starts_with("    ") || line.starts_with(">   ");
        head.into_iter().chain(lines.filter(|line| !is_source(line))).collect::<Vec<_>>().join("\n")
    }

    pub fn flaky_reason(&self) -> Option<&str> {
        self.excuse.as_ref().filter(|it| it.kind == ExcuseKind::Flaky).map(|it| &*it.reason)
    }

    pub fn verdict(&self) -> Verdict {
        match self.status {
            Status::Pass if self.reruns > 0 => Verdict::pass(format!(
                "flaky: passed after {}",
                text::count(self.reruns as usize, "rerun")
            )),
            Status::Pass => Verdict::pass("passed"),
            Status::Skip => Verdict::skip(&self.message),
            _ => Verdict::fail(&self.message),
        }
    }
}

impl TestReport {
    pub fn unfinished(&self) -> Option<&'static str> {
        // GoogleTest's --gtest_fail_fast skips all that follows a failure.
        let last_started = self.tests.iter().rposition(|test| !test.is_unstarted);
        let stopped_at_a_failure = last_started.is_some_and(|last| {
            last + 1 < self.tests.len() && self.tests[last].status == Status::Fail
        });
        let by_a_test = self.tests.iter().find_map(|test| test.unfinished);
        by_a_test.or(stopped_at_a_failure.then_some(crate::check::diagnose::CUT_SHORT))
    }

    /// Whether every test was skipped, and some of them with these words.
    pub fn skips_all_for(&self, phrase: &str) -> bool {
        self.tests.iter().all(|test| test.status == Status::Skip)
            && self.tests.iter().any(|test| test.message.contains(phrase))
    }

    pub fn failures(&self) -> impl Iterator<Item = &Test> {
        self.tests.iter().filter(|test| test.status == Status::Fail)
    }

    /// Whether some test failed, and the suite lets every such test fail.
    pub fn has_only_excused_failures(&self) -> bool {
        self.failures().next().is_some() && self.failures().all(|test| test.excuse.is_some())
    }
}
