//! The `arch` check: every dispatch in the trace ran on the architecture that the suite declares.

use std::sync::Arc;

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged, counts};
use crate::id::CheckKind;
use crate::outcome::Fault;
use crate::suite::Job;
use crate::trace::{Dispatch, Scoped};

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    if job.probe().is_none() {
        return Vec::new();
    }
    let Some(need) = &job.work.gpu else { return Vec::new() };
    vec![Check::on_trace(CheckKind::Arch, |evidence| judge(evidence, &need.arch))]
}

fn judge(evidence: &Evidence, declared: &str) -> Judged {
    let scoped = evidence.trace()?;
    if let Some(dispatch) = scoped.trace.dispatches.iter().find(|d| d.kernel.gpu.is_none()) {
        let file = &scoped.trace.process(dispatch.process).file;
        return Err(Fault::workload(format!(
            "no agent_info file beside {file} says which GPU it ran on"
        )));
    }
    let other = if declared == "gfx90a" { "gfx942" } else { "gfx90a" };
    let moved = Control::new(format!("one dispatch moved to {other}"), || {
        scoped.altered(|trace| {
            if let Some(dispatch) = trace.dispatches.last_mut()
                && let Some(gpu) = &mut Arc::make_mut(&mut dispatch.kernel).gpu
            {
                gpu.arch = other.into();
            }
        })
    });
    Ok(prove(scoped, |scoped| test(scoped, declared), [moved]))
}

fn arch_of(dispatch: &Dispatch) -> &str {
    let arch = dispatch.kernel.arch().map_or("?", |arch| arch);
    // The runtime calls early gfx1250 parts `gfx1250-strict`. The driver, and so the suite, does not.
    arch.strip_suffix("-strict").unwrap_or(arch)
}

fn test(scoped: &Scoped, declared: &str) -> Finding {
    let strays = || scoped.trace.dispatches.iter().filter(|d| arch_of(d) != declared);
    match strays().next().map(arch_of) {
        None => Ok(format!("every dispatch ran on {declared} ({} in all)", scoped.total())),
        Some(arch) => Err(format!(
            "expected every dispatch on {declared}, saw {} on {arch}; is HSA_OVERRIDE_GFX_VERSION set?{}",
            strays().count(),
            counts::listing("elsewhere", strays())
        )),
    }
}
