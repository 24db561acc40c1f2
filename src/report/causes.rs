//! Groups a run's red checks by their cause, so that each reason is shown once. The terminal, the
//! summary and the HTML page all list the result. `signature` decides which failures are alike.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::signature::{Signature, title_of_test};
use super::{JobView, Report};
use crate::id::{CheckKind, JobId};
use crate::outcome::{Cause, CheckResult};
use crate::text;

/// How many the terminal and the summary show.
pub const MAX_CAUSES: usize = 10;
const MAX_LINE: usize = 600;

/// One reason. Every text but `example` is one safe line.
#[derive(Serialize)]
pub struct RootCause {
    /// Who is to blame, and what went wrong.
    pub title: String,
    /// What a failed command said last.
    pub seen: Option<String>,
    pub remedy: Option<String>,
    /// The tests, checks and jobs that it made red.
    pub affected: String,
    pub rerun: Option<String>,
    /// The whole message of its first failure, such as a traceback, if that has several lines.
    pub example: Option<String>,
}

impl RootCause {
    /// What follows the title, each line with its label.
    pub fn details(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(seen) = &self.seen {
            lines.push(format!("seen: {seen}"));
        }
        if let Some(remedy) = &self.remedy {
            lines.push(format!("fix: {remedy}"));
        }
        lines.push(format!("red: {}", self.affected));
        if let Some(rerun) = &self.rerun {
            lines.push(format!("rerun: {rerun}"));
        }
        lines
    }
}

/// The red checks that have one cause.
struct Group<'a> {
    first: &'a CheckResult,
    last_words: Option<&'a str>,
    tests: Vec<&'a str>,
    checks: usize,
    jobs: IndexSet<&'a JobId>,
    blocked_jobs: IndexSet<&'a JobId>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    cause: String,
    signature: Signature,
}

/// The cause that made the most checks red comes first.
pub fn causes(report: &Report) -> Vec<RootCause> {
    let mut groups: IndexMap<Key, Group> = IndexMap::new();
    // A blocked check repeats the first line of the failure that blocked it.
    let mut by_first_line: HashMap<&str, Key> = HashMap::new();
    for job in &report.jobs {
        let mut own_causes = Vec::new();
        let mut effects = 0;
        let has_red_test =
            job.checks.iter().any(|it| it.is_red() && it.kind() == CheckKind::TestCase);
        for check in job.checks.iter().filter(|check| check.is_red()) {
            if is_an_effect(check, job, has_red_test) {
                effects += 1;
                continue;
            }
            let last_words = last_words(check, job);
            let key = match by_first_line.get(check.verdict.root_cause()) {
                Some(blocker) if check.verdict.blocked_by.is_some() => blocker.clone(),
                _ => key_of(check, last_words),
            };
            by_first_line.insert(check.verdict.root_cause(), key.clone());
            let entry = groups.entry(key);
            own_causes.push(entry.index());
            entry.or_insert_with(|| Group::new(check, last_words)).add(check, job);
        }
        if let Some(&first) = own_causes.first() {
            groups[first].checks += effects;
        }
    }
    groups.sort_by_cached_key(|_, group| std::cmp::Reverse(group.tests.len() + group.checks));
    groups.iter().map(|(key, group)| group.describe(key)).collect()
}

fn key_of(check: &CheckResult, last_words: Option<&str>) -> Key {
    let signature = match last_words {
        Some(line) => Signature::error(line),
        None if check.kind() == CheckKind::TestCase => Signature::of(check),
        None => Signature::Exactly(check.verdict.root_cause().to_owned()),
    };
    Key { cause: check.verdict.cause.unwrap_or(Cause::Unproved).to_string(), signature }
}

/// The command failed, and we know no more of it than its status.
fn is_bare_failure(check: &CheckResult) -> bool {
    matches!(check.kind(), CheckKind::Exit | CheckKind::Prepare)
        && check.verdict.cause == Some(Cause::Workload)
        && check.verdict.blocked_by.is_none()
        && split_off_remedy(text::first_line(&check.verdict.message)).is_none()
        && !check.verdict.message.contains("(signal ")
}

