//! Finds what is new in the latest run of a [`History`]: measurements that moved, and checks that
//! flip between runs. The text and the page show these after what is red.

use indexmap::IndexMap;

use super::{History, MAX_LINES, PastJob};
use crate::check::speed::median;
use crate::id::JobId;
use crate::outcome::Status;
use crate::text;

/// A measurement has moved if it is this far from the median of the earlier runs, as a fraction.
const NOTABLE: f64 = 0.05;
/// One failure and its fix are two changes, and are no sign of flakiness.
const MIN_FLIPS: usize = 3;

/// One job's runs, the earliest first, each with its place among all the runs.
type Runs<'a> = [(usize, &'a PastJob)];

impl History {
    /// A line for each change.
    pub(super) fn changes(&self) -> Vec<String> {
        let jobs = self.by_job();
        let current = jobs.iter().filter(|(_, runs)| self.is_in_latest_run(runs));
        let mut lines: Vec<_> =
            jobs.iter().filter_map(|(id, runs)| self.vanished(id, runs)).collect();
        lines.extend(current.flat_map(|(id, runs)| moved(id, runs)));
        lines.extend(jobs.iter().flat_map(|(id, runs)| flipping(id, runs)));
        if lines.len() > MAX_LINES {
            let more = lines.split_off(MAX_LINES).len();
            lines.push(format!("and {more} more"));
        }
        lines.iter().map(|line| text::line(line)).collect()
    }

    /// Whether anything about this job is among the changes.
    pub(super) fn has_changed(&self, id: &JobId, runs: &Runs) -> bool {
        let has_moved = !moved(id, runs).is_empty() && self.is_in_latest_run(runs);
        has_moved || !flipping(id, runs).is_empty()
    }

    /// The checks that were red when the job ran before, and that the latest run should have had.
    fn vanished(&self, id: &JobId, runs: &Runs) -> Option<String> {
        let (earlier, now) = match runs {
            _ if id.is_whole_run() => return None,
            [.., (_, earlier), (_, now)] if self.is_in_latest_run(runs) && !now.is_narrowed => {
                (earlier, Some(now))
            }
            [.., (place, earlier)]
                if place + 2 == self.runs.len() && self.runs.last()?.has_every_job() =>
            {
                (earlier, None)
            }
            _ => return None,
        };
        let is_gone = |name: &&String| now.is_none_or(|now| !now.checks.contains_key(*name));
        let names = text::list(earlier.red_checks().filter(is_gone));
        (!names.is_empty()).then(|| format!("vanished while red in {id}: {names}"))
    }

    fn is_in_latest_run(&self, runs: &Runs) -> bool {
        runs.last().is_some_and(|(place, _)| place + 1 == self.runs.len())
    }
}

fn moved(id: &JobId, runs: &Runs) -> Vec<String> {
    let Some(((_, latest), earlier)) = runs.split_last() else { return Vec::new() };
    let mut lines = Vec::new();
    // A job with other arguments did other work.
    let earlier = earlier.iter().filter(|(_, job)| !job.is_narrowed && !latest.is_narrowed);
    for (name, &now) in &latest.measurements {
        let values = earlier.clone().filter_map(|(_, job)| job.measurements.get(name).copied());
        let values: Vec<_> = values.collect();
        // The other figures of `speed` describe its noise.
        if values.is_empty() || (name.starts_with("speed.") && !name.ends_with("ratio")) {
            continue;
        }
        let usual = median(&values);
        if (now - usual).abs() > NOTABLE * usual.abs() {
            let mut line = format!(
                "moved in {id}: {name} is {}, from a median of {}",
                text::measured(name, now),
                text::measured(name, usual)
            );
            if usual != 0.0 {
                line += &format!(" ({:+.1}%)", 100.0 * (now - usual) / usual.abs());
            }
            lines.push(line);
        }
    }
    lines
}

fn flipping(id: &JobId, runs: &Runs) -> Vec<String> {
    let mut failures: IndexMap<&String, Vec<bool>> = IndexMap::new();
    for (_, job) in runs {
        for (name, &status) in job.checks.iter().filter(|(name, _)| job.tells_of(name)) {
            // An error or a skip says nothing of whether the check passes.
            if matches!(status, Status::Pass | Status::Fail | Status::Xfail) {
                failures.entry(name).or_default().push(status != Status::Pass);
            }
        }
    }
    let mut lines = Vec::new();
    for (name, failed) in failures {
        let flips = failed.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let count = failed.iter().filter(|&&failed| failed).count();
        if flips >= MIN_FLIPS {
            lines.push(format!("flips in {id}: {name} failed in {count} of {} runs", failed.len()));
        }
    }
    lines
}
