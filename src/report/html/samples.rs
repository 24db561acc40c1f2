//! Lays out the timings that `speed` took on a target and its baseline, for an SVG plot in the HTML
//! page.

use serde::Serialize;

use crate::check::Evidence;
use crate::check::speed::Series;
use crate::suite::{Baseline, Slowdown};
use crate::text;

const MAX_PLOTS: usize = 8;
const LEFT: f64 = 150.0;
const WIDTH: f64 = 760.0;
/// The middles of the target's row and the baseline's.
const ROWS: [usize; 2] = [38, 78];

#[derive(Serialize)]
pub struct SamplePlot {
    caption: String,
    rows: [Row; 2],
    limit: Label,
    ticks: [Label; 3],
}

#[derive(Serialize)]
struct Row {
    name: String,
    y: usize,
    median_x: i64,
    points: Vec<Point>,
}

#[derive(Serialize)]
struct Point {
    x: i64,
    y: usize,
    title: String,
}

#[derive(Serialize)]
struct Label {
    x: i64,
    text: String,
}

impl SamplePlot {
    /// The region's first, and then the kernels that are furthest from passing.
    pub fn all(evidence: &Evidence) -> Vec<Self> {
        let Some(Ok(timings)) = evidence.timings() else { return Vec::new() };
        let Some(baseline) = &evidence.job.baseline else { return Vec::new() };
        let Some(limit) = baseline.max_slowdown else { return Vec::new() };
        let mut all: Vec<_> = timings.series.iter().collect();
        all.sort_by_cached_key(|series| {
            (series.kernel.is_some(), std::cmp::Reverse(series.decide(limit.0)))
        });
        all.into_iter()
            .take(MAX_PLOTS)
            .map(|series| Self::of(series, evidence.job.id.target(), baseline, limit))
            .collect()
    }

    fn of(series: &Series, target: &str, baseline: &Baseline, slowdown: Slowdown) -> Self {
        let medians = series.medians();
        let limit = medians[1] * (1.0 + slowdown.0);
        let all = || series.target.iter().chain(&series.baseline).copied();
        let least = all().fold(limit, f64::min);
        let most = all().fold(limit, f64::max);
        let x = |time: f64| (LEFT + WIDTH * (time - least) / (most - least).max(1.0)) as i64;
        let row = |side: usize, name: &str, times: &[f64]| {
            // Spread over the row's height, so that equal times do not hide each other.
            let point = |(round, &time): (usize, &f64)| Point {
                x: x(time),
                y: ROWS[side] - 10 + round % 6 * 4,
                title: format!("round {}: {}", round + 1, text::nanoseconds(time)),
            };
            Row {
                name: text::clip(name, 20),
                y: ROWS[side],
                median_x: x(medians[side]),
                points: times.iter().enumerate().map(point).collect(),
            }
        };
        Self {
            caption: series.describe(slowdown.0),
            rows: [row(0, target, &series.target), row(1, baseline.id.target(), &series.baseline)],
            limit: Label { x: x(limit), text: format!("limit: +{slowdown}") },
            ticks: [least, least.midpoint(most), most]
                .map(|time| Label { x: x(time), text: text::nanoseconds(time) }),
        }
    }
}
