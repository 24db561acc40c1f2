//! Summarises a trace's dispatches by their kernel's name, for `trace --by-kernel` and `suggest`.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::model::Shape;
use super::scope::{Scoped, State};
use crate::median::median;

/// All the dispatches of one kernel. Its times are of those inside the region, or of all if the
/// report is not scoped. Its resources are the most that any dispatch used.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct KernelSummary {
    /// The kernel's whole name.
    pub name: Arc<str>,
    /// Its dispatches inside the region; all of them if no region was asked for.
    pub inside: usize,
    /// Its other dispatches.
    pub outside: usize,
    /// Its time on the GPU; `None` if the trace lacks the time of a dispatch.
    pub total_ns: Option<u64>,
    /// Its part of all kernels' time, from 0 to 1.
    pub share: Option<f64>,
    /// The median time of a dispatch.
    pub median_ns: Option<u64>,
    /// Vector registers.
    pub vgpr: Option<u32>,
    /// Accumulation registers.
    pub accum_vgpr: Option<u32>,
    /// Scalar registers.
    pub sgpr: Option<u32>,
    /// Bytes of local data share.
    pub lds: Option<u32>,
    /// Bytes of scratch memory for each work-item.
    pub scratch: Option<u32>,
}

pub fn total(durations: &[u64]) -> u64 {
    durations.iter().fold(0, |sum, &duration| sum.saturating_add(duration))
}

#[derive(Default)]
struct Group {
    name: Arc<str>,
    inside: usize,
    outside: usize,
    durations: Vec<u64>,
    lacks_a_time: bool,
    shapes: Vec<Shape>,
}

impl Group {
    fn summary(mut self, all_ns: u64) -> KernelSummary {
        let total_ns = if self.lacks_a_time { None } else { Some(total(&self.durations)) };
        let most =
            |resource: fn(&Shape) -> Option<u32>| self.shapes.iter().filter_map(resource).max();
        KernelSummary {
            inside: self.inside,
            outside: self.outside,
            total_ns,
            share: total_ns.filter(|_| all_ns > 0).map(|own| own as f64 / all_ns as f64),
            median_ns: total_ns.and(median(&mut self.durations)),
            vgpr: most(|shape| shape.vgpr),
            accum_vgpr: most(|shape| shape.accum_vgpr),
            sgpr: most(|shape| shape.sgpr),
            lds: most(|shape| shape.lds),
            scratch: most(|shape| shape.scratch),
            name: self.name,
        }
    }
}

/// The kernel that took the most time is first.
pub fn by_kernel(scoped: &Scoped) -> Vec<KernelSummary> {
    let mut groups: Vec<Group> = Vec::new();
    // A name can be thousands of bytes long, so a kernel is first looked up by its address.
    let mut by_address = FxHashMap::default();
    let mut by_name = FxHashMap::default();
    for (dispatch, inside) in scoped.placed() {
        let kernel = &dispatch.kernel;
        let index = *by_address.entry(Arc::as_ptr(kernel)).or_insert_with(|| {
            let index = *by_name.entry(&kernel.name).or_insert(groups.len());
            if index == groups.len() {
                groups.push(Group { name: kernel.name.clone(), ..Group::default() });
            }
            groups[index].shapes.push(kernel.shape);
            index
        });
        let group: &mut Group = &mut groups[index];
        if inside {
            group.inside += 1;
        } else {
            group.outside += 1;
        }
        if inside || scoped.state != State::Scoped {
            match dispatch.duration() {
                Some(duration) => group.durations.push(duration),
                None => group.lacks_a_time = true,
            }
        }
    }
    let totals: Vec<_> = groups.iter().map(|group| total(&group.durations)).collect();
    let all_ns = total(&totals);
    let mut kernels: Vec<_> = groups.into_iter().map(|group| group.summary(all_ns)).collect();
    kernels.sort_by_key(|kernel| Reverse((kernel.total_ns, kernel.inside)));
    kernels
}
