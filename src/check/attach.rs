//! The `attach` check: the profiler attached to a running workload, saw dispatches, and left it
//! running. It reads the step's record and the trace.

use super::control::{Control, finding, prove};
use super::{Check, Evidence, Judged};
use crate::id::CheckKind;
use crate::outcome::{Fault, Verdict};
use crate::store::{Attached, FileKind};
use crate::suite::Job;
use crate::trace::Scoped;

/// Ubuntu's Yama lets a process without `SYS_PTRACE` attach only to its own descendants.
const NO_PTRACE: &str = "; if the job is not root, set kernel.yama.ptrace_scope to 0 on the runner";

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    if job.probe().is_none_or(|probe| probe.attach.is_none()) {
        return Vec::new();
    }
    vec![Check::live(CheckKind::Attach, judge)]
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
            let said = said.unwrap_or_default();
            let hint = if said.contains("Operation not permitted") { NO_PTRACE } else { "" };
            Some(format!("rocprofv3 gave exit {status}{hint}\n{said}"))
        }
    };
    if let Some(problem) = problem {
        return Ok(Verdict::fail(
            format!("expected to attach and detach, but {problem}").trim_end(),
        ));
    }
    let scoped = evidence.trace()?;
    let test = |scoped: &Scoped| {
        finding(
            scoped.total() > 0,
            format!("{} while attached", crate::text::count(scoped.total(), "dispatch")),
        )
    };
    let emptied =
        Control::new("the dispatches dropped", || scoped.altered(|trace| trace.dispatches.clear()));
    Ok(prove(scoped, test, [emptied]))
}
