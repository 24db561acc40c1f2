//! Writes a [`Comparison`] as text and as Markdown.

use super::packages::PackageChange;
use super::times::{MeasurementChange, RegionTime};
use super::{Change, Comparison};
use crate::outcome::Status;
use crate::report::markdown::plain;
use crate::suite::Slowdown;
use crate::text;

const MAX_PACKAGES: usize = 25;
const KERNELS: &str = "Kernels (information, not a verdict)";

impl Comparison {
    fn verdict(&self) -> String {
        let worse = self.checks.iter().filter(|check| check.change <= Change::Vanished).count();
        let others = self.checks.len() - worse;
        let too_slow = self.regions.iter().filter(|region| region.too_slow).count();
        let speed = match (self.max_slowdown, &self.untimed) {
            (None, _) => String::new(),
            (Some(_), Some(why)) if too_slow == 0 => {
                format!("; --max-slowdown is unproved, as {why}")
            }
            (Some(limit), _) => {
                format!(
                    "; {} grew by more than {}",
                    text::count(too_slow, "region"),
                    Slowdown(limit)
                )
            }
        };
        format!(
            "{} got worse, became skipped or vanished; {others} got better or appeared; {} are unchanged{speed}",
            text::count(worse, "check"),
            self.unchanged
        )
    }

    fn time_rows(&self) -> Vec<[String; 5]> {
        let time = |ns: Option<u64>| ns.map_or("no time".into(), |ns| text::nanoseconds(ns as f64));
        let row = |region: &RegionTime| {
            let change = if region.too_slow { "too slow" } else { "time" };
            let growth = region
                .ratio
                .map(|ratio| format!(" ({:+.1}%)", (ratio - 1.0) * 100.0))
                .unwrap_or_default();
            [
                change.into(),
                region.job.clone(),
                time(region.before_ns),
                time(region.after_ns) + &growth,
                String::new(),
            ]
        };
        self.regions.iter().map(row).collect()
    }

    /// The table of kernels already shows the other measurements.
    fn metric_rows(&self) -> Vec<[String; 5]> {
        let row = |it: &MeasurementChange| {
            let [before, after] =
                [it.before, it.after].map(|value| text::measured(&it.name, value));
            ["value".into(), it.job.clone(), before, after, it.name.clone()]
        };
        self.measurements
            .iter()
            .filter(|it| {
                it.name.starts_with("metric.")
                    || it.name.starts_with("baseline.")
                    || it.name == "speed.ratio"
            })
            .map(row)
            .collect()
    }

    /// Each side's images and ROCm versions.
    fn environments(&self) -> impl Iterator<Item = String> {
        let sides =
            [("before", &self.images_a, &self.rocm_a), ("after", &self.images_b, &self.rocm_b)];
        let mut lines = Vec::new();
        for (side, images, versions) in sides {
            for (target, image) in images {
                lines.push(format!("{side}: {target} ran {} ({:.19})", image.name, image.id));
            }
            for (target, version) in versions {
                lines.push(format!("{side}: {target} had ROCm {version}"));
            }
        }
        lines.into_iter()
    }

    /// A release rebuilds every library, so the text shows only the first of each kind.
    fn package_rows(&self) -> Vec<[String; 5]> {
        let mut rows = Vec::new();
        let mut counts = std::collections::BTreeMap::new();
        for PackageChange { target, change } in &self.packages {
            let count = counts.entry(change.kind).or_insert(0);
            *count += 1;
            if *count <= MAX_PACKAGES {
                let [before, after] = [&change.before, &change.after]
                    .map(|version| text::clip(version.as_deref().unwrap_or("absent"), 100));
                let subject = format!("{target}: {}", change.name);
                rows.push([change.kind.to_string(), subject, before, after, String::new()]);
            }
        }
        for (kind, count) in counts.into_iter().filter(|(_, count)| *count > MAX_PACKAGES) {
            if let Some(last) = rows.iter_mut().rfind(|row| row[0] == kind.to_string()) {
                last[4] = format!(
                    "and {} more of this kind, which --format json lists",
                    count - MAX_PACKAGES
                );
            }
        }
        rows
    }

    /// Each table's title and rows: the change, its subject, before, after and a remark.
    fn tables(&self) -> [(&str, Vec<[String; 5]>); 5] {
        let word =
            |status: Option<Status>| status.map_or("absent".into(), |status| status.to_string());
        let checks = self.checks.iter().map(|check| {
            [
                check.change.to_string(),
                check.id.clone(),
                word(check.before),
                word(check.after),
                text::clip(&check.message, 200),
            ]
        });
        let side = |value: &String| {
            if value.is_empty() { "(the same, or none)".into() } else { value.clone() }
        };
        let kernels = self.kernels.iter().map(|k| {
            [
                k.change.to_string(),
                k.job.clone(),
                side(&k.before),
                side(&k.after),
                text::clip(&k.kernel, 100),
            ]
        });
        [
            ("Checks", checks.collect()),
            ("GPU time inside each region", self.time_rows()),
            ("Metrics", self.metric_rows()),
            (KERNELS, kernels.collect()),
            ("What changed in the image and on the runner", self.package_rows()),
        ]
    }

    pub fn text(&self) -> String {
        let mut lines = vec![format!("{} -> {}", self.a, self.b)];
        lines.extend(self.environments());
        lines.extend(self.notes.iter().map(|note| format!("note: {note}")));
        for (title, rows) in self.tables().into_iter().filter(|(_, rows)| !rows.is_empty()) {
            lines.extend([String::new(), title.into()]);
            for [change, subject, before, after, remark] in rows {
                lines.push(format!("  {change:9} {subject}: {before} -> {after}"));
                if !remark.is_empty() {
                    lines.push(format!("            {remark}"));
                }
            }
        }
        lines.extend([String::new(), self.verdict()]);
        lines.iter().map(|line| text::line(line) + "\n").collect()
    }

    pub fn markdown(&self) -> String {
        let mut out =
            format!("# {} to {}\n\n**{}**\n\n", plain(&self.a), plain(&self.b), self.verdict());
        for note in self.environments().chain(self.notes.clone()) {
            out += &format!("- {}\n", plain(note));
        }
        for (title, rows) in self.tables().into_iter().filter(|(_, rows)| !rows.is_empty()) {
            out += &format!(
                "\n## {title}\n\n| Change | Where | Before | After | What |\n|---|---|---|---|---|\n"
            );
            for row in rows {
                out += &format!("| {} |\n", row.map(plain).join(" | "));
            }
        }
        out
    }
}
