//! The `counter.NAME` checks: exactly the selected dispatches have the counter, and each value is
//! in range. `selection` says which dispatches those are.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged, selection};
use crate::id::{CheckKind, CheckName};
use crate::outcome::{Fault, Status, Verdict};
use crate::suite::{Bounds, Counters, Job};
use crate::text;
use crate::trace::{Counter, Dispatch};

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(probe) = job.probe() else { return Vec::new() };
    let Some(counters) = &probe.counters else { return Vec::new() };
    let names: IndexSet<_> = counters.pmc.each().iter().flatten().collect();
    let all = names.into_iter().map(|name| {
        let bounds = probe.expect.counters.get(name).copied().unwrap_or_default();
        Check::on_trace(CheckName::about(CheckKind::Counter, name), move |evidence| {
            judge(evidence, counters, name, bounds)
        })
        .on_hardware()
    });
    all.collect()
}

fn judge(evidence: &Evidence, counters: &Counters, name: &str, bounds: Bounds<f64>) -> Judged {
    let scoped = evidence.trace()?;
    let selected =
        match selection::select(scoped, counters.kernels.as_ref(), counters.iterations.as_ref()) {
            Ok(selected) => selected,
            Err(seen) => return Ok(Verdict::fail(seen)),
        };
    let rows: &Vec<_> =
        &scoped.trace.counters.iter().filter(|row| *row.name == *name).cloned().collect();
    let dropped = Control::new("a row dropped", || {
        let first = rows.first().map(key);
        Ok(rows.iter().filter(|row| Some(key(row)) != first).cloned().collect())
    });
    let mut controls = vec![dropped];
    for value in bounds.well_past() {
        controls.push(Control::new(format!("a value pushed to {value}"), move || {
            let mut rows = rows.clone();
            if let Some(first) = rows.first_mut() {
                first.value = value;
            }
            Ok(rows)
        }));
    }
    let verdict = prove(rows, |rows| test(rows, &selected, name, bounds), controls);
    // A minimum of 1 asks only that something was counted.
    let needs_accuracy = bounds.max.is_some() || bounds.min.is_some_and(|min| min > 1.0);
    if verdict.status == Status::Pass
        && needs_accuracy
        && evidence.record.asked_for_full_evidence()
        && let Some(advice) = super::diagnose::inaccurate_counters(evidence)
    {
        return Err(Fault::unproved(advice));
    }
    Ok(verdict)
}

fn key(row: &Counter) -> (u32, u64) {
    (row.process, row.dispatch)
}

fn test(rows: &[Counter], selected: &[&Dispatch], name: &str, bounds: Bounds<f64>) -> Finding {
    let expected = format!(
        "expected {name} for exactly the {}",
        text::count(selected.len(), "selected dispatch")
    );
    if rows.is_empty() {
        return Err(format!(
            "{expected}, saw it for none; rocprofv3 only warns of a counter that it does not know, \
             so look for it in `rocprofv3 -L`"
        ));
    }
    let counted: BTreeSet<_> = rows.iter().map(key).collect();
    let wanted: BTreeSet<_> =
        selected.iter().map(|dispatch| (dispatch.process, dispatch.id)).collect();
    let missing =
        selected.iter().filter(|dispatch| !counted.contains(&(dispatch.process, dispatch.id)));
    let missing = text::list(missing.map(|dispatch| selection::describe(dispatch)));
    let extra = text::list(counted.difference(&wanted).map(|(_, dispatch)| dispatch));
    if counted != wanted {
        let [missing, extra] =
            [missing, extra].map(|list| if list.is_empty() { "none".into() } else { list });
        return Err(format!(
            "{expected}, saw it for {}\nselected but not counted: {missing}\ncounted but not selected: {extra}",
            counted.len()
        ));
    }
    match rows.iter().find(|row| !row.value.is_finite() || !bounds.allow(row.value)) {
        Some(row) => {
            let hint = if rows.iter().all(|row| row.value == 0.0) {
                "; all are 0, as when a counter needs accumulate(), or on RDNA until the GPU's \
                 performance level is profile_standard"
            } else {
                ""
            };
            Err(format!(
                "expected {name} to be {bounds}, saw {} for dispatch {}{hint}",
                row.value, row.dispatch
            ))
        }
        None => Ok(format!(
            "{name} is {bounds} for exactly the {}",
            text::count(selected.len(), "selected dispatch")
        )),
    }
}
