//! Finds how each probe's GPU time and each job's other measurements differ between the two sides
//! of `compare`, and applies `--max-slowdown`.

use indexmap::IndexMap;
use serde::Serialize;

use crate::check::REGION_TIME;
use crate::store::Measurements;
use crate::suite::Slowdown;

/// By job.
pub type Measured = IndexMap<String, Measurements>;

/// The GPU time inside one probe's region. A side that has none is `None`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RegionTime {
    /// The probe.
    pub job: String,
    /// The earlier time.
    pub before_ns: Option<u64>,
    /// The later time.
    pub after_ns: Option<u64>,
    /// The later over the earlier.
    pub ratio: Option<f64>,
    /// Whether it passed the limit.
    pub too_slow: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct MeasurementChange {
    /// The job.
    pub job: String,
    /// The measurement.
    pub name: String,
    /// Its earlier value.
    pub before: f64,
    /// Its later value.
    pub after: f64,
}

pub fn regions(before: &Measured, after: &Measured, limit: Option<Slowdown>) -> Vec<RegionTime> {
    let jobs = before.keys().chain(after.keys().filter(|job| !before.contains_key(*job)));
    let mut regions = Vec::new();
    for job in jobs {
        let [then, now] = [before, after].map(|side| side.get(job)?.get(REGION_TIME).copied());
        if then.is_none() && now.is_none() {
            continue;
        }
        let mut region = RegionTime {
            job: job.clone(),
            before_ns: then.map(|time| time as u64),
            after_ns: now.map(|time| time as u64),
            ratio: None,
            too_slow: false,
        };
        if let Some(then) = then
            && let Some(now) = now
        {
            region.ratio = Some(now / then).filter(|ratio| ratio.is_finite());
            region.too_slow = limit.is_some_and(|limit| now - then > (then * limit.0).round());
        }
        regions.push(region);
    }
    regions
}

/// Why these times cannot show that nothing slowed down, if they cannot.
pub fn why_untimed(regions: &[RegionTime]) -> Option<String> {
    let lost =
        regions.iter().filter(|region| region.before_ns.is_some() && region.after_ns.is_none());
    let lost = crate::text::list(lost.map(|region| &region.job));
    if !lost.is_empty() {
        Some(format!("the second side has no time for {lost}"))
    } else if regions.iter().all(|region| region.before_ns.is_none()) {
        Some("no probe has a time on both sides".into())
    } else {
        None
    }
}

/// The measurements that both sides have and that differ, but for the region's time.
pub fn changes(before: &Measured, after: &Measured) -> Vec<MeasurementChange> {
    let mut changes = Vec::new();
    for (job, measurements) in before {
        let Some(later) = after.get(job) else { continue };
        for (name, &then) in measurements {
            if let Some(&now) = later.get(name)
                && now != then
                && name != REGION_TIME
            {
                changes.push(MeasurementChange {
                    job: job.clone(),
                    name: name.clone(),
                    before: then,
                    after: now,
                })
            }
        }
    }
    changes
}
