//! Writes a [`Comparison`] as one screen of text, and in full as Markdown. Both start with what
//! broke and why, and go on to what differs, with the likeliest suspects first.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::binaries::BinaryChange;
use super::screen::{self, Group, Section};
use super::suspects::{Clues, Suspicion};
use super::times::{MeasurementChange, RegionTime};
use super::{Change, CheckChange, Comparison};
use crate::gpu_code::demangle;
use crate::outcome::Status;
use crate::report::RootCause;
use crate::report::markdown::plain;
use crate::suite::Slowdown;
use crate::text;

const SCREEN_LINES: usize = 25;
/// How many lines of an error a cause quotes.
const MAX_QUOTED: usize = 4;
const MAX_WIDTH: usize = 300;
/// How many names a folded line gives.
const EXAMPLES: usize = 4;

const BROKE: &str = "What broke";
const DIFFERS: &str = "What differs, with the likeliest suspects first";
const OTHER: &str = "What else changed";

/// One change.
#[derive(Default)]
struct Row {
    /// Its kind, in one word.
    change: String,
    /// Its job or its target.
    place: String,
    /// What changed there, unless that is the place as a whole.
    name: String,
    before: String,
    after: String,
    remark: String,
}

/// Changes of one kind in one place, which can be folded into a line.
type Rows = Vec<Row>;

impl Row {
    fn new(change: impl ToString, place: &str, [before, after]: [String; 2]) -> Self {
        Self { change: change.to_string(), place: place.into(), before, after, ..Self::default() }
    }

    fn of_check(check: &CheckChange) -> Self {
        let word = |status: Option<Status>| status.map_or("absent".into(), |it| it.to_string());
        let row = Self::new(check.change, &check.job, [check.before, check.after].map(word));
        Self { name: check.id[check.job.len()..].into(), remark: check.message.clone(), ..row }
    }

    fn named(self, name: &str) -> Self {
        Self { name: format!(": {}", text::clip(name, 100)), ..self }
    }

    fn line(&self) -> String {
        let Self { change, place, name, before, after, .. } = self;
        let arrow = if before.is_empty() { "" } else { " -> " };
        format!("{change:9} {place}{name}: {before}{arrow}{after}")
    }
}

/// Puts like rows together, in the order in which each kind first appears.
fn grouped<K: std::hash::Hash + Eq>(rows: impl Iterator<Item = (K, Row)>) -> Vec<Rows> {
    let mut groups: IndexMap<_, Rows> = IndexMap::new();
    for (key, row) in rows {
        groups.entry((key, row.change.clone(), row.place.clone())).or_default().push(row);
    }
    groups.into_values().collect()
}

/// One row in place of several, which are `what`.
fn fold(rows: &[Row], what: &str) -> Row {
    let names = rows.iter().take(EXAMPLES).map(|row| row.name.trim_start_matches([':', ' ', '/']));
    let joint = if rows.len() > EXAMPLES { ", such as" } else { ":" };
    let after = format!("{}{joint} {}", text::count(rows.len(), what), text::list(names));
    Row::new(&rows[0].change, &rows[0].place, [String::new(), after])
}

fn group(rows: &Rows, what: &str) -> Group {
    match &rows[..] {
        [only] => Group::line(only.line()),
        _ => Group {
            lines: rows.iter().map(Row::line).collect(),
            folded: vec![fold(rows, what).line()],
        },
    }
}

fn cause_lines(cause: &RootCause) -> Group {
    let mut lines = vec![format!("{:9} {}", "cause", cause.title)];
    for detail in cause.details() {
        lines.extend(detail.lines().take(MAX_QUOTED).map(|line| format!("{:9} {line}", "")));
    }
    // The first detail is the command's own words, if there are any.
    Group { folded: lines.iter().take(2).cloned().collect(), lines }
}

