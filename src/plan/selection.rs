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

    /// The selected jobs, and a complaint if one of the globs matches none, as a typo would.
    pub(super) fn filter(&self, mut jobs: Vec<Job>) -> anyhow::Result<(Vec<Job>, Option<String>)> {
        let globs = self.only.iter().map(|glob| Ok(globset::Glob::new(glob)?.compile_matcher()));
        let globs: Vec<_> = globs
            .collect::<anyhow::Result<_>>()
            .context("--only takes a glob such as 'rocm-7.2/*'")?;
        let unmatched =
            globs.iter().find(|glob| !jobs.iter().any(|job| glob.is_match(job.id()))).map(|glob| {
                let ids: Vec<_> = jobs.iter().map(Job::id).collect();
                let hint = text::suggest(glob.glob().glob(), ids.iter().map(String::as_str));
                format!(
                    "nothing selected by --only {}, which must match a whole TARGET/JOB; {hint}",
                    glob.glob()
                )
            });
        jobs.retain(|job| {
            let id = job.id();
            (globs.is_empty() || globs.iter().any(|glob| glob.is_match(&id)))
                && self.jobs.as_ref().is_none_or(|ids| ids.contains(&id))
        });
        Ok((jobs, unmatched))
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
