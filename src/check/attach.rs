//! `attach`: the profiler joined a running workload, saw its dispatches, and left it running.

use super::control::{Control, finding, prove};
use super::{Check, Evidence, Judged};
use crate::outcome::Verdict;
use crate::suite::Job;
use crate::trace::Scoped;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    job.probe()
        .and_then(|probe| probe.attach)
        .map(|_| Check::live("attach", judge))
        .into_iter()
        .collect()
}

fn judge(evidence: &Evidence) -> Judged {
    // The job's script writes rocprofv3's exit status, then whether the workload outlived it.
    let status = evidence.folder.text("attach.exit")?;
    let problem = match status.split_whitespace().collect::<Vec<_>>()[..] {
        ["0", "running"] => None,
        [_, "ended"] => Some(
            "the workload had ended by the detach; make it outlast `after` and `duration`".into(),
        ),
        [code, "running"] => {
            Some(format!("rocprofv3 gave exit {code}\n{}", evidence.folder.tail("attach.log", 5)))
        }
        _ => Some("attach.exit is not as the job's script writes it".into()),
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
