//! Splits the selected jobs between machines. Each machine computes the same split from the suite
//! and the selection alone. `balance` does the packing for `--timings`.
//!
//! A shard mixes architectures, or images under `--runtime host`, only if there are fewer shards
//! than those. With both `--arch` and `--shard`, shards are numbered over the whole suite.

use anyhow::bail;
use indexmap::{IndexMap, IndexSet};

use super::Planned;
use super::balance::{self, Places, Task};
use super::estimates::Estimates;
use crate::id::JobId;
use crate::store::{Runtime, Selection, Shard, Split, Timings};
use crate::suite::{Job, Origin};
use crate::text;

/// What a split needs to know of a selected job.
#[derive(Clone, Debug)]
struct Member {
    id: JobId,
    arch: Option<String>,
    runs: bool,
    emulated: bool,
    /// Its own target and that of its baseline, each with its image.
    targets: IndexMap<String, Origin>,
}

#[derive(Clone, Debug, Default)]
pub struct Parts {
    members: Vec<Member>,
    split: Split,
    runtime: Runtime,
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

/// Groups places that have the same key, in the order in which the keys first appear.
fn group_by<K: Eq + std::hash::Hash>(places: &[usize], key: impl Fn(usize) -> K) -> Vec<Places> {
    let mut groups: IndexMap<K, Places> = IndexMap::new();
    for &place in places {
        groups.entry(key(place)).or_default().push(place);
    }
    groups.into_values().collect()
}

impl Parts {
    /// A job with no architecture goes with the first of `archs`.
    pub(super) fn new(
        selected: &[Planned],
        archs: IndexSet<String>,
        selection: &Selection,
    ) -> Self {
        let member = |planned: &Planned| {
            let job = &planned.job;
            // Schema 1 split by target alone.
            let arch = if selection.sets_up_for_all_shards {
                None
            } else {
                job.arch.as_ref().or(archs.first())
            };
            let needed = [job].into_iter().chain(planned.baseline());
            Member {
                id: job.id.clone(),
                arch: arch.cloned(),
                runs: planned.runs(),
                emulated: job.work.emulated,
                targets: needed.map(|it| (it.id.target().into(), it.work.origin.clone())).collect(),
            }
        };
        Self {
            members: selected.iter().map(member).collect(),
            split: selection.split.clone(),
            runtime: selection.runtime,
        }
    }

    pub fn archs(&self) -> impl Iterator<Item = &str> {
        let archs = self.members.iter().filter_map(|member| member.arch.as_deref());
        archs.collect::<IndexSet<_>>().into_iter()
    }

    pub fn arch_of(&self, place: usize) -> Option<&str> {
        self.members[place].arch.as_deref()
    }

    fn by_arch(&self) -> Vec<Places> {
        group_by(&Vec::from_iter(0..self.members.len()), |place| self.arch_of(place))
    }

    /// Those of these jobs that count towards the size of a shard, target by target.
    fn counted_by_target(&self, places: &[usize]) -> Vec<Places> {
        let mut counted = places.to_vec();
        counted.retain(|&place| self.members[place].runs || self.split == Split::AllJobs);
        group_by(&counted, |place| self.members[place].id.target())
    }

    /// The number of shards that gives one to each target of each architecture.
    pub fn usual_shards(&self) -> usize {
        self.by_arch().iter().map(|places| self.counted_by_target(places).len().max(1)).sum()
    }

    /// For each selected job, whether it is in this part.
    pub fn choose(&self, arch: Option<&str>, shard: Option<Shard>) -> Vec<bool> {
        let shard = shard.unwrap_or(Shard { index: 1, count: 1 });
        let mut chosen = vec![false; self.members.len()];
        for &place in &self.shards(shard.count)[shard.index - 1] {
            chosen[place] = arch.is_none() || arch == self.arch_of(place);
        }
        chosen
    }

    /// Whether there are jobs here, and all of them are emulated.
    pub fn is_emulated(&self, shard: &[usize]) -> bool {
        !shard.is_empty() && shard.iter().all(|&place| self.members[place].emulated)
    }

    /// The different images that these jobs run in. A `host` target has none.
    pub fn images_of(&self, shard: &[usize]) -> Vec<&Origin> {
        let running = shard.iter().map(|&place| &self.members[place]).filter(|it| it.runs);
        let mut images = Vec::new();
        for origin in running.flat_map(|member| member.targets.values()) {
            if origin.has_image() && !images.contains(&origin) {
                images.push(origin);
            }
        }
        images
    }

