//! Applies a gate's `flaky` key, which names test cases that may pass or fail. The `junit` and
//! `exit` checks leave those cases out. A crash or a timeout is never left out.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::model::{CASE, Test, TestReport};
use crate::check::Evidence;
use crate::outcome::Status;
use crate::store::FileKind;

/// A job's `flaky` patterns.
pub struct Quarantine<'a> {
    rules: Vec<Rule<'a>>,
    /// The tests that ctest says crashed or timed out. Some releases leave that out of the report.
    crashed: HashSet<String>,
}

struct Rule<'a> {
    written: &'a str,
    regex: Regex,
    reason: &'a str,
}

impl<'a> Quarantine<'a> {
    pub fn of(evidence: &Evidence<'a>) -> Self {
        let rules = evidence.job.gate().into_iter().flat_map(|gate| &gate.flaky);
        let rules = rules.filter_map(|(written, reason)| {
            // Brackets stay plain text, since pytest puts a test's parameters in them.
            let pattern = regex::escape(written).replace(r"\*", ".*").replace(r"\?", ".");
            Some(Rule { written, regex: Regex::new(&format!("^{pattern}$")).ok()?, reason })
        });
        let rules: Vec<_> = rules.collect();
        let crashed = if rules.is_empty() { HashSet::new() } else { crashed_under_ctest(evidence) };
        Self { rules, crashed }
    }

    /// The suite's reason, if this result is one that `flaky` covers.
    pub fn reason_for(&self, test: &Test) -> Option<&'a str> {
        let has_crashed = test.unfinished.is_some()
            || test.crashed_or_timed_out()
            || self.crashed.contains(&test.name);
        if test.status == Status::Skip || has_crashed {
            return None;
        }
        self.rules.iter().find(|rule| rule.regex.is_match(&test.name)).map(|rule| rule.reason)
    }

    /// A pattern that names none of the report's tests.
    pub fn stray(&self, report: &TestReport) -> Option<&'a str> {
        let is_used = |rule: &Rule| report.tests.iter().any(|test| rule.regex.is_match(&test.name));
        self.rules.iter().find(|rule| !is_used(rule)).map(|rule| rule.written)
    }

    /// Whether some test failed, and every one that did is covered.
    pub fn covers_every_failure(&self, report: &TestReport) -> bool {
        let mut failed = report.tests.iter().filter(|test| test.status == Status::Fail).peekable();
        failed.peek().is_some() && failed.all(|test| self.reason_for(test).is_some())
    }
}

/// ctest ends with a line for each failed test, such as `2 - gemm (SEGFAULT)` or `3 - moe (Failed)`.
fn crashed_under_ctest(evidence: &Evidence) -> HashSet<String> {
    static SUMMARY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^\s+\d+ - (.+?) \(([\w ]+)\)").unwrap());
    let Some(step) = evidence.step() else { return HashSet::new() };
    let said = evidence.end_of(step, FileKind::Stdout);
    let crashed = SUMMARY.captures_iter(&said).filter(|line| &line[2] != "Failed");
    crashed.map(|line| format!("{CASE}{0}.{0}", &line[1])).collect()
}
