//! Joins the passes of one program. Counters that do not fit in one run are collected by running
//! the program several times. `assemble` calls this to keep one pass's dispatches, and to give them
//! the counters of every pass.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::location::{Pass, PassOfRun};
use super::model::{Dispatch, Trace};

/// `passes` has an entry for each process that ran in a pass.
pub fn fold(trace: &mut Trace, passes: &BTreeMap<u32, PassOfRun>) {
    // Each set has the passes of one run, and each pass has its processes.
    let mut sets: BTreeMap<&PathBuf, BTreeMap<&Pass, Vec<u32>>> = BTreeMap::new();
    for (&process, PassOfRun { run, pass }) in passes {
        sets.entry(run).or_default().entry(pass).or_default().push(process);
    }
    trace.passes = sets.values().map(BTreeMap::len).min();
    if sets.values().all(|set| set.len() == 1) {
        return;
    }
    let by_process = trace.dispatches.chunk_by(|a, b| a.process == b.process);
    let dispatches: FxHashMap<_, _> = by_process.map(|own| (own[0].process, own)).collect();
    let of = |process: u32| dispatches.get(&process).copied().unwrap_or_default();

    // A process of a dropped pass has a twin if a process of the kept pass has all its dispatches.
    let mut twins: FxHashMap<u32, Option<u32>> = FxHashMap::default();
    let mut differ = false;
    for set in sets.into_values() {
        let mut set: Vec<_> = set.into_values().collect();
        // Processes pair up by their order of starting.
        for pass in &mut set {
            pass.sort_by_key(|&process| trace.process(process).pid);
        }
        // The pass with the most dispatches is kept.
        set.sort_by_key(|pass| Reverse(pass.iter().map(|&own| of(own).len()).sum::<usize>()));
        let Some((kept, dropped)) = set.split_first() else { continue };
        for pass in dropped {
            differ |= pass.len() != kept.len();
            for (at, &process) in pass.iter().enumerate() {
                let twin = kept.get(at).copied().filter(|&twin| is_within(of(process), of(twin)));
                differ |= twin.is_none_or(|twin| of(twin).len() != of(process).len());
                twins.insert(process, twin);
            }
        }
    }
    trace.passes_differ = differ;
    trace.dispatches.retain(|dispatch| !twins.contains_key(&dispatch.process));
    trace.counters.retain_mut(|counter| match twins.get(&counter.process) {
        Some(&Some(twin)) => {
            counter.process = twin;
            true
        }
        // Its pass is dropped, and no process can take its counters.
        Some(None) => false,
        None => true,
    });
    for range in &mut trace.ranges {
        range.repeat |= twins.contains_key(&range.process);
    }
    for &process in twins.keys() {
        trace.processes[process as usize].repeat = true;
    }
}

/// Whether `whole` has each of `part`'s dispatches, by id and name. Both are in order of id.
fn is_within(part: &[Dispatch], whole: &[Dispatch]) -> bool {
    part.iter().all(|dispatch| {
        let found = whole.binary_search_by_key(&dispatch.id, |other| other.id);
        found.is_ok_and(|at| whole[at].kernel.name == dispatch.kernel.name)
    })
}