    /// The jobs of each of `count` shards. A shard has several architectures only if there are
    /// fewer shards than those.
    pub fn shards(&self, count: usize) -> Vec<Places> {
        let by_arch = self.by_arch();
        let mut shards = match &self.split {
            _ if count == 1 || count < by_arch.len() => {
                let share = |index| Shard { index, count }.share(&vec![1; by_arch.len()]);
                return (1..=count).map(|index| by_arch[share(index)].concat()).collect();
            }
            Split::Timings(timings) => self.by_time(&by_arch, count, timings),
            Split::AllJobs | Split::RunningJobs => self.by_number(&by_arch, count),
        };
        shards.resize(count, Places::new());
        shards
    }

    fn by_number(&self, by_arch: &[Places], count: usize) -> Vec<Places> {
        let counted: Vec<_> = by_arch.iter().map(|it| self.counted_by_target(it)).collect();
        let sizes: Vec<_> = counted.iter().map(|targets| targets.concat().len().max(1)).collect();
        let mut shards = Vec::new();
        for (arch, count) in Shard::share_out(count, &sizes).into_iter().enumerate() {
            let jobs = counted[arch].concat();
            let sizes: Vec<_> = counted[arch].iter().map(Vec::len).collect();
            let share = |index| jobs[Shard { index, count }.share(&sizes)].to_vec();
            let mut own: Vec<_> = (1..=count).map(share).collect();
            if self.split != Split::AllJobs {
                self.add_skipped(&by_arch[arch], &mut own);
            }
            shards.extend(own);
        }
        shards
    }

    /// Puts each skipped job of one architecture in the first of its shards that has its target.
    fn add_skipped(&self, of_arch: &[usize], shards: &mut [Places]) {
        let target_of = |place: usize| self.members[place].id.target();
        for skipped in group_by(of_arch, target_of) {
            let has_target =
                |shard: &Places| shard.iter().any(|&it| target_of(it) == target_of(skipped[0]));
            let first = shards.iter().position(has_target).unwrap_or(0);
            shards[first].extend(skipped.iter().filter(|&&place| !self.members[place].runs));
        }
    }

    /// Under `--runtime host` a shard can run only one image. The split stays as it would be under
    /// Docker if that is already so, since the matrix may have been planned without the flag.
    fn by_time(&self, by_arch: &[Places], count: usize, timings: &Timings) -> Vec<Places> {
        let shards = self.pack(by_arch, count, timings);
        if self.runtime != Runtime::Host || shards.iter().all(|it| self.images_of(it).len() < 2) {
            return shards;
        }
        let image_of = |place: usize| {
            let member = &self.members[place];
            if member.runs { Some(format!("{:?}", member.targets[0])) } else { None }
        };
        let mut by_image = Vec::new();
        for of_arch in by_arch {
            let mut groups = group_by(of_arch, image_of);
            // The skipped jobs need no shard of their own.
            if let Some(skipped) = groups.iter().position(|group| !self.members[group[0]].runs)
                && groups.len() > 1
            {
                let skipped = groups.remove(skipped);
                groups[0].extend(skipped);
            }
            by_image.extend(groups);
        }
        if by_image.len() > count { shards } else { self.pack(&by_image, count, timings) }
    }

    /// No shard gets jobs from two of the groups.
    fn pack(&self, groups: &[Places], count: usize, timings: &Timings) -> Vec<Places> {
        let estimates = Estimates::new(timings);
        let targets: IndexSet<_> = self.members.iter().flat_map(|it| it.targets.keys()).collect();
        let setups: Vec<_> = targets.iter().map(|target| estimates.of_setup(target)).collect();
        let task = |&place: &usize| {
            let member = &self.members[place];
            let needed = member.targets.keys().filter_map(|name| targets.get_index_of(name));
            Task { place, time: estimates.of_job(&member.id), targets: needed.collect() }
        };
        let tasks_of = |group: &Places| {
            group.iter().filter(|&&place| self.members[place].runs).map(task).collect()
        };
        let tasks: Vec<Vec<_>> = groups.iter().map(tasks_of).collect();
        let mut shards = Vec::new();
        for (group, mut own) in groups.iter().zip(balance::pack(&tasks, &setups, count)) {
            self.add_skipped(group, &mut own);
            shards.extend(own);
        }
        shards
    }
}
