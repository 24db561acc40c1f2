//! What the command line changes about a suite. `run.json` keeps it, so a replay plans the same.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Shard;
use crate::id::JobId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// Globs on `TARGET/JOB`; none selects all.
    pub only: Vec<String>,
    /// Exactly these jobs, as for `--rerun-failed` and `repro`.
    pub jobs: Option<BTreeSet<JobId>>,
    /// Images by target, in place of the suite's.
    pub images: BTreeMap<String, String>,
    /// In place of the suite's architecture, when `repro` has only other GPUs.
    #[serde(rename = "arch")]
    pub other_arch: Option<String>,
    pub shard: Option<Shard>,
    /// In schema 1, a shard's `setup` checked what every shard's jobs needed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sets_up_for_all_shards: bool,
}

impl Selection {
    /// How this run is less than the whole suite, if it is.
    pub fn partial(&self) -> Option<String> {
        let parts = [
            (!self.only.is_empty()).then(|| format!("only {}", self.only.join(" and "))),
            self.jobs.as_ref().map(|ids| format!("only {} job(s) of an earlier run", ids.len())),
            self.shard.map(|shard| format!("shard {shard}")),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}
