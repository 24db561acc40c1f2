//! `speed`: the target's GPU time is surely within a limit of its baseline's.

mod samples;
mod statistics;

use std::cmp::Reverse;
use std::ops::RangeInclusive;

pub use samples::{Sample, Series, Timings};
pub use statistics::{Decision, median};
use statistics::{MAX_ROUNDS, MIN_ROUNDS};

use super::{Check, Evidence, Judged};
use crate::id::{Blocker, CheckKind};
use crate::outcome::{Fault, Verdict};
use crate::store::{Ending, Role};
use crate::suite::{Baseline, Job, Slowdown};
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let check = |baseline| {
        Check::live(CheckKind::Speed, move |evidence| judge(evidence, baseline)).on_hardware()
    };
    job.baseline.iter().map(check).collect()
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
    let Evidence { job, record, folder, .. } = *evidence;
    let other = baseline
        .job
        .as_deref()
        .map_err(|why| Fault::unproved(format!("the baseline {} {why}", baseline.id)))?;
    if let ending = evidence.ended()?.ending
        && ending != Ending::SUCCESS
    {
        return Err(Fault::workload(format!("the probe ended in {ending}, so it was not timed"))
            .blocking(Blocker::Check(CheckKind::Exit)));
    }
    let timed = record.baseline.as_ref().filter(|timed| timed.id == baseline.id);
    let timed = timed
        .ok_or_else(|| Fault::undecidable(format!("that run did not time {}", baseline.id)))?;
    if let Some(what) = timed.work.difference_from(&other.work, evidence.is_same_suite()) {
        return Err(Fault::undecidable(format!("the baseline's {what} differed; run it again")));
    }
    timed.fault.clone().map_or(Ok(()), Err)?;
    let (mut own, mut others) = (Vec::new(), Vec::new());
    for round in 1.. {
        // The rounds stop at the first step that gives no sample, so that one's error comes first.
        let mut sides =
            [(job, Role::Round(round), &mut own), (other, Role::BaselineRound(round), &mut others)];
        sides.sort_by_key(|(_, role, _)| record.step(*role).is_none());
        if record.step(sides[0].1).is_none() {
            break;
        }
        for (job, role, samples) in sides {
            samples.push(Sample::of(job, record, folder, role)?);
        }
    }
    let timings = Timings::of(&own, &others)?;
    match own.len() {
        taken if taken < *rounds(baseline).map_err(Fault::unproved)?.start() => {
            Err(Fault::undecidable(format!("that run took {taken} round(s); run it again")))
        }
        _ => Ok(timings),
    }
}

fn judge(evidence: &Evidence, baseline: &Baseline) -> Judged {
    let timings =
        evidence.timings().unwrap_or_else(|| Err(Fault::internal("there is no baseline")))?;
    let (limit, against) = (baseline.max_slowdown, baseline.id.target());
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
