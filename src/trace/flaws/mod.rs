//! Finds the signs that a trace is incomplete, such as a gap in the dispatch ids. The `trace` check
//! fails on them, and the `trace` command prints them as warnings.

mod model;
mod untraced;

pub use model::{Asked, Flaw, FlawKind};
use untraced::untraced;

use super::model::{CallKind, Dispatch, Process, Trace};
use crate::text;

/// Every flaw, damage first.
pub fn flaws(trace: &Trace, asked: &Asked) -> Vec<Flaw> {
    let mut damage = damaged_files(trace, asked);
    if let Some(message) = bad_passes(trace, asked) {
        damage.push(message);
    }
    for own in trace.dispatches.chunk_by(|a, b| a.process == b.process) {
        if let Some(message) = damaged_process(trace, own, asked) {
            damage.push(message);
        }
    }
    if trace.dispatches.is_empty() {
        damage.push(
            "expected a dispatch at least, saw none: the workload launched no kernel, or its \
            ROCm runtime was built without rocprofiler-register"
                .into(),
        );
    }
    let mut flaws = Vec::new();
    for message in damage {
        flaws.push(Flaw::new(FlawKind::Damage, message));
    }
    flaws.extend(untraced(trace, asked));
    for message in undispatched(trace, asked) {
        flaws.push(Flaw::new(FlawKind::Undispatched, message));
    }
    flaws
}

fn damaged_files(trace: &Trace, asked: &Asked) -> Vec<String> {
    let mut messages = Vec::new();
    for file in &trace.unterminated {
        messages.push(format!("{file} has no line end after its last row, so it was cut short"));
    }
    for file in &trace.header_only {
        messages.push(format!(
            "{file} has a header and no row, which rocprofv3 leaves only if the process dies \
             while it writes; look for its abort in stderr"
        ));
    }
    for file in trace.rewritten.iter().filter(|file| !asked.saved_in_time.contains(file)) {
        messages.push(format!(
            "the profiler's log shows that it wrote {file} twice, so the first writing's rows are \
             lost; copy an attached profiler's files at the detach, and give no fixed -o name"
        ));
    }
    messages
}

fn bad_passes(trace: &Trace, asked: &Asked) -> Option<String> {
    if let Some(ran) = trace.passes.filter(|&ran| ran < asked.passes) {
        return Some(format!(
            "only {ran} of {} passes left a trace, and pass {} never ran: rocprofv3 stops once the \
             workload fails",
            asked.passes,
            ran + 1
        ));
    }
    if trace.passes_differ {
        let message = "the passes did not all dispatch the same kernels in one order, so their counters cannot \
         be joined, and only the largest pass is listed; make the workload repeat itself, or \
         collect one pass";
        return Some(message.into());
    }
    None
}

/// `own` is one process's dispatches.
fn damaged_process(trace: &Trace, own: &[Dispatch], asked: &Asked) -> Option<String> {
    let process = trace.process(own[0].process);
    let file = &process.file;
    if asked.kernel_trace && !process.has_kernel_trace {
        return Some(format!("{file} has no kernel trace beside it"));
    }
    let gaps = gaps(process, own, asked);
    if !gaps.is_empty() {
        let unless = if process.has_kernel_trace { "" } else { ", unless a filter left them out" };
        return Some(format!(
            "{file} has a gap in its dispatch ids: it lacks {}, so rows were lost{unless}",
            text::list(gaps)
        ));
    }
    if asked.hip_trace && !process.has_hip_trace {
        return Some(format!(
            "{file} has no HIP trace beside it; if the workload does not use HIP, say `hip_trace: false`"
        ));
    }
    if let Some(pair) = own.windows(2).find(|pair| pair[0].id == pair[1].id && pair[0].id != 0) {
        return Some(format!(
            "{file} has two dispatches with the id {}, so it mixes two runs, or the profiler \
             replayed its kernels",
            pair[0].id
        ));
    }
    // A few kernels may be dispatched beneath HIP, with no call of their own.
    let uncalled = own.iter().filter(|dispatch| dispatch.launch == 0).count();
    if process.has_hip_trace && !process.has_rounded_times && uncalled * 2 > own.len() {
        return Some(format!(
            "the HIP trace beside {file} lacks the calls of {uncalled} of its {}, so \
             it was cut or overwritten; if HIP did not launch them, say `hip_trace: false`",
            text::count(own.len(), "dispatch")
        ));
    }
    None
}

/// The runs of ids that a process's dispatches lack, such as `3` and `7-9`.
fn gaps(process: &Process, own: &[Dispatch], asked: &Asked) -> Vec<String> {
    if process.paused || (asked.filtered && !process.has_kernel_trace) {
        return Vec::new();
    }
    let mut ids: Vec<_> = own.iter().map(|dispatch| dispatch.id).collect();
    ids.extend(&process.copied_ids);
    ids.sort_unstable();
    let mut next = if asked.attached { ids[0] } else { 1 };
    let mut gaps = Vec::new();
    for id in ids {
        match id.saturating_sub(next) {
            0 => {}
            1 => gaps.push(next.to_string()),
            _ => gaps.push(format!("{next}-{}", id - 1)),
        }
        next = id.saturating_add(1);
    }
    gaps
}

fn undispatched<'a>(trace: &'a Trace, asked: &'a Asked) -> impl Iterator<Item = String> {
    // A profiler that detaches or pauses misses the kernels that are still queued.
    let watched = (trace.undispatched.iter())
        .filter(|call| !asked.attached && !trace.process(call.process).paused);
    watched.take(8).map(|call| {
        let file = &call.file;
        let id = call.correlation;
        match call.kind {
            CallKind::GraphLaunch => format!(
                "a graph launch in {file} (correlation id {id}) has no dispatch: the profiler \
                 missed its kernels, or the graph has none"
            ),
            _ => format!(
                "the last launch in {file} (correlation id {id}) has no dispatch: rows were lost, \
                 the launch failed, or the workload ended without synchronizing"
            ),
        }
    })
}
