//! Splits the selected jobs between machines: by architecture, and then by target.

use anyhow::bail;
use indexmap::{IndexMap, IndexSet};

use super::Planned;
use crate::store::{Selection, Shard};
use crate::suite::Job;
use crate::text;

/// The jobs of one architecture: for each target, their places among the selected.
type Targets = Vec<Vec<usize>>;

#[derive(Clone, Debug, Default)]
pub struct Parts {
    by_arch: IndexMap<Option<String>, Targets>,
    /// For each selected job.
    emulated: Vec<bool>,
}

/// The architectures of these jobs, which must include any that `--arch` names.
pub fn archs(jobs: &[Job], only_arch: Option<&str>) -> anyhow::Result<IndexSet<String>> {
    let archs: IndexSet<_> = jobs.iter().filter_map(|job| job.arch.clone()).collect();
    if let Some(arch) = only_arch.filter(|arch| !archs.contains(*arch)) {
        bail!(
            "--arch {arch}: the suite has no job for it; {}",
            text::suggest(arch, archs.iter().map(String::as_str))
        );
    }
    Ok(archs)
}

fn size(targets: &Targets) -> usize {
    targets.iter().map(Vec::len).sum()
}

fn share(targets: &Targets, shard: Shard) -> Vec<usize> {
    let sizes: Vec<_> = targets.iter().map(Vec::len).collect();
    targets.concat().drain(shard.share(&sizes)).collect()
}

impl Parts {
    /// A job with no architecture goes with the first of `archs`.
    pub(super) fn new(
        selected: &[Planned],
        archs: IndexSet<String>,
        selection: &Selection,
    ) -> Self {
        let mut by_arch: IndexMap<_, IndexMap<_, Vec<_>>> = IndexMap::new();
        for (place, Planned { job, .. }) in selected.iter().enumerate() {
            // Schema 1 split by target alone.
            let arch =
                job.arch.as_ref().or(archs.first()).filter(|_| !selection.sets_up_for_all_shards);
            by_arch
                .entry(arch.cloned())
                .or_default()
                .entry(job.id.target())
                .or_default()
                .push(place);
        }
        let by_arch =
            by_arch.into_iter().map(|(arch, targets)| (arch, targets.into_values().collect()));
        Self {
            by_arch: by_arch.collect(),
            emulated: selected.iter().map(|planned| planned.job.work.emulated).collect(),
        }
    }

    pub fn archs(&self) -> impl Iterator<Item = &str> {
        self.by_arch.keys().flatten().map(String::as_str)
    }

    /// The number of shards that gives each target of each architecture one.
    pub fn usual_shards(&self) -> usize {
        self.by_arch.values().map(Vec::len).sum()
    }

    /// For each selected job, whether it is in this part.
    pub fn choose(&self, arch: Option<&str>, shard: Option<Shard>) -> Vec<bool> {
        let mut chosen = vec![false; self.emulated.len()];
        for (own, places) in self.of_shard(shard) {
            if arch.is_none() || arch == own {
                places.into_iter().for_each(|place| chosen[place] = true);
            }
        }
        chosen
    }

    /// Whether the shard has jobs, and all of them are emulated.
    pub fn is_emulated(&self, shard: Shard) -> bool {
        let places: Vec<_> =
            self.of_shard(Some(shard)).into_iter().flat_map(|(_, places)| places).collect();
        !places.is_empty() && places.iter().all(|&place| self.emulated[place])
    }

    /// A shard's jobs, by architecture. It has several only if there are fewer shards than those.
    pub fn of_shard(&self, shard: Option<Shard>) -> Vec<(Option<&str>, Vec<usize>)> {
        let all: Vec<_> =
            self.by_arch.iter().map(|(arch, targets)| (arch.as_deref(), targets)).collect();
        let whole = |&(arch, targets): &(_, &Targets)| (arch, targets.concat());
        match shard {
            None => all.iter().map(whole).collect(),
            Some(shard) if shard.count < all.len() => {
                all[shard.share(&vec![1; all.len()])].iter().map(whole).collect()
            }
            Some(shard) => {
                let sizes: Vec<_> = all.iter().map(|(_, targets)| size(targets)).collect();
                let own = shard.among(&sizes).map(|(at, own)| (all[at].0, share(all[at].1, own)));
                own.into_iter().collect()
            }
        }
    }
}