/// Our own messages give the problem, a semicolon, and then the remedy. What they quote in
/// backticks may hold semicolons too.
fn split_off_remedy(line: &str) -> Option<(&str, &str)> {
    let mut semicolons = line.match_indices("; ").map(|(at, _)| at);
    let at = semicolons.find(|&at| line[..at].matches('`').count().is_multiple_of(2))?;
    Some((&line[..at], &line[at + 2..]))
}

/// Whether the check is red only because the job's tests or its command failed.
fn is_an_effect(check: &CheckResult, job: &JobView, has_red_test: bool) -> bool {
    // `exit` is the first check of a probe or a gate.
    let exit_is_red =
        job.checks.first().is_some_and(|it| it.kind() == CheckKind::Exit && it.is_red());
    match check.kind() {
        CheckKind::TestCase | CheckKind::Unchanged => false,
        CheckKind::Exit => has_red_test && is_bare_failure(check),
        CheckKind::Junit if has_red_test => true,
        _ => exit_is_red && !has_red_test && job.blocked_by_setup().is_none(),
    }
}

/// For a command that failed, the last line that it wrote, on stderr if it wrote there.
fn last_words<'a>(check: &CheckResult, job: &JobView<'a>) -> Option<&'a str> {
    let is_command = matches!(check.kind(), CheckKind::Exit | CheckKind::Prepare);
    if !is_command {
        return None;
    }
    let (_, tail) = job.detail?.logs.last()?;
    let line = tail.lines().next_back()?.trim();
    let names_a_module = matches!(Signature::error(line), Signature::MissingModule(_));
    if is_bare_failure(check) || names_a_module { Some(line) } else { None }
}

impl<'a> Group<'a> {
    fn new(first: &'a CheckResult, last_words: Option<&'a str>) -> Self {
        Self {
            first,
            last_words,
            tests: Vec::new(),
            checks: 0,
            jobs: IndexSet::new(),
            blocked_jobs: IndexSet::new(),
        }
    }

    fn add(&mut self, check: &'a CheckResult, job: &JobView<'a>) {
        if check.kind() == CheckKind::TestCase {
            self.tests.push(check.id.name.subject());
        } else {
            self.checks += 1;
        }
        if job.blocked_by_setup().is_some() {
            self.blocked_jobs.insert(job.id);
        } else {
            self.jobs.insert(job.id);
        }
    }

    fn describe(&self, key: &Key) -> RootCause {
        let shown = |text: &str| text::line(&text::clip(text, MAX_LINE));
        let message = self.first.verdict.root_cause();
        let (title, remedy) = match &key.signature {
            Signature::MissingModule(name) => (
                format!("the Python module `{name}` is missing"),
                Some("install it in the image, or in the target's `prepare`"),
            ),
            _ if self.first.kind() == CheckKind::TestCase => (title_of_test(self.first), None),
            _ => match split_off_remedy(message) {
                Some((problem, remedy)) => (problem.to_owned(), Some(remedy)),
                None => (message.to_owned(), None),
            },
        };
        let whole = &self.first.verdict.message;
        let is_workloads = self.first.verdict.cause == Some(Cause::Workload);
        RootCause {
            title: format!("{}: {}", key.cause, shown(&title)),
            seen: self.last_words.map(shown),
            remedy: remedy.map(shown),
            affected: shown(&self.affected()),
            rerun: if is_workloads { self.first.repro.as_deref().map(text::line) } else { None },
            example: if whole.contains('\n') { Some(text::block(whole)) } else { None },
        }
    }

    fn affected(&self) -> String {
        let what = match &self.tests[..] {
            [] => text::count(self.checks, "check"),
            [only] => format!("the test {only}"),
            [first, ..] => format!("{} tests, such as {first},", self.tests.len()),
        };
        if self.jobs.is_empty() {
            return format!("{what} of {}", text::list(&self.blocked_jobs));
        }
        let mut affected = format!("{what} of {}", text::list(&self.jobs));
        if !self.blocked_jobs.is_empty() {
            affected += &format!(
                ", and of {} that it blocked",
                text::count(self.blocked_jobs.len(), "job")
            );
        }
        affected
    }
}
