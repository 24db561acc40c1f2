//! Finds how one probe's kernels differ between two traces, for `compare`. These differences are
//! information, and never affect its exit code.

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

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum KernelChangeKind {
    /// It now runs inside the region, and did not before.
    Entered,
    Left,
    Count,
    Geometry,
    Registers,
    Memory,
    Counter,
    Duration,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct KernelChange {
    /// The probe.
    pub job: String,
    /// The kernel's name.
    pub kernel: Arc<str>,
    /// What changed.
    pub change: KernelChangeKind,
    /// The earlier value, as text.
    pub before: String,
    /// The later value, as text.
    pub after: String,
    /// The same as numbers, by name, each with `before` and `after`.
    // Where a kernel's dispatches differ, each is the greatest.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub values: BTreeMap<String, KernelValues>,
}

#[derive(Serialize)]
pub struct KernelValues {
    before: Option<Value>,
    after: Option<Value>,
}

impl Seen {
    /// The numbers behind one kind of change.
    fn numbers(&self, change: KernelChangeKind) -> Vec<(&'static str, Option<Value>)> {
        let most = |field: fn(&Shape) -> Option<u32>| {
            self.shapes.iter().filter_map(field).max().map(Value::from)
        };
        let largest = |field: fn(&Shape) -> Option<[u64; 3]>| {
            self.shapes.iter().filter_map(field).max().map(Value::from)
        };
        match change {
            KernelChangeKind::Geometry => vec![
                ("items", largest(|shape| shape.items)),
                ("workgroup", largest(|shape| shape.workgroup)),
            ],
            KernelChangeKind::Registers => vec![
                ("vgpr", most(|shape| shape.vgpr)),
                ("accum_vgpr", most(|shape| shape.accum_vgpr)),
                ("sgpr", most(|shape| shape.sgpr)),
            ],
            KernelChangeKind::Memory => {
                vec![("lds", most(|shape| shape.lds)), ("scratch", most(|shape| shape.scratch))]
            }
            KernelChangeKind::Duration => vec![("median_ns", self.median().map(Value::from))],
            KernelChangeKind::Counter => Vec::new(),
            KernelChangeKind::Entered | KernelChangeKind::Left | KernelChangeKind::Count => {
                vec![("inside", Some(self.inside.into())), ("outside", Some(self.outside.into()))]
            }
        }
    }

    fn median(&self) -> Option<u64> {
        crate::median::median(&mut self.durations.clone())
    }
}

fn values(
    change: KernelChangeKind,
    counter: Option<&str>,
    sides: [&Seen; 2],
) -> BTreeMap<String, KernelValues> {
    let [then, now] = sides.map(|seen| {
        let mut numbers = seen.numbers(change);
        if let Some(name) = counter {
            numbers.push((name, seen.counters.get(name).map(|&sum| Value::from(sum))));
        }
        numbers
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
        for row in &scoped.trace.counters {
            counters.entry((row.process, row.dispatch)).or_default().push(row);
        }
        for (dispatch, inside) in scoped.placed() {
            let seen = kernels.entry(dispatch.kernel.name.clone()).or_default();
            if inside {
                seen.inside += 1;
            } else {
                seen.outside += 1;
            }
            seen.shapes.insert(dispatch.kernel.shape);
            if is_emulated {
                continue;
            }
            if let Some(duration) = dispatch.duration() {
                seen.durations.push(duration);
            }
            for row in counters.get(&(dispatch.process, dispatch.id)).into_iter().flatten() {
                *seen.counters.entry(row.name.clone()).or_default() += row.value;
            }
        }
        let has_static_lds = crate::check::has_static_lds(scoped);
        Self { kernels: kernels.into_iter().collect(), has_static_lds }
    }
}

/// Words one part of a kernel's shape. A value that a trace does not give is no change.
type Describe = fn(&Shape) -> Option<String>;

fn geometry(shape: &Shape) -> Option<String> {
    Some(format!("items {} wg {}", axes(Some(shape.items?)), axes(shape.workgroup)))
}

fn registers(shape: &Shape) -> Option<String> {
    Some(format!(
        "VGPR {} accum {} SGPR {}",
        shape.vgpr?,
        shape.accum_vgpr.unwrap_or(0),
        shape.sgpr?
    ))
}

fn lds_and_scratch(shape: &Shape) -> Option<String> {
    Some(format!("LDS {} scratch {}", shape.lds?, shape.scratch?))
}

fn scratch_alone(shape: &Shape) -> Option<String> {
    Some(format!("scratch {}", shape.scratch?))
}

pub fn changes(job: &str, before: &Summary, after: &Summary) -> Vec<KernelChange> {
    let mut changes = Vec::new();
    let none = Seen::default();
    // LDS cannot be compared if one side gives a kernel's static LDS, and the other its dispatch's.
    let is_lds_comparable = before.has_static_lds == after.has_static_lds;
    let parts_of_shape: [(KernelChangeKind, Describe); 3] = [
        (KernelChangeKind::Geometry, geometry),
        (KernelChangeKind::Registers, registers),
        (KernelChangeKind::Memory, if is_lds_comparable { lds_and_scratch } else { scratch_alone }),
    ];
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
            [false, true] => KernelChangeKind::Entered,
            [true, false] => KernelChangeKind::Left,
            _ => KernelChangeKind::Count,
        };
        note(
            change,
            None,
            sides.map(|seen| format!("{} inside, {} outside", seen.inside, seen.outside)),
        );
        for (change, describe) in parts_of_shape {
            let [then, now] =
                sides.map(|seen| seen.shapes.iter().filter_map(describe).collect::<BTreeSet<_>>());
            if !then.is_empty() && !now.is_empty() {
                let lost = text::list(then.difference(&now));
                let gained = text::list(now.difference(&then));
                note(change, None, [lost, gained]);
            }
        }
        for counter in sides.iter().flat_map(|seen| seen.counters.keys()).collect::<BTreeSet<_>>() {
            note(
                KernelChangeKind::Counter,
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
            note(
                KernelChangeKind::Duration,
                None,
                [then, now].map(|micros| format!("median {micros:.3} us")),
            );
        }
    }
    changes
}
