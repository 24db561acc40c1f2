//! `speed`: the target's GPU time is surely within a limit of its baseline's.

mod samples;
mod statistics;

use std::cmp::Reverse;
use std::ops::RangeInclusive;

pub use samples::{Sample, Series, Timings};
pub use statistics::{Decision, Estimate, decide, median};
use statistics::{MAX_ROUNDS, MIN_ROUNDS};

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

/// The fewest and the most rounds to take. The error says what is wrong with the suite's.
pub fn rounds(baseline: &Baseline) -> Result<RangeInclusive<usize>, String> {
    let asked = baseline.rounds.unwrap_or_default();
    let least = asked.min.map_or(MIN_ROUNDS, |min| min as usize);
    let most = asked.max.map_or(MAX_ROUNDS, |max| max as usize);
    match [least, most].iter().all(|count| (MIN_ROUNDS..=MAX_ROUNDS).contains(count)) {
        true => Ok(least..=most),
        false => Err(format!(
            "`rounds` goes from {MIN_ROUNDS}, the fewest that can decide, to {MAX_ROUNDS}"
        )),
    }
}

/// Reads every round's traces.
pub(super) fn timings(evidence: &Evidence, baseline: &Baseline) -> Result<Timings, Fault> {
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
                "failed, as it must, with the target's times scaled to {} slower",
                Slowdown(2.0 * limit.0)
            ))),
    }
}
