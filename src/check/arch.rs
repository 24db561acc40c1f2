//! `arch`: every dispatch ran on the declared architecture.

use std::sync::Arc;

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged, counts};
use crate::outcome::Fault;
use crate::suite::Job;
use crate::trace::Scoped;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let need = job.probe().and(job.work.gpu.as_ref());
    need.map(|need| Check::on_trace("arch", |evidence| judge(evidence, &need.arch)))
        .into_iter()
        .collect()
}

fn judge(evidence: &Evidence, declared: &str) -> Judged {
    let scoped = evidence.trace()?;
    if let Some(dispatch) = scoped.trace.dispatches.iter().find(|d| d.kernel.arch.is_none()) {
        let file = &scoped.trace.process(dispatch.process).file;
        return Err(Fault::workload(format!(
            "no agent_info file beside {file} says which GPU it ran on"
        )));
    }
    let other = if declared == "gfx90a" { "gfx942" } else { "gfx90a" };
    let moved = Control::new(format!("one dispatch moved to {other}"), || {
        scoped.spoiled(|trace| {
            if let Some(dispatch) = trace.dispatches.last_mut() {
                Arc::make_mut(&mut dispatch.kernel).arch = Some(other.into());
            }
        })
    });
    Ok(prove(scoped, |scoped| test(scoped, declared), [moved]))
}

fn test(scoped: &Scoped, declared: &str) -> Finding {
    let strays =
        || scoped.trace.dispatches.iter().filter(|d| d.kernel.arch.as_deref() != Some(declared));
    match strays().next().map(|dispatch| dispatch.kernel.arch.as_deref().unwrap_or("?")) {
        None => Ok(format!("all {} dispatch(es) ran on {declared}", scoped.total())),
        Some(arch) => Err(format!(
            "expected every dispatch on {declared}, saw {} on {arch}; is HSA_OVERRIDE_GFX_VERSION set?{}",
            strays().count(),
            counts::listing("elsewhere", strays())
        )),
    }
}
