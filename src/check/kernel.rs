//! `kernel.NAME`: how often a kernel ran inside and outside the region and what it used, or that
//! it never ran.

use std::sync::Arc;

use super::control::{Control, Finding, cannot_fail, prove};
use super::counts::{self, Dispatches};
use super::resources::ResourceBounds;
use super::{Check, Evidence, Judged};
use crate::id::{CheckKind, CheckName};
use crate::outcome::{Status, Verdict};
use crate::suite::{Job, KernelExpect, Pattern};
use crate::trace::Scoped;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let mut checks = Vec::new();
    for (name, expect) in job.probe().into_iter().flat_map(|probe| &probe.expect.kernels) {
        let check = |name| Check::on_trace(name, move |evidence| judge(evidence, expect));
        match (expect.median.is_some(), expect.bounds_a_count()) {
            (true, false) => {
                checks.push(check(CheckName::about(CheckKind::Kernel, name)).on_hardware())
            }
            // So that reports list the one bound that is left out.
            (true, true) if job.work.emulated => {
                checks.extend([
                    check(CheckName::about(CheckKind::Kernel, name)),
                    check(CheckName::about(CheckKind::Kernel, format!("{name}.median")))
                        .on_hardware(),
                ]);
            }
            _ => checks.push(check(CheckName::about(CheckKind::Kernel, name))),
        }
    }
    checks
}

fn judge(evidence: &Evidence, expect: &KernelExpect) -> Judged {
    match &expect.absent {
        Some(example) => Ok(absent(evidence.trace()?, &expect.pattern, example)),
        None => bounded(
            evidence.trace()?,
            expect,
            &ResourceBounds::new(expect, evidence.job.work.emulated),
        ),
    }
}

fn bounded(scoped: &Scoped, expect: &KernelExpect, limits: &ResourceBounds) -> Judged {
    let pattern = &expect.pattern;
    let named = |name: &str| pattern.0.is_match(name);
    let sides = [(expect.inside, true), (expect.outside, false)];
    let sides =
        sides.map(|(bounds, inside)| bounds.map(|bounds| (bounds, Dispatches { inside, named })));
    let test = |scoped: &Scoped| -> Finding {
        let counted =
            sides.iter().flatten().map(|(bounds, what)| counts::test(scoped, *bounds, what));
        let counted: Vec<_> = counted
            .collect::<Result<_, _>>()
            .map_err(|seen| format!("`{pattern}`: {seen}{}", counts::both_sides(scoped)))?;
        let (held, broken): (Vec<_>, Vec<_>) =
            limits.test(scoped).into_iter().partition(Result::is_ok);
        match broken.into_iter().filter_map(Result::err).collect::<Vec<_>>() {
            none if none.is_empty() => Ok(format!(
                "`{pattern}`: {}",
                counted
                    .into_iter()
                    .chain(held.into_iter().flatten())
                    .collect::<Vec<_>>()
                    .join(", ")
            )),
            broken => Err(format!("`{pattern}`: {}", broken.join("; "))),
        }
    };
    let controls =
        sides.iter().flatten().flat_map(|(bounds, what)| counts::controls(scoped, *bounds, what));
    let verdict = prove(scoped, test, controls.chain(limits.controls(scoped)));
    if verdict.status == Status::Fail {
        return Ok(verdict);
    } else if scoped.trace.named(named).contains(&true) {
        return limits.require_values(scoped).map(|()| verdict);
    }
    let why = format!(
        "`{pattern}` matches no dispatch in the trace; mend its spelling, or use `absent` for a \
         kernel that must never run{}",
        counts::both_sides(scoped)
    );
    Ok(Verdict { control: verdict.control, ..cannot_fail(&why) })
}

fn absent(scoped: &Scoped, pattern: &Pattern, example: &str) -> Verdict {
    let test = |scoped: &Scoped| {
        let named = scoped.trace.named(|name| pattern.0.is_match(name));
        let found =
            scoped.trace.dispatches.iter().zip(named).filter(|pair| pair.1).map(|pair| pair.0);
        match counts::listing("found", found) {
            none if none.is_empty() => Ok(format!("no dispatch matches `{pattern}`")),
            found => Err(format!("expected no dispatch to match `{pattern}`{found}")),
        }
    };
    let planted = Control::new(format!("a dispatch called {example} planted"), || {
        scoped.spoiled(|trace| {
            let mut planted = trace.dispatches.first().cloned();
            planted
                .iter_mut()
                .for_each(|dispatch| Arc::make_mut(&mut dispatch.kernel).name = example.into());
            trace.dispatches.extend(planted);
        })
    });
    prove(scoped, test, [planted])
}
