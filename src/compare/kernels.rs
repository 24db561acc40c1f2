//! How one probe's kernels differ between two traces.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::Value;

use crate::text;
use crate::trace::{Scoped, Shape, axes};

/// Durations that differ by less than this share are noise.
const DURATION_NOISE: f64 = 0.1;

#[derive(Default)]
struct Seen {
    inside: usize,
    outside: usize,
    shapes: BTreeSet<Shape>,
    durations: Vec<u64>,
    counters: BTreeMap<Arc<str>, f64>,
}

pub struct Summary {
    kernels: BTreeMap<Arc<str>, Seen>,
    has_static_lds: bool,
}

#[derive(Serialize)]
pub struct KernelChange {
    pub job: String,
    pub kernel: Arc<str>,
    /// `entered`, `left`, `count`, `geometry`, `registers`, `memory`, `counter` or `duration`.
    pub change: &'static str,
    pub before: String,
    pub after: String,
    /// The same as numbers, by name. Where a kernel's dispatches differ, each is the greatest.
    pub values: BTreeMap<String, KernelValues>,
}

#[derive(Serialize)]
pub struct KernelValues {
    before: Option<Value>,
    after: Option<Value>,
}

impl Seen {
    /// The numbers behind one kind of change.
    fn numbers(&self, change: &str) -> Vec<(&'static str, Option<Value>)> {
        let most = |field: fn(&Shape) -> Option<u32>| {
            self.shapes.iter().filter_map(field).max().map(Value::from)
        };
        let largest = |field: fn(&Shape) -> Option<[u64; 3]>| {
            self.shapes.iter().filter_map(field).max().map(Value::from)
        };
        match change {
            "geometry" => vec![
                ("items", largest(|shape| shape.items)),
                ("workgroup", largest(|shape| shape.workgroup)),
            ],
            "registers" => vec![
                ("vgpr", most(|shape| shape.vgpr)),
                ("accum_vgpr", most(|shape| shape.accum_vgpr)),
                ("sgpr", most(|shape| shape.sgpr)),
            ],
            "memory" => {
                vec![("lds", most(|shape| shape.lds)), ("scratch", most(|shape| shape.scratch))]
            }
            "duration" => vec![("median_ns", self.median().map(Value::from))],
            "counter" => Vec::new(),
            _ => vec![("inside", Some(self.inside.into())), ("outside", Some(self.outside.into()))],
        }
    }

    fn median(&self) -> Option<u64> {
        self.durations.get(self.durations.len() / 2).copied()
    }
}

fn values(
    change: &str,
    counter: Option<&str>,
    sides: [&Seen; 2],
) -> BTreeMap<String, KernelValues> {
    let [then, now] = sides.map(|seen| {
        let sum = counter.map(|name| (name, seen.counters.get(name).map(|&sum| Value::from(sum))));
        seen.numbers(change).into_iter().chain(sum).collect::<Vec<_>>()
    });
    then.into_iter()
        .zip(now)
        .map(|((name, before), (_, after))| (name.to_owned(), KernelValues { before, after }))
        .collect()
}

impl Summary {
    /// An emulator's times and counters mean nothing, so they are left out.
    pub fn of(scoped: &Scoped, is_emulated: bool) -> Self {
        let mut kernels: FxHashMap<Arc<str>, Seen> = FxHashMap::default();
        let mut counters: FxHashMap<_, Vec<_>> = FxHashMap::default();
        scoped
            .trace
            .counters
            .iter()
            .for_each(|row| counters.entry((row.process, row.dispatch)).or_default().push(row));
        for (dispatch, inside) in scoped.placed() {
            let seen = kernels.entry(dispatch.kernel.name.clone()).or_default();
            *(if inside { &mut seen.inside } else { &mut seen.outside }) += 1;
            seen.shapes.insert(dispatch.kernel.shape);
            if is_emulated {
                continue;
            }
            seen.durations.extend(dispatch.duration());
            for row in counters.get(&(dispatch.process, dispatch.id)).into_iter().flatten() {
                *seen.counters.entry(row.name.clone()).or_default() += row.value;
            }
        }
        kernels.values_mut().for_each(|seen| seen.durations.sort_unstable());
        let has_static_lds = crate::check::has_static_lds(scoped);
        Self { kernels: kernels.into_iter().collect(), has_static_lds }
    }
}

type Describe = fn(&Shape) -> Option<String>;

/// In place of `memory`, where one side gives a kernel's static LDS and the other its dispatch's.
const SCRATCH_ALONE: (&str, Describe) =
    ("memory", |shape| Some(format!("scratch {}", shape.scratch?)));

/// A value that one side's trace does not give is no change.
const TRAITS: [(&str, Describe); 3] = [
    ("geometry", |shape| {
        Some(format!("items {} wg {}", axes(Some(shape.items?)), axes(shape.workgroup)))
    }),
    ("registers", |shape| {
        Some(format!(
            "VGPR {} accum {} SGPR {}",
            shape.vgpr?,
            shape.accum_vgpr.unwrap_or(0),
            shape.sgpr?
        ))
    }),
    ("memory", |shape| Some(format!("LDS {} scratch {}", shape.lds?, shape.scratch?))),
];

pub fn changes(job: &str, before: &Summary, after: &Summary) -> Vec<KernelChange> {
    let mut changes = Vec::new();
    let none = Seen::default();
    let [geometry, registers, memory] = TRAITS;
    let memory = if before.has_static_lds == after.has_static_lds { memory } else { SCRATCH_ALONE };
    for name in before.kernels.keys().chain(after.kernels.keys()).collect::<BTreeSet<_>>() {
        let sides = [before, after].map(|summary| summary.kernels.get(name).unwrap_or(&none));
        let mut note = |change, counter, [before, after]: [String; 2]| {
            if before != after {
                changes.push(KernelChange {
                    job: job.into(),
                    kernel: name.clone(),
                    change,
                    before,
                    after,
                    values: values(change, counter, sides),
                });
            }
        };
        let change = match sides.map(|seen| seen.inside > 0) {
            [false, true] => "entered",
            [true, false] => "left",
            _ => "count",
        };
        note(
            change,
            None,
            sides.map(|seen| format!("{} inside, {} outside", seen.inside, seen.outside)),
        );
        for (change, describe) in [geometry, registers, memory] {
            let values =
                sides.map(|seen| seen.shapes.iter().filter_map(describe).collect::<BTreeSet<_>>());
            if values.iter().all(|own| !own.is_empty()) {
                note(
                    change,
                    None,
                    [
                        text::list(values[0].difference(&values[1])),
                        text::list(values[1].difference(&values[0])),
                    ],
                );
            }
        }
        for counter in sides.iter().flat_map(|seen| seen.counters.keys()).collect::<BTreeSet<_>>() {
            note(
                "counter",
                Some(counter),
                sides.map(|seen| {
                    seen.counters
                        .get(counter)
                        .map_or(format!("no {counter}"), |sum| format!("{counter} sums to {sum}"))
                }),
            );
        }
        if let [Some(then), Some(now)] =
            sides.map(|seen| seen.median().map(|ns| ns as f64 / 1000.0))
            && (now - then).abs() > DURATION_NOISE * then
        {
            note("duration", None, [then, now].map(|micros| format!("median {micros:.3} us")));
        }
    }
    changes
}
