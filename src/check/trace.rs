//! The `trace` check: the probe left a complete trace. `trace/flaws/` finds what is missing, and
//! the controls remove dispatches or add an untraced process.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::broken_copy::BrokenCopy;
use super::control::{Control, Finding, prove};
use super::trace_controls::{KERNELS, of_kind, on_trace_files, without_dispatch};
use super::{Check, Evidence, Judged};
use crate::id::CheckKind;
use crate::outcome::{Cause, Fault, Status};
use crate::store::FileKind;
use crate::suite::Job;
use crate::text;
use crate::trace::{Asked, Flaw, FlawKind, Scoped, Trace, flaws};

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    if job.probe().is_none() {
        return Vec::new();
    }
    vec![Check::on_trace(CheckKind::Trace, judge)]
}

fn judge(evidence: &Evidence) -> Judged {
    let scoped = evidence.any_trace()?;
    let trace = &scoped.trace;
    let asked = &evidence.asked();
    for flaw in evidence.flaws()? {
        let fault = evidence.blame_for(flaw);
        if fault.cause == Cause::Runner {
            return Err(fault);
        }
    }
    let is_failure = |flaw: &Flaw| evidence.is_failure(flaw.kind);
    let test = |Scoped { trace, .. }: &Scoped| -> Finding {
        let failures = flaws(trace, asked).into_iter().filter(is_failure).take(8);
        let messages: Vec<_> = failures.map(|flaw| flaw.message).collect();
        if !messages.is_empty() {
            return Err(messages.join("\n"));
        }
        let dispatches = text::count(trace.dispatches.len(), "dispatch");
        let processes = text::count(trace.dispatching().len(), "process");
        Ok(format!("{dispatches} from {processes}"))
    };

    let mut controls = vec![if shows_a_lost_first_row(trace, asked) {
        let file = &trace.process(trace.dispatches[0].process).file;
        let spoil = move |copy: &mut BrokenCopy, files: &[PathBuf]| {
            let mut own = of_kind(files, KERNELS).filter(|it| it.ends_with(file));
            own.try_for_each(|it| copy.edit(it, |csv| without_dispatch(csv, 1)))
        };
        on_trace_files("the first dispatch dropped", evidence, spoil, |it| {
            drop(it.dispatches.remove(0))
        })
    } else {
        Control::new("every dispatch dropped", || scoped.altered(|it| it.dispatches.clear()))
    }];
    if evidence.looks_for_untraced() == Some(true) && evidence.is_failure(FlawKind::LostProcess) {
        let worker =
            trace.hip_logs.iter().find(|(_, log)| log.shows_a_queue() || log.shows_loaded_code());
        let (pid, log) = worker
            .or(trace.hip_logs.iter().find(|(_, it)| !it.starts.is_empty()))
            .ok_or(Fault::internal("HIP left no log"))?;
        let logs = Path::new(evidence.file(FileKind::HipLogs).unwrap_or_default());
        let spoil = move |copy: &mut BrokenCopy, _: &[PathBuf]| {
            let mut real = File::open(evidence.folder.join(logs.join(format!("hip_{pid}"))))?;
            copy.write(&logs.join(format!("hip_{}", u32::MAX)), |out| {
                io::copy(&mut real, out).map(drop)
            })
        };
        let add = move |trace: &mut Trace| drop(trace.hip_logs.insert(u32::MAX, log.clone()));
        let what = "an untraced process added to HIP's logs";
        controls.push(if logs == "" {
            Control::new(what, move || scoped.altered(add))
        } else {
            on_trace_files(what, evidence, spoil, add)
        });
    }
    let mut verdict = prove(scoped, test, controls);
    if verdict.status == Status::Pass {
        evidence.require_no_possible_loss()?;
    }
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
