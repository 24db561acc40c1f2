//! Groups a run's red checks by their cause, so that one fault is shown once. The terminal, the
//! summary and the HTML page all list the result. `signature` decides which failures are alike.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::signature::{Signature, TestFailure};
use super::{JobView, Report};
use crate::id::{Blocker, CheckKind, JobId};
use crate::outcome::{Cause, CheckResult};
use crate::text;

/// How many the terminal and the summary show.
pub const MAX_CAUSES: usize = 10;
/// How many the HTML page shows. Later ones get no `rerun`.
pub const MAX_CAUSES_ON_A_PAGE: usize = 50;
const MAX_LINE: usize = 600;

/// One reason. Every text but `example` is one safe line.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RootCause {
    /// Who is to blame, and what went wrong.
    pub title: String,
    /// The error, in the words of the command or the test that failed.
    pub seen: Vec<String>,
    /// How to fix it, if that is known.
    pub remedy: Option<String>,
    /// The tests, checks and jobs that it made red.
    pub affected: String,
    /// The quickest command that shows it again.
    pub rerun: Option<String>,
    /// The whole message of its first failure, such as a traceback, if that has several lines.
    pub example: Option<String>,
    /// The job of its first failure.
    pub job: JobId,
    /// Which of that job's places in its logs shows it.
    #[cfg_attr(test, schemars(skip))]
    pub place: Option<usize>,
}

impl RootCause {
    /// What follows the title. Each has a label, and only `seen` may have several lines.
    pub fn details(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if !self.seen.is_empty() {
            lines.push(format!("seen: {}", self.seen.join("\n      ")));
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
    first_job: JobView<'a>,
    tests: Vec<(&'a CheckResult, JobView<'a>)>,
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
    let mut by_first_line: HashMap<(&str, &str), Key> = HashMap::new();
    for job in &report.jobs {
        let red = Red::of(job);
        let (effects, own): (Vec<_>, Vec<_>) =
            job.checks.iter().filter(|it| it.is_red()).partition(|it| red.is_an_effect(it));
        let mut first_group = None;
        for check in own {
            let line = (job.id.target(), check.verdict.root_cause());
            let key = match by_first_line.get(&line) {
                Some(blocker) if check.verdict.blocked_by.is_some() => blocker.clone(),
                _ => key_of(check, job),
            };
            by_first_line.insert(line, key.clone());
            let entry = groups.entry(key);
            first_group.get_or_insert(entry.index());
            entry.or_insert_with(|| Group::new(check, job)).add(check, job);
        }
        if let Some(first) = first_group {
            effects.into_iter().for_each(|check| groups[first].add(check, job));
        }
    }
    groups.sort_by_cached_key(|_, group| std::cmp::Reverse(group.tests.len() + group.checks));
    let described = groups.iter().enumerate();
    described
        .map(|(at, (key, group))| group.describe(key, report, at < MAX_CAUSES_ON_A_PAGE))
        .collect()
}

fn key_of(check: &CheckResult, job: &JobView) -> Key {
    let message = check.verdict.root_cause();
    let by_error = first_error(check, job).first().map(|line| Signature::error(line));
    let signature = match by_error {
        Some(module @ Signature::MissingModule(_)) => module,
        Some(error) if is_bare_failure(check) => error,
        _ if check.kind() == CheckKind::TestCase => Signature::of(check),
        _ => Signature::Exactly(message.to_owned()),
    };
    Key { cause: check.verdict.cause.unwrap_or(Cause::Unproved).to_string(), signature }
}

fn is_of_a_command(check: &CheckResult) -> bool {
    matches!(check.kind(), CheckKind::Exit | CheckKind::Prepare | CheckKind::Image)
        && check.verdict.blocked_by.is_none()
}

/// The command failed, and its status is all that we know of how.
fn is_bare_failure(check: &CheckResult) -> bool {
    is_of_a_command(check)
        && check.verdict.cause == Some(Cause::Workload)
        && split_off_remedy(text::first_line(&check.verdict.message)).is_none()
        && !check.verdict.message.contains("(signal ")
}

/// Our own messages give the problem, a semicolon, and then the remedy. What they quote, in
/// backticks, in brackets or after `saw:`, may hold semicolons too.
fn split_off_remedy(line: &str) -> Option<(&str, &str)> {
    let ours = line.split_once(" saw: ").map_or(line, |(ours, _)| ours);
    let is_quoted = |before: &str| {
        let unquoted = || before.split('`').step_by(2).flat_map(str::chars);
        let count = |bracket| unquoted().filter(|&c| c == bracket).count();
        !before.matches('`').count().is_multiple_of(2) || count('(') > count(')')
    };
    let at = ours.match_indices("; ").map(|(at, _)| at).find(|&at| !is_quoted(&line[..at]))?;
    Some((&line[..at], &line[at + 2..]))
}

/// What is red in one job, which decides what is only an effect of something else.
struct Red<'a> {
    job: JobView<'a>,
    exit: Option<&'a CheckResult>,
    has_test: bool,
    has_unblocked_test: bool,
    /// Of the checks that count dispatches, the one that says most.
    count: Option<&'a CheckResult>,
}

impl<'a> Red<'a> {
    fn of(job: &JobView<'a>) -> Self {
        let red = || job.checks.iter().filter(|check| check.is_red());
        let of_kind = |kind| red().find(|check| check.kind() == kind);
        // Where the region itself is missing, `scoped` is what says so.
        let missing_region =
            of_kind(CheckKind::Scoped).filter(|it| it.verdict.message.contains("not found in"));
        let kernel = || red().find(|check| check.kind() == CheckKind::Kernel && is_a_count(check));
        Self {
            job: *job,
            exit: of_kind(CheckKind::Exit),
            has_test: of_kind(CheckKind::TestCase).is_some(),
            has_unblocked_test: red()
                .any(|it| it.kind() == CheckKind::TestCase && !is_blocked_test(it)),
            count: missing_region.or_else(kernel).or_else(|| of_kind(CheckKind::Scoped)),
        }
    }

