//! The `scoped` check: some of the probe's dispatches are inside its region, and some are outside.
//! `header` applies the same rule to the counts that another tool prints.

use super::control::{Finding, prove};
use super::trace_controls::{MARKERS, of_kind, on_trace_files};
use super::{Check, counts};
use crate::id::CheckKind;
use crate::suite::Job;
use crate::trace::{Scoped, State, header};

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(probe) = job.probe().filter(|probe| probe.has_region()) else { return Vec::new() };
    vec![Check::on_trace(CheckKind::Scoped, |evidence| {
        let scoped = evidence.trace()?;
        let unmarked = on_trace_files(
            "the markers removed",
            evidence,
            |copy, files| of_kind(files, MARKERS).try_for_each(|file| copy.remove(file)),
            |trace| trace.ranges.clear(),
        );
        Ok(prove(scoped, |scoped| test(scoped, probe.all_inside), [unmarked]))
    })]
}

/// Whether `inside` of `total` shows that scoping works. If not, what was expected.
pub fn share(inside: usize, total: usize, all_inside: bool) -> Result<(), &'static str> {
    if all_inside {
        if inside == 0 || inside != total {
            return Err("every dispatch inside, as `all_inside` says");
        }
    } else if inside == 0 {
        return Err("some dispatches inside the region");
    } else if inside >= total {
        return Err("some dispatches inside and some outside (or say `all_inside: true`)");
    }
    Ok(())
}

fn test(scoped: &Scoped, all_inside: bool) -> Finding {
    let inside = scoped.count_inside();
    let total = scoped.total();
    let by = scoped.attribution.map_or("nothing", |method| method.word());
    let advice = match scoped.state {
        State::NotFound => format!(
            "\n{}\nA range counts once it is closed, and torch's record_function opens none",
            scoped.warnings.last().map(ToString::to_string).unwrap_or_default()
        ),
        _ => counts::both_sides(scoped),
    };
    match share(inside, total, all_inside) {
        Ok(()) => {
            Ok(format!("{inside} of {} inside, by {by}", crate::text::count(total, "dispatch")))
        }
        Err(expected) => Err(format!("expected {expected}, saw: {}{advice}", header(scoped))),
    }
}
