//! How likely each place of the regression is, given the trials so far, and which trial would tell
//! the most. `search` turns this into decisions.
//!
//! The model is that the check fails at one rate before the first bad candidate, and at a higher
//! rate from it on. Neither rate is known, so Bayes' rule is applied to the place and both rates
//! together. The list may also have no regression at all.
//!
//! This file imports nothing else of ours, so that the benchmark can include it.

/// How often a good candidate may fail, each with its prior weight. Most checks are steady, and
/// saying so is what keeps a steady search short.
const GOOD_RATES: [(f64, f64); 4] = [(0.0, 0.78), (0.05, 0.06), (0.2, 0.13), (0.35, 0.03)];
/// The same for a bad candidate.
const BAD_RATES: [(f64, f64); 7] =
    [(1.0, 0.65), (0.9, 0.05), (0.75, 0.12), (0.5, 0.1), (0.35, 0.03), (0.2, 0.04), (0.1, 0.01)];
/// The same for every candidate, if nothing changed.
const UNCHANGED_RATES: [(f64, f64); 7] =
    [(0.0, 0.17), (0.1, 0.1), (0.2, 0.16), (0.35, 0.1), (0.5, 0.15), (0.8, 0.08), (1.0, 0.24)];
/// The prior probabilities that nothing changed, and that the list goes from bad to good.
const UNCHANGED: f64 = 0.22;
const REVERSED: f64 = 0.002;

/// How some trials came out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub passed: usize,
    pub failed: usize,
}

impl Counts {
    pub fn total(self) -> usize {
        self.passed + self.failed
    }

    /// The share that failed, or 0 if there were none.
    pub fn failure_rate(self) -> f64 {
        self.failed as f64 / self.total().max(1) as f64
    }

    /// The probability of these results, in their order, at this failure rate.
    fn likelihood(self, rate: f64) -> f64 {
        rate.powi(self.failed as i32) * (1.0 - rate).powi(self.passed as i32)
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, it| Self {
            passed: sum.passed + it.passed,
            failed: sum.failed + it.failed,
        })
    }
}

/// One answer that the search could give.
#[derive(Clone, Copy, Default)]
struct Answer {
    probability: f64,
    /// The expected failure rates on the two sides of the change, if this answer is right.
    rates: [f64; 2],
}

impl Answer {
    /// From pairs of rates, each with a weight that is not yet normalised.
    fn of(cases: impl Iterator<Item = ([f64; 2], f64)>) -> Self {
        let mut probability = 0.0;
        let mut sums = [0.0; 2];
        for ([before, after], weight) in cases {
            probability += weight;
            sums[0] += weight * before;
            sums[1] += weight * after;
        }
        Self { probability, rates: sums.map(|sum| sum / probability.max(f64::MIN_POSITIVE)) }
    }
}

pub struct Belief {
    /// The nth is that the regression lies between candidates n and n + 1.
    gaps: Vec<Answer>,
    /// Its rates are those of the first candidate and the last.
    no_regression: Answer,
}

/// In bits, of a trial that fails at this rate.
fn entropy(rate: f64) -> f64 {
    [rate, 1.0 - rate].into_iter().filter(|&it| it > 0.0).map(|it| -it * it.log2()).sum()
}

impl Belief {
    /// `candidates` has two or more, and at most a few hundred trials in all.
    pub fn new(candidates: &[Counts]) -> Self {
        let all: Counts = candidates.iter().copied().sum();
        let per_gap = 1.0 / (candidates.len() - 1) as f64;
        let mut before = Counts::default();
        let mut gaps = Vec::new();
        let mut reversed = 0.0;
        for &candidate in &candidates[..candidates.len() - 1] {
            before = [before, candidate].into_iter().sum();
            let after =
                Counts { passed: all.passed - before.passed, failed: all.failed - before.failed };
            let mut gap = regression(before, after);
            gap.probability *= (1.0 - UNCHANGED - REVERSED) * per_gap;
            gaps.push(gap);
            reversed += REVERSED * per_gap * regression(after, before).probability;
        }
        let unchanged = UNCHANGED_RATES
            .map(|(rate, prior)| ([rate; 2], UNCHANGED * prior * all.likelihood(rate)));
        let mut no_regression = Answer::of(unchanged.into_iter().chain([([1.0, 0.0], reversed)]));

        let total = no_regression.probability + gaps.iter().map(|it| it.probability).sum::<f64>();
        for answer in gaps.iter_mut().chain([&mut no_regression]) {
            answer.probability /= total;
        }
        Self { gaps, no_regression }
    }

    /// For each pair of neighbours, the probability that the regression lies between them.
    pub fn gaps(&self) -> Vec<f64> {
        self.gaps.iter().map(|gap| gap.probability).collect()
    }

    pub fn no_regression(&self) -> f64 {
        self.no_regression.probability
    }

    /// For each candidate, how many bits one more trial of it is expected to tell about the answer.
    pub fn information(&self) -> Vec<f64> {
        // The chance of a failure, and the doubt about it that is left once the answer is known.
        let share = |answer: &Answer, rate: f64| {
            (answer.probability * rate, answer.probability * entropy(rate))
        };
        let (mut fails, mut noise) = (0.0, 0.0);
        for gap in &self.gaps {
            let (own_fails, own_noise) = share(gap, gap.rates[0]);
            fails += own_fails;
            noise += own_noise;
        }
        let mut bits = Vec::new();
        for place in 0..=self.gaps.len() {
            let [first, last] = self.no_regression.rates;
            let rate = first + (last - first) * place as f64 / self.gaps.len() as f64;
            let (own_fails, own_noise) = share(&self.no_regression, rate);
            bits.push(entropy(fails + own_fails) - (noise + own_noise));
            // The next candidate is on the bad side of this gap.
            if let Some(gap) = self.gaps.get(place) {
                let [as_good, as_bad] = gap.rates.map(|rate| share(gap, rate));
                fails += as_bad.0 - as_good.0;
                noise += as_bad.1 - as_good.1;
            }
        }
        bits
    }
}

/// The answer that `good` and `bad` are the trials on the two sides of a regression.
fn regression(good: Counts, bad: Counts) -> Answer {
    let weigh = |counts: Counts| move |(rate, prior)| (rate, prior * counts.likelihood(rate));
    let bad_rates = BAD_RATES.map(weigh(bad));
    let pairs = GOOD_RATES.map(weigh(good)).into_iter().flat_map(|(low, low_weight)| {
        // Rates that are closer than this would take too many trials to tell apart.
        let higher = bad_rates.into_iter().filter(move |&(high, _)| high >= 2.0 * low);
        higher.map(move |(high, high_weight)| ([low, high], low_weight * high_weight))
    });
    Answer::of(pairs)
}
