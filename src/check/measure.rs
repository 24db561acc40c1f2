//! Takes the numbers that are stored beside a job's verdicts, such as kernel times and metrics.
//! `compare` and `history` show how they change between runs.

use super::resources::{self, durations, inside};
use super::speed::{Timings, median};
use super::{Evidence, metric};
use crate::store::Measurements;
use crate::trace::{self, Dispatch, Scoped, State};

/// Only whole evidence is measured, and no time under an emulator.
pub fn measurements(evidence: &Evidence) -> Measurements {
    let mut all = Measurements::new();
    if evidence.blocker().is_some() || evidence.skip_reason().is_some() {
        return all;
    }
    if evidence.job.probe().is_some()
        && let Ok(scoped) = evidence.trace()
        && matches!(scoped.state, State::Scoped | State::Whole)
    {
        add_trace(evidence, scoped, &mut all);
    }
    for (name, expect) in evidence.job.metrics() {
        if let Ok(values) = metric::values(evidence, expect)
            && !values.is_empty()
        {
            all.insert(format!("metric.{name}"), median(&values));
        }
    }
    let Some(baseline) = &evidence.job.baseline else { return all };
    if let Some(limit) = baseline.max_slowdown
        && let Some(Ok(timings)) = evidence.timings()
    {
        add_speed(timings, limit.0, &mut all);
    }
    for name in baseline.metrics.keys() {
        if let Some(ratio) = super::baseline::metric::ratio(evidence, baseline, name) {
            all.insert(format!("baseline.{name}.ratio"), ratio);
        }
    }
    all
}

fn add_trace(evidence: &Evidence, scoped: &Scoped, all: &mut Measurements) {
    let timed =
        |dispatches: &[&Dispatch]| durations(dispatches).filter(|_| !evidence.job.work.emulated);
    let region = inside(scoped, |_| true);
    all.insert("region.dispatches".into(), region.len() as f64);
    if let Some(durations) = timed(&region) {
        all.insert(REGION_TIME.into(), trace::total(&durations) as f64);
    }
    let Some(probe) = evidence.job.probe() else { return };
    for (name, expect) in &probe.expect.kernels {
        let own = inside(scoped, |name| expect.pattern.0.is_match(name));
        if let Some(mut durations) = timed(&own)
            && let Some(median) = crate::median::median(&mut durations)
        {
            all.insert(format!("kernel.{name}.median_ns"), median as f64);
        }
        for resource in crate::suite::Resource::TRACED {
            let read = resources::reader(scoped, resource);
            let largest = own.iter().filter_map(|dispatch| Some(*read(dispatch)?.end())).max();
            if let Some(largest) = largest {
                all.insert(format!("kernel.{name}.{resource}"), largest as f64);
            }
        }
    }
}

pub const REGION_TIME: &str = "region.total_ns";

fn add_speed(timings: &Timings, limit: f64, all: &mut Measurements) {
    for series in &timings.series {
        let Some(estimate) = series.estimate(limit) else { continue };
        if let Some(kernel) = &series.kernel {
            all.insert(format!("speed.kernel.{kernel}.ratio"), estimate.ratio);
            continue;
        }
        all.insert("speed.ratio".into(), estimate.ratio);
        all.insert("speed.lower".into(), estimate.lower);
        all.insert("speed.upper".into(), estimate.upper);
        all.insert("speed.rounds".into(), series.target.len() as f64);
        if let Some(slowdown) = estimate.smallest_caught() {
            all.insert("speed.smallest_caught".into(), slowdown);
        }
    }
}
