//! How a run's jobs were split into shards. `run.json` keeps it, so `replay` and `merge` split alike.

use std::collections::BTreeMap;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::{Provenance, Run};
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

/// A week, so that no sum of times can overflow.
const MAX_MILLISECONDS: f64 = 7.0 * 24.0 * 3600.0 * 1000.0;

impl Timings {
    pub fn of(run: &Run) -> anyhow::Result<Self> {
        let mut times = BTreeMap::new();
        for entry in &run.jobs {
            // The time of a `setup` job includes its overhead.
            let overhead = if entry.id.is_setup() { 0.0 } else { entry.overhead };
            let time = ((entry.seconds + overhead) * 1000.0).min(MAX_MILLISECONDS) as u64;
            // A job that was blocked took no time, which says nothing of its next run.
            if time > 0 || entry.skipped.is_some() {
                // Of the shards that set a target up, the slowest had to fetch its image.
                let longest = times.entry(entry.id.clone()).or_insert(time);
                *longest = time.max(*longest);
            }
        }
        ensure!(
            run.evidence == Provenance::Live && times.keys().any(|id| !id.is_setup()),
            "no job ran in that run, so it has no times; name a merged run, or leave out --timings"
        );
        Ok(Self(times))
    }
}
