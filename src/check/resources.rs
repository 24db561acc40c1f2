//! Judges the bounds of `kernel.NAME` on registers, memory and time, which apply inside the region.
//! `measure` and `speed` read their values through this file too.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::Evidence;
use super::control::{Control, Finding};
use super::vgpr::VgprReader;
use crate::median::median;
use crate::outcome::Fault;
use crate::suite::{Bounds, Count, GpuTime, KernelExpect, Resource};
use crate::text;
use crate::trace::{Dispatch, Scoped, Shape};

pub const STATIC_LDS: &str = "`lds` saw static LDS alone, since this CSV trace leaves out what a launch adds; set `trace_format: rocpd`, or bound it in a probe of its own";

/// Where a trace has a resource, if it has it at all.
fn field(shape: &mut Shape, resource: Resource) -> Option<&mut Option<u32>> {
    match resource {
        Resource::Vgpr => Some(&mut shape.vgpr),
        Resource::Sgpr => Some(&mut shape.sgpr),
        Resource::Lds => Some(&mut shape.lds),
        Resource::Scratch => Some(&mut shape.scratch),
        Resource::Spills | Resource::Waves => None,
    }
}

fn reported(dispatch: &Dispatch, resource: Resource) -> Option<u64> {
    let mut shape = dispatch.kernel.shape;
    field(&mut shape, resource)?.map(u64::from)
}

/// Reads the values that a dispatch of this trace may have. Only `vgpr` can have several.
pub fn reader(
    scoped: &Scoped,
    resource: Resource,
) -> impl Fn(&Dispatch) -> Option<RangeInclusive<u64>> + use<> {
    let vgprs = (resource == Resource::Vgpr).then(|| VgprReader::of(&scoped.trace));
    move |dispatch| match vgprs {
        Some(vgprs) => vgprs.read(&dispatch.kernel),
        None => reported(dispatch, resource).map(|value| value..=value),
    }
}

fn test(scoped: &Scoped, dispatches: &[&Dispatch], resource: Resource, bounds: Count) -> Finding {
    let is_static = resource == Resource::Lds && has_static_lds(scoped);
    let name = if is_static { "static lds".into() } else { resource.to_string() };
    let read = reader(scoped, resource);
    let mut largest = 0..=0;
    for dispatch in dispatches {
        let Some(values) = read(dispatch) else { continue };
        if !bounds.allow(*values.start()) || !bounds.allow(*values.end()) {
            let kernel = text::line(&text::clip(&dispatch.kernel.name, 100));
            let seen = describe(&values);
            return Err(format!("expected {name} to be {bounds}, saw {seen} in {kernel}"));
        }
        if values.end() > largest.end() {
            largest = values;
        }
    }
    Ok(format!("{name} {}", describe(&largest)))
}

/// The dispatches inside the region whose kernel's name passes a test.
pub fn inside(scoped: &Scoped, named: impl Fn(&str) -> bool) -> Vec<&Dispatch> {
    let all = scoped.placed().zip(scoped.trace.named(named));
    all.filter(|&((_, inside), named)| inside && named).map(|((dispatch, _), _)| dispatch).collect()
}

/// `None` if the trace lacks the time of any of them.
pub fn durations(dispatches: &[&Dispatch]) -> Option<Vec<u64>> {
    dispatches.iter().map(|dispatch| dispatch.duration()).collect()
}

fn describe(values: &RangeInclusive<u64>) -> String {
    match (values.start(), values.end()) {
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("up to {most} (rocprofv3 says {least}, which can mean either)"),
    }
}

/// Whether the trace leaves out the LDS that a launch adds to its kernel's own.
pub fn has_static_lds(scoped: &Scoped) -> bool {
    scoped.trace.processes.iter().any(|process| process.has_static_lds)
}

/// The nearest values that break each end of a bound.
pub fn just_past(min: Option<u64>, max: Option<u64>) -> impl Iterator<Item = u64> {
    let below = min.and_then(|min| min.checked_sub(1));
    let above = max.map(|max| max.saturating_add(1));
    [below, above].into_iter().flatten()
}

pub struct ResourceBounds<'a> {
    expect: &'a KernelExpect,
    median: Option<Bounds<GpuTime>>,
}

