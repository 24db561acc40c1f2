//! The GPU time of each round, read from its trace. One process is one sample.

use indexmap::IndexMap;

use super::statistics::{self, Decision, Estimate};
use crate::check::{Evidence, baseline, measure};
use crate::outcome::Fault;
use crate::text;
use crate::trace::Scoped;

/// The time inside the region: in all, and for each named kernel that ran there.
#[derive(Clone)]
pub struct Sample {
    region: f64,
    kernels: IndexMap<String, f64>,
}

/// One thing's time in each round, on both targets.
pub struct Series {
    /// `None` for the whole region.
    pub kernel: Option<String>,
    pub target: Vec<f64>,
    pub baseline: Vec<f64>,
}

#[derive(Default)]
pub struct Timings {
    /// The region first.
    pub series: Vec<Series>,
    /// Named kernels that only one side ran, and that count only in the region's time.
    pub unpaired: Vec<String>,
}

impl Sample {
    /// `round` has the job of the target that ran it.
    pub fn of(round: &Evidence) -> Result<Self, Fault> {
        baseline::read_step(round, "time", Self::read)
    }

    fn read(evidence: &Evidence) -> Result<Self, Fault> {
        let probe = evidence.job.probe().ok_or_else(|| Fault::internal("a gate is timed"))?;
        let scoped = evidence.any_trace()?;
        let region = time_inside(scoped, |_| true)?
            .ok_or(Fault::workload("no kernel ran inside the region"))?;
        let mut kernels = IndexMap::new();
        for (name, kernel) in &probe.expect.kernels {
            let time = time_inside(scoped, |name| kernel.pattern.0.is_match(name))?;
            kernels.extend(time.map(|time| (name.clone(), time)));
        }
        Ok(Self { region, kernels })
    }
}

fn time_inside(scoped: &Scoped, named: impl Fn(&str) -> bool) -> Result<Option<f64>, Fault> {
    let durations = measure::durations(&measure::inside(scoped, named));
    let durations = durations.ok_or(Fault::unproved("its trace lacks the time of a dispatch"))?;
    Ok(Some(crate::trace::total(&durations) as f64).filter(|&time| time > 0.0))
}

impl Timings {
    /// Both sides have one sample for each round.
    pub fn of(target: &[Sample], baseline: &[Sample]) -> Result<Self, Fault> {
        let regions = |side: &[Sample]| side.iter().map(|sample| sample.region).collect();
        let region = Series { kernel: None, target: regions(target), baseline: regions(baseline) };
        let mut timings = Self { series: vec![region], unpaired: Vec::new() };
        let names = target.iter().chain(baseline).flat_map(|sample| sample.kernels.keys());
        for name in names.collect::<indexmap::IndexSet<_>>() {
            let times = |side: &[Sample]| {
                side.iter().filter_map(|sample| sample.kernels.get(name).copied()).collect()
            };
            let series = Series {
                kernel: Some(name.clone()),
                target: times(target),
                baseline: times(baseline),
            };
            match [series.target.len(), series.baseline.len()] {
                [0, _] | [_, 0] => timings.unpaired.push(name.clone()),
                rounds if rounds == [target.len(); 2] => timings.series.push(series),
                _ => {
                    return Err(Fault::unproved(format!(
                        "kernel.{name} ran in only some rounds, so it cannot be timed; make the workload repeat itself"
                    )));
                }
            }
        }
        Ok(timings)
    }

    pub fn decide(&self, limit: f64) -> Decision {
        self.series.iter().map(|series| series.decide(limit)).max().unwrap_or(Decision::TooNoisy)
    }
}

impl Series {
    pub fn name(&self) -> String {
        self.kernel.as_ref().map_or("the region".into(), |name| format!("kernel.{name}"))
    }

    pub fn decide(&self, limit: f64) -> Decision {
        statistics::decide(&self.target, &self.baseline, limit)
    }

    pub fn estimate(&self, limit: f64) -> Option<Estimate> {
        Estimate::of(&self.target, &self.baseline, limit)
    }

    /// The target's median, then the baseline's.
    pub fn medians(&self) -> [f64; 2] {
        [&self.target, &self.baseline].map(|times| statistics::median(times))
    }

    /// The ratio with its interval, and the smallest slowdown that would have been caught.
    pub fn describe(&self, limit: f64) -> String {
        let Some(estimate @ Estimate { ratio, lower, upper, .. }) = self.estimate(limit) else {
            return format!("{}: too few rounds", self.name());
        };
        let [own, other] = self.medians().map(text::nanoseconds);
        let caught = match estimate.smallest_caught() {
            Some(slowdown) => format!(
                "the smallest slowdown that this run could have caught is {:.1}%",
                slowdown * 100.0
            ),
            None => "this run could have caught no slowdown".into(),
        };
        format!(
            "{}: ratio {ratio:.3} (interval {lower:.3} to {upper:.3}), {own} against {other}, in {} rounds; {caught}",
            self.name(),
            self.target.len()
        )
    }
}
