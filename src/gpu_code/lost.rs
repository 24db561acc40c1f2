//! Finds the architectures that a file had code for in one build and has not in another, for
//! `changes`. Names and folders change between builds, so each file is first given its peers.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use super::{CodeFile, TargetId, without_gpu_names};

/// A file's own name, which stays the same when its folder or its wheel's version changes.
pub fn base_name(file: &CodeFile) -> &str {
    file.path.rsplit(['/', '!']).next().unwrap_or_default()
}

/// How many names two paths share, from their ends.
pub fn shared_ending(one: &str, other: &str) -> usize {
    one.rsplit(['/', '!']).zip(other.rsplit(['/', '!'])).take_while(|(a, b)| a == b).count()
}

struct Placed<'a> {
    file: &'a CodeFile,
    targets: BTreeSet<&'a TargetId>,
    /// For a file that is for one GPU, it leaves out that GPU.
    name: Cow<'a, str>,
    /// Its path, with no GPU's name.
    path: Cow<'a, str>,
    /// For a file that is for one GPU, the folder of its set.
    set: Option<&'a str>,
}

impl<'a> Placed<'a> {
    fn of(file: &'a CodeFile) -> Self {
        let set = file.set().filter(|_| file.is_bare);
        let name = base_name(file);
        let name = if set.is_some() { without_gpu_names(name) } else { name.into() };
        Self { file, targets: file.targets(), name, path: without_gpu_names(&file.path), set }
    }

    /// How well `other` stands for this file: first by name, then by how many folders their sets
    /// share, and then, for namesakes in a set, by their own folders. It is `None` if it cannot, as a
    /// library cannot stand for the files that it loads.
    fn likeness(&self, other: &Self) -> Option<(bool, usize, usize)> {
        let is_namesake = self.name == other.name;
        let Some(set) = self.set else { return Some((is_namesake, 0, 0)) };
        let sets = shared_ending(set, other.set?);
        let folders = if is_namesake { shared_ending(&self.path, &other.path) } else { 0 };
        Some((is_namesake, sets, folders))
    }

    /// The targets of the files among `others` that are most like this one.
    fn targets_of_peers<'b>(&self, others: &[Placed<'b>]) -> BTreeSet<&'b TargetId> {
        let best = others.iter().filter_map(|other| self.likeness(other)).max();
        let peers = others.iter().filter(|other| best.is_some() && self.likeness(other) == best);
        peers.flat_map(|peer| peer.targets.iter().copied()).collect()
    }
}

/// Whether the kernels that `file` had for `target` are now in libraries, and were not before.
fn has_moved(file: &CodeFile, target: &TargetId, old: &[CodeFile], new: &[CodeFile]) -> bool {
    let is_empty = is_in_libraries(file, target, &[]);
    is_empty || (is_in_libraries(file, target, new) && !is_in_libraries(file, target, old))
}

fn is_in_libraries(file: &CodeFile, target: &TargetId, build: &[CodeFile]) -> bool {
    let had = file.objects().filter(|it| it.target == *target).flat_map(|it| &it.kernels);
    let mut missing: HashSet<_> = had.map(|kernel| &kernel.symbol).collect();
    let fits = |code: &TargetId| target.gpus().iter().all(|gpu| code.fit_for(gpu).is_some());
    // Another file for one GPU is no excuse, since sets can have kernels of the same name.
    let libraries = build.iter().filter(|file| !file.is_bare || file.set().is_none());
    for object in libraries.flat_map(CodeFile::objects).filter(|it| fits(&it.target)) {
        for kernel in &object.kernels {
            missing.remove(&kernel.symbol);
        }
    }
    missing.is_empty()
}

/// The files and targets of `old` whose GPUs their peers in `new` have no code for.
pub fn lost_targets<'a>(
    old: &'a [CodeFile],
    new: &[CodeFile],
) -> Vec<(&'a CodeFile, &'a TargetId)> {
    let others: Vec<_> = new.iter().filter(|file| !file.is_unopened()).map(Placed::of).collect();
    let mut lost = Vec::new();
    for placed in old.iter().map(Placed::of) {
        let remaining = placed.targets_of_peers(&others);
        let has_code = |gpu: &TargetId| remaining.iter().any(|it| it.fit_for(gpu).is_some());
        for &target in placed.targets.iter().filter(|it| !it.gpus().iter().all(has_code)) {
            // With no set left at all, the new build may have linked that code in.
            if !(placed.set.is_some()
                && remaining.is_empty()
                && has_moved(placed.file, target, old, new))
            {
                lost.push((placed.file, target));
            }
        }
    }
    lost
}
