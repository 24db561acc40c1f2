//! Records which GPU of which runner each job used, and counts how often jobs failed on each.
//! `run.json` keeps the uses, and the reports and `history` show the counts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Record;

/// One job's use of one GPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct GpuUse {
    /// The machine's host name.
    pub runner: String,
    /// The GPU's render node.
    pub gpu: String,
    /// Whether the job failed there.
    pub failed: bool,
    /// Whether the GPU then failed its health check.
    pub withdrawn: bool,
}

impl GpuUse {
    /// Empty for a run of a release that did not record the runner.
    pub fn all_of(record: &Record, is_red: bool) -> Vec<Self> {
        let Some(runner) = &record.runner.host_name else { return Vec::new() };
        let withdrawn = &record.runner.withdrawn;
        let mut gpus: Vec<_> = withdrawn.iter().collect();
        if !record.id.is_setup() {
            let own = record.runner.gpus.iter().map(|gpu| &gpu.render);
            gpus.extend(own.filter(|gpu| !withdrawn.contains(gpu)));
        }
        let use_of = |gpu: &String| Self {
            runner: runner.clone(),
            gpu: gpu.clone(),
            failed: is_red || withdrawn.contains(gpu),
            withdrawn: withdrawn.contains(gpu),
        };
        gpus.into_iter().map(use_of).collect()
    }
}

/// The counts of one GPU.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct GpuTally {
    /// The machine's host name.
    pub runner: String,
    /// The GPU's render node.
    pub gpu: String,
    /// How many jobs used it.
    pub jobs: usize,
    /// How many of those failed.
    pub failures: usize,
    /// How often it was withdrawn.
    pub withdrawals: usize,
}

impl GpuTally {
    /// One for each GPU that these jobs used, with the most failures first.
    pub fn of<'a>(uses: impl IntoIterator<Item = &'a GpuUse>) -> Vec<Self> {
        let mut by_gpu = BTreeMap::new();
        for GpuUse { runner, gpu, failed, withdrawn } in uses {
            let new = || Self { runner: runner.clone(), gpu: gpu.clone(), ..Self::default() };
            let tally = by_gpu.entry((runner, gpu)).or_insert_with(new);
            tally.jobs += 1;
            tally.failures += usize::from(*failed);
            tally.withdrawals += usize::from(*withdrawn);
        }
        let mut tallies: Vec<_> = by_gpu.into_values().collect();
        tallies.sort_by_key(|tally| std::cmp::Reverse(tally.failures));
        tallies
    }
}
