//! Places each dispatch inside or outside a region, by the best evidence there is for it.

use std::cell::Cell;
use std::collections::BTreeSet;

use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::model::{Dispatch, Range, Trace};
use crate::text;

/// Whose launches count as inside a range.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Threads {
    /// Any thread of the range's process.
    #[default]
    #[serde(alias = "any")]
    #[value(alias = "any")]
    All,
    /// Only the thread that opened the range.
    Own,
}

/// The roctx ranges to scope by: those whose whole message is a text, or matches a pattern.
#[derive(Clone, Debug)]
pub struct Region {
    name: String,
    pattern: Option<Regex>,
    threads: Threads,
}

impl Region {
    /// The ranges with exactly this message.
    pub fn named(message: &str) -> Self {
        Self { name: message.to_owned(), pattern: None, threads: Threads::All }
    }

    /// The ranges whose whole message matches; the error says what is wrong with `pattern`.
    pub fn matching(pattern: &str) -> Result<Self, String> {
        // Alone first, since `a)|(b` would be valid once wrapped.
        let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?s:{pattern})\z")));
        Ok(Self {
            pattern: Some(whole.map_err(|error| error.to_string())?),
            ..Self::named(pattern)
        })
    }

    /// The same region, counting the launches of these threads.
    pub fn threads(self, threads: Threads) -> Self {
        Self { threads, ..self }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    fn names(&self, range: &Range) -> bool {
        range.messages().any(|message| match &self.pattern {
            Some(pattern) => pattern.is_match(message),
            None => message == self.name,
        })
    }

    pub(crate) fn holds(&self, range: &Range) -> bool {
        !range.is_mark() && self.names(range)
    }
}

/// How dispatches were placed, from the strongest method to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// No region was asked for.
    Whole,
    NotFound,
    NoDispatch,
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
    pub warnings: Vec<String>,
}

/// What the ranges that begin by `start` reach.
#[derive(Clone, Copy)]
struct Reach {
    start: u64,
    /// The latest end, and the thread whose range has it.
    end: u64,
    thread: u32,
    /// The latest end among the other threads.
    others_end: u64,
}

/// Ranges sorted by start, so that one search answers.
#[derive(Default)]
struct Spans {
    reaches: Vec<Reach>,
    /// Where the last search ended, which is where the next one usually does.
    hint: Cell<usize>,
}

impl Spans {
    /// Ranges must come in order of their start.
    fn push(&mut self, &Range { start, end, thread, .. }: &Range) {
        let new = Reach { start, end, thread, others_end: 0 };
        let old = self.reaches.last().copied().unwrap_or(new);
        let (latest, rest) = if end > old.end { (new, old) } else { (old, new) };
        let others_end = old.others_end.max(if thread == old.thread { 0 } else { rest.end });
        self.reaches.push(Reach { start, others_end, ..latest });
    }

    fn at(&self, time: u64) -> Option<&Reach> {
        let begun = |reach: &Reach| reach.start <= time;
        let (before, after) = self.reaches.split_at(self.hint.get());
        if !before.last().is_none_or(begun) || after.first().is_some_and(begun) {
            self.hint.set(self.reaches.partition_point(begun));
        }
        self.reaches[..self.hint.get()].last()
    }

    /// Whether a single range holds all of `start..=end`.
    fn cover(&self, start: u64, end: u64) -> bool {
        self.at(start).is_some_and(|reach| end <= reach.end)
    }

    /// The same, for the ranges of every thread but one.
    fn cover_without(&self, thread: u32, start: u64, end: u64) -> bool {
        self.at(start).is_some_and(|reach| {
            end <= if reach.thread == thread { reach.others_end } else { reach.end }
        })
    }
}

struct Index<'a> {
    trace: &'a Trace,
    threads: Threads,
    by_process: FxHashMap<u32, Spans>,
    by_thread: FxHashMap<(u32, u32), Spans>,
    by_correlation: FxHashMap<(u32, u64), &'a Range>,
    correlating: FxHashSet<u32>,
}

struct Placement {
    inside: bool,
    /// Inside a range that another thread opened.
    foreign: bool,
    /// `None` where no method could have placed it inside.
    method: Option<Attribution>,
}

const ROUNDED: &str = "the region cannot be scoped, as the timestamps that it needs are missing or \
    have lost their precision (as in 8.1097E+14); use the files that rocprofv3 wrote";

