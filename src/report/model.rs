//! The one result type that every report is made from. `run.json` is [`Run`], and stored runs
//! outlive releases, so a new field needs a default.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Detail;
use crate::evidence::Source;
use crate::outcome::{CheckResult, Status};
use crate::plan::{LeftOut, Selection};

/// The version of the run folder's format.
pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub schema: u32,
    /// The release that wrote it. Near the top, where it marks the folder as a run's.
    pub probegate: String,
    pub name: String,
    pub evidence: Source,
    pub exit_code: u8,
    pub started: String,
    pub seconds: f64,
    /// What a reader must know before trusting the result, in words.
    pub notes: Vec<String>,
    pub replay: bool,
    pub partial: bool,
    pub sysroot: Option<PathBuf>,
    pub selection: Selection,
    pub suite_digest: Option<String>,
    pub source_digest: Option<String>,
    /// The suite's folder, from the source's.
    pub suite_folder: PathBuf,
    pub checks: Vec<CheckResult>,
    pub left_out: Vec<LeftOut>,
    /// The jobs that have left evidence.
    pub jobs: Vec<JobEntry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobEntry {
    pub id: String,
    /// From the run folder. It is the id, but for a job that several merged shards ran.
    pub folder: String,
    /// Of its `job.json`, which has those of its other files.
    pub digest: String,
    pub seconds: f64,
    pub warnings: Vec<String>,
}

/// A run, with what its reports show of each job's evidence.
#[derive(Clone, Default)]
pub struct Report {
    pub run: Run,
    pub details: HashMap<String, Arc<Detail>>,
    /// The run folder, as the user named it.
    pub folder: PathBuf,
}

/// The command that runs one job of a run folder again.
pub fn repro_line(folder: &Path, job: &str) -> String {
    let folder = folder.display().to_string();
    let folder = if folder.starts_with('-') { format!("./{folder}") } else { folder };
    crate::text::command(["probegate", "repro", &folder, job])
}

/// One job's part of a report.
pub struct JobView<'a> {
    pub id: &'a str,
    pub checks: Vec<&'a CheckResult>,
    pub entry: Option<&'a JobEntry>,
    pub detail: Option<&'a Detail>,
}

impl Report {
    /// In the plan's order.
    pub fn jobs(&self) -> Vec<JobView<'_>> {
        let entries: HashMap<_, _> =
            self.run.jobs.iter().rev().map(|entry| (&*entry.id, entry)).collect();
        let mut jobs: IndexMap<_, Vec<_>> = IndexMap::new();
        self.run.checks.iter().for_each(|check| jobs.entry(check.job()).or_default().push(check));
        let detail = |id| self.details.get(id).map(Arc::as_ref);
        jobs.into_iter()
            .map(|(id, checks)| JobView {
                id,
                checks,
                entry: entries.get(id).copied(),
                detail: detail(id),
            })
            .collect()
    }
}

impl Run {
    /// Such as `RED (exit 1): 60 passed, 2 failed`.
    pub fn headline(&self) -> String {
        let colour = if self.exit_code == 0 {
            "GREEN".into()
        } else {
            format!("RED (exit {})", self.exit_code)
        };
        let marks = [
            (self.evidence == Source::Recorded, "recorded"),
            (self.replay, "replay"),
            (self.partial, "partial"),
        ];
        let marks: String =
            marks.iter().filter(|mark| mark.0).map(|mark| format!(" [{}]", mark.1)).collect();
        format!("{colour}: {}{marks}", tally(self.checks.iter()))
    }
}

fn tally<'a>(checks: impl Iterator<Item = &'a CheckResult> + Clone) -> String {
    let words = [
        (Status::Pass, "passed"),
        (Status::Fail, "failed"),
        (Status::Error, "in error"),
        (Status::Xfail, "failed as expected"),
        (Status::Skip, "skipped"),
    ];
    let counts = words.map(|(status, word)| {
        (checks.clone().filter(|c| c.verdict.status == status).count(), word)
    });
    let parts: Vec<_> = counts
        .iter()
        .filter(|count| count.0 > 0)
        .map(|(count, word)| format!("{count} {word}"))
        .collect();
    if parts.is_empty() { "no checks".into() } else { parts.join(", ") }
}

impl<'a> JobView<'a> {
    /// The worst of its checks; a job that ran is not called skipped for a skipped case.
    pub fn status(&self) -> Status {
        let statuses = self.checks.iter().map(|check| check.verdict.status);
        statuses.filter(|&status| status != Status::Skip).max().unwrap_or(Status::Skip)
    }

    pub fn tally(&self) -> String {
        tally(self.checks.iter().copied())
    }

    pub fn warnings(&self) -> &'a [String] {
        self.entry.map_or(&[], |entry| &entry.warnings)
    }

    /// Its red checks, with those that say the same thing taken together: names, then one of them.
    pub fn failures(&self) -> Vec<(String, &'a CheckResult)> {
        let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
        for &check in self.checks.iter().filter(|check| check.is_red()) {
            groups.entry(&check.verdict.message).or_default().push(check);
        }
        groups
            .into_values()
            .map(|same| (crate::text::list(same.iter().map(|check| check.name())), same[0]))
            .collect()
    }

    pub fn repro(&self) -> Option<&'a str> {
        self.checks.iter().find_map(|check| check.repro.as_deref())
    }

    /// How every failure ends: where the evidence is, and how to run the job again.
    pub fn footer(&self) -> String {
        let evidence =
            self.entry.map(|entry| format!("evidence: {}/ in the run folder", entry.folder));
        let repro = self.repro().map(|line| format!("repro: {line}"));
        evidence.into_iter().chain(repro).collect::<Vec<_>>().join("\n")
    }

    /// The ends of its logs, each line behind a bar.
    pub fn tails(&self, lines: usize) -> String {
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

/// Such as `fail, workload`.
pub fn label(check: &CheckResult) -> String {
    let cause = check.verdict.cause.map(|cause| format!(", {}", cause.word())).unwrap_or_default();
    format!("{}{cause}", check.verdict.status.word())
}
