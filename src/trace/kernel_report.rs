//! Builds and prints the kernel report, for the `trace` command and the library. It also parses
//! that report's first line as other tools print it, for the `header` and `report` checks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::by_kernel::KernelSummary;
use super::flaws::{Asked, Flaw, flaws};
use super::model::Dispatch;
use super::scope::{Attribution, Scoped, State};
use crate::text;

/// The slowest dispatches of a region. It displays as text and serialises as `trace`'s JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct KernelReport {
    /// The version of the JSON form.
    pub schema: u32,
    /// The first line of the text form.
    pub header: String,
    /// Whether the region was found and holds a dispatch.
    pub scoped: bool,
    /// The weakest method that the result depends on; `None` if no range was found.
    pub attribution: Option<Attribution>,
    /// Dispatches in the whole trace.
    pub total: usize,
    /// Dispatches in the region; 0 unless it is scoped.
    pub inside: usize,
    /// What weakens the result, for people to read.
    pub warnings: Vec<String>,
    /// The signs that the trace is incomplete. The JSON form has them only among the `warnings`.
    #[serde(skip)]
    pub flaws: Vec<Flaw>,
    /// The region's dispatches, or all if it is not scoped, slowest first.
    pub dispatches: Vec<KernelRow>,
    /// Each kernel, with the most time first. Only a report by kernel has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernels: Option<Vec<KernelSummary>>,
}

/// One dispatch. A value that the trace does not give is `None`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct KernelRow {
    /// The kernel's whole name.
    pub name: Arc<str>,
    /// The process that dispatched it.
    pub pid: Option<u32>,
    /// Its number within that process.
    pub dispatch_id: Option<u64>,
    /// Its time on the GPU.
    pub duration_ns: Option<u64>,
    /// Work-items along x, y and z.
    pub items: Option<[u64; 3]>,
    /// Work-items in a workgroup along x, y and z.
    pub workgroup: Option<[u64; 3]>,
    /// Vector registers.
    pub vgpr: Option<u32>,
    /// Accumulation registers.
    pub accum_vgpr: Option<u32>,
    /// Scalar registers.
    pub sgpr: Option<u32>,
    /// Bytes of local data share. ROCm 7's CSV gives the kernel's static size, rounded up; the
    /// other formats give what the dispatch asked for.
    pub lds: Option<u32>,
    /// Bytes of scratch memory for each work-item.
    pub scratch: Option<u32>,
    /// The architecture that it ran on.
    pub arch: Option<Arc<str>>,
    /// Its counters, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<Arc<str>, f64>,
}

pub fn header(scoped: &Scoped) -> String {
    let region = text::line(scoped.region.as_ref().map_or("", |region| region.name()));
    let inside = scoped.count_inside();
    let total = scoped.total();
    let scope = match scoped.state {
        State::Scoped => format!("region '{region}' ({inside} of {total}), {inside}"),
        State::NotFound => {
            format!("ALL kernels — region '{region}' not found in the marker trace, {total}")
        }
        State::NoDispatch => {
            format!("ALL kernels — region '{region}' matched no dispatch, {total}")
        }
        State::Whole => format!("ALL kernels, {total}"),
    };
    format!("rocprofv3 kernel profile ({scope} kernel dispatch(es), sorted by duration):")
}

/// What a scoped header says.
#[derive(Debug, PartialEq)]
pub struct Claim {
    pub region: String,
    pub inside: usize,
    pub total: usize,
}

impl Claim {
    /// `None` unless the line is a scoped header that agrees with itself.
    pub fn parse(line: &str) -> Option<Self> {
        static HEADER: LazyLock<Regex> = LazyLock::new(|| {
            let scope = r"region '(.*)' \(([0-9]+) of ([0-9]+)\), ([0-9]+)";
            let tail = r"kernel dispatch\(es\), sorted by duration\):";
            Regex::new(&format!(r"^rocprofv3 kernel profile \({scope} {tail}$")).unwrap()
        });
        let (_, [region, inside, total, listed]) = HEADER.captures(line.trim())?.extract();
        let region = region.to_owned();
        let total = total.parse().ok()?;
        if inside != listed {
            return None;
        }
        Some(Self { region, inside: inside.parse().ok()?, total })
    }
}

/// The indices of the `top` slowest dispatches, slowest first. Only those inside the region count,
/// if the trace is scoped.
fn slowest(scoped: &Scoped, top: usize) -> Vec<usize> {
    let mut order = Vec::new();
    for (index, (dispatch, inside)) in scoped.placed().enumerate() {
        if inside || scoped.state != State::Scoped {
            // A dispatch with no duration sorts after one that took no time.
            let rank = dispatch.duration().map_or(0, |ns| ns.saturating_add(1));
            order.push((Reverse(rank), index));
        }
    }
    if (1..order.len()).contains(&top) {
        order.select_nth_unstable(top);
        order.truncate(top);
    }
    order.sort_unstable();
    order.into_iter().map(|(_, index)| index).collect()
}