    /// Whether the check is red only because another of the job's is.
    fn is_an_effect(&self, check: &CheckResult) -> bool {
        let detail = self.job.detail;
        let died_in_a_test = self.exit.is_some() && detail.is_some_and(|it| it.died_in_a_test);
        let is_known = self.exit.is_some_and(|exit| !is_bare_failure(exit));
        match check.kind() {
            CheckKind::Unchanged => false,
            CheckKind::TestCase => {
                let phrase = detail.and_then(|detail| detail.known_phrase).filter(|_| is_known);
                (died_in_a_test && check.address.as_ref().is_some_and(|it| it.was_running))
                    || phrase.is_some_and(|phrase| check.verdict.message.contains(phrase))
                    || (is_blocked_test(check) && self.has_unblocked_test)
            }
            CheckKind::Exit => self.has_test && !is_known && !died_in_a_test,
            CheckKind::Junit if self.has_test => true,
            _ if self.exit.is_some()
                && check.verdict.blocked_by == Some(Blocker::Check(CheckKind::Exit)) =>
            {
                true
            }
            _ if self.exit.is_some() => {
                (!self.has_test || died_in_a_test) && self.job.blocked_by_setup().is_none()
            }
            _ => self.count.is_some_and(|count| {
                let is_region_empty = count.kind() == CheckKind::Scoped;
                count.id != check.id
                    && is_a_count(check)
                    && (check.kind() != CheckKind::Kernel || is_region_empty)
            }),
        }
    }
}

fn is_blocked_test(check: &CheckResult) -> bool {
    check.verdict.message.starts_with("it could not start: Fixture dependency failed")
}

/// It failed for how many dispatches are inside the region.
fn is_a_count(check: &CheckResult) -> bool {
    let line = text::first_line(&check.verdict.message);
    check.verdict.cause == Some(Cause::Workload)
        && match check.kind() {
            CheckKind::Scoped | CheckKind::Dispatches => true,
            CheckKind::Kernel => line.contains(" inside, saw") || line.contains(" outside, saw"),
            _ => false,
        }
}

/// For a command that failed, the first error in its logs.
fn first_error<'a>(check: &CheckResult, job: &JobView<'a>) -> &'a [String] {
    job.detail.filter(|_| is_of_a_command(check)).map_or(&[], |detail| &detail.first_error)
}

