//! Estimates how long each job will take, from an earlier run's times. `parts` uses it for
//! `--timings`.
//!
//! A job that the earlier run lacks gets the median of the same job on other targets, or else of
//! its target's jobs, or else of all.

use std::collections::HashMap;

use crate::id::{JobId, SETUP};
use crate::store::Timings;

/// All times are in milliseconds.
pub struct Estimates<'a> {
    timings: &'a Timings,
    /// The median of each job's times on the targets that ran it.
    by_name: HashMap<&'a str, u64>,
    by_target: HashMap<&'a str, u64>,
    of_any_job: u64,
}

/// The upper of the middle two. `merge` plans stored shards again, so this must not change.
fn median(mut times: Vec<u64>) -> u64 {
    times.sort_unstable();
    times.get(times.len() / 2).copied().unwrap_or(0)
}

fn medians(groups: HashMap<&str, Vec<u64>>) -> HashMap<&str, u64> {
    groups.into_iter().map(|(key, times)| (key, median(times))).collect()
}

impl<'a> Estimates<'a> {
    pub fn new(timings: &'a Timings) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        let mut by_target: HashMap<_, Vec<_>> = HashMap::new();
        let mut all = Vec::new();
        for (id, &time) in &timings.0 {
            by_name.entry(id.name()).or_default().push(time);
            if !id.is_setup() {
                by_target.entry(id.target()).or_default().push(time);
                all.push(time);
            }
        }
        Self {
            timings,
            by_name: medians(by_name),
            by_target: medians(by_target),
            of_any_job: median(all),
        }
    }

    /// A new job is taken to be like itself on other targets, or else like its target's other jobs.
    pub fn of_job(&self, id: &JobId) -> u64 {
        let known = self.timings.0.get(id);
        let similar = self.by_name.get(id.name()).or(self.by_target.get(id.target()));
        known.or(similar).copied().unwrap_or(self.of_any_job).max(1)
    }

    pub fn of_setup(&self, target: &str) -> u64 {
        let known = self.timings.0.get(&JobId::new(target, SETUP));
        known.or(self.by_name.get(SETUP)).copied().unwrap_or(0)
    }
}