impl Comparison {
    fn verdict(&self) -> String {
        let worse = self.checks.iter().filter(|check| check.is_regression()).count();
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

    /// Tests that vanished or appeared together are one row, since they have nothing more to say.
    fn check_rows(&self, are_regressions: bool) -> Vec<Rows> {
        let checks = self.checks.iter().filter(|check| check.is_regression() == are_regressions);
        let mut groups: IndexMap<_, Rows> = IndexMap::new();
        for check in checks {
            let is_bare =
                check.is_test && matches!(check.change, Change::Vanished | Change::Appeared);
            let key = (&check.job, check.change, is_bare);
            groups.entry(key).or_default().push(Row::of_check(check));
        }
        let fold_if_bare = |((.., is_bare), rows): ((_, _, bool), Rows)| {
            if is_bare && rows.len() > 1 { vec![fold(&rows, "test")] } else { rows }
        };
        groups.into_iter().map(fold_if_bare).collect()
    }

    fn time_rows(&self, are_too_slow: bool) -> Vec<Rows> {
        let time = |ns: Option<u64>| ns.map_or("no time".into(), |ns| text::nanoseconds(ns as f64));
        let row = |region: &RegionTime| {
            let change = if region.too_slow { "too slow" } else { "time" };
            let mut row =
                Row::new(change, &region.job, [region.before_ns, region.after_ns].map(time));
            if let Some(ratio) = region.ratio {
                row.after += &format!(" ({:+.1}%)", (ratio - 1.0) * 100.0);
            }
            vec![row]
        };
        let mut regions: Vec<_> =
            self.regions.iter().filter(|region| region.too_slow == are_too_slow).collect();
        let movement = |region: &RegionTime| region.ratio.map_or(f64::MAX, |it| it.ln().abs());
        regions.sort_by(|a, b| movement(b).total_cmp(&movement(a)));
        regions.into_iter().map(row).collect()
    }

    /// The rows of kernels already show the other measurements.
    fn metric_rows(&self) -> Vec<Rows> {
        let is_metric = |it: &&MeasurementChange| {
            it.name.starts_with("metric.")
                || it.name.starts_with("baseline.")
                || it.name == "speed.ratio"
        };
        let row = |it: &MeasurementChange| {
            let values = [it.before, it.after].map(|value| text::measured(&it.name, value));
            ((), Row::new("value", &it.job, values).named(&it.name))
        };
        grouped(self.measurements.iter().filter(is_metric).map(row))
    }

    fn kernel_rows(&self) -> Vec<Rows> {
        let side = |value: &String| {
            if value.is_empty() { "(the same, or none)".into() } else { value.clone() }
        };
        grouped(self.kernels.iter().map(|it| {
            ((), Row::new(it.change, &it.job, [&it.before, &it.after].map(side)).named(&it.kernel))
        }))
    }

    fn binary_rows(&self, are_worse: bool) -> Vec<Rows> {
        let row = |BinaryChange { job, change }: &BinaryChange| {
            let what = match (&change.before, &change.after) {
                (Some(before), Some(after)) => before.differences(after),
                (Some(_), None) => "removed".into(),
                (None, None) if change.worse => "removed".into(),
                (None, _) => "added".into(),
            };
            let name = change.symbol.as_deref().map_or("all its code".into(), demangle);
            let place = format!("{job}: {} for {}", change.file, change.arch);
            ((), Row::new("binary", &place, [String::new(), what]).named(&name))
        };
        grouped(self.binaries.iter().filter(|it| it.change.worse == are_worse).map(row))
    }

    /// A row for each target on which a fact differs.
    fn target_rows(&self, what: &str, [a, b]: [IndexMap<&String, String>; 2]) -> Vec<Rows> {
        let row = |(target, after): (&String, String)| {
            let before = if self.is_of_two_targets { a.values().next() } else { a.get(target) };
            let before = before.filter(|&before| *before != after)?;
            Some(vec![Row::new(what, target, [before.clone(), after])])
        };
        b.into_iter().filter_map(row).collect()
    }

    fn image_rows(&self) -> Vec<Rows> {
        let images = [&self.images_a, &self.images_b].map(|side| {
            side.iter()
                .map(|(target, it)| (target, format!("{} ({:.19})", it.name, it.id)))
                .collect()
        });
        self.target_rows("image", images)
    }

    fn suspect_rows(&self) -> Vec<Rows> {
        let causes = self.causes.iter();
        let clues =
            Clues::in_texts(causes.flat_map(|cause| {
                [&cause.title].into_iter().chain(&cause.seen).map(String::as_str)
            }));
        let regressions = self.checks.iter().filter(|check| check.is_regression());
        let broken: HashSet<_> = regressions.filter_map(|it| it.job.split('/').next()).collect();
        let mut ranked: Vec<_> =
            self.packages.iter().map(|it| (clues.suspicion(&it.change), it)).collect();
        ranked.sort_by_key(|&(suspicion, it)| (!broken.contains(&*it.target), suspicion));
        let prime = ranked.iter().take_while(|(it, _)| *it <= Suspicion::RocmSetting).count();
        let [mut rows, others] = [&ranked[..prime], &ranked[prime..]].map(|ranked| {
            grouped(ranked.iter().map(|&(suspicion, it)| {
                let versions = [&it.change.before, &it.change.after]
                    .map(|version| text::clip(version.as_deref().unwrap_or("absent"), 100));
                let row = Row::new(it.change.kind, &it.target, versions).named(&it.change.name);
                (suspicion, row)
            }))
        });
        let versions = [&self.rocm_a, &self.rocm_b]
            .map(|side| side.iter().map(|(target, version)| (target, version.clone())).collect());
        rows.extend(self.target_rows("ROCm", versions));
        rows.extend(self.binary_rows(true));
        rows.extend(others);
        rows
    }

    /// Each section's title and its rows.
    fn sections(&self) -> [(&'static str, Vec<Rows>); 3] {
        let broke = [self.check_rows(true), self.time_rows(true)];
        let differs = [self.suspect_rows(), self.image_rows()];
        let other = [
            self.metric_rows(),
            self.check_rows(false),
            self.time_rows(false),
            self.kernel_rows(),
            self.binary_rows(false),
        ];
        [
            (BROKE, broke.into_iter().flatten().collect()),
            (DIFFERS, differs.into_iter().flatten().collect()),
            (OTHER, other.into_iter().flatten().collect()),
        ]
    }

    /// What differs between the two sides, with the likeliest suspects first, in about `room` lines.
    pub fn suspects(&self, room: usize) -> Vec<String> {
        let groups = self.suspect_rows().iter().map(|rows| group(rows, "change")).collect();
        let lines = screen::fit(vec![Section { title: "", groups }], room).into_iter();
        lines.skip(2).map(|line| line.trim_start().to_owned()).collect()
    }

    pub fn text(&self) -> String {
        let mut sections = Vec::from(self.sections().map(|(title, rows)| {
            let what = if title == BROKE { "check" } else { "change" };
            Section { title, groups: rows.iter().map(|rows| group(rows, what)).collect() }
        }));
        // The first causes come before the checks, since there may be no room for all of those.
        let mut causes = self.causes.iter().map(cause_lines);
        sections[0].groups.splice(0..0, causes.by_ref().take(2));
        sections[0].groups.extend(causes);

        let mut lines = vec![format!("{} -> {}", self.a, self.b), self.verdict()];
        let mut footer = Vec::new();
        if !self.notes.is_empty() {
            footer.push(format!("note: {}", self.notes.join("; ")));
        }
        let groups = sections.iter().flat_map(|section| &section.groups);
        let whole = groups.map(|group| group.lines.len()).sum::<usize>() + 2 * sections.len();
        if lines.len() + whole + footer.len() + 1 > SCREEN_LINES {
            footer.push("--format markdown or json lists every change".into());
        }
        if !footer.is_empty() {
            footer.insert(0, String::new());
        }
        lines.extend(screen::fit(sections, SCREEN_LINES - lines.len() - footer.len()));
        lines.extend(footer);
        lines.iter().map(|line| text::line(&text::clip(line, MAX_WIDTH)) + "\n").collect()
    }

    pub fn markdown(&self) -> String {
        let mut out =
            format!("# {} to {}\n\n**{}**\n\n", plain(&self.a), plain(&self.b), self.verdict());
        for cause in &self.causes {
            out += &format!("- cause: {}\n", plain(&cause.title));
            out.extend(
                cause
                    .details()
                    .iter()
                    .map(|it| format!("  - {}\n", plain(it.replace("\n      ", " ")))),
            );
        }
        for note in &self.notes {
            out += &format!("- note: {}\n", plain(note));
        }
        for (title, rows) in self.sections().into_iter().filter(|(_, rows)| !rows.is_empty()) {
            out += &format!(
                "\n## {title}\n\n| Change | Where | Before | After | What |\n|---|---|---|---|---|\n"
            );
            for Row { change, place, name, before, after, remark } in rows.into_iter().flatten() {
                let cells = [change, place + &name, before, after, text::clip(&remark, 200)];
                out += &format!("| {} |\n", cells.map(plain).join(" | "));
            }
        }
        out
    }
}
