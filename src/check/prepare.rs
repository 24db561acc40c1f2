//! The `setup/prepare` check: the target's `prepare` exited 0, and its result was kept for the
//! jobs. `setup` lists it, and `exit` judges how the command ended.

use super::{Evidence, Judged, exit};
use crate::outcome::{Fault, Status, Verdict};
use crate::store::Role;
use crate::suite::Preparation;
use crate::text;

pub fn judge(setup: &Evidence, declared: &Preparation) -> Judged {
    setup.require_image()?;
    let evidence = Evidence::of_step(setup.job, setup.record, setup.folder, Role::Prepare);
    let unfinished =
        || setup.record.fault.clone().unwrap_or(Fault::unproved("not run: it has no exit status"));
    let step = evidence.ended().map_err(|_| unfinished())?.step;
    let command = text::code(&text::clip(&text::command(&declared.run).replace('\n', " "), 100));
    if let Some(time) = &step.reused_from {
        return Ok(Verdict::pass(format!(
            "reused: {command} exited 0 at {time}, and its inputs have not changed"
        )));
    }
    let failed = |message: &str| format!("{command} failed: {message}");
    match exit::judge(&evidence) {
        Err(fault) => Err(Fault { message: failed(&fault.message), ..fault }),
        Ok(verdict) if verdict.status != Status::Pass => {
            Ok(Verdict::fail(failed(&verdict.message)))
        }
        Ok(_) if step.workspace.prepared => Ok(Verdict::pass(format!("{command} exited 0"))),
        Ok(_) => Err(unfinished()),
    }
}
