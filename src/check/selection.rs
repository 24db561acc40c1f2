//! Works out from the kernel trace which dispatches a kernel filter and a range of launches select.
//! `counter` and `thread_trace` compare that with what the profiler collected.

use rustc_hash::FxHashMap;

use super::counts;
use crate::suite::{Iterations, Pattern};
use crate::text;
use crate::trace::{Dispatch, Scoped};

/// The selected dispatches. Selecting none is an error, since nothing could then be missing.
pub fn select<'a>(
    scoped: &'a Scoped,
    kernels: Option<&Pattern>,
    iterations: Option<&Iterations>,
) -> Result<Vec<&'a Dispatch>, String> {
    let named = scoped.trace.named(|name| kernels.is_none_or(|pattern| pattern.0.is_match(name)));
    let mut launches: FxHashMap<_, u32> = FxHashMap::default();
    let mut selected = Vec::new();
    for (dispatch, _) in scoped.trace.dispatches.iter().zip(named).filter(|&(_, named)| named) {
        let launch = launches
            .entry((dispatch.process, dispatch.kernel.id, &dispatch.kernel.name))
            .or_default();
        *launch += 1;
        // Counters alone do not show which launch each was.
        let is_numbered = scoped.trace.process(dispatch.process).has_kernel_trace;
        if iterations.is_none_or(|iterations| !is_numbered || iterations.contains(*launch)) {
            selected.push(dispatch);
        }
    }
    if !selected.is_empty() {
        return Ok(selected);
    }
    let kernels =
        kernels.map_or("any kernel".into(), |pattern| format!("a kernel that matches `{pattern}`"));
    let most = launches.into_values().max().unwrap_or(0);
    let last = iterations.map_or(1, Iterations::last);
    Err(format!(
        "the filter selects no dispatch: expected up to launch {last} of {kernels}, saw {}{}",
        text::count(most as usize, "launch"),
        counts::listing("kernels", scoped.trace.dispatches.iter())
    ))
}

pub fn describe(dispatch: &Dispatch) -> String {
    format!("{} ({})", dispatch.id, text::line(&text::clip(&dispatch.kernel.name, 60)))
}
