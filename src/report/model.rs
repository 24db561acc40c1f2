//! Defines [`Report`], the view of a run's results that every format is made from, and the wording
//! that the formats share.

use std::path::Path;

use indexmap::IndexMap;

use super::Detail;
use super::signature::Signature;
use crate::id::{Blocker, CheckKind, JobId};
use crate::outcome::{CheckResult, Status};
use crate::store::{JobEntry, Provenance, Run};

pub struct Report<'a> {
    pub run: &'a Run,
    /// In the plan's order.
    pub jobs: Vec<JobView<'a>>,
    /// The run folder, as the user named it.
    pub folder: &'a Path,
    /// How the run was started, if `probegate run` has just made it.
    pub command: Option<&'a super::RunCommand>,
}

/// The command that runs one job of a run folder again.
pub fn repro_line(folder: &Path, job: &JobId) -> String {
    let folder = folder.display().to_string();
    let folder = if folder.starts_with('-') { format!("./{folder}") } else { folder };
    crate::text::command(["probegate", "repro", &folder, &job.to_string()])
}

/// One job's part of a report.
#[derive(Clone, Copy)]
pub struct JobView<'a> {
    pub id: &'a JobId,
    pub checks: &'a [CheckResult],
    pub entry: Option<&'a JobEntry>,
    pub detail: Option<&'a Detail>,
    pub emulated: bool,
}

impl<'a> Report<'a> {
    pub fn checks(&self) -> impl Iterator<Item = &'a CheckResult> + Clone {
        self.jobs.iter().flat_map(|job| job.checks)
    }

    /// Such as `RED (exit 1): 60 passed, 2 failed`.
    pub fn headline(&self) -> String {
        let run = self.run;
        let colour = match run.exit_code {
            0 => "GREEN".into(),
            code => format!("RED (exit {code})"),
        };
        let marks = [
            (run.evidence == Provenance::Recorded, "recorded"),
            (!run.emulated.is_empty(), "emulated"),
            (run.replay, "replay"),
            (run.partial, "partial"),
        ];
        let marks: String = marks
            .iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, mark)| format!(" [{mark}]"))
            .collect();
        format!("{colour}: {}{marks}", tally(self.checks()))
    }
}

/// The user's own tests are counted apart from our checks.
fn tally<'a>(all: impl Iterator<Item = &'a CheckResult> + Clone) -> String {
    let is_test = |check: &&CheckResult| check.kind() == CheckKind::TestCase;
    let checks = by_status(all.clone().filter(|check| !is_test(check)));
    let tests = all.filter(is_test);
    if tests.clone().next().is_none() {
        return checks;
    }
    format!("tests: {}; checks: {checks}", by_status(tests))
}

fn by_status<'a>(checks: impl Iterator<Item = &'a CheckResult> + Clone) -> String {
    let words = [
        (Status::Pass, "passed"),
        (Status::Fail, "failed"),
        (Status::Error, "in error"),
        (Status::Xfail, "failed as expected"),
        (Status::Skip, "skipped"),
    ];
    let flaky = checks.clone().filter(|check| check.is_flaky()).count();
    let mut parts = Vec::new();
    for (status, word) in words {
        let count = checks.clone().filter(|check| check.verdict.status == status).count();
        if count == 0 {
            continue;
        }
        if status == Status::Pass && flaky > 0 {
            parts.push(format!("{count} {word} ({flaky} flaky)"));
        } else {
            parts.push(format!("{count} {word}"));
        }
    }
    if parts.is_empty() { "no checks".into() } else { parts.join(", ") }
}

impl<'a> JobView<'a> {
    pub fn status(&self) -> Status {
        Status::of_all(self.checks)
    }

    pub fn tally(&self) -> String {
        tally(self.checks.iter()) + if self.emulated { " [emulated]" } else { "" }
    }

    pub fn warnings(&self) -> &'a [String] {
        self.entry.map_or(&[], |entry| &entry.warnings)
    }

    /// Its red checks, with those that went wrong in one way taken together: names, then one of them.
    pub fn failures(&self) -> Vec<(String, &'a CheckResult)> {
        let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
        for check in self.checks.iter().filter(|check| check.is_red()) {
            groups.entry(Signature::of(check)).or_default().push(check);
        }
        groups
            .into_values()
            .map(|same| (crate::text::list(same.iter().map(|check| check.name())), same[0]))
            .collect()
    }

    /// The check of `setup` that kept this job from running, and whose own failure says why.
    pub fn blocked_by_setup(&self) -> Option<&'a Blocker> {
        let blocker = self.checks.first()?.verdict.blocked_by.as_ref()?;
        if blocker.is_setup() && !self.id.is_setup() { Some(blocker) } else { None }
    }

    pub fn repro(&self) -> Option<&'a str> {
        self.checks.iter().find_map(|check| check.repro.as_deref())
    }

    /// How every failure ends: where the evidence is, and how to run the job again.
    pub fn footer(&self) -> String {
        let mut lines = Vec::new();
        if self.emulated {
            lines.push("emulated: no GPU ran this".to_owned());
        }
        if let Some(entry) = self.entry {
            lines.push(format!("evidence: {}/ in the run folder", entry.folder));
        }
        if let Some(line) = self.repro() {
            lines.push(format!("repro: {line}"));
        }
        lines.join("\n")
    }

    /// The ends of its logs, each line behind a bar.
    pub fn tails(&self, lines: usize) -> String {
        // No log says why a GPU is missing.
        let lacks_gpu = |check: &CheckResult| {
            check.kind() == CheckKind::Gpu
                || check.verdict.blocked_by == Some(Blocker::SetupCheck(CheckKind::Gpu))
        };
        if self.id.is_setup() && self.checks.iter().filter(|check| check.is_red()).all(lacks_gpu) {
            return String::new();
        }
        let logs = self.detail.iter().flat_map(|detail| &detail.logs);
        let quoted = logs.map(|(name, tail)| {
            let all: Vec<_> = tail.lines().collect();
            let last: String = all[all.len().saturating_sub(lines)..]
                .iter()
                .map(|line| format!("| {line}\n"))
                .collect();
            format!("end of {name}:\n{last}")
        });
        quoted.collect()
    }
}

/// A line to add to a failure's message, which quotes the suite.
pub fn asked_by(check: &CheckResult) -> String {
    check.suite_line.as_ref().map(|line| format!("\n--> {line}")).unwrap_or_default()
}

/// Such as `fail, workload`.
pub fn label(check: &CheckResult) -> String {
    let cause = check.verdict.cause.map(|cause| format!(", {}", cause)).unwrap_or_default();
    format!("{}{cause}", check.verdict.status)
}
