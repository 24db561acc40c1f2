//! `attach`: the profiler joined a running workload, saw its dispatches, and left it running.

use super::control::{Control, finding, prove};
use super::{Check, Evidence, Judged};
use crate::id::CheckKind;
use crate::outcome::{Fault, Verdict};
use crate::store::{Attached, FileKind};
use crate::suite::Job;
use crate::trace::Scoped;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    job.probe()
        .and_then(|probe| probe.attach)
        .map(|_| Check::live(CheckKind::Attach, judge))
        .into_iter()
        .collect()
}

fn judge(evidence: &Evidence) -> Judged {
    let problem = match evidence.ended()?.step.attached {
        None => {
            return Err(Fault::workload(
                "the job ended before the profiler had attached and detached",
            ));
        }
        Some(Attached { workload_outlived: false, .. }) => Some(
            "the workload had ended by the detach; make it outlast `after` and `duration`".into(),
        ),
        Some(Attached { status: 0, .. }) => None,
        Some(Attached { status, .. }) => {
            let said = evidence.file(FileKind::AttachLog).map(|log| evidence.tail(log, 5));
            Some(format!("rocprofv3 gave exit {status}\n{}", said.unwrap_or_default()))
        }
    };
    if let Some(problem) = problem {
        return Ok(Verdict::fail(
            format!("expected to attach and detach, but {problem}").trim_end(),
        ));
    }
    let scoped = evidence.trace()?;
    let test = |scoped: &Scoped| {
        finding(scoped.total() > 0, format!("{} dispatch(es) while attached", scoped.total()))
    };
    let emptied =
        Control::new("the dispatches dropped", || scoped.spoiled(|trace| trace.dispatches.clear()));
    Ok(prove(scoped, test, [emptied]))
}
