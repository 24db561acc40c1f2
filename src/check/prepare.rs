//! `setup/prepare`: the target's `prepare` exits 0, and its jobs start from what it left.

use super::{Evidence, Judged, exit, setup};
use crate::outcome::{Fault, Status, Verdict};
use crate::store::{Record, Role, StepRecord};
use crate::suite::{Job, Preparation};
use crate::text;

pub fn judge(evidence: &Evidence, declared: &Preparation) -> Judged {
    setup::require_image(evidence)?;
    let record = evidence.record;
    let unfinished =
        || record.fault.clone().unwrap_or(Fault::unproved("not run: it has no exit status"));
    let step =
        record.step(Role::Prepare).filter(|step| step.ending.is_some()).ok_or_else(unfinished)?;
    let (job, record_of_step) = as_a_job(evidence, declared, step);
    let command = text::clip(&text::command(&declared.run), 100);
    let failed = |message: &str| format!("`{command}` failed: {message}");
    match exit::judge(&Evidence::new(&job, &record_of_step, evidence.folder)) {
        Err(fault) => Err(Fault { message: failed(&fault.message), ..fault }),
        Ok(verdict) if verdict.status != Status::Pass => {
            Ok(Verdict::fail(failed(&verdict.message)))
        }
        Ok(_) if record.prepared => Ok(Verdict::pass(format!("`{command}` exited 0"))),
        Ok(_) => Err(unfinished()),
    }
}

/// So that its ending is judged and explained as any command's is.
fn as_a_job(evidence: &Evidence, declared: &Preparation, step: &StepRecord) -> (Job, Record) {
    let (mut job, mut record) = (evidence.job.clone(), evidence.record.clone());
    (job.work.timeout, job.work.gpu) = (declared.timeout, declared.gpu.clone());
    record.work.timeout = declared.timeout.to_string();
    record.steps = vec![StepRecord { role: Role::Inspect, ..step.clone() }];
    (job, record)
}
