//! `trace`: this job wrote a whole trace.

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged};
use crate::id::CheckKind;
use crate::outcome::{Cause, Verdict};
use crate::suite::Job;
use crate::trace::{Asked, Flaw, FlawKind, HipLog, Trace, flaws};

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    job.probe().map(|_| Check::on_trace(CheckKind::Trace, judge)).into_iter().collect()
}

fn judge(evidence: &Evidence) -> Judged {
    let trace = &evidence.any_trace()?.trace;
    let asked = &evidence.asked();
    let blames = evidence.flaws()?.iter().map(|flaw| evidence.blame_for(flaw));
    if let Some(fault) = blames.into_iter().find(|fault| fault.cause == Cause::Runner) {
        return Err(fault);
    }
    let counts = |flaw: &Flaw| evidence.is_failure(flaw.kind);
    let test = |trace: &Trace| -> Finding {
        let found = flaws(trace, asked).into_iter().filter(counts).take(8);
        match found.map(|flaw| flaw.message).collect::<Vec<_>>() {
            found if found.is_empty() => Ok(format!(
                "{} from {}",
                crate::text::count(trace.dispatches.len(), "dispatch"),
                crate::text::count(trace.dispatching().len(), "process")
            )),
            found => Err(found.join("\n")),
        }
    };
    let spoiled = |what: &str, spoil: fn(&mut Trace)| {
        Control::new(what, move || {
            let mut trace = trace.clone();
            spoil(&mut trace);
            Ok(trace)
        })
    };
    let dropped = match shows_a_lost_first_row(trace, asked) {
        true => spoiled("the first dispatch dropped", |trace| drop(trace.dispatches.remove(0))),
        false => spoiled("every dispatch dropped", |trace| trace.dispatches.clear()),
    };
    let finds_untraced =
        evidence.looks_for_untraced() == Some(true) && evidence.is_failure(FlawKind::LostProcess);
    let untraced = finds_untraced.then(|| {
        spoiled("an untraced process added to HIP's logs", |trace| {
            trace.hip_logs.insert(u32::MAX, HipLog::default());
        })
    });
    let is_damaged = evidence.flaws()?.iter().any(|flaw| flaw.kind == FlawKind::Damage);
    let inexcusable = is_damaged.then_some("the other checks need a whole trace");
    Ok(Verdict { inexcusable, ..prove(trace, test, [dropped].into_iter().chain(untraced)) })
}

/// Whether the first process's ids must run from 1 with no gap.
fn shows_a_lost_first_row(trace: &Trace, asked: &Asked) -> bool {
    let [first, second, ..] = &trace.dispatches[..] else { return false };
    let process = trace.process(first.process);
    let is_numbered = first.id == 1 && second.process == first.process;
    is_numbered && process.has_kernel_trace && !process.paused && !asked.attached
}