impl<'a> ResourceBounds<'a> {
    /// Under an emulator the median is left out.
    pub fn new(expect: &'a KernelExpect, is_emulated: bool) -> Self {
        Self { expect, median: expect.median.filter(|_| !is_emulated) }
    }

    fn resources(&self) -> impl Iterator<Item = (Resource, Count)> {
        self.expect.resources().into_iter()
    }

    pub fn is_empty(&self) -> bool {
        self.median.is_none() && self.resources().next().is_none()
    }

    fn is_named(&self, name: &str) -> bool {
        self.expect.pattern.0.is_match(name)
    }

    fn dispatches<'t>(&self, scoped: &'t Scoped) -> Vec<&'t Dispatch> {
        if self.is_empty() { Vec::new() } else { inside(scoped, |name| self.is_named(name)) }
    }

    /// Fails if the trace lacks a value that a bound needs, which [`Self::test`] passes over.
    pub fn require_values(&self, evidence: &Evidence) -> Result<(), Fault> {
        let scoped = evidence.trace()?;
        let own = self.dispatches(scoped);
        let limits_lds = self.expect.lds.is_some_and(|lds| lds.max.is_some());
        let lacking = self.resources().find(|(resource, _)| {
            own.iter().any(|dispatch| reported(dispatch, *resource).is_none())
        });
        let problem = match lacking {
            _ if own.is_empty() && !self.is_empty() => {
                "no such dispatch is inside the region, so its bounds test nothing".into()
            }
            Some((resource, _)) => format!(
                "the trace lacks its `{resource}`; rocprofv3's kernel trace gives registers from ROCm 7, so use `since` or `per_target`"
            ),
            None if self.median.is_some() && durations(&own).is_none() => {
                "the trace lacks its time, which `median` needs".into()
            }
            None if limits_lds
                && has_static_lds(scoped)
                && evidence.record.asked_for_full_evidence() =>
            {
                STATIC_LDS.into()
            }
            None if self.median.is_some() => return evidence.require_sound_times(own.len()),
            None => return Ok(()),
        };
        Err(Fault::unproved(format!("`{}`: {problem}", self.expect.pattern)))
    }

    /// What each bound saw.
    pub fn test(&self, scoped: &Scoped) -> Vec<Finding> {
        let own = self.dispatches(scoped);
        let mut findings = Vec::new();
        for (resource, bounds) in self.resources() {
            findings.push(test(scoped, &own, resource, bounds));
        }
        if let Some(bounds) = self.median
            && let Some(mut durations) = durations(&own)
            && let Some(seen) = median(&mut durations).map(GpuTime)
        {
            findings.push(if bounds.allow(seen) {
                Ok(format!("median {seen}"))
            } else {
                Err(format!("expected its median time to be {bounds}, saw {seen}"))
            });
        }
        findings
    }

    /// The trace with up to `count` of the kernel's dispatches inside the region changed.
    fn altered(
        &self,
        scoped: &Scoped,
        count: usize,
        change: impl Fn(&mut Dispatch),
    ) -> Result<Scoped, String> {
        let named = scoped.trace.named(|name| self.is_named(name));
        let mut altered = scoped.clone();
        let ours = (0..named.len()).filter(|&index| named[index] && scoped.inside[index]);
        for index in ours.take(count) {
            change(&mut altered.trace.dispatches[index]);
        }
        Ok(altered)
    }

    pub fn controls(&'a self, scoped: &'a Scoped) -> Vec<Control<'a, Scoped>> {
        let mut controls = Vec::new();
        for (resource, bounds) in self.resources() {
            for value in just_past(bounds.min, bounds.max) {
                let push = move |dispatch: &mut Dispatch| {
                    let shape = &mut Arc::make_mut(&mut dispatch.kernel).shape;
                    if let Some(field) = field(shape, resource) {
                        *field = value.try_into().ok();
                    }
                };
                let what = format!("{resource} pushed to {value}");
                controls.push(Control::new(what, move || self.altered(scoped, 1, push)));
            }
        }
        let Bounds { min, max } = self.median.unwrap_or_default();
        for time in just_past(min.map(|min| min.0), max.map(|max| max.0)) {
            let push =
                move |dispatch: &mut Dispatch| dispatch.end = dispatch.start.saturating_add(time);
            let what = format!("its median pushed to {time} ns");
            controls.push(Control::new(what, move || self.altered(scoped, usize::MAX, push)));
        }
        controls
    }
}
