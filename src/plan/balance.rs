//! Packs timed jobs into shards so that the longest shard is short. A shard also pays once for
//! setting up each target that its jobs need.
//!
//! It searches for the shortest time limit at which first-fit packing needs no more shards than
//! there are. It uses only whole numbers and stable sorts, so every machine gets the same answer.

use std::cmp::Reverse;

/// One shard's jobs, by their places among the selected.
pub type Places = Vec<usize>;

pub struct Task {
    /// The job's place among the selected.
    pub place: usize,
    pub time: u64,
    /// Indexes into the list of set-up times. The job's own target is first.
    pub targets: Vec<usize>,
}

#[derive(Clone, Default)]
struct Bin {
    places: Places,
    targets: Vec<usize>,
    time: u64,
}

impl Bin {
    /// What the task would add to this shard's time, beyond its own.
    fn setup_time(&self, task: &Task, setups: &[u64]) -> u64 {
        let new = task.targets.iter().filter(|target| !self.targets.contains(target));
        new.map(|&target| setups[target]).sum()
    }

    fn add(&mut self, task: &Task, setups: &[u64]) {
        self.time += self.setup_time(task, setups) + task.time;
        for &target in &task.targets {
            if !self.targets.contains(&target) {
                self.targets.push(target);
            }
        }
        self.places.push(task.place);
    }
}

/// Each group's shards. Every group gets at least one, and together they get at most `count`, which
/// must not be less than the number of groups.
pub fn pack(groups: &[Vec<Task>], setups: &[u64], count: usize) -> Vec<Vec<Places>> {
    let alone = |task: &Task| task.time + Bin::default().setup_time(task, setups);
    let pack_all = |limit| -> Vec<Vec<Bin>> {
        groups.iter().map(|tasks| pack_group(tasks, setups, limit)).collect()
    };
    let mut shortest = groups.iter().flatten().map(alone).max().unwrap_or(0);
    let mut enough = groups.iter().flatten().map(alone).sum::<u64>();
    while shortest < enough {
        let limit = shortest.midpoint(enough);
        if pack_all(limit).iter().map(Vec::len).sum::<usize>() <= count {
            enough = limit;
        } else {
            shortest = limit + 1;
        }
    }
    let places = |bins: Vec<Bin>| bins.into_iter().map(|bin| bin.places).collect();
    pack_all(enough).into_iter().map(places).collect()
}

/// The fewest shards that one of a few orders gives. Long jobs are hard to place late, while short
/// ones waste the least set-up if they come target by target.
fn pack_group(tasks: &[Task], setups: &[u64], limit: u64) -> Vec<Bin> {
    let in_order = |long_from: u64| {
        let mut order: Vec<_> = tasks.iter().collect();
        order.sort_by_key(|task| Reverse(task.time));
        let short = order.partition_point(|task| task.time >= long_from);
        order[short..].sort_by_key(|task| (Reverse(setups[task.targets[0]]), task.targets[0]));
        first_fit(&order, setups, limit)
    };
    let tries = [u64::MAX, limit / 2, limit / 4, limit / 8, 0].map(in_order);
    tries.into_iter().min_by_key(Vec::len).unwrap_or_default()
}

/// Puts each task in the first shard that has room, among those where it needs the least set-up.
fn first_fit(order: &[&Task], setups: &[u64], limit: u64) -> Vec<Bin> {
    let mut bins = vec![Bin::default()];
    for task in order {
        let has_room =
            |bin: &&mut Bin| bin.time + bin.setup_time(task, setups) + task.time <= limit;
        match bins.iter_mut().filter(has_room).min_by_key(|bin| bin.setup_time(task, setups)) {
            Some(bin) => bin.add(task, setups),
            None => {
                let mut bin = Bin::default();
                bin.add(task, setups);
                bins.push(bin);
            }
        }
    }
    bins
}
