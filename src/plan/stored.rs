//! Plans a stored run again, to pair each job with the evidence that it left. The commands that
//! read stored runs, such as `compare` and `history`, use it.

use std::collections::HashMap;

use super::Plan;
use crate::check::{self, Evidence};
use crate::store::{JobEntry, Stored};

/// Gives `read` the evidence of each job that left some, and collects what it returns.
pub fn read_evidence<T>(
    stored: &Stored,
    mut read: impl FnMut(&JobEntry, &Evidence) -> Option<T>,
) -> anyhow::Result<Vec<T>> {
    if stored.run.jobs.is_empty() {
        return Ok(Vec::new());
    }
    let plan = Plan::new(&stored.suite()?, &stored.run.selection, stored.run.evidence)?;
    let jobs: HashMap<_, _> =
        plan.jobs.iter().map(|planned| (&planned.job.id, &planned.job)).collect();
    let each = stored.jobs().filter_map(|(entry, record, folder)| {
        read(entry, &Evidence::new(jobs.get(&entry.id)?, record, &folder))
    });
    Ok(each.collect())
}

/// The run's entries. Where an older release kept no measurements, they are taken now.
pub fn measured_entries(stored: &Stored) -> anyhow::Result<Vec<JobEntry>> {
    read_evidence(stored, |entry, evidence| {
        let measurements =
            entry.measurements.clone().or_else(|| Some(check::measurements(evidence)));
        Some(JobEntry {
            measurements,
            image: evidence.record.target.image.clone(),
            ..entry.clone()
        })
    })
}
