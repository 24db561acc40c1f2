//! The `kernel.NAME` checks: how often a kernel ran inside and outside the region and what it used,
//! or that it never ran. `counts` judges the counts, and `resources` judges the other bounds.

use std::sync::Arc;

use super::control::{Control, Finding, cannot_fail, prove};
use super::counts::{self, Dispatches};
use super::resources::ResourceBounds;
use super::{Check, Evidence, Judged};
use crate::id::{Blocker, CheckKind, CheckName};
use crate::outcome::{Fault, Status, Verdict};
use crate::suite::{Job, KernelExpect, Pattern};
use crate::trace::{Flaw, FlawKind, Scoped};

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(probe) = job.probe() else { return Vec::new() };
    let mut checks = Vec::new();
    for (name, expect) in &probe.expect.kernels {
        let check = |subject: &str| {
            let name = CheckName::about(CheckKind::Kernel, subject);
            Check::on_trace(name, move |evidence| judge(evidence, expect))
        };
        let bounds_time = expect.median.is_some();
        if bounds_time && !expect.bounds_a_count() {
            checks.push(check(name).on_hardware());
            continue;
        }
        checks.push(check(name));
        if bounds_time && job.work.emulated {
            // This check never runs. It lets reports list the one bound that an emulator leaves out.
            checks.push(check(&format!("{name}.median")).on_hardware());
        }
    }
    checks
}

fn judge(evidence: &Evidence, expect: &KernelExpect) -> Judged {
    let scoped = evidence.trace()?;
    match &expect.absent {
        Some(example) => {
            let verdict = absent(scoped, &expect.pattern, example);
            if verdict.status == Status::Pass {
                require_every_process(evidence)?;
            }
            Ok(verdict)
        }
        None => bounded(evidence, expect, &ResourceBounds::new(expect, evidence.job.work.emulated)),
    }
}

/// A process that left no trace may have run the kernel.  Only `accept_lost` accepts that.
fn require_every_process(evidence: &Evidence) -> Result<(), Fault> {
    let blocked = |fault: Fault| fault.blocking(Blocker::Check(CheckKind::Trace));
    evidence.require_no_possible_loss().map_err(blocked)?;
    let is_loss =
        |flaw: &&Flaw| flaw.kind == FlawKind::LostProcess && evidence.is_failure(flaw.kind);
    match evidence.flaws()?.iter().find(is_loss) {
        Some(flaw) => Err(blocked(evidence.blame_for(flaw))),
        None => Ok(()),
    }
}

fn bounded(evidence: &Evidence, expect: &KernelExpect, limits: &ResourceBounds) -> Judged {
    let scoped = evidence.trace()?;
    let pattern = &expect.pattern;
    let named = |name: &str| pattern.0.is_match(name);
    let mut sides = Vec::new();
    if let Some(bounds) = expect.inside {
        sides.push((bounds, Dispatches { inside: true, named }));
    }
    if let Some(bounds) = expect.outside {
        sides.push((bounds, Dispatches { inside: false, named }));
    }
    let test = |scoped: &Scoped| -> Finding {
        let mut passed = Vec::new();
        for (bounds, side) in &sides {
            match counts::test(scoped, *bounds, side) {
                Ok(seen) => passed.push(seen),
                Err(seen) => {
                    return Err(format!("`{pattern}`: {seen}{}", counts::both_sides(scoped)));
                }
            }
        }
        let mut failed = Vec::new();
        for finding in limits.test(scoped) {
            match finding {
                Ok(seen) => passed.push(seen),
                Err(seen) => failed.push(seen),
            }
        }
        if !failed.is_empty() {
            return Err(format!("`{pattern}`: {}", failed.join("; ")));
        }
        Ok(format!("`{pattern}`: {}", passed.join(", ")))
    };
    let mut controls = Vec::new();
    for (bounds, side) in &sides {
        controls.extend(counts::controls(scoped, *bounds, side));
    }
    controls.extend(limits.controls(scoped));

    let verdict = prove(scoped, test, controls);
    if verdict.status == Status::Fail {
        return Ok(verdict);
    }
    if scoped.trace.named(named).contains(&true) {
        limits.require_values(evidence)?;
        return Ok(verdict);
    }
    let why = format!(
        "`{pattern}` matches no dispatch in the trace; fix its spelling, or use `absent` for a \
         kernel that must never run{}",
        counts::both_sides(scoped)
    );
    Ok(Verdict { control: verdict.control, ..cannot_fail(&why) })
}

fn absent(scoped: &Scoped, pattern: &Pattern, example: &str) -> Verdict {
    let test = |scoped: &Scoped| {
        let named = scoped.trace.named(|name| pattern.0.is_match(name));
        let dispatches = scoped.trace.dispatches.iter().zip(named);
        let matching = dispatches.filter(|&(_, named)| named).map(|(dispatch, _)| dispatch);
        let found = counts::listing("found", matching);
        if !found.is_empty() {
            return Err(format!("expected no dispatch to match `{pattern}`{found}"));
        }
        Ok(format!("no dispatch matches `{pattern}`"))
    };
    let planted = Control::new(format!("a dispatch called {example} planted"), || {
        scoped.altered(|trace| {
            if let Some(mut planted) = trace.dispatches.first().cloned() {
                Arc::make_mut(&mut planted.kernel).name = example.into();
                trace.dispatches.push(planted);
            }
        })
    });
    prove(scoped, test, [planted])
}
