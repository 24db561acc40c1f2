//! Opens one side of a comparison, which is a stored run or one target of it. It gives that side's
//! checks, kernels and measurements under names that the other side shares.

use std::path::Path;

use anyhow::bail;
use indexmap::IndexMap;

use super::{kernels, times};
use crate::id::JobId;
use crate::outcome::CheckResult;
use crate::plan::{measured_entries, read_evidence};
use crate::store::{Provenance, Stored, TargetRecord};
use crate::text;

/// A run, or one target of it.
pub struct ComparedRun {
    pub(super) name: String,
    pub stored: Stored,
    pub target: Option<String>,
}

impl ComparedRun {
    /// Opens `RUN` or `RUN:TARGET`.
    pub fn open(name: &str) -> anyhow::Result<Self> {
        let (root, target) = match name.rsplit_once(':') {
            Some((root, target)) if !Path::new(name).exists() => (root, Some(target.to_owned())),
            _ => (name, None),
        };
        let side = Self { name: name.into(), stored: Stored::open(Path::new(root))?, target };
        if let Some(target) = &side.target
            && side.checks().values().all(|check| check.job().is_whole_run())
        {
            let targets = side.stored.run.checks.iter().map(|check| check.job().target());
            bail!("{root} has no target `{target}`; {}", text::suggest(target, targets));
        }
        Ok(side)
    }

    pub fn of_target(root: &Path, target: &str) -> anyhow::Result<Self> {
        let name = format!("{}:{target}", root.display());
        Ok(Self { name, stored: Stored::open_records(root)?, target: Some(target.into()) })
    }

    /// A job's id as it is compared: less its target, if only one target is.
    pub(super) fn key(&self, job: &JobId) -> Option<String> {
        match &self.target {
            Some(target) if !job.is_whole_run() => {
                if job.target() == target {
                    Some(job.name().into())
                } else {
                    None
                }
            }
            _ => Some(job.to_string()),
        }
    }

    pub(super) fn checks(&self) -> IndexMap<String, &CheckResult> {
        let keyed = |check| {
            Some((format!("{}/{}", self.key(CheckResult::job(check))?, check.name()), check))
        };
        self.stored.run.checks.iter().filter_map(keyed).collect()
    }

    /// Each probe's kernels, by job.
    pub(super) fn kernels(&self) -> anyhow::Result<IndexMap<String, kernels::Summary>> {
        let summaries = read_evidence(&self.stored, |entry, evidence| {
            let key = evidence.job.probe().and(self.key(&entry.id))?;
            let trace = evidence.any_trace().ok()?;
            Some((key, kernels::Summary::of(trace, self.is_emulated(&entry.id))))
        });
        Ok(summaries?.into_iter().collect())
    }

    pub(super) fn measured(&self) -> anyhow::Result<times::Measured> {
        let entries = measured_entries(&self.stored)?.into_iter();
        Ok(entries.filter_map(|entry| self.key(&entry.id).zip(entry.measurements)).collect())
    }

    pub(super) fn is_emulated(&self, job: &JobId) -> bool {
        self.stored.run.emulated.contains(job.target())
    }

    /// One fact about each of its targets that has it.
    pub(super) fn by_target<T>(
        &self,
        fact: impl Fn(&TargetRecord) -> Option<T>,
    ) -> IndexMap<String, T> {
        let ours = self.stored.jobs().filter(|(entry, ..)| self.key(&entry.id).is_some());
        ours.filter_map(|(entry, record, _)| {
            Some((entry.id.target().into(), fact(&record.target)?))
        })
        .collect()
    }

    /// A note if the two ran different files, since the image may then not be what made a change.
    pub(super) fn note_on_source(&self, after: &Self) -> Option<String> {
        let [before, after] = [&self.stored.run, &after.stored.run];
        if before.source_digest.as_ref()? == after.source_digest.as_ref()? {
            return None;
        }
        Some(match (&before.git, &after.git) {
            (Some(old), Some(new)) => format!("the source differs: commit {old} -> {new}"),
            _ => "the source differs".into(),
        })
    }

    /// A note on how it is less than a whole run on hardware, if it is.
    pub(super) fn caveat(&self) -> Option<String> {
        let run = &self.stored.run;
        let mut marks = Vec::new();
        if run.evidence == Provenance::Recorded {
            marks.push("recorded".to_owned());
        }
        if self.checks().values().any(|check| self.is_emulated(check.job())) {
            marks.push("emulated".to_owned());
        }
        if let Some(how) = run.selection.partial() {
            marks.push(format!("partial ({how})"));
        }
        if marks.is_empty() {
            return None;
        }
        Some(format!("{} is {}", self.name, text::list(marks)))
    }
}
