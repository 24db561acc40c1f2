//! Finds rows lost from the end of a kernel trace, where they leave no gap in the dispatch ids:
//! the HIP trace still has the calls that launched them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::model::Dispatch;

/// The calls that always dispatch a kernel, unless they fail or a graph captures them.
const LAUNCHES: [&str; 6] = [
    "hipLaunchKernel",
    "hipExtLaunchKernel",
    "hipLaunchCooperativeKernel",
    "hipModuleLaunchKernel",
    "hipExtModuleLaunchKernel",
    "hipModuleLaunchCooperativeKernel",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Act {
    Launch,
    EndCapture,
}

impl Act {
    pub fn of(function: &[u8]) -> Option<Self> {
        let is = |name: &str| function.starts_with(name.as_bytes());
        let launch = LAUNCHES.into_iter().any(is).then_some(Self::Launch);
        launch.or(is("hipStreamEndCapture").then_some(Self::EndCapture))
    }
}

/// A HIP call that came after the call of its process's last dispatch.
pub struct LateCall {
    pub act: Act,
    pub file: Arc<str>,
    pub process: u32,
    pub correlation: u64,
    pub start: u64,
}

/// The last launch of each process, where it has no dispatch.
pub fn undispatched<'a>(calls: &'a [LateCall], dispatches: &[Dispatch]) -> Vec<&'a LateCall> {
    let mut last = BTreeMap::<_, &LateCall>::new();
    for call in calls {
        let known = last.entry(call.process).or_insert(call);
        *known = std::cmp::max_by_key(*known, call, |call| call.correlation);
    }
    // A forked child repeats its parent's calls, even those whose kernels were still running.
    let is_copy = |call: &LateCall| {
        dispatches.iter().any(|d| (d.correlation, d.launch) == (call.correlation, call.start))
    };
    last.into_values().filter(|call| call.act == Act::Launch && !is_copy(call)).collect()
}
