//! Finds what is red at the end of a [`History`], and since which run. The text and the page both
//! start with this.
//!
//! Only a pass ends a check's red streak. A run that left the check out says nothing about it.

use indexmap::IndexMap;
use serde::Serialize;

use super::{History, PastJob};
use crate::id::JobId;
use crate::outcome::Status;
use crate::text;

/// The checks of one job that have been red since one run.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RedNow {
    /// Their job.
    pub job: JobId,
    /// Their names.
    checks: Vec<String>,
    /// The folder of the run since which they have been red.
    since: String,
    /// When that run started.
    started: String,
    /// Whether that run is the latest, and the job had run before it.
    is_new: bool,
    /// Whether they were skipped when the job last ran.
    is_skipped: bool,
    #[serde(skip)]
    pub place: usize,
}

struct Streak {
    /// The place of its first run.
    since: usize,
    /// No later run should have had the check, and lacked it.
    is_current: bool,
    is_skipped: bool,
}

impl History {
    /// The latest failures come first.
    pub(super) fn find_red_now(&self) -> Vec<RedNow> {
        let mut all = Vec::new();
        for (id, runs) in self.by_job() {
            let (Some(&(first, _)), Some(&(last, _))) = (runs.first(), runs.last()) else {
                continue;
            };
            // A check on a run as a whole exists only while it is red.
            let mut later = self.runs[last + 1..].iter();
            if later.any(|run| id.is_whole_run() || run.has_every_job()) {
                continue;
            }
            let mut by_start: IndexMap<(usize, bool), Vec<String>> = IndexMap::new();
            for (name, streak) in self.streaks(&runs).into_iter().filter(|(_, it)| it.is_current) {
                by_start.entry((streak.since, streak.is_skipped)).or_default().push(name.clone());
            }
            all.extend(by_start.into_iter().map(|((place, is_skipped), checks)| RedNow {
                is_skipped,
                job: id.clone(),
                checks,
                since: self.runs[place].folder.clone(),
                started: self.runs[place].started.clone(),
                is_new: place > first && place + 1 == self.runs.len(),
                place,
            }));
        }
        all.sort_by_key(|red| std::cmp::Reverse(red.place));
        all
    }

    fn streaks<'a>(&self, runs: &[(usize, &'a PastJob)]) -> IndexMap<&'a String, Streak> {
        let mut streaks: IndexMap<&String, Streak> = IndexMap::new();
        let mut previous = 0;
        for &(place, job) in runs {
            if job.id.is_whole_run() && place != previous + 1 {
                streaks.clear();
            }
            previous = place;
            if !job.is_narrowed {
                streaks.values_mut().for_each(|streak| streak.is_current = false);
            }
            streaks.retain(|name, _| {
                let has_passed =
                    matches!(job.checks.get(*name), Some(Status::Pass | Status::Xfail));
                !(has_passed && job.tells_of(name))
            });
            for (name, streak) in &mut streaks {
                if job.checks.get(*name) == Some(&Status::Skip) {
                    *streak = Streak { since: streak.since, is_current: true, is_skipped: true };
                }
            }
            for name in job.red_checks() {
                let since = streaks.get(name).map_or(place, |streak| streak.since);
                streaks.insert(name, Streak { since, is_current: true, is_skipped: false });
            }
        }
        streaks
    }
}

impl RedNow {
    /// Such as `newly failing in t/g: exit`.
    pub fn what(&self) -> String {
        // A test with 300 parameters must not crowd out the others.
        let mut by_function: IndexMap<&str, Vec<&String>> = IndexMap::new();
        for name in &self.checks {
            by_function.entry(name.split('[').next().unwrap_or(name)).or_default().push(name);
        }
        let names = text::list(by_function.iter().map(|(function, cases)| match cases[..] {
            [only] => only.clone(),
            _ => format!("{function} ({} cases)", cases.len()),
        }));
        let state = if self.is_new { "newly failing" } else { "failing" };
        let remark = if self.is_skipped { " (now skipped)" } else { "" };
        text::line(&format!("{state} in {}: {names}{remark}", self.job))
    }

    pub fn since(&self) -> String {
        let limit = if self.place == 0 { ", or before" } else { "" };
        text::line(&format!("{}, of {}{limit}", self.since, self.started))
    }
}
