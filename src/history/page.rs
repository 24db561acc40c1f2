//! Renders a [`History`] as one HTML file, with a chart for each measurement. The page has no
//! script and loads nothing.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use minijinja::Environment;
use minijinja::value::Serde;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::json;

use super::{History, MAX_LINES, PastJob, PastRun};
use crate::report::html::STYLE;
use crate::text;

/// The plotting area, in a chart of 320 by 110.
const LEFT: f64 = 70.0;
const WIDTH: f64 = 242.0;
const TOP: f64 = 10.0;
const HEIGHT: f64 = 74.0;
/// An axis spans at least this fraction of its largest value, so that noise looks small.
const MIN_SPAN: f64 = 0.2;
/// A chart whose values differ by less than this fraction is folded away.
const FLAT: f64 = 0.02;

#[derive(Serialize)]
struct Chart {
    name: String,
    latest: String,
    highest: String,
    lowest: String,
    line: String,
    points: Vec<Point>,
    is_crowded: bool,
    is_flat: bool,
}

#[derive(Serialize)]
struct Point {
    x: f64,
    y: f64,
    is_red: bool,
    title: String,
}

impl History {
    pub fn html(&self) -> Result<String, minijinja::Error> {
        // A name that ends in .html is escaped.
        let mut templates = Environment::new();
        templates.add_template("history.html", include_str!("history.html"))?;
        templates.add_template("job.html", include_str!("job.html"))?;
        let links: Vec<_> = self.runs.iter().map(link_to_report).collect();
        // One job at a time, so that only its points are in memory twice.
        let mut sections = Vec::new();
        let mut jobs = self.by_job();
        let red: IndexSet<_> = self.red_now.iter().map(|red| &red.job).collect();
        jobs.sort_by_cached_key(|id, runs| (!red.contains(id), !self.has_changed(id, runs)));
        for (id, runs) in jobs {
            let names: IndexSet<_> =
                runs.iter().flat_map(|(_, job)| job.measurements.keys()).collect();
            let labels: Vec<_> = runs.iter().map(|&(place, job)| self.label(place, job)).collect();
            let charts: Vec<_> =
                names.into_iter().map(|name| self.chart(name, &runs, &labels)).collect();
            let results = runs.iter().zip(&labels).map(|(&(place, job), label)| {
                let title = format!("{} {}; {label}", job.status, text::list(job.red_checks()));
                (job.status, text::line(&title), &links[place])
            });
            let images = runs.chunk_by(|(_, a), (_, b)| a.image == b.image).map(|same| {
                let (place, job) = same[0];
                (self.x(place), &self.runs[place].started, text::line(&job.image_label()))
            });
            let section = minijinja::context! {
                id => text::line(&id.to_string()),
                has_image => runs.iter().any(|(_, job)| job.image.is_some()),
                is_emulated => runs.iter().any(|(_, job)| job.emulated),
                results => Serde(results.collect::<Vec<_>>()),
                images => Serde(images.collect::<Vec<_>>()),
                charts => Serde(charts),
                first => self.day(0),
                last => self.day(self.runs.len() - 1),
            };
            sections.push(templates.get_template("job.html")?.render(section)?);
        }
        let rows = self.runs.iter().zip(&links).rev().map(|(run, link)| {
            json!({
                "status": if run.exit_code == 0 { "pass" } else { "fail" },
                "verdict": run.verdict(),
                "folder": text::line(&run.folder),
                "link": link,
                "started": text::line(&run.started),
                "marks": run.own_marks(),
                "red": text::line(&run.red_checks()),
            })
        });
        let red_now = self
            .red_now
            .iter()
            .take(MAX_LINES)
            .map(|red| (red.what(), red.since(), &links[red.place]));
        let name = self.runs.last().map(|run| text::line(&run.name));
        let page = json!({
            "name": name,
            "style": STYLE,
            "red_now": red_now.collect::<Vec<_>>(),
            "more_red": self.red_now.len().saturating_sub(MAX_LINES),
            "changes": self.changes(),
            "gpus": self.gpu_table(),
            "runs": rows.collect::<Vec<_>>(),
            "sections": sections,
        });
        templates.get_template("history.html")?.render(Serde(page))
    }

    fn day(&self, place: usize) -> String {
        text::line(&format!("{:.10}", self.runs[place].started))
    }

    /// Runs are evenly spaced, whatever the time between them.
    fn x(&self, place: usize) -> f64 {
        text::rounded(LEFT + WIDTH * (place as f64 + 0.5) / self.runs.len() as f64, 1)
    }

    fn label(&self, place: usize, job: &PastJob) -> String {
        let run = &self.runs[place];
        let parts = [&run.started, &run.folder, &job.image_label(), &run.marks(job.emulated)];
        text::line(&text::list(parts.into_iter().filter(|part| !part.is_empty())))
    }

    fn chart(&self, name: &str, runs: &[(usize, &PastJob)], labels: &[String]) -> Chart {
        let measured = runs.iter().zip(labels).filter_map(|(&(place, job), label)| {
            Some((place, job, label, *job.measurements.get(name)?))
        });
        let values = || measured.clone().map(|(.., value)| value);
        let lowest = values().fold(f64::MAX, f64::min);
        let highest = values().fold(f64::MIN, f64::max);
        let size = lowest.abs().max(highest.abs());
        let is_flat = highest - lowest <= FLAT * size;
        let margin = (MIN_SPAN * size - (highest - lowest)).max(0.0) / 2.0;
        let lowest = lowest - margin;
        let highest = highest + margin;
        let height =
            |value: f64| if highest > lowest { (value - lowest) / (highest - lowest) } else { 0.5 };
        let shown = |value| text::measured(name, value);
        let points = measured.clone().map(|(place, job, label, value)| Point {
            x: self.x(place),
            y: text::rounded(TOP + HEIGHT * (1.0 - height(value)), 1),
            is_red: job.status.is_red(),
            title: format!("{}; {label}", shown(value)),
        });
        let points: Vec<_> = points.collect();
        Chart {
            name: text::line(name),
            latest: values().next_back().map(shown).unwrap_or_default(),
            highest: shown(to_three_digits(highest)),
            lowest: shown(to_three_digits(lowest)),
            is_flat,
            line: points.iter().map(|point| format!("{},{} ", point.x, point.y)).collect(),
            is_crowded: self.runs.len() > 60,
            points,
        }
    }
}

/// From the current folder. It never starts with a scheme or a host, whatever the run's name.
fn link_to_report(run: &PastRun) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let path: PathBuf = Path::new(&run.folder).join("report.html").components().collect();
    utf8_percent_encode(&path.to_string_lossy(), ESCAPED).to_string()
}

fn to_three_digits(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}
