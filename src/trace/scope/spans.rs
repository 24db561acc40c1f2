//! Tells `place` whether some range covers a span of time. Ranges may nest and overlap.

use std::cell::Cell;

use crate::trace::model::Range;

/// How far the ranges that begin at or before `start` extend.
#[derive(Clone, Copy)]
struct Reach {
    start: u64,
    /// The latest end, and the thread whose range has it.
    end: u64,
    thread: u32,
    /// The latest end among the other threads.
    others_end: u64,
}

/// One [`Reach`] for each range, sorted by start, so that one binary search answers any query.
#[derive(Default)]
pub struct Spans {
    reaches: Vec<Reach>,
    /// Where the last search ended, which is where the next one usually does.
    hint: Cell<usize>,
}

impl Spans {
    /// Ranges must come in order of their start.
    pub fn push(&mut self, &Range { start, end, thread, .. }: &Range) {
        let new = Reach { start, end, thread, others_end: 0 };
        let old = self.reaches.last().copied().unwrap_or(new);
        let latest = if end > old.end { new } else { old };
        let mut others_end = old.others_end;
        if thread != old.thread {
            // Of two threads, the one that ends sooner is among the others.
            others_end = others_end.max(end.min(old.end));
        }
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

    pub fn count(&self) -> usize {
        self.reaches.len()
    }

    pub fn any_begun_by(&self, time: u64) -> bool {
        self.at(time).is_some()
    }

    /// Whether a single range holds all of `start..=end`.
    pub fn cover(&self, start: u64, end: u64) -> bool {
        self.at(start).is_some_and(|reach| end <= reach.end)
    }

    /// The same, for the ranges of every thread but one.
    pub fn cover_without(&self, thread: u32, start: u64, end: u64) -> bool {
        self.at(start).is_some_and(|reach| {
            let latest_end = if reach.thread == thread { reach.others_end } else { reach.end };
            end <= latest_end
        })
    }
}
