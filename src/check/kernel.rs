//! `kernel.NAME`: how often a kernel ran inside and outside the region, or that it never ran.

use std::sync::Arc;

use super::Check;
use super::control::{Control, Finding, cannot_fail, prove};
use super::counts::{self, Dispatches};
use crate::outcome::{Status, Verdict};
use crate::suite::{Job, KernelExpect, Pattern};
use crate::trace::Scoped;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let kernels = job.probe().into_iter().flat_map(|probe| &probe.expect.kernels);
    let all = kernels.map(|(name, expect)| {
        Check::on_trace(format!("kernel.{name}"), move |evidence| {
            Ok(match &expect.absent {
                Some(example) => absent(evidence.trace()?, &expect.pattern, example),
                None => counted(evidence.trace()?, expect),
            })
        })
    });
    all.collect()
}

fn counted(scoped: &Scoped, expect: &KernelExpect) -> Verdict {
    let pattern = &expect.pattern;
    let named = |name: &str| pattern.0.is_match(name);
    let sides = [(expect.inside, true), (expect.outside, false)];
    let sides =
        sides.map(|(bounds, inside)| bounds.map(|bounds| (bounds, Dispatches { inside, named })));
    let test = |scoped: &Scoped| -> Finding {
        let seen = sides.iter().flatten().map(|(bounds, what)| counts::test(scoped, *bounds, what));
        match seen.collect::<Result<Vec<_>, _>>() {
            Ok(seen) => Ok(format!("`{pattern}`: {}", seen.join(", "))),
            Err(seen) => Err(format!("`{pattern}`: {seen}{}", counts::both_sides(scoped))),
        }
    };
    let controls =
        sides.iter().flatten().flat_map(|(bounds, what)| counts::controls(scoped, *bounds, what));
    let verdict = prove(scoped, test, controls);
    if verdict.status == Status::Fail || scoped.trace.named(named).contains(&true) {
        return verdict;
    }
    let why = format!(
        "`{pattern}` matches no dispatch in the trace; mend its spelling, or use `absent` for a \
         kernel that must never run{}",
        counts::both_sides(scoped)
    );
    Verdict { control: verdict.control, ..cannot_fail(&why) }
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
