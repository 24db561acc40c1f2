//! Lays out one process's ranges, launches and kernels, for an SVG timeline in the HTML page.
//!
//! A kernel lasts microseconds and the wait before it seconds, so the axis gives each moment equal
//! room. Their order, which is what decides scoping, is exact.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::text;
use crate::trace::{Dispatch, Scoped};

const MAX_PROCESSES: usize = 4;
/// Dispatches drawn on each side of the region's first and last edge.
const AROUND_EDGE: usize = 10;
const LEFT: f64 = 96.0;
const WIDTH: f64 = 850.0;

#[derive(Serialize)]
pub struct Timeline {
    caption: String,
    ranges: Vec<Mark>,
    kernels: Vec<Mark>,
}

#[derive(Default, Serialize)]
struct Mark {
    x: i64,
    width: i64,
    launch: Option<i64>,
    inside: bool,
    label: String,
    title: String,
}

/// The dispatches round the two ends of the region, where scoping is decided.
fn chosen<'a>(own: &[(&'a Dispatch, bool)]) -> Vec<(&'a Dispatch, bool)> {
    let first = own.iter().position(|&(_, inside)| inside).unwrap_or(0);
    let last = own.iter().rposition(|&(_, inside)| inside).unwrap_or(own.len()) + 1;
    let near = |edge: usize| edge.saturating_sub(AROUND_EDGE)..own.len().min(edge + AROUND_EDGE);
    let places: BTreeSet<_> = near(first).chain(near(last)).collect();
    places.into_iter().map(|at| own[at]).collect()
}

impl Timeline {
    pub fn all(scoped: &Scoped) -> Vec<Self> {
        let processes = scoped.trace.dispatching().into_iter().take(MAX_PROCESSES);
        processes.filter_map(|process| Self::of(scoped, process)).collect()
    }

    fn of(scoped: &Scoped, process: u32) -> Option<Self> {
        let own: Vec<_> = scoped
            .placed()
            .filter(|(d, _)| d.process == process && d.duration().is_some())
            .collect();
        let shown = chosen(&own);
        let moments =
            shown.iter().flat_map(|(d, _)| [d.launch, d.start, d.end]).filter(|&time| time != 0);
        let mut moments: BTreeSet<_> = moments.collect();
        let all: Vec<_> = scoped.region_ranges().filter(|range| range.process == process).collect();
        let touched = |at: &usize| {
            *at == 0
                || moments.range(all[*at].start..=all[*at].end.max(all[*at].start)).next().is_some()
        };
        let ranges: Vec<_> =
            (0..all.len()).filter(touched).take(4 * AROUND_EDGE).map(|at| all[at]).collect();
        moments.extend(ranges.iter().flat_map(|range| [range.start, range.end]));
        let moments: Vec<_> = moments.into_iter().collect();
        let origin = *moments.first()?;
        let x = |time| {
            let place = moments.partition_point(|&own| own < time) as f64 + 0.5;
            (LEFT + WIDTH * place / moments.len() as f64) as i64
        };
        let at = |time: u64| format!("{:.3} us", (time - origin) as f64 / 1000.0);
        let mark = |start, end, name: &str, title: String| {
            let width = (x(end) - x(start)).max(2);
            let label =
                if width > 34 { text::clip(name, width as usize / 7) } else { String::new() };
            Mark { x: x(start), width, label, title, ..Mark::default() }
        };

        let kernels = shown.iter().map(|&(dispatch, inside)| {
            let side = if scoped.region.is_none() {
                ""
            } else if inside {
                " (inside)"
            } else {
                " (outside)"
            };
            let launch = if dispatch.launch == 0 { None } else { Some(dispatch.launch) };
            let name = text::clip(&text::line(&text::bare_name(&dispatch.kernel.name)), 80);
            let launched = launch
                .map_or("no launch on record".into(), |time| format!("launched at {}", at(time)));
            let title = format!(
                "dispatch {}, {name}{side}: {launched}; ran from {} to {}",
                dispatch.id,
                at(dispatch.start),
                at(dispatch.end)
            );
            Mark {
                launch: launch.map(x),
                inside,
                ..mark(dispatch.start, dispatch.end, &name, title)
            }
        });
        let marks = ranges.iter().map(|range| {
            let name = text::line(&text::clip(&range.message, 80));
            mark(
                range.start,
                range.end,
                &name,
                format!("range {name}: {} to {}", at(range.start), at(range.end)),
            )
        });
        let pid = crate::trace::known(scoped.trace.process(process).pid);
        let mut caption = format!(
            "Process {pid}: {} and {}.",
            crate::text::count(own.len(), "dispatch"),
            crate::text::count(all.len(), "range")
        );
        if shown.len() < own.len() || ranges.len() < all.len() {
            caption += &format!(
                " Summarised: the {} dispatches nearest the region's two ends are drawn, with {}.",
                shown.len(),
                crate::text::count(ranges.len(), "range")
            );
        }
        Some(Self { caption, ranges: marks.collect(), kernels: kernels.collect() })
    }
}
