//! What the command line changes about a suite. `run.json` keeps it, so a replay plans the same.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};

use super::Shard;
use crate::suite::{Job, Map, SuiteFile, Target};
use crate::text;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// Globs on `TARGET/JOB`; none selects all.
    pub only: Vec<String>,
    /// Exactly these jobs, as for `--rerun-failed` and `repro`.
    pub jobs: Option<BTreeSet<String>>,
    /// Images by target, in place of the suite's.
    pub images: BTreeMap<String, String>,
    /// In place of the suite's, when `repro` has only other GPUs.
    pub arch: Option<String>,
    pub shard: Option<Shard>,
}

impl Selection {
    pub(super) fn targets(&self, file: &SuiteFile) -> anyhow::Result<Map<Target>> {
        let mut targets = file.suite.targets.clone();
        for (name, image) in &self.images {
            let Some(target) = targets.get_mut(name) else {
                let hint = text::suggest(name, file.suite.targets.keys().map(String::as_str));
                bail!(
                    "--image names the target `{name}`, which {} lacks; {hint}",
                    file.path.display()
                );
            };
            (target.image, target.build, target.host) = (Some(image.clone()), None, false);
        }
        Ok(targets)
    }

    pub(super) fn filter(&self, mut jobs: Vec<Job>) -> anyhow::Result<Vec<Job>> {
        let mut globs = globset::GlobSet::builder();
        for glob in &self.only {
            globs
                .add(globset::Glob::new(glob).context("--only takes a glob such as 'rocm-7.2/*'")?);
        }
        let globs = globs.build()?;
        jobs.retain(|job| {
            let id = job.id();
            (globs.is_empty() || globs.is_match(&id))
                && self.jobs.as_ref().is_none_or(|ids| ids.contains(&id))
        });
        Ok(jobs)
    }

    /// How this run is less than the whole suite, if it is.
    pub fn partial(&self) -> Option<String> {
        let parts = [
            (!self.only.is_empty()).then(|| format!("only {}", self.only.join(" and "))),
            self.jobs.as_ref().map(|ids| format!("only {} job(s) of an earlier run", ids.len())),
            self.shard.map(|shard| format!("shard {shard}")),
        ];
        Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
            .filter(|text| !text.is_empty())
    }
}
