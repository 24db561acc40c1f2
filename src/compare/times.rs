//! How each probe's GPU time, and each job's other measurements, differ between two sides.

use indexmap::IndexMap;
use serde::Serialize;

use crate::check::REGION_TIME;
use crate::store::Measurements;
use crate::suite::Slowdown;

/// By job.
pub type Measured = IndexMap<String, Measurements>;

/// The GPU time inside one probe's region. A side that has none is `None`.
#[derive(Serialize)]
pub struct RegionTime {
    pub job: String,
    pub before_ns: Option<u64>,
    pub after_ns: Option<u64>,
    pub ratio: Option<f64>,
    /// It grew by more than `--max-slowdown`.
    pub too_slow: bool,
}

#[derive(Serialize)]
pub struct MeasurementChange {
    pub job: String,
    pub name: String,
    pub before: f64,
    pub after: f64,
}

pub fn regions(before: &Measured, after: &Measured, limit: Option<Slowdown>) -> Vec<RegionTime> {
    let jobs = before.keys().chain(after.keys().filter(|job| !before.contains_key(*job)));
    let times = jobs.filter_map(|job| {
        let [then, now] = [before, after].map(|side| side.get(job)?.get(REGION_TIME).copied());
        let both = then.zip(now);
        then.or(now).map(|_| RegionTime {
            job: job.clone(),
            before_ns: then.map(|time| time as u64),
            after_ns: now.map(|time| time as u64),
            ratio: both.map(|(then, now)| now / then).filter(|ratio| ratio.is_finite()),
            too_slow: both
                .zip(limit)
                .is_some_and(|((then, now), limit)| now - then > (then * limit.0).round()),
        })
    });
    times.collect()
}

/// Why these times cannot show that nothing slowed down, if they cannot.
pub fn why_untimed(regions: &[RegionTime]) -> Option<String> {
    let lost =
        regions.iter().filter(|region| region.before_ns.is_some() && region.after_ns.is_none());
    match crate::text::list(lost.map(|region| &region.job)) {
        lost if !lost.is_empty() => Some(format!("the second side has no time for {lost}")),
        _ => regions
            .iter()
            .all(|region| region.before_ns.is_none())
            .then(|| "no probe has a time on both sides".into()),
    }
}

/// The measurements that both sides have and that differ, but for the region's time.
pub fn changes(before: &Measured, after: &Measured) -> Vec<MeasurementChange> {
    let all = before
        .iter()
        .flat_map(|(job, own)| own.iter().map(move |(name, &value)| (job, name, value)));
    let changed = all.filter_map(|(job, name, then)| {
        let now = *after.get(job)?.get(name)?;
        (now != then && name != REGION_TIME).then(|| MeasurementChange {
            job: job.clone(),
            name: name.clone(),
            before: then,
            after: now,
        })
    });
    changed.collect()
}