impl<'a> Group<'a> {
    fn new(first: &'a CheckResult, job: &JobView<'a>) -> Self {
        Self {
            first,
            first_job: *job,
            tests: Vec::new(),
            checks: 0,
            jobs: IndexSet::new(),
            blocked_jobs: IndexSet::new(),
        }
    }

    fn add(&mut self, check: &'a CheckResult, job: &JobView<'a>) {
        if check.kind() == CheckKind::TestCase {
            self.tests.push((check, *job));
        } else {
            self.checks += 1;
        }
        if job.blocked_by_setup().is_some() {
            self.blocked_jobs.insert(job.id);
        } else {
            self.jobs.insert(job.id);
        }
    }

    fn describe(&self, key: &Key, report: &Report, is_shown: bool) -> RootCause {
        let shown = |text: &str| text::line(&text::clip(text, MAX_LINE));
        let message = self.first.verdict.root_cause();
        let is_test = self.first.kind() == CheckKind::TestCase;
        let (title, remedy, seen) = if is_test {
            let TestFailure { title, seen, .. } = TestFailure::of(self.first);
            (title, None, seen)
        } else {
            let (title, remedy) =
                split_off_remedy(message).map_or((message, None), |(a, b)| (a, Some(b)));
            (title.to_owned(), remedy, first_error(self.first, &self.first_job).to_vec())
        };
        let (title, remedy) = match &key.signature {
            Signature::MissingModule(name) => (
                format!("the Python module `{name}` is missing"),
                Some("install it in the image, or in the target's `prepare`"),
            ),
            _ => (title, remedy),
        };
        let whole = &self.first.verdict.message;
        let is_workloads = self.first.verdict.cause == Some(Cause::Workload);
        RootCause {
            title: format!("{}: {}", key.cause, shown(&title)),
            seen: seen.iter().map(|line| shown(line)).collect(),
            remedy: remedy.map(shown),
            affected: shown(&self.affected()),
            rerun: (is_workloads && is_shown)
                .then(|| self.rerun(report))
                .flatten()
                .map(|it| text::line(&it)),
            example: if whole.contains('\n') { Some(text::block(whole)) } else { None },
            job: self.first_job.id.clone(),
            place: self.place(),
        }
    }

    /// A run that was made elsewhere has no state here, so its job is run from its own source.
    fn rerun(&self, report: &Report) -> Option<String> {
        let job = self.jobs.iter().chain(&self.blocked_jobs).find(|job| !job.is_setup());
        let job = job.and_then(|id| report.jobs.iter().find(|job| job.id == *id));
        let (Some(command), Some(job), Some(_)) = (report.command, job, &self.first.repro) else {
            return self.first.repro.clone();
        };
        let test = self.tests.first();
        Some(match test.and_then(|(test, job)| Some((test.address.as_deref()?, job))) {
            Some((address, job)) => command.of_test(job, address),
            None => command.of_job(job),
        })
    }

    fn place(&self) -> Option<usize> {
        let places = &self.first_job.detail?.places;
        let test = (self.first.kind() == CheckKind::TestCase).then(|| self.first.name());
        let has_one = test.is_some() || is_of_a_command(self.first);
        places.iter().position(|place| has_one && place.test.as_deref() == test)
    }

    fn affected(&self) -> String {
        let name = |(test, _): &(&'a CheckResult, _)| test.id.name.subject();
        let what = match &self.tests[..] {
            [] => text::count(self.checks, "check"),
            [only] => format!("the test {}", name(only)),
            [first, ..] => format!("{} tests, such as {},", self.tests.len(), name(first)),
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
