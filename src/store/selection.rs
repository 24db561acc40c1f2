//! Holds what the command line changes about a suite. `plan` applies it, and `run.json` keeps it so
//! that a replay makes the same plan.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Runtime, Shard, Split};
use crate::id::JobId;
use crate::suite::Values;
use crate::text;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// Globs on `TARGET/JOB`; none selects all.
    pub only: Vec<String>,
    #[serde(skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
    /// Words to add to the one selected job's command.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
    /// From `--env`: variables for the selected jobs.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Exactly these jobs, as for `--rerun-failed` and `repro`.
    pub jobs: Option<BTreeSet<JobId>>,
    /// Images by target, in place of the suite's.
    pub images: BTreeMap<String, String>,
    /// In place of the suite's architecture, when `repro` has only other GPUs.
    #[serde(rename = "arch")]
    pub other_arch: Option<String>,
    pub shard: Option<Shard>,
    #[serde(skip_serializing_if = "Split::is_default")]
    pub split: Split,
    #[serde(skip_serializing_if = "Runtime::is_default")]
    pub runtime: Runtime,
    /// Only this architecture's part, from `--arch`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_arch: Option<String>,
    /// From `--set`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<String, String>,
    /// What each of the suite's variables came to.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub vars: BTreeMap<String, String>,
    /// The paths that each glob of a matrix matched.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub matches: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_cache: bool,
    /// In schema 1, a shard's `setup` checked what every shard's jobs needed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sets_up_for_all_shards: bool,
}

/// From `--tag` and `--skip-tag`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tags {
    pub wanted: BTreeSet<String>,
    pub skipped: BTreeSet<String>,
}

impl Tags {
    pub fn is_empty(&self) -> bool {
        self.wanted.is_empty() && self.skipped.is_empty()
    }

    /// Whether a job with these tags is selected.
    pub fn select(&self, own: &[String]) -> bool {
        let is_wanted = self.wanted.is_empty() || own.iter().any(|tag| self.wanted.contains(tag));
        is_wanted && !own.iter().any(|tag| self.skipped.contains(tag))
    }
}

impl Selection {
    /// What the suite took from outside its text.
    pub fn values(&self) -> Values {
        Values { set: self.set.clone(), vars: self.vars.clone(), matches: self.matches.clone() }
    }

    pub fn with_values(self, Values { set, vars, matches }: Values) -> Self {
        Self { set, vars, matches, ..self }
    }

    /// It is one of the parts that `merge` joins.
    pub fn is_part(&self) -> bool {
        self.shard.is_some() || self.only_arch.is_some()
    }

    /// How this run is less than the whole suite, if it is.
    pub fn partial(&self) -> Option<String> {
        let mut parts = Vec::new();
        if !self.only.is_empty() {
            parts.push(format!("only {}", self.only.join(" and ")));
        }
        if !self.tags.wanted.is_empty() {
            parts.push(format!("only jobs tagged {}", text::list(&self.tags.wanted)));
        }
        if !self.tags.skipped.is_empty() {
            parts.push(format!("no jobs tagged {}", text::list(&self.tags.skipped)));
        }
        if !self.arguments.is_empty() {
            let added = text::command(&self.arguments);
            parts.push(format!("with `{added}` added, so no canary or test count is checked"));
        }
        if !self.env.is_empty() {
            parts.push(format!(
                "with {} set, so no canary or test count is checked",
                text::list(self.env.keys())
            ));
        }
        if let Some(ids) = &self.jobs {
            parts.push(format!("only {}", text::count(ids.len(), "job")));
        }
        if let Some(arch) = &self.only_arch {
            parts.push(format!("only {arch}"));
        }
        if let Some(shard) = self.shard {
            parts.push(format!("shard {shard}"));
        }
        if parts.is_empty() { None } else { Some(parts.join(", ")) }
    }
}
