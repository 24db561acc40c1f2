//! The `dispatches`, `ranges` and `processes` checks. It also has the test and the controls for any
//! bound on a count, which `kernel` and `gpus` use through [`Counted`].

use super::Check;
use super::control::{Control, Finding, prove};
use crate::id::CheckKind;
use crate::suite::{Count, Job};
use crate::text;
use crate::trace::{Dispatch, Scoped, Trace};

/// A control adds at most this many copies. A maximum that is further off is too loose to test.
const MAX_COPIES: u64 = 2_000_000;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(expect) = job.probe().map(|probe| &probe.expect) else { return Vec::new() };
    let mut checks = Vec::new();
    if let Some(bounds) = expect.dispatches {
        let all_inside = Dispatches { inside: true, named: |_: &str| true };
        checks.push(check(CheckKind::Dispatches, bounds, all_inside));
    }
    if let Some(bounds) = expect.ranges {
        checks.push(check(CheckKind::Ranges, bounds, Ranges));
    }
    if let Some(bounds) = expect.processes {
        checks.push(check(CheckKind::Processes, bounds, Processes));
    }
    checks
}

fn check<'a>(kind: CheckKind, bounds: Count, what: impl Counted + 'a) -> Check<'a> {
    Check::on_trace(kind, move |evidence| {
        let scoped = evidence.trace()?;
        let test = |scoped: &Scoped| {
            test(scoped, bounds, &what).map_err(|seen| seen + &both_sides(scoped))
        };
        Ok(prove(scoped, test, controls(scoped, bounds, &what)))
    })
}

#[derive(Clone, Copy)]
pub struct Noun {
    pub one: &'static str,
    pub many: &'static str,
}

impl Noun {
    fn for_number(self, number: u64) -> &'static str {
        if number == 1 { self.one } else { self.many }
    }
}

/// Something that a trace has a number of.
pub trait Counted {
    fn noun(&self, scoped: &Scoped) -> Noun;
    fn count(&self, scoped: &Scoped) -> usize;
    fn drop_all(&self, scoped: &Scoped, trace: &mut Trace);
    /// Adds copies of one that the trace has; `None` if it has none to copy.
    fn copy_in(&self, scoped: &Scoped, trace: &mut Trace, copies: usize) -> Option<()>;
}

pub fn test(scoped: &Scoped, bounds: Count, what: &impl Counted) -> Finding {
    let seen = what.count(scoped);
    let noun = what.noun(scoped);
    if bounds.allow(seen as u64) {
        return Ok(format!("{seen} {}", noun.for_number(seen as u64)));
    }
    let last_bound = bounds.max.or(bounds.min).unwrap_or(0);
    Err(format!("expected {bounds} {}, saw {seen}", noun.for_number(last_bound)))
}

pub fn controls<'a>(
    scoped: &'a Scoped,
    bounds: Count,
    what: &'a impl Counted,
) -> Vec<Control<'a, Scoped>> {
    let noun = what.noun(scoped);
    let mut controls = Vec::new();
    if bounds.min.is_some_and(|min| min > 0) {
        controls.push(Control::new(format!("the {} dropped", noun.many), || {
            scoped.altered(|trace| what.drop_all(scoped, trace))
        }));
    }
    if let Some(max) = bounds.max {
        let copies = max.saturating_add(1).saturating_sub(what.count(scoped) as u64);
        controls.push(Control::new(
            format!("{copies} more {}", noun.for_number(copies)),
            move || {
                if copies > MAX_COPIES {
                    return Err(format!("a maximum of {max} is too far off to be tried; lower it"));
                }
                let mut copied = None;
                let altered = scoped
                    .altered(|trace| copied = what.copy_in(scoped, trace, copies as usize))?;
                if copied.is_none() {
                    return Err(format!("the trace gives no way to add {}", noun.many));
                }
                Ok(altered)
            },
        ));
    }
    controls
}

/// Dispatches on one side of the region, whose kernel's name passes a test.
pub struct Dispatches<F> {
    pub inside: bool,
    pub named: F,
}

