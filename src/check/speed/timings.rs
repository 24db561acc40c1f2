//! The GPU times of all rounds, arranged as one series for the region and one for each named
//! kernel. `samples` reads them, and `statistics` decides each series.

use indexmap::IndexMap;

use super::statistics::{self, Decision, Estimate};
use crate::outcome::Fault;
use crate::text;

/// The time inside the region: in all, and for each named kernel that ran there.
#[derive(Clone)]
pub struct Sample {
    pub(super) region: f64,
    pub(super) kernels: IndexMap<String, f64>,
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
