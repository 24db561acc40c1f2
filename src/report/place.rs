//! Finds where in a job's logs its failures are, and takes the lines round each. `report.html` shows
//! those, and links each cause to them.

use std::collections::HashSet;

use serde::Serialize;

use super::signature::{Signature, TestFailure};
use crate::check::{Evidence, FirstError, first_error};
use crate::id::CheckKind;
use crate::outcome::CheckResult;
use crate::store::{BUILD_LOG, Role};
use crate::text;

const MAX_PLACES: usize = 20;
/// So that a job with a million failures is not searched for each.
const MAX_TESTS: usize = 2000;
const LINES_BEFORE: usize = 8;
const LINES_AFTER: usize = 15;

/// A place in a log.
#[derive(Serialize)]
pub struct Place {
    /// The failed test that it is about; `None` for the first error of the job's command.
    #[serde(skip)]
    pub test: Option<String>,
    /// The log's path from the job's folder.
    pub log: String,
    /// Counting from 1.
    pub line: usize,
    pub before: String,
    pub own: String,
    pub after: String,
}

/// The logs of the step that a red job failed in.
pub struct FailedLogs {
    names: Vec<String>,
    texts: Vec<String>,
    pub first_error: Option<FirstError>,
}

impl FailedLogs {
    /// `None` if neither a command nor a test failed.
    pub fn of(evidence: &Evidence, checks: &[CheckResult]) -> Option<Self> {
        let is_red = |kind| checks.iter().any(|check| check.kind() == kind && check.is_red());
        let read = |names: Vec<&str>| {
            let text = |name: &&str| evidence.folder.text(name).unwrap_or_default();
            let texts = names.iter().map(text).collect();
            Self { names: names.into_iter().map(Into::into).collect(), texts, first_error: None }
        };
        let searched = |logs: Self| {
            let first_error =
                first_error(&logs.texts.iter().map(String::as_str).collect::<Vec<_>>());
            Self { first_error, ..logs }
        };
        if is_red(CheckKind::Image) {
            Some(searched(read(vec![BUILD_LOG])))
        } else if is_red(CheckKind::Prepare) {
            let Evidence { job, record, folder, .. } = evidence;
            Some(searched(read(Evidence::of_step(job, record, folder, Role::Prepare).logs())))
        } else if is_red(CheckKind::Exit) || is_red(CheckKind::TestCase) {
            let first_error = evidence.first_error().filter(|_| is_red(CheckKind::Exit)).cloned();
            Some(Self { first_error, ..read(evidence.logs()) })
        } else {
            None
        }
    }

    /// One for the command's first error, and one for each way in which tests failed.
    pub fn places(&self, checks: &[CheckResult]) -> Vec<Place> {
        let mut seen = HashSet::new();
        let tests = checks.iter().filter(|it| it.kind() == CheckKind::TestCase && it.is_red());
        let tests = tests.take(MAX_TESTS).filter(|test| seen.insert(Signature::of(test)));
        let of_tests = tests.take(MAX_PLACES).filter_map(|test| {
            let (log, at) = self.find(test)?;
            Some(self.place(Some(test.name().into()), log, at))
        });
        let of_command = self.first_error.iter().map(|error| self.place(None, error.log, error.at));
        of_command.chain(of_tests).collect()
    }

    /// The test's error, after its name if that can be found too. Else the last mention of its name.
    fn find(&self, test: &CheckResult) -> Option<(usize, usize)> {
        let address = test.address.as_deref();
        let name = address.and_then(|it| it.short_name()).unwrap_or(test.id.name.subject());
        let words = TestFailure::of(test).first_words;
        let logs = || self.texts.iter().enumerate();
        let by_words = logs().filter(|_| !words.is_empty()).find_map(|(index, log)| {
            let named = log.find(name).and_then(|from| Some(from + log[from..].find(&words)?));
            Some((index, named.or_else(|| log.find(&words))?))
        });
        by_words.or_else(|| logs().find_map(|(index, log)| Some((index, log.rfind(name)?))))
    }

    fn place(&self, test: Option<String>, log: usize, at: usize) -> Place {
        let text = &self.texts[log];
        let (before, rest) = text.split_at(text[..at].rfind('\n').map_or(0, |end| end + 1));
        let shown = |line: &str| text::block(&text::clip(line, 500)) + "\n";
        let earlier: Vec<_> = before.lines().rev().take(LINES_BEFORE).collect();
        Place {
            test,
            log: self.names[log].clone(),
            line: memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1,
            before: earlier.into_iter().rev().map(shown).collect(),
            own: rest.lines().take(1).map(shown).collect(),
            after: rest.lines().skip(1).take(LINES_AFTER).map(shown).collect(),
        }
    }
}
