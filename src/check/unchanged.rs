//! `unchanged`: a gate changed and deleted no source file.

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged};
use crate::id::CheckKind;
use crate::outcome::{Fault, Verdict};
use crate::store::Witness;
use crate::suite::Job;
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    job.gate().map(|_| Check::live(CheckKind::Unchanged, judge)).into_iter().collect()
}

fn judge(evidence: &Evidence) -> Judged {
    let record = evidence.record;
    let not_compared = || Fault::unproved("not run: the source was not compared");
    let workspace = &evidence.step().ok_or_else(not_compared)?.workspace;
    let changed = workspace.changed.as_ref().ok_or_else(not_compared)?;
    let test = |witness: &Option<Witness>| -> Finding {
        let altered = witness
            .iter()
            .filter(|it| it.after.as_ref() != Some(&it.before) && !changed.contains(&it.path));
        match text::list(
            changed.iter().chain(altered.map(|it| &it.path)).map(|path| text::line(path)),
        ) {
            none if none.is_empty() => Ok("no source file was changed".into()),
            changed => Err(format!(
                "expected the source unchanged, but the gate changed or deleted {changed}; a gate that mends \
                 what it finds passes anything, so turn that off, as with --no-fix"
            )),
        }
    };
    // With no witness, the job had no source file that it could have changed.
    let Some(witness) = &workspace.witness else {
        let control = (!record.predates_controls())
            .then(|| "none: the job was given no file to change".into());
        return Ok(Verdict { control, ..test(&None).map_or_else(Verdict::fail, Verdict::pass) });
    };
    let spoiled = |how: &str, after: Option<String>| {
        let what = format!("{}, as it was read back, {how}", text::line(&witness.path));
        Control::new(what, || Ok(Some(Witness { after, ..witness.clone() })))
    };
    let edited = witness.after.as_ref().map(text::sha256);
    Ok(prove(&workspace.witness, test, [spoiled("edited", edited), spoiled("deleted", None)]))
}
