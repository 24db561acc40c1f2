//! Reads the extra runs that compare a job with its baseline. It makes sure that the baseline ran
//! as the suite says, and that each run succeeded and passes the job's ordinary checks.
//!
//! `speed` and `baseline.NAME` compare rounds, and `array.NAME` compares files.

pub mod array;
pub mod metric;
mod positions;

use super::{Check, Evidence, Needs, checks, exit};
use crate::id::{Blocker, CheckKind};
use crate::outcome::{Cause, Fault, Status, Verdict};
use crate::store::Role;
use crate::suite::{Baseline, Job, Kind};

/// The baseline's job, if this evidence has its steps.
pub fn job<'a>(evidence: &Evidence, baseline: &'a Baseline) -> Result<&'a Job, Fault> {
    let other = baseline.job.as_deref();
    let other =
        other.map_err(|why| Fault::unproved(format!("the baseline {} {why}", baseline.id)))?;
    let ending = evidence.ended()?.ending;
    if !exit::can_be_compared(evidence) {
        let problem = match evidence.job.probe() {
            Some(_) => format!("the probe ended in {ending}, so it was not timed"),
            None => format!("the gate ended in {ending}, so it was not compared"),
        };
        return Err(Fault::workload(problem).blocking(Blocker::Check(CheckKind::Exit)));
    }
    let ran = evidence.record.baseline.as_ref().filter(|ran| ran.id == baseline.id);
    let ran =
        ran.ok_or_else(|| Fault::undecidable(format!("that run did not time {}", baseline.id)))?;
    if let Some(what) = ran.work.difference_from(&other.work, evidence.is_same_suite()) {
        return Err(Fault::undecidable(format!("the baseline's {what} differed; run it again")));
    }
    if let Some(fault) = &ran.fault {
        return Err(fault.clone());
    }
    Ok(other)
}

/// Reads `what` from one more run of the job or of its baseline, which must have succeeded and done
/// the work that the suite describes.
pub fn read_step<T>(
    evidence: &Evidence,
    what: &str,
    read: impl FnOnce(&Evidence) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let role = evidence.role();
    if evidence.step().is_none() {
        return Err(Fault::unproved(format!("not run: {role} is missing")));
    }
    let trusted = || {
        if !exit::can_be_compared(evidence) {
            return Err(Fault::workload(exit::judge(evidence)?.message));
        }
        if evidence.job.probe().is_some()
            && let Some(flaw) = evidence.flaws()?.iter().find(|flaw| evidence.is_failure(flaw.kind))
        {
            return Err(evidence.blame_for(flaw));
        }
        evidence.require_no_possible_loss()?;
        super::diagnose::require_a_working_gpu(evidence)?;
        let value = read(evidence)?;
        // All of a baseline's bounds are checked once, since its own job may be in another shard.
        match role {
            Role::BaselineRound(1) | Role::BaselineRun(1) => {
                require_checks(evidence.job, evidence)?
            }
            _ => require_checks(&counting_only(evidence.job), evidence)?,
        }
        Ok(value)
    };
    trusted().map_err(|fault: Fault| {
        let is_baselines = matches!(role, Role::BaselineRound(_) | Role::BaselineRun(_));
        let side = if is_baselines {
            format!("the baseline {}", evidence.job.id)
        } else {
            "the workload".into()
        };
        // Neither a baseline nor our own redaction says anything against the target.
        let is_blameless = is_baselines || evidence.is_trace_redacted();
        let mut cause = fault.cause;
        if cause == Cause::Workload && is_blameless {
            cause = Cause::Unproved;
        }
        Fault {
            cause,
            message: format!("{side} gave no {what} in {role}/: {}", fault.message),
            blocked_by: Some(Blocker::Step(role.to_string())),
        }
    })
}

/// The job with no bound on time or resources, which a slow kernel could break and still be worth
/// timing. A kernel that had such a bound must still run inside the region.
fn counting_only(job: &Job) -> Job {
    let mut job = job.clone();
    let Kind::Probe(probe, _) = &mut job.kind else { return job };
    for kernel in probe.expect.kernels.values_mut() {
        let resources = [&mut kernel.vgpr, &mut kernel.sgpr, &mut kernel.lds, &mut kernel.scratch];
        let resources = resources.map(Option::take);
        let median = kernel.median.take();
        if median.is_some() || resources.iter().any(Option::is_some) {
            let inside = kernel.inside.get_or_insert_default();
            inside.min = inside.min.max(Some(1));
        }
    }
    job
}

