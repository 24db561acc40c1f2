//! A suite that has been loaded. `load` makes one, and `plan/` asks it for targets and jobs.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::error::SuiteError;
use super::expand::Variant;
use super::job::Job;
use super::model::{Suite, Target};
use super::names::Map;
use super::vars::Values;

/// A suite that loaded, with the text that it came from.
#[derive(Clone, Debug)]
pub struct SuiteFile {
    pub path: PathBuf,
    /// The folder that its paths are relative to.
    pub folder: PathBuf,
    pub text: String,
    /// The SHA-256 of `text`.
    pub digest: std::sync::Arc<str>,
    /// Each target appears once for each of its architectures, with the suite's defaults filled in.
    pub targets: Map<Target>,
    pub values: Values,
    /// The variables that can change what a job does, or how it is judged.
    pub decisive_vars: BTreeSet<String>,
    /// The suite as it is for each architecture.
    pub(super) variants: Vec<Variant>,
}

impl SuiteFile {
    /// For the keys that hold for the whole suite.
    pub fn suite(&self) -> &Suite {
        &self.variants[0].suite
    }

    /// The targets that `name` stands for: one, or one for each of its architectures.
    pub fn targets_called<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a Target)> {
        self.targets
            .iter()
            .filter(move |(whole, target)| *whole == name || target.lineage.declared == name)
    }

    /// Refuses a `--set` that names no variable, as a typo would.
    pub fn check_set<'a>(
        &self,
        mut names: impl Iterator<Item = &'a String>,
    ) -> Result<(), SuiteError> {
        let Some(name) = names.find(|name| !self.values.vars.contains_key(*name)) else {
            return Ok(());
        };
        let hint = crate::text::suggest(name, self.values.vars.keys().map(String::as_str));
        let problem = format!("--set names `{name}`, which is not under `vars`; {hint}");
        Err(self.error(&["vars"], problem))
    }

    /// The end of an error about a target that the suite lacks.
    pub fn suggest_target(&self, name: &str) -> String {
        let names =
            self.targets.iter().flat_map(|(whole, target)| [&target.lineage.declared, whole]);
        crate::text::suggest(name, names.map(String::as_str))
    }

    /// The target's probes, then its gates.
    pub fn jobs(&self, name: &str, target: &Target) -> Vec<Job> {
        self.variants[target.lineage.variant].jobs(name, target, &self.digest)
    }

    /// Every job of every target.
    pub fn every_job(&self) -> Vec<Job> {
        self.targets.iter().flat_map(|(name, target)| self.jobs(name, target)).collect()
    }

    pub fn source(&self) -> PathBuf {
        self.folder.join(&self.suite().source)
    }
}
