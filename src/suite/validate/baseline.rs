//! Checks the rules for the `baseline` key of a probe or a gate.

use super::at::At;
use crate::suite::expect::{BaselineExpect, MetricExpect};
use crate::suite::model::{Gate, Probe};
use crate::suite::names::Map;

pub fn of_probe<'a>(at: &At<'a>, probe: &'a Probe) {
    let Some(baseline) = &probe.common.baseline else { return };
    let distorting = [
        ("counters", probe.counters.is_some()),
        ("thread_trace", probe.thread_trace.is_some()),
        ("attach", probe.attach.is_some()),
    ];
    for (key, is_there) in distorting {
        let problem = format!(
            "`{key}` distorts the time that `baseline` compares; give it a probe of its own"
        );
        at.key(key).require(!is_there || !baseline.takes_rounds(), problem);
    }
    of_job(&at.key("baseline"), baseline, &probe.expect.metrics, probe.common.targets.as_deref())
}

pub fn of_gate<'a>(at: &At<'a>, gate: &'a Gate) {
    let Some(baseline) = &gate.common.baseline else { return };
    let at = at.key("baseline");
    let problem = "a gate has no kernel times; compare a number that it prints, under `metrics`";
    at.key("max_slowdown").require(baseline.max_slowdown.is_none(), problem);
    of_job(&at, baseline, &gate.expect.metrics, gate.common.targets.as_deref())
}

const ZERO: &str = "no run can show that it is within 0%; allow more";

fn of_job<'a>(
    at: &At<'a>,
    baseline: &'a BaselineExpect,
    known: &Map<MetricExpect>,
    listed: Option<&[String]>,
) {
    let problem = "say what to compare: `max_slowdown`, `metrics` or `arrays`";
    at.require(baseline.takes_rounds() || !baseline.arrays.is_empty(), problem);
    at.key("max_slowdown").require(baseline.max_slowdown.is_none_or(|limit| limit.0 > 0.0), ZERO);
    let problem = "arrays are compared once, so this does nothing; remove it";
    at.key("rounds").require(baseline.takes_rounds() || baseline.rounds.is_none(), problem);
    for (name, limits) in &baseline.metrics {
        let at = at.key("metrics").key(name);
        let problem =
            format!("there is no metric `{name}`; say how to read it, under `expect.metrics`");
        at.require(known.contains_key(name), problem);
        at.require(limits.max_drop.or(limits.max_rise).is_some(), "give `max_drop` or `max_rise`");
        at.key("max_rise").require(limits.max_rise.is_none_or(|limit| limit.0 > 0.0), ZERO);
        at.key("max_drop").require(limits.max_drop.is_none_or(|limit| limit.0 > 0.0), ZERO);
        let problem = "no number can drop by 100% or more; allow less";
        at.key("max_drop").require(limits.max_drop.is_none_or(|limit| limit.0 < 1.0), problem);
    }
    for (name, array) in &baseline.arrays {
        let at = at.key("arrays").named(name);
        for (key, tolerance) in [("rtol", array.rtol), ("atol", array.atol)] {
            let is_usable = tolerance.is_finite() && tolerance >= 0.0;
            at.key(key).require(is_usable, "a tolerance is a finite number, 0 or more");
        }
    }
    target(&at.key("target"), baseline, listed)
}

fn target(at: &At, baseline: &BaselineExpect, listed: Option<&[String]>) {
    at.listed_target(&baseline.target, listed);
    let called: Vec<_> = at.file.targets_called(&baseline.target).collect();
    let has_another = at.file.targets.iter().any(|(whole, target)| {
        target.is_among(whole, listed) && called.iter().all(|(other, _)| *other != whole)
    });
    at.require(has_another, "no other target would be timed against it; add one");
    let is_emulated = called.iter().any(|(_, target)| target.emulated);
    let problem = "an emulated target's times mean nothing; name another";
    at.require(!is_emulated || !baseline.takes_rounds(), problem)
}
