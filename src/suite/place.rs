//! Where in the file a key is written, for errors and failures to quote.

use super::error::line_number;
use super::{Job, SuiteError, SuiteFile};
use crate::id::JobId;
use crate::text;

impl SuiteFile {
    pub(super) fn error_at(&self, at: Option<usize>, problem: impl AsRef<str>) -> SuiteError {
        SuiteError::new(&self.path, &self.text, at, problem.as_ref())
    }

    /// An error that quotes the line of the key at `path`.
    pub fn error(&self, path: &[&str], problem: impl AsRef<str>) -> SuiteError {
        self.error_at(self.variants[0].tree.position(path), problem)
    }

    /// As [`Self::error`], for a path within a job; for `setup`, that is within its target.
    pub fn job_error(&self, job: &Job, path: &[&str], problem: impl AsRef<str>) -> SuiteError {
        self.error_at(self.position(&job.id, path), problem)
    }

    /// The line of a key within a job, as `FILE:NUMBER: TEXT`.
    pub fn quote(&self, job: &JobId, path: &[&str]) -> Option<String> {
        let at = self.position(job, path)?;
        let start = self.text.get(..at)?.rfind('\n').map_or(0, |end| end + 1);
        let line = text::clip(text::first_line(&self.text[start..]).trim(), 200);
        Some(text::line(&format!(
            "{}:{}: {line}",
            self.path.display(),
            line_number(&self.text, at)
        )))
    }

    /// An exception for the job's target comes before the job's own key.
    fn position(&self, job: &JobId, path: &[&str]) -> Option<usize> {
        let lineage = &self.targets.get(job.target())?.lineage;
        let variant = &self.variants[lineage.variant];
        let own = match job.name() {
            _ if job.is_setup() => ["targets", job.target()],
            name if variant.suite.probes.contains_key(name) => ["probes", name],
            name => ["gates", name],
        };
        let exceptions =
            [job.target(), &lineage.declared].map(|on| [&own, &["per_target", on], path].concat());
        let is_there = |path: &Vec<&str>| {
            path.iter().try_fold(&variant.tree, |node, key| node.get(key)).is_some()
        };
        variant
            .tree
            .position(&exceptions.into_iter().find(is_there).unwrap_or([&own, path].concat()))
    }
}