impl KernelReport {
    pub(crate) fn new(scoped: &Scoped, top: usize) -> Self {
        let is_scoped = scoped.state == State::Scoped;
        let order = slowest(scoped, top);
        let listed = || order.iter().map(|&index| &scoped.trace.dispatches[index]);

        let mut counters: FxHashMap<_, BTreeMap<_, _>> = FxHashMap::default();
        if !scoped.trace.counters.is_empty() {
            counters.extend(listed().map(|d| ((d.process, d.id), BTreeMap::new())));
        }
        for counter in &scoped.trace.counters {
            if let Some(own) = counters.get_mut(&(counter.process, counter.dispatch)) {
                own.insert(counter.name.clone(), counter.value);
            }
        }
        let row = |dispatch: &Dispatch| {
            let process = scoped.trace.process(dispatch.process);
            let shape = dispatch.kernel.shape;
            // ROCm 6.2's kernel trace has no ids, but a counter file may count from 0.
            let has_id = dispatch.id != 0 || !process.has_kernel_trace;
            KernelRow {
                name: dispatch.kernel.name.clone(),
                pid: process.pid,
                dispatch_id: has_id.then_some(dispatch.id),
                duration_ns: dispatch.duration(),
                items: shape.items,
                workgroup: shape.workgroup,
                vgpr: shape.vgpr,
                accum_vgpr: shape.accum_vgpr,
                sgpr: shape.sgpr,
                lds: shape.lds,
                scratch: shape.scratch,
                arch: dispatch.kernel.arch().cloned(),
                counters: counters.remove(&(dispatch.process, dispatch.id)).unwrap_or_default(),
            }
        };
        Self {
            schema: 1,
            header: header(scoped),
            scoped: is_scoped,
            attribution: scoped.attribution,
            total: scoped.total(),
            inside: if is_scoped { scoped.count_inside() } else { 0 },
            warnings: scoped.warnings.iter().map(ToString::to_string).collect(),
            dispatches: listed().map(row).collect(),
            flaws: Vec::new(),
            kernels: None,
        }
    }

    /// Adds the trace's flaws, and a warning for each.
    pub(crate) fn with_flaws(mut self, scoped: &Scoped) -> Self {
        let trace = &scoped.trace;
        // One process's HIP trace shows that all were asked for one.
        let hip_trace = trace.processes.iter().any(|process| process.has_hip_trace);
        self.flaws = flaws(trace, &Asked { hip_trace, ..Asked::default() });
        self.warnings.extend(self.flaws.iter().map(|flaw| flaw.message.clone()));
        self
    }

    /// How many dispatches `top` leaves out.
    pub(crate) fn unlisted(&self) -> usize {
        let listable = if self.scoped { self.inside } else { self.total };
        listable - self.dispatches.len()
    }
}

impl KernelRow {
    pub(crate) fn counter_list(&self) -> String {
        let counters = self.counters.iter().map(|(name, value)| format!("{name} = {value}"));
        text::line(&text::list(counters))
    }

    pub(crate) fn micros(&self) -> String {
        known(self.duration_ns.map(|ns| format!("{}.{:03}", ns / 1000, ns % 1000)))
    }
}

/// The value as text, or `?` if it is unknown.
pub(crate) fn known(value: Option<impl ToString>) -> String {
    value.map_or("?".into(), |value| value.to_string())
}

pub(crate) fn axes(value: Option<[u64; 3]>) -> String {
    known(value.map(|[x, y, z]| format!("{x}x{y}x{z}")))
}

impl KernelReport {
    fn write_dispatches(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for row in &self.dispatches {
            let [vgpr, sgpr, lds, scratch] = [row.vgpr, row.sgpr, row.lds, row.scratch].map(known);
            writeln!(
                f,
                "  {:>9} us | VGPR {vgpr:>4} SGPR {sgpr:>4} LDS {lds:>6} scratch {scratch:>6} | \
                 items {} wg {}\n    {}",
                row.micros(),
                axes(row.items),
                axes(row.workgroup),
                text::line(&text::clip(&row.name, 80)),
            )?;
            if !row.counters.is_empty() {
                writeln!(f, "    {}", row.counter_list())?;
            }
        }
        if let more @ 1.. = self.unlisted() {
            writeln!(f, "  ... and {more} more; --top 0 lists them all")?;
        }
        Ok(())
    }
}

impl fmt::Display for KernelReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.header)?;
        match &self.kernels {
            Some(kernels) => write_table(kernels, f)?,
            None => self.write_dispatches(f)?,
        }
        if !self.dispatches.is_empty() && self.dispatches.iter().all(|row| row.vgpr.is_none()) {
            writeln!(
                f,
                "note: VGPR and SGPR read ? because this trace has no register counts, \
                which rocprofv3 adds to its kernel trace from ROCm 7"
            )?;
        }
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {}", text::line(warning)))
    }
}

/// Writes a table with a row for each kernel.
fn write_table(kernels: &[KernelSummary], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    const TITLES: [&str; 9] =
        ["inside", "outside", "total", "share", "median", "VGPR", "SGPR", "LDS", "scratch"];
    const WIDTHS: [usize; 9] = [8, 8, 11, 6, 11, 4, 4, 6, 7];
    let mut row = |cells: [String; 9], name: &str| {
        cells.iter().zip(WIDTHS).try_for_each(|(cell, width)| write!(f, "{cell:>width$} "))?;
        writeln!(f, " {}", text::line(name))
    };
    row(TITLES.map(String::from), "kernel")?;
    let time = |ns: Option<u64>| ns.map(|ns| text::nanoseconds(ns as f64));
    for kernel in kernels {
        let no_median = if kernel.total_ns.is_some() { "-" } else { "?" };
        let cells = [
            kernel.inside.to_string(),
            kernel.outside.to_string(),
            known(time(kernel.total_ns)),
            known(kernel.share.map(|share| format!("{:.1}%", share * 100.0))),
            time(kernel.median_ns).unwrap_or(no_median.into()),
            known(kernel.vgpr),
            known(kernel.sgpr),
            known(kernel.lds),
            known(kernel.scratch),
        ];
        row(cells, &text::clip(&kernel.name, 160))?;
    }
    Ok(())
}