impl<'a> Index<'a> {
    fn new(trace: &'a Trace, ranges: &[&Range], threads: Threads) -> Self {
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
        [0, range.thread].contains(&dispatch.thread).then_some(range)
    }

    fn place(&self, dispatch: &Dispatch) -> Result<Placement, &'static str> {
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
        // With a HIP trace a dispatch carries its call's id, so a lost call proves nothing.
        let process = self.trace.process(dispatch.process);
        let correlates = process.ranges_correlate || self.correlating.contains(&dispatch.process);
        let by_marker = open.is_some() || (correlates && !process.has_hip_trace);
        let alone = self.threads == Threads::Own
            || own.is_some_and(|own| own.reaches.len() == all.reaches.len());
        if by_marker && alone {
            return Ok(outside(Some(Attribution::Marker)));
        }
        if dispatch.start == 0 {
            return Err(ROUNDED);
        }
        let (start, end) = (dispatch.start.min(dispatch.end), dispatch.start.max(dispatch.end));
        if all.at(end).is_none() {
            return Ok(outside(None));
        }
        if !by_marker || own.is_none() {
            return Ok(within(start, end, Attribution::Time));
        }
        // Its id has already shown that no range of its own thread was open.
        Ok(match all.cover_without(thread, start, end) {
            true => Placement { inside: true, foreign: true, method: Some(Attribution::Time) },
            false => outside(Some(Attribution::Marker)),
        })
    }

    /// The method that a process's evidence allows, for a result that needed none.
    fn method_of(&self, range: &Range) -> Attribution {
        match self.trace.process(range.process) {
            process if process.has_hip_trace => Attribution::Launch,
            process if process.ranges_correlate => Attribution::Marker,
            _ => Attribution::Time,
        }
    }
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
                warnings,
            });
        };
        let mut ranges: Vec<_> = trace.ranges.iter().filter(|range| asked.holds(range)).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        if ranges.iter().any(|range| range.start == 0) {
            return Err(ROUNDED.into());
        }
        let index = Index::new(&trace, &ranges, asked.threads);
        let (mut attribution, mut foreign) = (None, 0);
        for (dispatch, inside) in trace.dispatches.iter().zip(&mut inside) {
            let placement = index.place(dispatch)?;
            *inside = placement.inside;
            foreign += usize::from(placement.foreign);
            attribution = attribution.max(placement.method);
        }
        let attribution =
            attribution.or_else(|| ranges.first().map(|range| index.method_of(range)));
        if attribution == Some(Attribution::Time) {
            warnings.push(
                "attribution by time: some dispatches have no launch on record, and work queued \
                 across a range's edge is misplaced; profile with --hip-runtime-trace"
                    .into(),
            );
        }
        if foreign > 0 {
            warnings.push(format!(
                "{foreign} dispatch(es) inside were launched from other threads than the range's; \
                 --threads own leaves them out"
            ));
        }
        let state = match (ranges.is_empty(), inside.contains(&true)) {
            (true, _) => State::NotFound,
            (false, false) => State::NoDispatch,
            (false, true) => State::Scoped,
        };
        if state == State::NotFound {
            warnings.push(not_found(&trace, asked));
        }
        let ranges = ranges.iter().filter(|range| !range.repeat).count();
        Ok(Self { trace, region, state, inside, ranges, attribution, warnings })
    }

    /// The same trace, changed by `spoil` and scoped afresh.
    pub fn spoiled(&self, spoil: impl FnOnce(&mut Trace)) -> Result<Self, String> {
        let mut trace = self.trace.clone();
        spoil(&mut trace);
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
        self.trace
            .ranges
            .iter()
            .filter(|range| self.region.as_ref().is_some_and(|r| r.holds(range)))
    }
}

fn not_found(trace: &Trace, region: &Region) -> String {
    let name = text::clip(region.name(), 120);
    if trace.ranges.iter().any(|range| region.names(range)) {
        return format!("'{name}' is a mark, not a range; open it with roctxRangePush");
    }
    let ranges = trace.ranges.iter().filter(|range| !range.is_mark());
    let messages: BTreeSet<_> = ranges.flat_map(Range::messages).collect();
    let nearest = text::nearest(region.name(), messages, 5);
    if nearest.is_empty() {
        return "the trace holds no ranges: profile with --marker-trace, and close each range"
            .into();
    }
    let nearest =
        text::list(nearest.iter().map(|message| format!("'{}'", text::clip(message, 120))));
    format!("no range is '{name}'; the nearest are {nearest}")
}
