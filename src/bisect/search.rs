//! Which candidate to run next, from what the runs so far have shown.

use serde::{Deserialize, Serialize};

/// What one run says of its candidate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Finding {
    Good,
    Bad,
    Skipped,
}

/// One candidate's findings.
#[derive(Clone, Default)]
pub struct Findings(pub Vec<Finding>);

impl Findings {
    /// `None` until it has run. One whose runs disagree is flaky, and so is skipped.
    pub fn standing(&self) -> Option<Finding> {
        let first = *self.0.first()?;
        Some(if self.0.iter().all(|&finding| finding == first) { first } else { Finding::Skipped })
    }
}

/// Candidates are given by their place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Run(usize),
    /// Both have run twice, and any between them are skipped.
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

pub fn next(candidates: &[Findings]) -> Next {
    let standing = |at: usize| candidates[at].standing();
    let usable: Vec<_> =
        (0..candidates.len()).filter(|&at| standing(at) != Some(Finding::Skipped)).collect();
    let [first, .., last] = usable[..] else { return Next::TooManySkipped };
    match (standing(first), standing(last)) {
        (None, _) => return Next::Run(first),
        (_, None) => return Next::Run(last),
        (Some(Finding::Good), Some(Finding::Bad)) => {}
        _ => return Next::EndsDoNotDiffer { first, last },
    }
    let first_bad = (first..last).find(|&at| standing(at) == Some(Finding::Bad)).unwrap_or(last);
    let last_good =
        (first..first_bad).rfind(|&at| standing(at) == Some(Finding::Good)).unwrap_or(first);
    let untried: Vec<_> = (last_good..first_bad).filter(|&at| standing(at).is_none()).collect();
    let unconfirmed = [first_bad, last_good].into_iter().find(|&at| candidates[at].0.len() < 2);
    untried
        .get(untried.len() / 2)
        .copied()
        .or(unconfirmed)
        .map_or(Next::Narrowed { last_good, first_bad }, Next::Run)
}

#[cfg(test)]
mod tests {
    use super::Finding::*;
    use super::*;

    /// The end of a search, and how many runs it took. `run` is told how often a candidate has run.
    fn search(count: usize, run: impl Fn(usize, usize) -> Finding) -> (Next, usize) {
        let mut candidates = vec![Findings::default(); count];
        for runs in 0..=2 * count {
            let Next::Run(at) = next(&candidates) else { return (next(&candidates), runs) };
            let finding = run(at, candidates[at].0.len());
            candidates[at].0.push(finding);
        }
        panic!("it does not end");
    }

    fn from(first_bad: usize, at: usize) -> Finding {
        if at < first_bad { Good } else { Bad }
    }

    #[test]
    fn sixty_four_candidates_take_at_most_ten_runs_wherever_the_regression_is() {
        for first_bad in 1..64 {
            let (end, runs) = search(64, |at, _| from(first_bad, at));
            assert_eq!(end, Next::Narrowed { last_good: first_bad - 1, first_bad });
            assert!((9..=10).contains(&runs), "{runs}");
        }
    }

    #[test]
    fn a_skipped_or_flaky_candidate_is_never_named_and_never_hides_the_regression() {
        for (first_bad, odd) in
            (2..15).flat_map(|first_bad| (0..16).map(move |odd| (first_bad, odd)))
        {
            let wanted = Next::Narrowed {
                last_good: first_bad - 1 - usize::from(odd == first_bad - 1),
                first_bad: first_bad + usize::from(odd == first_bad),
            };
            assert_eq!(
                search(16, |at, _| if at == odd { Skipped } else { from(first_bad, at) }).0,
                wanted
            );
            let wrong_at_first = |at, runs| match (from(first_bad, at), at == odd && runs == 0) {
                (Good, true) => Bad,
                (_, true) => Good,
                (right, false) => right,
            };
            if ![0, 15].contains(&odd) {
                assert_eq!(search(16, wrong_at_first).0, wanted);
            }
        }
    }

    #[test]
    fn ends_that_do_not_differ_stop_the_search() {
        let ends = Next::EndsDoNotDiffer { first: 0, last: 8 };
        assert_eq!(search(9, |_, _| Good), (ends, 2));
        assert_eq!(search(9, |_, _| Bad), (ends, 2));
        assert_eq!(search(9, |at, _| if at == 0 { Bad } else { Good }), (ends, 2));
        assert_eq!(search(3, |at, _| if at == 0 { Good } else { Skipped }).0, Next::TooManySkipped);
    }
}
