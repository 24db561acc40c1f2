//! The `unchanged` check: the gate changed or deleted no source file. The back end records the
//! changes. It also reads one file back, the witness, which the controls pretend was edited or
//! deleted.

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged};
use crate::id::CheckKind;
use crate::outcome::{Fault, Verdict};
use crate::store::Witness;
use crate::suite::Job;
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    if job.gate().is_none() {
        return Vec::new();
    }
    vec![Check::live(CheckKind::Unchanged, judge)]
}

fn judge(evidence: &Evidence) -> Judged {
    let record = evidence.record;
    let not_compared = || Fault::unproved("not run: the source was not compared");
    let workspace = &evidence.step().ok_or_else(not_compared)?.workspace;
    let changed = workspace.changed.as_ref().ok_or_else(not_compared)?;
    let test = |witness: &Option<Witness>| -> Finding {
        let mut paths: Vec<_> = changed.iter().collect();
        if let Some(witness) = witness
            && witness.after.as_ref() != Some(&witness.before)
            && !changed.contains(&witness.path)
        {
            paths.push(&witness.path);
        }
        let listed = text::list(paths.into_iter().map(|path| text::line(path)));
        if listed.is_empty() {
            return Ok("no source file was changed".into());
        }
        Err(format!(
            "expected the source unchanged, but the gate changed or deleted {listed}; a gate that fixes \
             what it finds passes anything, so turn that off, as with --no-fix"
        ))
    };
    // With no witness, the job had no source file that it could have changed.
    let Some(witness) = &workspace.witness else {
        let verdict = test(&None).map_or_else(Verdict::fail, Verdict::pass);
        if record.predates_controls() {
            return Ok(verdict);
        }
        return Ok(verdict.with_control("none: the job was given no file to change"));
    };
    let control = |how: &str, after: Option<String>| {
        let what =
            format!("the digest of {}, as it was read back, {how}", text::line(&witness.path));
        Control::new(what, || Ok(Some(Witness { after, ..witness.clone() })))
    };
    let edited = witness.after.as_ref().map(text::sha256);
    Ok(prove(&workspace.witness, test, [control("changed", edited), control("removed", None)]))
}
