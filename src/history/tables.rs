//! Writes a [`History`] as tables of text, and as CSV.

use std::io::Write;

use console::{Alignment, measure_text_width, pad_str};
use indexmap::IndexSet;

use super::{History, MAX_LINES, PastJob};
use crate::check::REGION_TIME;
use crate::text;

/// Rows in columns that are as wide as their widest cell.
fn table(rows: Vec<Vec<String>>) -> String {
    let rows: Vec<Vec<_>> =
        rows.iter().map(|row| row.iter().map(|cell| text::line(cell)).collect()).collect();
    let width =
        |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(cell, &width)| pad_str(cell, width, Alignment::Left, None))
            .collect();
        format!("  {}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// The region's time and the metrics, and any other measurement that changes.
fn worth_a_column<'a>(runs: &[(usize, &'a PastJob)]) -> IndexSet<&'a String> {
    let mut names: IndexSet<_> = runs.iter().flat_map(|(_, job)| job.measurements.keys()).collect();
    names.retain(|&name| {
        let values = || runs.iter().filter_map(|(_, job)| job.measurements.get(name));
        let first = values().next();
        name == REGION_TIME
            || name.starts_with("metric.")
            || values().any(|value| Some(value) != first)
    });
    names
}

/// A spreadsheet takes a cell that starts with one of these for a formula.
fn as_text(cell: &str) -> String {
    let cell = text::line(cell);
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}

impl History {
    /// What is red, what changed, a table of the runs, and then one for each job.
    pub fn text(&self) -> String {
        let titles =
            ["started", "run", "verdict", "marks", "red checks"].map(String::from).to_vec();
        let runs = self.runs.iter().map(|run| {
            vec![
                run.started.clone(),
                run.folder.clone(),
                run.verdict(),
                run.own_marks(),
                run.red_checks(),
            ]
        });
        let mut out = String::from(if self.red_now.is_empty() {
            "Nothing is red now\n"
        } else {
            "Red now\n"
        });
        for red in self.red_now.iter().take(MAX_LINES) {
            out += &format!("  {} (since {})\n", red.what(), red.since());
        }
        if self.red_now.len() > MAX_LINES {
            out += &format!("  and {} more\n", self.red_now.len() - MAX_LINES);
        }
        out += "\n";
        let changes = self.changes();
        if !changes.is_empty() {
            out += &format!("What changed\n  {}\n\n", changes.join("\n  "));
        }
        out += &format!(
            "{}\n{}",
            text::count(self.runs.len(), "run"),
            table([titles].into_iter().chain(runs).collect())
        );
        let gpus = self.gpu_table();
        if !gpus.is_empty() {
            out += &format!("\nFailures by GPU\n{}", table(gpus));
        }
        for (id, runs) in self.by_job() {
            let names = worth_a_column(&runs);
            let mut titles = vec!["run".to_owned(), "result".to_owned()];
            titles.extend(names.iter().map(|&name| name.clone()));
            titles.push("image".into());
            let mut rows = vec![titles];
            for (place, job) in runs {
                let result =
                    format!("{}{}", job.status, if job.emulated { " [emulated]" } else { "" });
                let mut row = vec![self.runs[place].folder.clone(), result];
                for &name in &names {
                    let value = job.measurements.get(name);
                    row.push(value.map_or("-".into(), |&value| text::measured(name, value)));
                }
                row.push(job.image_label());
                rows.push(row);
            }
            out += &format!("\n{}\n{}", text::line(&id.to_string()), table(rows));
        }
        out
    }

    /// A row for each check and each measurement of each run.
    pub fn write_csv(&self, out: &mut dyn Write) -> std::io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record([
            "started", "run", "marks", "job", "image", "image_id", "kind", "name", "status",
            "value",
        ])?;
        for (run, job) in
            self.runs.iter().flat_map(|run| run.jobs.iter().map(move |job| (run, job)))
        {
            let [image, image_id] =
                job.image.as_ref().map_or(["", ""], |image| [&image.name, &image.id]);
            let place = [
                &run.started,
                &run.folder,
                &run.marks(job.emulated),
                &job.id.to_string(),
                image,
                image_id,
            ]
            .map(as_text);
            let checks = job.checks.iter().map(|(name, status)| {
                ["check".into(), as_text(name), status.to_string(), String::new()]
            });
            let measured = job.measurements.iter().map(|(name, value)| {
                ["measurement".into(), as_text(name), job.status.to_string(), value.to_string()]
            });
            for row in checks.chain(measured) {
                csv.write_record(place.iter().chain(&row))?;
            }
        }
        csv.flush()
    }
}
