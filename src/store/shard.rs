//! Defines a shard, as in `--shard 1/4`, and the arithmetic that shares jobs between shards by
//! number. `plan::parts` uses it, and every machine gets the same answer.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_SHARDS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    /// From 1.
    pub index: usize,
    pub count: usize,
}

impl Shard {
    /// This shard's jobs, by position, given each target's number of jobs. An image is tens of
    /// gigabytes, so a target is split only when there are more shards than targets.
    pub fn share(self, targets: &[usize]) -> Range<usize> {
        let targets: Vec<_> = targets.iter().copied().filter(|&jobs| jobs > 0).collect();
        let start_of = |target: usize| targets[..target].iter().sum::<usize>();
        let part = |whole: usize, index: usize, count: usize| (whole * index).div_ceil(count);
        if self.count <= targets.len() {
            let edge = |index| start_of(part(targets.len(), index, self.count));
            return edge(self.index - 1)..edge(self.index);
        }
        let mut index = self.index;
        for (target, count) in Self::share_out(self.count, &targets).into_iter().enumerate() {
            if index <= count {
                let edge = |index| start_of(target) + part(targets[target], index, count);
                return edge(index - 1)..edge(index);
            }
            index -= count;
        }
        0..0
    }

    /// How many of `count` shards each of these groups of jobs gets. Each gets at least one, and
    /// none gets more than it has jobs.
    pub fn share_out(count: usize, groups: &[usize]) -> Vec<usize> {
        // Each spare shard goes to the group whose shards have the most jobs each.
        let mut shards = vec![1; groups.len()];
        for _ in groups.len()..count.min(groups.iter().sum()) {
            let busier =
                |&a: &usize, &b: &usize| (groups[a] * shards[b]).cmp(&(groups[b] * shards[a]));
            if let Some(busiest) = (0..groups.len()).rev().max_by(busier) {
                shards[busiest] += 1;
            }
        }
        shards
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/').map(|(index, count)| (index.parse(), count.parse())) {
            Some((Ok(index @ 1..), Ok(count @ ..=MAX_SHARDS))) if index <= count => {
                Ok(Self { index, count })
            }
            _ => Err(format!(
                "a shard is I/N, with I from 1 to N and N up to {MAX_SHARDS}, such as 1/4"
            )),
        }
    }
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(targets: &[usize], count: usize) -> Vec<Range<usize>> {
        (1..=count).map(|index| Shard { index, count }.share(targets)).collect()
    }

    #[test]
    fn every_job_is_in_exactly_one_shard() {
        for targets in [&[7, 7][..], &[1, 0, 12, 3], &[5], &[]] {
            for count in 1..20 {
                let jobs: Vec<_> = shares(targets, count).into_iter().flatten().collect();
                assert_eq!(
                    jobs,
                    (0..targets.iter().sum()).collect::<Vec<usize>>(),
                    "{targets:?} {count}"
                );
            }
        }
    }

    #[test]
    fn no_shard_mixes_targets_that_it_need_not() {
        assert_eq!(shares(&[2, 9], 2), [0..2, 2..11]);
        assert_eq!(shares(&[2, 9], 4), [0..2, 2..5, 5..8, 8..11]);
        assert_eq!(shares(&[3, 3, 3, 3], 2), [0..6, 6..12]);
    }
}
