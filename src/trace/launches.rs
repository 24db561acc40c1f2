//! Finds dispatches that were lost without leaving a gap in the dispatch ids. The HIP trace still
//! has the calls that launched them. The readers collect those calls, `assemble` asks which of them
//! have no dispatch, and `flaws` reports those.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::model::{CallKind, Dispatch, SuspectCall};

/// The calls that always dispatch a kernel, unless they fail or a graph captures them.
const KERNEL_LAUNCHES: [&str; 7] = [
    "hipLaunchKernel",
    "hipExtLaunchKernel",
    "hipDrvLaunchKernel",
    "hipLaunchCooperativeKernel",
    "hipModuleLaunchKernel",
    "hipExtModuleLaunchKernel",
    "hipModuleLaunchCooperativeKernel",
];

#[inline(always)]
pub fn is_graph_launch(function: &[u8]) -> bool {
    function.starts_with(b"hipGraphLaunch")
}

impl CallKind {
    pub fn of(function: &[u8]) -> Option<Self> {
        let is = |name: &str| function.starts_with(name.as_bytes());
        if KERNEL_LAUNCHES.into_iter().any(is) {
            Some(Self::KernelLaunch)
        } else if is_graph_launch(function) {
            Some(Self::GraphLaunch)
        } else if is("hipStreamEndCapture") {
            Some(Self::EndCapture)
        } else {
            None
        }
    }
}

/// The graph launches that have no dispatch, and each process's last kernel launch if it has none.
/// An earlier kernel launch without one is a failed or a captured launch, or else leaves a gap.
pub fn undispatched(calls: Vec<SuspectCall>, dispatches: &[Dispatch]) -> Vec<SuspectCall> {
    let (mut suspects, others): (Vec<_>, Vec<_>) =
        calls.into_iter().partition(|call| call.kind == CallKind::GraphLaunch);
    let mut last = BTreeMap::<u32, SuspectCall>::new();
    for call in others.into_iter().filter(|call| call.is_late) {
        if last.get(&call.process).is_none_or(|known| known.correlation < call.correlation) {
            last.insert(call.process, call);
        }
    }
    suspects.extend(last.into_values().filter(|call| call.kind == CallKind::KernelLaunch));
    if suspects.is_empty() {
        return suspects;
    }
    // Calls are matched by start time and not by process. A forked child's file repeats its parent's
    // calls, even those whose kernels were still running.
    let mut lacking: FxHashSet<_> =
        suspects.iter().map(|call| (call.correlation, call.start)).collect();
    for dispatch in dispatches {
        lacking.remove(&(dispatch.correlation, dispatch.launch));
    }
    suspects.retain(|call| lacking.contains(&(call.correlation, call.start)));
    suspects.sort_by_key(|call| (call.process, call.correlation));
    suspects
}
