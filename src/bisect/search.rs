//! Decides which candidate `bisect` runs next, and when it knows enough to stop. `belief` has the
//! probabilities.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::belief::{Belief, Counts};

/// How sure the search must be, to name a candidate.
pub const CONFIDENCE: f64 = 0.995;
/// How sure it must be that the list has no regression. This is lower, since the answer blames
/// nobody, and since ruling out ever rarer bugs has no end.
const CONFIDENCE_IN_NONE: f64 = 0.95;
pub const MAX_TRIALS: usize = 200;
/// The model has one rate for each side. So it cannot foresee trouble that strikes one candidate
/// alone, and the pair that it names is tried this often in any case.
const MIN_TRIALS_OF_PAIR: usize = 3;

/// What one run says of its candidate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Observation {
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

    pub fn counts(&self) -> Counts {
        Counts { passed: self.count(Observation::Good), failed: self.count(Observation::Bad) }
    }

    /// Half of its runs or more could not be judged, so the search steps round it.
    pub fn is_skipped(&self) -> bool {
        !self.0.is_empty() && 2 * self.count(Observation::Skipped) >= self.0.len()
    }
}

/// Where the regression is believed to be. Candidates are given by their place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub last_good: usize,
    /// The earliest that is believed to be bad. Any between the two may be bad too.
    pub known_bad: usize,
    /// The probability that the first bad candidate is among the suspects.
    pub confidence: f64,
}

impl Span {
    pub fn suspects(&self) -> RangeInclusive<usize> {
        self.last_good + 1..=self.known_bad
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    /// Any candidates within the span are skipped.
    Narrowed(Span),
    OutOfTrials(Span),
    /// These are the outermost candidates that are not skipped.
    EndsDoNotDiffer {
        first: usize,
        last: usize,
    },
    TooManySkipped,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Run(usize),
    Stop(End),
}

/// What the trials so far say of the candidates that are not skipped.
pub struct Search<'a> {
    candidates: &'a [Observations],
    /// The places of those that are not skipped.
    places: Vec<usize>,
    belief: Belief,
}

impl<'a> Search<'a> {
    /// `None` if fewer than two candidates are left.
    pub fn new(candidates: &'a [Observations]) -> Option<Self> {
        let places: Vec<_> =
            (0..candidates.len()).filter(|&at| !candidates[at].is_skipped()).collect();
        let counts: Vec<_> = places.iter().map(|&at| candidates[at].counts()).collect();
        (places.len() >= 2).then(|| Self { belief: Belief::new(&counts), places, candidates })
    }

    /// The likeliest pair of neighbours, widened until it has this probability or is the whole list.
    pub fn span(&self, wanted: f64) -> Span {
        let gaps = self.belief.gaps();
        let mut first = place_of_largest(&gaps);
        let mut last = first;
        let mut confidence = gaps[first];
        while confidence < wanted && last - first + 1 < gaps.len() {
            let earlier: f64 = gaps[..first].iter().sum();
            let later: f64 = gaps[last + 1..].iter().sum();
            if first > 0 && earlier >= later {
                first -= 1;
                confidence += gaps[first];
            } else {
                last += 1;
                confidence += gaps[last];
            }
        }
        Span { last_good: self.places[first], known_bad: self.places[last + 1], confidence }
    }

    fn next(&self) -> Next {
        let ends = [0, self.places.len() - 1].map(|end| self.places[end]);
        let least_tried = |pair: [usize; 2], wanted: usize| {
            let tries = |&at: &usize| self.candidates[at].counts().total();
            pair.into_iter().min_by_key(tries).filter(|at| tries(at) < wanted)
        };
        let likeliest = self.span(0.0);
        let last = self.candidates.len() - 1;
        // Both ends of the list come first, even if one is skipped. They show a misspelt name.
        let at =
            if let Some(end) = [0, last].into_iter().find(|&at| self.candidates[at].0.is_empty()) {
                end
            } else if let Some(end) = least_tried(ends, 1) {
                end
            } else if likeliest.confidence >= CONFIDENCE {
                match least_tried([likeliest.known_bad, likeliest.last_good], MIN_TRIALS_OF_PAIR) {
                    Some(side) => side,
                    None => return Next::Stop(End::Narrowed(likeliest)),
                }
            } else if self.belief.no_regression() >= CONFIDENCE_IN_NONE {
                return Next::Stop(End::EndsDoNotDiffer { first: ends[0], last: ends[1] });
            } else {
                self.places[place_of_largest(&self.belief.information())]
            };
        let trials: usize = self.candidates.iter().map(|it| it.0.len()).sum();
        if trials >= MAX_TRIALS {
            return Next::Stop(End::OutOfTrials(self.span(CONFIDENCE)));
        }
        Next::Run(at)
    }
}

