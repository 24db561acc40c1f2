//! The `gpus` check: how many GPUs ran a dispatch inside the region. `counts` judges the bound.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::control::{Control, prove};
use super::counts::{self, Counted};
use super::{Check, Evidence, Judged};
use crate::id::CheckKind;
use crate::outcome::Fault;
use crate::suite::{Count, Job};
use crate::trace::{Dispatch, Scoped, Trace};

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(bounds) = job.probe().and_then(|probe| probe.expect.gpus) else { return Vec::new() };
    vec![Check::on_trace(CheckKind::Gpus, move |evidence| judge(evidence, bounds))]
}

fn inside(scoped: &Scoped) -> impl Iterator<Item = &Dispatch> {
    scoped.placed().filter(|&(_, inside)| inside).map(|(dispatch, _)| dispatch)
}

fn move_to(node: u64, dispatch: &mut Dispatch) {
    // Changing a shared kernel copies it, so that is done only if its GPU differs.
    let is_elsewhere = dispatch.kernel.gpu.as_ref().is_some_and(|gpu| gpu.node != node);
    if is_elsewhere && let Some(gpu) = &mut Arc::make_mut(&mut dispatch.kernel).gpu {
        gpu.node = node;
    }
}

/// `None` if the trace does not say where each dispatch ran.
pub fn count_gpus(scoped: &Scoped) -> Option<usize> {
    if inside(scoped).any(|dispatch| dispatch.kernel.gpu.is_none()) {
        return None;
    }
    Some(Gpus.count(scoped))
}

fn judge(evidence: &Evidence, bounds: Count) -> Judged {
    let scoped = evidence.trace()?;
    if count_gpus(scoped).is_none() {
        return Err(Fault::unproved(
            "the trace does not say which GPU each dispatch ran on; it lacks an agent_info file",
        ));
    }
    let mut controls = Vec::new();
    if bounds.min.is_some_and(|min| min > 1) {
        controls.push(Control::new("every dispatch moved to one GPU", || {
            scoped.altered(|trace| {
                for dispatch in &mut trace.dispatches {
                    move_to(0, dispatch);
                }
            })
        }));
    }
    controls.extend(counts::controls(scoped, bounds, &Gpus));
    Ok(prove(scoped, |scoped| counts::test(scoped, bounds, &Gpus), controls))
}

struct Gpus;

impl Counted for Gpus {
    fn noun(&self, _: &Scoped) -> counts::Noun {
        counts::Noun { one: "GPU with a dispatch inside", many: "GPUs with a dispatch inside" }
    }

    fn count(&self, scoped: &Scoped) -> usize {
        let nodes = inside(scoped).filter_map(|dispatch| Some(dispatch.kernel.gpu.as_ref()?.node));
        nodes.collect::<BTreeSet<_>>().len()
    }

    fn drop_all(&self, _: &Scoped, trace: &mut Trace) {
        trace.dispatches.clear();
    }

    fn copy_in(&self, scoped: &Scoped, trace: &mut Trace, copies: usize) -> Option<()> {
        let original = inside(scoped).next()?;
        for unused_node in (0..=u64::MAX).rev().take(copies) {
            let mut copy = original.clone();
            move_to(unused_node, &mut copy);
            trace.dispatches.push(copy);
        }
        Some(())
    }
}
