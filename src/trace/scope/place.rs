//! Decides whether one dispatch is inside a region, by the best evidence that the trace has for it.
//! `Scoped::new` calls it for every dispatch.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::region::Threads;
use super::spans::Spans;
use crate::trace::model::{Dispatch, Range, Trace};

/// How dispatches were placed, from the strongest method to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Attribution {
    /// By when the launching HIP call began.
    Launch,
    /// By the correlation id that ROCm 7 hands down from the open range.
    Marker,
    /// By when the kernel ran, which misplaces work that was queued across a range's edge.
    Time,
}

impl Attribution {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Launch => "launch",
            Self::Marker => "marker",
            Self::Time => "time",
        }
    }
}

pub struct Index<'a> {
    trace: &'a Trace,
    threads: Threads,
    by_process: FxHashMap<u32, Spans>,
    by_thread: FxHashMap<(u32, u32), Spans>,
    by_correlation: FxHashMap<(u32, u64), &'a Range>,
    correlating: FxHashSet<u32>,
}

pub struct Placement {
    pub inside: bool,
    /// Inside a range that another thread opened.
    pub foreign: bool,
    /// `None` where no method could have placed it inside.
    pub method: Option<Attribution>,
}

pub const ROUNDED: &str = "the region cannot be scoped, as the timestamps that it needs are missing or \
    have lost their precision (as in 8.1097E+14); use the files that rocprofv3 wrote";

impl<'a> Index<'a> {
    pub fn new(trace: &'a Trace, ranges: &[&Range], threads: Threads) -> Self {
        let mut by_process: FxHashMap<_, Spans> = FxHashMap::default();
        let mut by_thread: FxHashMap<_, Spans> = FxHashMap::default();
        for range in ranges {
            by_process.entry(range.process).or_default().push(range);
            by_thread.entry((range.process, range.thread)).or_default().push(range);
        }
        let mut index = Self {
            trace,
            threads,
            by_process,
            by_thread,
            by_correlation: FxHashMap::default(),
            correlating: FxHashSet::default(),
        };
        let unlaunched = || trace.dispatches.iter().filter(|dispatch| dispatch.launch == 0);
        if unlaunched().next().is_some() {
            let all =
                trace.ranges.iter().filter(|range| !range.is_mark() && range.correlation != 0);
            index.by_correlation = all.map(|r| ((r.process, r.correlation), r)).collect();
            let inherited = unlaunched().filter(|dispatch| index.open_range(dispatch).is_some());
            index.correlating = inherited.map(|dispatch| dispatch.process).collect();
        }
        index
    }

    /// The range whose correlation id the dispatch inherited.
    fn open_range(&self, dispatch: &Dispatch) -> Option<&'a Range> {
        let range = self.by_correlation.get(&(dispatch.process, dispatch.correlation))?;
        let is_same_thread = dispatch.thread == 0 || dispatch.thread == range.thread;
        is_same_thread.then_some(range)
    }

    /// Tries the launch's time, then the inherited correlation id, then the kernel's own times.
    pub fn place(&self, dispatch: &Dispatch) -> Result<Placement, &'static str> {
        let outside = |method| Placement { inside: false, foreign: false, method };
        let Some(all) = self.by_process.get(&dispatch.process) else { return Ok(outside(None)) };
        let open = if dispatch.launch == 0 { self.open_range(dispatch) } else { None };
        let thread = open.map_or(dispatch.thread, |range| range.thread);
        let own =
            if thread == 0 { Some(all) } else { self.by_thread.get(&(dispatch.process, thread)) };
        let within = |start, end, method| {
            let is_own = own.is_some_and(|own| own.cover(start, end));
            let foreign = !is_own && self.threads == Threads::All && all.cover(start, end);
            Placement { inside: is_own || foreign, foreign, method: Some(method) }
        };
        if dispatch.launch != 0 {
            return Ok(within(dispatch.launch, dispatch.launch, Attribution::Launch));
        }
        if let Some(range) = open {
            if range.start == 0 {
                return Err(ROUNDED);
            }
            let placement = within(range.start, range.end, Attribution::Marker);
            if placement.inside {
                return Ok(placement);
            }
        }
        if own.is_none() && self.threads == Threads::Own {
            return Ok(outside(None));
        }
        // With a HIP trace, a dispatch has its call's id and not its range's. So if that call is
        // lost, the id does not show that the dispatch was outside.
        let process = self.trace.process(dispatch.process);
        let correlates = process.ranges_correlate || self.correlating.contains(&dispatch.process);
        let by_marker = open.is_some() || (correlates && !process.has_hip_trace);
        let only_own_ranges_count =
            self.threads == Threads::Own || own.is_some_and(|own| own.count() == all.count());
        if by_marker && only_own_ranges_count {
            return Ok(outside(Some(Attribution::Marker)));
        }
        if dispatch.start == 0 {
            return Err(ROUNDED);
        }
        let start = dispatch.start.min(dispatch.end);
        let end = dispatch.start.max(dispatch.end);
        if !all.any_begun_by(end) {
            return Ok(outside(None));
        }
        if !by_marker || own.is_none() {
            return Ok(within(start, end, Attribution::Time));
        }
        // Its id has already shown that no range of its own thread was open.
        if all.cover_without(thread, start, end) {
            return Ok(Placement { inside: true, foreign: true, method: Some(Attribution::Time) });
        }
        Ok(outside(Some(Attribution::Marker)))
    }

    /// The best method that the range's process allows. It is reported when no dispatch needed one.
    pub fn method_of(&self, range: &Range) -> Attribution {
        match self.trace.process(range.process) {
            process if process.has_hip_trace => Attribution::Launch,
            process if process.ranges_correlate => Attribution::Marker,
            _ => Attribution::Time,
        }
    }
}
