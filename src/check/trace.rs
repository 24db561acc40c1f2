//! The `trace` check: the probe left a complete trace. `trace/flaws/` finds what is missing, and
//! the controls remove dispatches or add an untraced process.

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged};
use crate::id::CheckKind;
use crate::outcome::Cause;
use crate::suite::Job;
use crate::text;
use crate::trace::{Asked, Flaw, FlawKind, HipLog, Trace, flaws};

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    if job.probe().is_none() {
        return Vec::new();
    }
    vec![Check::on_trace(CheckKind::Trace, judge)]
}

fn judge(evidence: &Evidence) -> Judged {
    let trace = &evidence.any_trace()?.trace;
    let asked = &evidence.asked();
    for flaw in evidence.flaws()? {
        let fault = evidence.blame_for(flaw);
        if fault.cause == Cause::Runner {
            return Err(fault);
        }
    }
    let is_failure = |flaw: &Flaw| evidence.is_failure(flaw.kind);
    let test = |trace: &Trace| -> Finding {
        let failures = flaws(trace, asked).into_iter().filter(is_failure).take(8);
        let messages: Vec<_> = failures.map(|flaw| flaw.message).collect();
        if !messages.is_empty() {
            return Err(messages.join("\n"));
        }
        let dispatches = text::count(trace.dispatches.len(), "dispatch");
        let processes = text::count(trace.dispatching().len(), "process");
        Ok(format!("{dispatches} from {processes}"))
    };

    let control = |what: &str, change: fn(&mut Trace)| {
        Control::new(what, move || {
            let mut trace = trace.clone();
            change(&mut trace);
            Ok(trace)
        })
    };
    let mut controls = Vec::new();
    if shows_a_lost_first_row(trace, asked) {
        controls.push(control("the first dispatch dropped", |trace| {
            trace.dispatches.remove(0);
        }));
    } else {
        controls.push(control("every dispatch dropped", |trace| trace.dispatches.clear()));
    }
    if evidence.looks_for_untraced() == Some(true) && evidence.is_failure(FlawKind::LostProcess) {
        controls.push(control("an untraced process added to HIP's logs", |trace| {
            trace.hip_logs.insert(u32::MAX, HipLog::default());
        }));
    }

    let mut verdict = prove(trace, test, controls);
    if evidence.flaws()?.iter().any(|flaw| flaw.kind == FlawKind::Damage) {
        verdict.inexcusable = Some("the other checks need a whole trace");
    }
    Ok(verdict)
}

/// Whether the first process's ids must run from 1 with no gap.
fn shows_a_lost_first_row(trace: &Trace, asked: &Asked) -> bool {
    let [first, second, ..] = &trace.dispatches[..] else { return false };
    let process = trace.process(first.process);
    let is_numbered = first.id == 1 && second.process == first.process;
    is_numbered && process.has_kernel_trace && !process.paused && !asked.attached
}
