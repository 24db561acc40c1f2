//! `exit`: the command exits 0 within its time.

use super::{Check, Evidence, Judged, diagnose};
use crate::evidence::Ending;
use crate::outcome::{Cause, Fault, Verdict};
use crate::suite::Job;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    job.setup().is_none().then(|| Check::live("exit", judge)).into_iter().collect()
}

pub fn judge(evidence: &Evidence) -> Judged {
    let (record, limit) = (evidence.record, evidence.job.work.timeout);
    let ending = evidence.ending()?;
    if ending == Ending::Timeout && limit > record.work.timeout {
        let stopped = record.work.timeout;
        return Err(Fault::unproved(format!(
            "the job was stopped at {stopped}, so it cannot decide {limit}"
        )));
    }
    if ending == Ending::Code(0) {
        let late = limit < record.work.timeout && record.seconds > limit.0.as_secs_f64();
        return Ok(match late {
            true => Verdict::fail(format!(
                "expected exit 0 within {limit}, but it took {:.1}s",
                record.seconds
            )),
            false => Verdict::pass("exit 0"),
        });
    }
    let mut message = format!("expected exit 0 within {limit}, saw {ending}");
    let (cause, advice) = diagnose::failure(evidence).unwrap_or_else(|| advise(evidence, ending));
    if !advice.is_empty() {
        message += &format!("; {advice}");
    }
    match record.unprofiled {
        Some(Ending::Code(0)) => {
            message += "\nit exits 0 without the profiler, so the profiler is to blame"
        }
        Some(alone) => {
            message += &format!(
                "\nit also fails without the profiler ({alone}), so the profiler is not to blame"
            );
        }
        None => {}
    }
    // A program that never started has not failed, so no `xfail` may excuse it.
    let ran = cause != Cause::Runner && !matches!(ending, Ending::Code(126 | 127));
    if ran { Ok(Verdict::fail(message)) } else { Err(Fault { cause, message }) }
}

fn advise(evidence: &Evidence, ending: Ending) -> (Cause, String) {
    let (cause, advice) = match (ending, evidence.record.work.container.memory) {
        (Ending::OutOfMemory, Some(limit)) => {
            return (
                Cause::Workload,
                format!("it passed container.memory ({limit}); raise that, or use less"),
            );
        }
        (Ending::OutOfMemory, None) => {
            (Cause::Runner, "the runner itself ran out; lower --parallel")
        }
        (Ending::Timeout, _) if evidence.job.probe().is_some() => (
            Cause::Workload,
            "raise `timeout`, or stop the workload's children, which rocprofv3 waits for",
        ),
        (Ending::Timeout, _) => {
            (Cause::Workload, "raise `timeout` if it is slow rather than stuck")
        }
        (Ending::Code(126 | 127), _) => {
            (Cause::Workload, "is the program on the job's PATH, and executable?")
        }
        _ => (Cause::Workload, ""),
    };
    (cause, advice.into())
}
