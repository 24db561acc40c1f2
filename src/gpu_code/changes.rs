//! Lists what changed between the kernels of two builds, for `probegate kernels`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::lost::{base_name, lost_targets, shared_ending};
use super::{CodeFile, Resources, TargetId};

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Change {
    /// The newer build's file, or the older one's if the newer has none.
    pub file: String,
    /// The architecture.
    pub arch: String,
    /// The kernel; `None` if the whole architecture vanished or appeared.
    pub symbol: Option<String>,
    /// Its earlier resources, as `kernels` lists them.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub before: Option<Resources>,
    /// Its later resources.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub after: Option<Resources>,
    /// Whether it got worse.
    pub worse: bool,
}

/// One place in a build that has a kernel. A template's may be in many files and bundles.
#[derive(Clone, Copy)]
struct Instance<'a> {
    file: &'a CodeFile,
    target: &'a TargetId,
    resources: Resources,
}

/// By processor, and then by symbol.
type Kernels<'a> = BTreeMap<&'a str, BTreeMap<&'a str, Vec<Instance<'a>>>>;

fn kernels(files: &[CodeFile]) -> Kernels<'_> {
    let mut all = Kernels::new();
    for file in files {
        for object in file.objects() {
            let own = all.entry(&object.target.processor).or_default();
            for kernel in &object.kernels {
                let instance =
                    Instance { file, target: &object.target, resources: kernel.resources };
                own.entry(&kernel.symbol).or_default().push(instance);
            }
        }
    }
    all
}

impl Instance<'_> {
    fn is_at_the_place_of(&self, other: &Self) -> bool {
        base_name(self.file) == base_name(other.file) && self.target == other.target
    }
}

fn worst<'a, 'b: 'a>(all: impl Iterator<Item = &'a Instance<'b>>) -> Option<&'a Instance<'b>> {
    all.max_by_key(|it| (it.resources.scratch, it.resources.spills(), it.resources.vgpr))
}

/// The worst first. Kernels are paired by processor and symbol, and by file name where that is
/// needed and possible.
pub fn changes(old: &[CodeFile], new: &[CodeFile]) -> Vec<Change> {
    let lost = lost_targets(old, new);
    let whole = |&(file, target): &(&CodeFile, &TargetId), worse| Change {
        file: file.path.clone(),
        arch: target.to_string(),
        symbol: None,
        before: None,
        after: None,
        worse,
    };
    let mut all: Vec<_> = lost.iter().map(|it| whole(it, true)).collect();
    all.extend(lost_targets(new, old).iter().map(|it| whole(it, false)));
    let lost: BTreeSet<_> = lost.into_iter().map(|(file, target)| (&file.path, target)).collect();
    let is_reported = |it: &Instance| lost.contains(&(&it.file.path, it.target));
    let before = kernels(old);
    for (processor, after) in kernels(new) {
        // Generic code may have taken the place of a processor's own, or the other way round.
        let stands_in =
            |other: &&str| is_generic_for(processor, other) || is_generic_for(other, processor);
        let other = before.keys().copied().find(stands_in);
        let Some(before) = before.get(processor).or(other.map(|other| &before[other])) else {
            continue;
        };
        for symbol in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let [then, now] =
                [before, &after].map(|side| side.get(symbol).map_or(&[][..], |it| it));
            // A file that is gone gets one line, and not one for each of its kernels.
            if !(now.is_empty() && then.iter().all(is_reported)) {
                add_kernel(symbol, then, now, &mut all);
            }
        }
    }
    all.sort_by_key(|change| Reverse(change.severity()));
    all
}

fn is_generic_for(generic: &str, processor: &str) -> bool {
    let generic = generic.parse::<TargetId>().ok().filter(|it| !it.is_spirv());
    generic.is_some_and(|it| it.fit_for_processor(processor).is_some())
}

