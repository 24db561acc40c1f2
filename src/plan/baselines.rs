//! Links each job that has a `baseline` to the baseline's own job, and refuses a pair that cannot
//! be compared. `selection` calls it.

use std::collections::HashMap;

use crate::check::speed;
use crate::id::JobId;
use crate::suite::{Job, SuiteFile};

/// `is_selected` says whether `--only` lets a job through.
pub fn link(
    file: &SuiteFile,
    jobs: &mut [Job],
    is_selected: impl Fn(&Job) -> bool,
) -> anyhow::Result<()> {
    if jobs.iter().all(|job| job.baseline.is_none()) {
        return Ok(());
    }
    let by_id: HashMap<JobId, Job> = jobs.iter().map(|job| (job.id.clone(), job.clone())).collect();
    let is_compared =
        |job: &Job| job.skip.is_none() && (job.takes_rounds() || job.compares_arrays());
    for job in jobs.iter_mut().filter(|job| is_compared(job)) {
        let Some(baseline) = &job.baseline else { continue };
        let refuse = |key, problem: String| file.job_error(job, &["baseline", key], problem);
        speed::rounds(baseline).map_err(|problem| refuse("rounds", problem))?;
        let other = match by_id.get(&baseline.id) {
            Some(other) if other.work.gpu == job.work.gpu || !job.takes_rounds() => other,
            _ => {
                let problem = format!(
                    "{} and its baseline take turns on the same GPUs; give both targets the same `gpu`",
                    job.id
                );
                return Err(refuse("target", problem).into());
            }
        };
        let linked = match &other.skip {
            Some(reason) => Err(format!("is skipped: {reason}")),
            None if !is_selected(other) => {
                Err("was not selected; add it with another --only".into())
            }
            None => Ok(Box::new(other.clone())),
        };
        if let Some(baseline) = &mut job.baseline {
            baseline.job = linked;
        }
    }
    Ok(())
}
