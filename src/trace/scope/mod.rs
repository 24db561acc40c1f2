//! Places each dispatch of a trace inside or outside a region. The result, [`Scoped`], is what the
//! checks and the kernel report read. `region` picks the ranges, and `place` decides each dispatch.

mod place;
mod region;
mod spans;

pub use place::Attribution;
use place::{Index, ROUNDED};
use region::not_found;
pub use region::{PatternError, PatternErrorKind, Region, Threads};

use super::model::{Dispatch, Range, Trace};
use crate::warning::Warning;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// No region was asked for.
    Whole,
    /// No range matches the region.
    NotFound,
    /// The region was found, and no dispatch is inside it.
    NoDispatch,
    /// The region was found, and has a dispatch inside it.
    Scoped,
}

/// A trace, and where each of its dispatches lies.
#[derive(Clone, Debug)]
pub struct Scoped {
    pub trace: Trace,
    pub region: Option<Region>,
    pub state: State,
    /// One for each dispatch; all true if there is no region.
    pub inside: Vec<bool>,
    /// How many ranges make up the region.
    pub ranges: usize,
    pub attribution: Option<Attribution>,
    /// The dispatches that were placed by when they ran, and so may be on the wrong side.
    pub placed_by_time: Vec<usize>,
    pub warnings: Vec<Warning>,
}

impl Scoped {
    pub fn new(trace: Trace, region: Option<Region>) -> Result<Self, String> {
        let mut warnings = trace.warnings.clone();
        let mut inside = vec![region.is_none(); trace.dispatches.len()];
        let Some(asked) = &region else {
            let state = State::Whole;
            return Ok(Self {
                trace,
                region,
                state,
                inside,
                ranges: 0,
                attribution: None,
                placed_by_time: Vec::new(),
                warnings,
            });
        };
        let mut ranges: Vec<_> = trace.ranges.iter().filter(|range| asked.holds(range)).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        if ranges.iter().any(|range| range.start == 0) {
            return Err(ROUNDED.into());
        }
        let index = Index::new(&trace, &ranges, asked.threads);
        let mut attribution = None;
        let mut foreign = 0;
        let mut placed_by_time = Vec::new();
        for (at, (dispatch, inside)) in trace.dispatches.iter().zip(&mut inside).enumerate() {
            let placement = index.place(dispatch)?;
            if placement.method == Some(Attribution::Time) {
                placed_by_time.push(at);
            }
            *inside = placement.inside;
            foreign += usize::from(placement.foreign);
            attribution = attribution.max(placement.method);
        }
        let attribution =
            attribution.or_else(|| ranges.first().map(|range| index.method_of(range)));
        if attribution == Some(Attribution::Time) {
            warnings.push(Warning::PlacedByTime);
        }
        if foreign > 0 {
            warnings.push(Warning::OtherThreads { dispatches: foreign });
        }
        let state = if ranges.is_empty() {
            State::NotFound
        } else if inside.contains(&true) {
            State::Scoped
        } else {
            State::NoDispatch
        };
        if state == State::NotFound {
            warnings.push(Warning::RegionNotFound(not_found(&trace, asked)));
        }
        let ranges = ranges.iter().filter(|range| !range.repeat).count();
        Ok(Self { trace, region, state, inside, ranges, attribution, placed_by_time, warnings })
    }

    /// A copy in which every dispatch that was placed by time is on one side.
    pub fn with_doubts_settled(&self, inside: bool) -> Self {
        let mut settled = self.clone();
        for at in std::mem::take(&mut settled.placed_by_time) {
            settled.inside[at] = inside;
        }
        settled
    }

    /// A copy of the trace that is changed and then scoped again. Controls break a trace with this.
    pub fn altered(&self, change: impl FnOnce(&mut Trace)) -> Result<Self, String> {
        let mut trace = self.trace.clone();
        change(&mut trace);
        Self::new(trace, self.region.clone())
    }

    pub fn total(&self) -> usize {
        self.trace.dispatches.len()
    }

    pub fn count_inside(&self) -> usize {
        self.inside.iter().filter(|&&inside| inside).count()
    }

    /// Each dispatch, and whether it is inside.
    pub fn placed(&self) -> impl Iterator<Item = (&Dispatch, bool)> {
        self.trace.dispatches.iter().zip(self.inside.iter().copied())
    }

    /// The ranges that make up the region, copies included.
    pub fn region_ranges(&self) -> impl Iterator<Item = &Range> {
        let is_in_region =
            |range: &&Range| self.region.as_ref().is_some_and(|region| region.holds(range));
        self.trace.ranges.iter().filter(is_in_region)
    }
}
