//! Finds the line of the suite file on which a key is written, so that an error or a failed check
//! can quote it. The positions come from `tree`.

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
        let number = line_number(&self.text, at);
        Some(text::line(&format!("{}:{number}: {line}", self.path.display())))
    }

    /// If `per_target` sets the key for the job's target, that is the place. Otherwise it is the
    /// job's own key.
    fn position(&self, job: &JobId, path: &[&str]) -> Option<usize> {
        let lineage = &self.targets.get(job.target())?.lineage;
        let variant = &self.variants[lineage.variant];
        let own = match job.name() {
            _ if job.is_setup() => ["targets", job.target()],
            name if variant.suite.probes.contains_key(name) => ["probes", name],
            name => ["gates", name],
        };
        for target in [job.target(), &lineage.declared] {
            let exception = [&own, &["per_target", target], path].concat();
            let node = exception.iter().try_fold(&variant.tree, |node, key| node.get(key));
            if node.is_some() {
                return variant.tree.position(&exception);
            }
        }
        variant.tree.position(&[&own, path].concat())
    }
}
