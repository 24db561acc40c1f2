//! Records how a run's jobs were split into shards. `run.json` keeps it, so that `replay` and
//! `merge` split them in the same way.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::id::JobId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    /// By the number of jobs, skipped ones included. Runs that name no split were made so.
    #[default]
    AllJobs,
    /// By the number of jobs that run.
    RunningJobs,
    /// By an earlier run's times, from `--timings`.
    Timings(Timings),
}

impl Split {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// How many milliseconds each job took, `setup` jobs included. Whole numbers add up the same on
/// every machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timings(pub BTreeMap<JobId, u64>);