fn place_of_largest(values: &[f64]) -> usize {
    (0..values.len()).max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(0)
}

pub fn next(candidates: &[Observations]) -> Next {
    Search::new(candidates).map_or(Next::Stop(End::TooManySkipped), |search| search.next())
}

#[cfg(test)]
mod tests {
    use super::Observation::*;
    use super::*;

    /// The end of a search, and how many runs it took. `run` is told how often a candidate has run.
    fn search(count: usize, mut run: impl FnMut(usize, usize) -> Observation) -> (End, usize) {
        let mut candidates = vec![Observations::default(); count];
        for runs in 0..=MAX_TRIALS {
            let at = match next(&candidates) {
                Next::Run(at) => at,
                Next::Stop(end) => return (end, runs),
            };
            let observation = run(at, candidates[at].0.len());
            candidates[at].0.push(observation);
        }
        panic!("it does not end");
    }

    fn from(first_bad: usize, at: usize) -> Observation {
        if at < first_bad { Good } else { Bad }
    }

    #[track_caller]
    fn suspects(end: End) -> RangeInclusive<usize> {
        let End::Narrowed(span) = end else { panic!("{end:?}") };
        assert!(span.confidence >= CONFIDENCE);
        span.suspects()
    }

    #[test]
    fn a_steady_check_takes_few_runs_wherever_the_regression_is() {
        let mut runs = Vec::new();
        for first_bad in 1..64 {
            let (end, own) = search(64, |at, _| from(first_bad, at));
            assert_eq!(suspects(end), first_bad..=first_bad);
            runs.push(own);
        }
        runs.sort_unstable();
        assert!(runs[31] <= 14 && runs[62] <= 16, "{runs:?}");
    }

    #[test]
    fn a_bug_that_shows_on_every_second_run_is_found() {
        for first_bad in 1..16 {
            let run = |at, runs: usize| if runs % 2 == 1 { from(first_bad, at) } else { Good };
            assert_eq!(suspects(search(16, run).0), first_bad..=first_bad);
        }
    }

    #[test]
    fn two_lies_in_a_row_from_any_candidate_do_not_change_the_answer() {
        for first_bad in 1..16 {
            for liar in 0..16 {
                let run = |at, runs| match from(first_bad, at) {
                    Good if at == liar && runs < 2 => Bad,
                    Bad if at == liar && runs < 2 => Good,
                    right => right,
                };
                assert_eq!(suspects(search(16, run).0), first_bad..=first_bad, "{liar} lies");
            }
        }
    }

    #[test]
    fn a_skipped_candidate_is_never_named_alone_and_never_hides_the_regression() {
        for first_bad in 2..15 {
            for odd in 0..16 {
                let earliest = first_bad - usize::from(odd == first_bad - 1);
                let latest = first_bad + usize::from(odd == first_bad);
                let skips = |at, _| if at == odd { Skipped } else { from(first_bad, at) };
                assert_eq!(suspects(search(16, skips).0), earliest..=latest);
            }
        }
    }

    #[test]
    fn ends_that_do_not_differ_stop_the_search() {
        for [start, rest] in [[Good, Good], [Bad, Bad], [Bad, Good]] {
            let (end, runs) = search(64, |at, _| if at < 20 { start } else { rest });
            assert_eq!(end, End::EndsDoNotDiffer { first: 0, last: 63 });
            assert!(runs <= 25, "{runs}");
        }
        assert_eq!(search(3, |at, _| if at == 0 { Good } else { Skipped }).0, End::TooManySkipped);
    }

    #[test]
    fn a_search_that_runs_out_of_trials_gives_the_range_that_is_left() {
        let mut candidates = vec![Observations::default(); 10];
        candidates[2].0 = vec![Good; MAX_TRIALS / 2];
        candidates[6].0 = vec![Bad; MAX_TRIALS / 2];
        let Next::Stop(End::OutOfTrials(span)) = next(&candidates) else { panic!() };
        assert_eq!(span.suspects(), 3..=6);
    }
}