/// Runs the job's ordinary checks on one round, since a round that did other work than the suite
/// describes cannot be compared. The checks that need rounds are never among them.
fn require_checks(job: &Job, evidence: &Evidence) -> Result<(), Fault> {
    let kept_its_files = job.gate().is_some() || matches!(evidence.role(), Role::BaselineRun(_));
    let is_due = |check: &Check| {
        let can_judge = match check.name.kind() {
            // `read_step` has already looked for flaws.
            CheckKind::Trace => false,
            CheckKind::Output | CheckKind::Header => true,
            CheckKind::Junit => kept_its_files,
            // A metric that is compared may be noisy, and the comparison allows for that.
            CheckKind::Metric => {
                job.baseline
                    .as_ref()
                    .is_some_and(|it| !it.metrics.contains_key(check.name.subject()))
                    && matches!(evidence.role(), Role::Round(_))
// One that is out of bounds in the job's own run is red already.
&& (check.judge)(&Evidence::new(job, evidence.record, evidence.folder)).is_ok_and(|verdict| verdict.status == Status::Pass)
            }
            _ => check.needs == Needs::Trace,
        };
        can_judge
            && !job.xfail.contains_key(check.name.as_str())
            && check.why_left_out(job, evidence.record.inputs.evidence).is_none()
    };
    for check in checks(job).into_iter().filter(is_due) {
        let failure = match (check.judge)(evidence) {
            Ok(Verdict { status: Status::Fail, message, .. }) => message,
            Err(fault)
                if matches!(
                    check.name.kind(),
                    CheckKind::Junit | CheckKind::Output | CheckKind::Metric
                ) =>
            {
                fault.message
            }
            _ => continue,
        };
        return Err(Fault::workload(format!("it fails `{}`: {failure}", check.name)));
    }
    Ok(())
}

/// One value from each round on the job's own target, and one from each on the baseline's.
pub struct Rounds<T> {
    pub target: Vec<T>,
    pub baseline: Vec<T>,
}

impl<T> Rounds<T> {
    pub fn map<U>(&self, part: impl Fn(&T) -> U) -> Rounds<U> {
        let of_side = |side: &[T]| side.iter().map(&part).collect();
        Rounds { target: of_side(&self.target), baseline: of_side(&self.baseline) }
    }

    /// `None` if any round lacks that part.
    pub fn each<U>(&self, part: impl Fn(&T) -> Option<U>) -> Option<Rounds<U>> {
        let of_side = |side: &[T]| side.iter().map(&part).collect::<Option<_>>();
        Some(Rounds { target: of_side(&self.target)?, baseline: of_side(&self.baseline)? })
    }
}

/// Reads every round that was taken.
pub fn rounds<T>(
    evidence: &Evidence,
    baseline: &Baseline,
    read: impl Fn(&Evidence) -> Result<T, Fault>,
) -> Result<Rounds<T>, Fault> {
    let other = job(evidence, baseline)?;
    let Evidence { job, record, folder, .. } = *evidence;
    let mut rounds = Rounds { target: Vec::new(), baseline: Vec::new() };
    for round in 1.. {
        // Each side is its job, the role of its step in this round, and its samples so far.
        let mut sides = [
            (job, Role::Round(round), &mut rounds.target),
            (other, Role::BaselineRound(round), &mut rounds.baseline),
        ];
        // The rounds stop at the first step that gives no sample, so that one's error comes first.
        sides.sort_by_key(|(_, role, _)| record.step(*role).is_none());
        if sides.iter().all(|(_, role, _)| record.step(*role).is_none()) {
            break;
        }
        for (job, role, samples) in sides {
            samples.push(read(&Evidence::of_step(job, record, folder, role))?);
        }
    }
    Ok(rounds)
}

pub fn require_enough_rounds(taken: usize, baseline: &Baseline) -> Result<(), Fault> {
    let allowed = super::speed::rounds(baseline).map_err(Fault::unproved)?;
    if taken < *allowed.start() {
        let taken = crate::text::count(taken, "round");
        return Err(Fault::undecidable(format!("that run took {taken}; run it again")));
    }
    Ok(())
}