fn add_kernel(symbol: &str, then: &[Instance], now: &[Instance], all: &mut Vec<Change>) {
    let mut add = |before: Option<&Instance>, after: Option<&Instance>| {
        let Some(place) = after.or(before) else { return };
        let [before, after] = [before, after].map(|it| it.map(|it| it.resources));
        if before != after {
            all.push(Change {
                file: place.file.path.clone(),
                arch: place.target.to_string(),
                symbol: Some(symbol.to_owned()),
                before,
                after,
                worse: before.zip(after).is_some_and(|(before, after)| is_worse(&before, &after)),
            });
        }
    };
    if now.is_empty() {
        add(worst(then.iter()), None);
        return;
    }
    for place in now.chunk_by(|a, b| a.file.path == b.file.path && a.target == b.target) {
        let namesakes = then.iter().filter(|it| it.is_at_the_place_of(&place[0]));
        let nearness = |it: &Instance| shared_ending(&it.file.path, &place[0].file.path);
        let nearest = namesakes.clone().map(nearness).max();
        let same_place = namesakes.filter(|it| Some(nearness(it)) == nearest);
        add(worst(same_place).or(worst(then.iter())), worst(place.iter()));
    }
}

impl Resources {
    /// Such as `scratch 0 -> 64, VGPR 32 -> 128`.
    pub fn differences(&self, after: &Self) -> String {
        let values = |it: &Self| {
            [
                ("scratch", it.scratch),
                ("waves", it.waves.unwrap_or(0)),
                ("VGPR spills", it.vgpr_spills),
                ("SGPR spills", it.sgpr_spills),
                ("VGPR", it.vgpr),
                ("AGPR", it.agpr),
                ("SGPR", it.sgpr),
                ("LDS", it.lds),
            ]
        };
        let pairs = values(self).into_iter().zip(values(after)).filter(|(then, now)| then != now);
        pairs
            .map(|((name, then), (_, now))| format!("{name} {then} -> {now}"))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

fn is_worse(before: &Resources, after: &Resources) -> bool {
    let lost_waves = before.waves.zip(after.waves).is_some_and(|(before, after)| after < before);
    after.scratch > before.scratch
        || after.vgpr_spills > before.vgpr_spills
        || after.sgpr_spills > before.sgpr_spills
        || lost_waves
}

/// The fields are in their order of importance.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Severity {
    is_worse: bool,
    is_whole_arch: bool,
    gained_scratch: u64,
    lost_waves: u64,
    gained_spills: u64,
    gained_vgprs: u64,
}

impl Change {
    fn severity(&self) -> Severity {
        let mut severity = Severity {
            is_worse: self.worse,
            is_whole_arch: self.symbol.is_none(),
            ..Severity::default()
        };
        if let Some((before, after)) = self.before.zip(self.after) {
            severity.gained_scratch = after.scratch.saturating_sub(before.scratch);
            severity.lost_waves =
                before.waves.unwrap_or(0).saturating_sub(after.waves.unwrap_or(0));
            severity.gained_spills = after.spills().saturating_sub(before.spills());
            severity.gained_vgprs = after.vgpr.saturating_sub(before.vgpr);
        }
        severity
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    /// A real library, relabelled as code for `target`, in which every kernel has this much scratch.
    fn library(target: &str, scratch: u64) -> Vec<CodeFile> {
        let captures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/captures/code-objects");
        let path = captures.join("hip-7.2/libtiny-gfx942.so");
        let mut files = crate::gpu_code::read(&path, &path).unwrap();
        for object in files[0].bundles.iter_mut().flat_map(|bundle| &mut bundle.objects) {
            object.target = target.parse().unwrap();
            for kernel in &mut object.kernels {
                kernel.resources.scratch = scratch;
            }
        }
        files
    }

    #[test]
    fn generic_code_is_compared_with_the_code_that_it_replaces() {
        for (old, new) in [("gfx942", "gfx9-4-generic"), ("gfx9-4-generic", "gfx942")] {
            let mut before = library(old, 0);
            before.extend(library("gfx1100", 64));
            let changes = changes(&before, &library(new, 64));
            assert!(changes.iter().any(|it| it.symbol.is_some() && it.worse), "{old} to {new}");
        }
    }
}
