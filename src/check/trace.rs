//! `trace`: this job wrote a whole trace.

use super::control::{Finding, verdict};
use super::{Check, Evidence};
use crate::evidence::Source;
use crate::suite::Job;
use crate::text;
use crate::trace::Scoped;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let check = |_| {
        Check::on_trace("trace", |evidence| {
            let scoped = evidence.any_trace()?;
            Ok(verdict(
                whole(scoped, evidence).and_then(|seen| ends_well(scoped, evidence).map(|()| seen)),
            ))
        })
    };
    job.probe().map(check).into_iter().collect()
}

/// A launch that failed looks the same as a lost row, so this blocks no other check, and an
/// `xfail` can excuse it.
fn ends_well(scoped: &Scoped, evidence: &Evidence) -> Result<(), String> {
    // A profiler that detaches or pauses misses the kernels that are still queued.
    let attached = evidence.job.probe().is_some_and(|probe| probe.attach.is_some());
    let mut watched = scoped.trace.processes.iter().filter(|process| !attached && !process.paused);
    match watched.find_map(|process| process.undispatched.as_ref()) {
        None => Ok(()),
        Some((file, call)) => Err(format!(
            "the last launch in {file} (correlation id {call}) has no dispatch: rows were lost, \
             the launch failed, or the workload ended without synchronizing"
        )),
    }
}

/// Whether the other checks can count on the trace.
pub fn whole(scoped: &Scoped, evidence: &Evidence) -> Finding {
    let (trace, profile) = (&scoped.trace, evidence.job.work.profile.clone().unwrap_or_default());
    if trace.dispatches.is_empty() {
        return Err(
            "expected a dispatch at least, saw none: the workload launched no kernel, or its \
            ROCm runtime was built without rocprofiler-register"
                .into(),
        );
    }
    if let Some(file) = trace.unterminated.first() {
        return Err(format!("{file} has no line end after its last row, so it was cut short"));
    }
    let dispatching = trace.dispatching();
    for process in dispatching.iter().map(|&index| trace.process(index)) {
        let file = &process.file;
        // An attached profiler joins late, so its first id need not be 1.
        let gaps = process.gaps.iter().filter(|gap| gap.0 > 1 || profile.attach.is_none());
        let gaps = text::list(
            gaps.map(|&(a, b)| if a == b { format!("{a}") } else { format!("{a}-{b}") }),
        );
        // A recording may be of counters alone, but a live job asked for the kernel trace.
        if !process.has_kernel_trace && evidence.record.evidence == Source::Live {
            return Err(format!("{file} has no kernel trace beside it"));
        } else if !gaps.is_empty() && !process.paused {
            return Err(format!(
                "{file} has a gap in its dispatch ids: it lacks {gaps}, so rows were lost"
            ));
        } else if profile.hip_trace && !process.has_hip_trace {
            return Err(format!(
                "{file} has no HIP trace beside it; if the workload does not use HIP, say `hip_trace: false`"
            ));
        }
    }
    let same = |pair: &&[crate::trace::Dispatch]| {
        (pair[0].process, pair[0].id) == (pair[1].process, pair[1].id)
    };
    match trace.dispatches.windows(2).filter(same).find(|pair| pair[0].id != 0) {
        Some(pair) => {
            let (file, id) = (&trace.process(pair[0].process).file, pair[0].id);
            Err(format!("{file} has two dispatches with the id {id}, so it mixes two runs"))
        }
        None => {
            Ok(format!("{} dispatch(es) from {} process(es)", scoped.total(), dispatching.len()))
        }
    }
}
