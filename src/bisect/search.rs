//! Chooses which candidate `bisect` runs next, from what the runs so far have shown.
//!
//! The search halves the list on single runs. A flaky result leads it to a pair that has the flaky
//! candidate on one side, so only that pair is run again. If one of them changes sides, the halving
//! goes on.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

/// What one run says of its candidate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Observation {
    Good,
    Bad,
    Skipped,
}

/// How many more of a candidate's runs must say one thing than the other, for it to be believed.
/// If one run in five is wrong, such a lead is wrong once in 257 times. If none is, four runs for
/// each side of the pair keep a search of 64 candidates to 14 runs.
const LEAD: usize = 4;
/// A candidate with no such lead after this many runs is too flaky to judge.
const MAX_RUNS: usize = 16;

/// What a candidate's runs say of it so far.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Standing {
    Untried,
    /// It has been good as often as bad.
    Tied,
    Good,
    Bad,
    Skipped,
}

/// One candidate's observations.
#[derive(Clone, Default)]
pub struct Observations(pub Vec<Observation>);

impl Observations {
    pub fn count(&self, observation: Observation) -> usize {
        self.0.iter().filter(|&&own| own == observation).count()
    }

    pub fn disagree(&self) -> bool {
        self.0.contains(&Observation::Good) && self.0.contains(&Observation::Bad)
    }

    fn is_sure(&self) -> bool {
        self.count(Observation::Good).abs_diff(self.count(Observation::Bad)) >= LEAD
    }

    pub fn standing(&self) -> Standing {
        let runs = self.0.len();
        if runs == 0 {
            return Standing::Untried;
        }
        let is_mostly_skipped = 2 * self.count(Observation::Skipped) >= runs;
        if is_mostly_skipped || (runs >= MAX_RUNS && !self.is_sure()) {
            return Standing::Skipped;
        }
        match self.count(Observation::Good).cmp(&self.count(Observation::Bad)) {
            Ordering::Greater => Standing::Good,
            Ordering::Less => Standing::Bad,
            Ordering::Equal => Standing::Tied,
        }
    }
}

/// Candidates are given by their place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Run(usize),
    /// Both are sure, and any between them are skipped.
    Narrowed {
        last_good: usize,
        first_bad: usize,
    },
    /// The outermost that are not skipped are not a good one and a later bad one.
    EndsDoNotDiffer {
        first: usize,
        last: usize,
    },
    TooManySkipped,
}

pub fn next(candidates: &[Observations]) -> Next {
    let standing = |at: usize| candidates[at].standing();
    let all = 0..candidates.len();
    let mut ends = all.clone().take(1).chain(all.clone().last());
    let untried_end = ends.find(|&at| standing(at) == Standing::Untried);
    let tied = all.clone().find(|&at| standing(at) == Standing::Tied);
    if let Some(at) = untried_end.or(tied) {
        return Next::Run(at);
    }

    let usable: Vec<_> = all.filter(|&at| standing(at) != Standing::Skipped).collect();
    let [first, .., last] = usable[..] else { return Next::TooManySkipped };
    if let Some(at) = [first, last].into_iter().find(|&at| standing(at) == Standing::Untried) {
        return Next::Run(at);
    }
    for (end, expected) in [(first, Standing::Good), (last, Standing::Bad)] {
        if standing(end) != expected {
            let is_sure = candidates[end].is_sure();
            return if is_sure { Next::EndsDoNotDiffer { first, last } } else { Next::Run(end) };
        }
    }

    let first_bad = (first..last).find(|&at| standing(at) == Standing::Bad).unwrap_or(last);
    let last_good = (first..first_bad).rfind(|&at| standing(at) == Standing::Good).unwrap_or(first);
    let untried: Vec<_> =
        (last_good..first_bad).filter(|&at| standing(at) == Standing::Untried).collect();
    if let Some(&middle) = untried.get(untried.len() / 2) {
        return Next::Run(middle);
    }
    let unsure = [first_bad, last_good].into_iter().filter(|&at| !candidates[at].is_sure());
    match unsure.min_by_key(|&at| candidates[at].0.len()) {
        Some(at) => Next::Run(at),
        None => Next::Narrowed { last_good, first_bad },
    }
}

#[cfg(test)]
mod tests {
    use super::Observation::*;
    use super::*;

    /// The end of a search, and how many runs it took. `run` is told how often a candidate has run.
    fn search(count: usize, run: impl Fn(usize, usize) -> Observation) -> (Next, usize) {
        let mut candidates = vec![Observations::default(); count];
        for runs in 0..=MAX_RUNS * count {
            let Next::Run(at) = next(&candidates) else { return (next(&candidates), runs) };
            let observation = run(at, candidates[at].0.len());
            candidates[at].0.push(observation);
        }
        panic!("it does not end");
    }

    fn from(first_bad: usize, at: usize) -> Observation {
        if at < first_bad { Good } else { Bad }
    }

    fn pair(first_bad: usize) -> Next {
        Next::Narrowed { last_good: first_bad - 1, first_bad }
    }

    #[test]
    fn sixty_four_candidates_take_at_most_fourteen_runs_wherever_the_regression_is() {
        for first_bad in 1..64 {
            let (end, runs) = search(64, |at, _| from(first_bad, at));
            assert_eq!(end, pair(first_bad));
            assert!((13..=14).contains(&runs), "{runs}");
        }
    }

    #[test]
    fn three_lies_in_a_row_from_any_candidate_do_not_change_the_answer() {
        for first_bad in 1..16 {
            for liar in 0..16 {
                let run = |at, runs| match from(first_bad, at) {
                    Good if at == liar && runs < 3 => Bad,
                    Bad if at == liar && runs < 3 => Good,
                    right => right,
                };
                assert_eq!(search(16, run).0, pair(first_bad), "{liar} lies");
            }
        }
    }

    #[test]
    fn a_skipped_or_evenly_flaky_candidate_is_never_named_and_never_hides_the_regression() {
        for first_bad in 2..15 {
            for odd in 0..16 {
                let wanted = Next::Narrowed {
                    last_good: first_bad - 1 - usize::from(odd == first_bad - 1),
                    first_bad: first_bad + usize::from(odd == first_bad),
                };
                let skips = |at, _| if at == odd { Skipped } else { from(first_bad, at) };
                assert_eq!(search(16, skips).0, wanted);
                let alternates = |at, runs: usize| {
                    if at == odd { [Good, Bad][runs % 2] } else { from(first_bad, at) }
                };
                assert_eq!(search(16, alternates).0, wanted);
            }
        }
    }

    #[test]
    fn ends_that_do_not_differ_stop_the_search() {
        let ends = Next::EndsDoNotDiffer { first: 0, last: 8 };
        assert_eq!(search(9, |_, _| Good), (ends, 5));
        assert_eq!(search(9, |_, _| Bad), (ends, 5));
        assert_eq!(search(9, |at, _| if at == 0 { Bad } else { Good }), (ends, 5));
        assert_eq!(search(3, |at, _| if at == 0 { Good } else { Skipped }).0, Next::TooManySkipped);
    }
}