impl<F: Fn(&str) -> bool> Dispatches<F> {
    /// For each dispatch of the trace, whether it counts.
    fn marks(&self, scoped: &Scoped) -> impl Iterator<Item = bool> {
        let named = scoped.trace.named(&self.named).into_iter();
        named.zip(&scoped.inside).map(|(named, &inside)| named && inside == self.inside)
    }
}

impl<F: Fn(&str) -> bool> Counted for Dispatches<F> {
    fn noun(&self, scoped: &Scoped) -> Noun {
        match (&scoped.region, self.inside) {
            (None, _) => Noun { one: "dispatch", many: "dispatches" },
            (_, true) => Noun { one: "dispatch inside", many: "dispatches inside" },
            (_, false) => Noun { one: "dispatch outside", many: "dispatches outside" },
        }
    }

    fn count(&self, scoped: &Scoped) -> usize {
        self.marks(scoped).filter(|&counted| counted).count()
    }

    fn drop_all(&self, scoped: &Scoped, trace: &mut Trace) {
        let mut marks = self.marks(scoped);
        trace.dispatches.retain(|_| marks.next() == Some(false));
    }

    fn copy_in(&self, scoped: &Scoped, trace: &mut Trace, copies: usize) -> Option<()> {
        let original = scoped.trace.named(&self.named).iter().position(|&named| named)?;
        // A launch at time 1 is before every range, so the copy is outside unless it is moved below.
        let mut copy = Dispatch { launch: 1, ..trace.dispatches[original].clone() };
        if self.inside && scoped.region.is_some() {
            let range = scoped.region_ranges().next()?;
            copy.process = range.process;
            copy.thread = range.thread;
            copy.launch = range.start;
        }
        trace.dispatches.extend(std::iter::repeat_n(copy, copies));
        Some(())
    }
}

struct Ranges;

impl Counted for Ranges {
    fn noun(&self, _: &Scoped) -> Noun {
        Noun { one: "range", many: "ranges" }
    }

    fn count(&self, scoped: &Scoped) -> usize {
        scoped.ranges
    }

    fn drop_all(&self, _: &Scoped, trace: &mut Trace) {
        trace.ranges.clear();
    }

    fn copy_in(&self, scoped: &Scoped, trace: &mut Trace, copies: usize) -> Option<()> {
        let copy = scoped.region_ranges().find(|range| !range.repeat)?.clone();
        trace.ranges.extend(std::iter::repeat_n(copy, copies));
        Some(())
    }
}

struct Processes;

impl Counted for Processes {
    fn noun(&self, _: &Scoped) -> Noun {
        Noun { one: "dispatching process", many: "dispatching processes" }
    }

    fn count(&self, scoped: &Scoped) -> usize {
        scoped.trace.dispatching().len()
    }

    fn drop_all(&self, _: &Scoped, trace: &mut Trace) {
        trace.dispatches.clear();
    }

    fn copy_in(&self, _: &Scoped, trace: &mut Trace, copies: usize) -> Option<()> {
        let original = trace.dispatches.first()?.clone();
        for _ in 0..copies {
            let process = trace.processes.len() as u32;
            trace.dispatches.push(Dispatch { process, ..original.clone() });
            trace.processes.push(Default::default());
        }
        Some(())
    }
}

/// Lines of a failure's message that name these dispatches' kernels, the commonest first.
pub fn listing<'a>(label: &str, dispatches: impl Iterator<Item = &'a Dispatch>) -> String {
    const SHOWN: usize = 6;
    let kernels = crate::trace::tally(dispatches);
    let mut lines = String::new();
    for (name, count) in kernels.iter().take(SHOWN) {
        lines += &format!("\n{label}: {count} × {}", text::line(&text::clip(name, 100)));
    }
    if kernels.len() > SHOWN {
        lines += &format!("\n{label}: {}", text::count(kernels.len() - SHOWN, "more kernel"));
    }
    lines
}

/// The [`listing`] of the dispatches inside the region, and then of those outside.
pub fn both_sides(scoped: &Scoped) -> String {
    let side = |wanted| {
        scoped.placed().filter(move |&(_, inside)| inside == wanted).map(|(dispatch, _)| dispatch)
    };
    let label = if scoped.region.is_some() { "inside" } else { "kernels" };
    listing(label, side(true)) + &listing("outside", side(false))
}
