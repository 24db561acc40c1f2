//! `unchanged`: a gate changed and deleted no source file.

use super::control::verdict;
use super::{Check, Evidence, Judged};
use crate::outcome::Fault;
use crate::suite::Job;
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    job.gate().map(|_| Check::live("unchanged", judge)).into_iter().collect()
}

fn judge(evidence: &Evidence) -> Judged {
    let changed = evidence.record.changed.as_ref();
    Ok(verdict(
        match &changed.ok_or(Fault::unproved("not run: the source was not compared"))?[..] {
            [] => Ok("no source file was changed".into()),
            changed => Err(format!(
                "expected the source unchanged, but the gate changed or deleted {}; a gate that mends \
             what it finds passes anything, so turn that off, as with --no-fix",
                text::list(changed.iter().map(|path| text::line(path)))
            )),
        },
    ))
}
