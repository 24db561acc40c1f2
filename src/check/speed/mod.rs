//! The `speed` check: the target's GPU time is within a limit of its baseline's, allowing for
//! noise. `execute/rounds.rs` runs both in turn. `samples` reads each round, and `statistics`
//! decides.

mod round_limits;
mod samples;
mod statistics;
mod timings;

use std::cmp::Reverse;

pub use round_limits::rounds;
pub use statistics::{Decision, Estimate, decide, median};
pub use timings::{Sample, Series, Timings};

use super::control::IN_MEMORY;
use super::{Check, Evidence, Judged};
use crate::id::CheckKind;
use crate::outcome::{Fault, Verdict};
use crate::suite::{Baseline, Job, Slowdown};
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(baseline) = &job.baseline else { return Vec::new() };
    let Some(limit) = baseline.max_slowdown else { return Vec::new() };
    vec![Check::live(CheckKind::Speed, move |it| judge(it, baseline, limit)).on_hardware()]
}

impl Evidence<'_> {
    /// The samples of each round, if the job's kernels are timed against a baseline.
    pub fn timings(&self) -> Option<Result<&Timings, Fault>> {
        let baseline = self.job.baseline.as_ref().filter(|it| it.max_slowdown.is_some())?;
        let timings = self.timings.get_or_init(|| read_timings(self, baseline));
        Some(timings.as_ref().map_err(Fault::clone))
    }
}

/// Reads every round's traces.
fn read_timings(evidence: &Evidence, baseline: &Baseline) -> Result<Timings, Fault> {
    let rounds = super::baseline::rounds(evidence, baseline, Sample::of)?;
    let timings = Timings::of(&rounds.target, &rounds.baseline)?;
    super::baseline::require_enough_rounds(rounds.target.len(), baseline)?;
    Ok(timings)
}

fn judge(evidence: &Evidence, baseline: &Baseline, limit: Slowdown) -> Judged {
    let timings =
        evidence.timings().unwrap_or_else(|| Err(Fault::internal("there is no baseline")))?;
    let against = baseline.id.target();
    let mut series: Vec<_> = timings.series.iter().collect();
    series.sort_by_cached_key(|series| Reverse(series.decide(limit.0)));
    let mut lines: Vec<_> = series.iter().map(|series| series.describe(limit.0)).collect();
    if !timings.unpaired.is_empty() {
        lines.push(format!(
            "timed only with the region, as only one target ran them: {}",
            text::list(&timings.unpaired)
        ));
    }
    let seen = lines.join("\n");
    match timings.decide(limit.0) {
        Decision::Slower => {
            Ok(Verdict::fail(format!("expected at most {limit} slower than {against}, saw {seen}")))
        }
        Decision::TooNoisy => Err(Fault::unproved(format!(
            "too noisy to tell whether it is within {limit} of {against}: {seen}\n\
             give the region more work, use a quieter runner, or raise `max_slowdown` or a low `rounds`"
        ))),
        Decision::Within => Ok(Verdict::pass(format!("within {limit} of {against}: {seen}"))
            .with_control(format!(
                "failed, as it must, with the target's times scaled to {} slower {IN_MEMORY}",
                Slowdown(2.0 * limit.0)
            ))),
    }
}
