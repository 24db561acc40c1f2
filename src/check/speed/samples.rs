//! Reads the GPU time of one round from its trace. `baseline` first makes sure that the round can
//! be trusted, and `timings` collects the results.

use indexmap::IndexMap;

use super::timings::Sample;
use crate::check::{Evidence, baseline, resources};
use crate::outcome::Fault;
use crate::trace::Scoped;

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
        evidence.require_sound_times(scoped.count_inside())?;
        let mut kernels = IndexMap::new();
        for (name, kernel) in &probe.expect.kernels {
            if let Some(time) = time_inside(scoped, |name| kernel.pattern.0.is_match(name))? {
                kernels.insert(name.clone(), time);
            }
        }
        Ok(Self { region, kernels })
    }
}

fn time_inside(scoped: &Scoped, named: impl Fn(&str) -> bool) -> Result<Option<f64>, Fault> {
    let durations = resources::durations(&resources::inside(scoped, named));
    let durations = durations.ok_or(Fault::unproved("its trace lacks the time of a dispatch"))?;
    Ok(Some(crate::trace::total(&durations) as f64).filter(|&time| time > 0.0))
}
