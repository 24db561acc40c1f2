//! The `flags` check: the help text that a gate prints has some flags and lacks others. `profiler/`
//! finds the flags, as whole words.

use std::collections::BTreeSet;

use super::broken_copy::BrokenCopy;
use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged};
use crate::id::CheckKind;
use crate::outcome::Fault;
use crate::profiler::flags_in;
use crate::suite::Job;
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(expect) = job.gate().and_then(|gate| gate.expect.flags.as_ref()) else {
        return Vec::new();
    };
    vec![Check::live(CheckKind::Flags, |evidence| judge(evidence, &expect.has, &expect.lacks))]
}

fn judge(evidence: &Evidence, has: &[String], lacks: &[String]) -> Judged {
    evidence.require_whole_output()?;
    let help = &evidence.output()?;
    if flags_in(help).is_empty() {
        return Err(Fault::workload("expected a help text, but the output lists no flag at all"));
    }
    let test = |help: &String| -> Finding {
        let listed: BTreeSet<_> = flags_in(help);
        let missing = text::list(has.iter().filter(|flag| !listed.contains(flag.as_str())));
        let forbidden = text::list(lacks.iter().filter(|flag| listed.contains(flag.as_str())));
        if !missing.is_empty() {
            return Err(format!(
                "expected the help to have {missing}; it has {}",
                text::list(listed)
            ));
        }
        if !forbidden.is_empty() {
            return Err(format!("expected the help to lack {forbidden}, but it is there"));
        }
        Ok(format!(
            "of {} flags, {} are there and {} absent, as expected",
            listed.len(),
            has.len(),
            lacks.len()
        ))
    };
    let without = |log: &str, flag: &str| {
        flags_in(log).into_iter().filter(|own| *own != flag).collect::<Vec<_>>().join(" ")
    };
    let removed = has.iter().map(|flag| {
        let spoil = move |copy: &mut BrokenCopy| copy.edit_logs(|log| without(log, flag));
        Control::stored(format!("{flag} removed"), evidence, spoil, |broken| broken.output())
    });
    let added = lacks.iter().map(|flag| {
        let spoil = move |copy: &mut BrokenCopy| copy.add_to_output(flag);
        Control::stored(format!("{flag} added"), evidence, spoil, |broken| broken.output())
    });
    Ok(prove(help, test, removed.chain(added)))
}
