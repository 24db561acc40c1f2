//! The numbers that are kept beside a job's verdicts, for `compare` and `history`.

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
    let scoped = evidence.job.probe().and_then(|_| evidence.trace().ok());
    if let Some(scoped) =
        scoped.filter(|scoped| matches!(scoped.state, State::Scoped | State::Whole))
    {
        add_trace(evidence, scoped, &mut all);
    }
    for (name, expect) in evidence.job.metrics() {
        let values = metric::values(evidence, expect).ok().filter(|values| !values.is_empty());
        all.extend(values.map(|values| (format!("metric.{name}"), median(&values))));
    }
    let Some(baseline) = &evidence.job.baseline else { return all };
    if let Some((Ok(timings), limit)) = evidence.timings().zip(baseline.max_slowdown) {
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
    all.extend(
        timed(&region).map(|durations| (REGION_TIME.into(), trace::total(&durations) as f64)),
    );
    for (name, expect) in evidence.job.probe().into_iter().flat_map(|probe| &probe.expect.kernels) {
        let own = inside(scoped, |name| expect.pattern.0.is_match(name));
        let mut add = |what: &str, value: Option<u64>| {
            all.extend(value.map(|value| (format!("kernel.{name}.{what}"), value as f64)))
        };
        add("median_ns", timed(&own).and_then(|mut durations| trace::median(&mut durations)));
        for resource in resources::ALL {
            let read = resource.reader(scoped);
            add(resource.key, own.iter().filter_map(|dispatch| Some(*read(dispatch)?.end())).max());
        }
    }
}

pub const REGION_TIME: &str = "region.total_ns";

fn add_speed(timings: &Timings, limit: f64, all: &mut Measurements) {
    for (series, estimate) in
        timings.series.iter().filter_map(|series| Some((series, series.estimate(limit)?)))
    {
        if let Some(kernel) = &series.kernel {
            all.insert(format!("speed.kernel.{kernel}.ratio"), estimate.ratio);
            continue;
        }
        let figures = [
            ("ratio", Some(estimate.ratio)),
            ("lower", Some(estimate.lower)),
            ("upper", Some(estimate.upper)),
            ("rounds", Some(series.target.len() as f64)),
            ("smallest_caught", estimate.smallest_caught()),
        ];
        all.extend(
            figures.into_iter().filter_map(|(name, value)| Some((format!("speed.{name}"), value?))),
        );
    }
}
