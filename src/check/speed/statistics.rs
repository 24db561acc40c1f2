//! Whether one set of times is surely slower than another. docs/baselines.md gives the reasons.
//!
//! The ratio is the Hodges-Lehmann estimate: the median of the ratios of all pairs. Its interval
//! comes from the exact distribution of the Mann-Whitney count, so it assumes nothing about the
//! shape of the noise. This file imports nothing of ours, so that the benchmark can include it.

use std::sync::LazyLock;

/// With six samples a side, the ratios of the extremes are wrong once in C(12, 6) times.
pub const MIN_ROUNDS: usize = 6;
/// With fewer, one run in a hundred of 20 kernels is too noisy. With many more, the counts of
/// orderings would not fit in 128 bits.
pub const MAX_ROUNDS: usize = 60;

/// Each end of the interval is wrong at most once in this many times.
const USUAL_ODDS: i128 = 924;
/// Testing again after each round causes false alarms, so a noisy result needs these odds to fail.
const STRICT_ODDS: i128 = 100_000;

/// For each count from 0, how many orderings of `n` against `n` have that many pairs reversed.
/// They are the coefficients of the Gaussian binomial.
fn orderings(n: usize) -> Vec<i128> {
    let mut counts = vec![0; n * n + 1];
    counts[0] = 1;
    for i in 1..=n {
        for at in (n + i..counts.len()).rev() {
            counts[at] -= counts[at - n - i];
        }
        for at in i..counts.len() {
            counts[at] += counts[at - i];
        }
    }
    counts
}

/// How many of the sorted ratios lie beyond each end; `None` if `n` is too few for these odds.
fn beyond_each_end(n: usize, odds: i128) -> Option<usize> {
    static ORDERINGS: LazyLock<Vec<Vec<i128>>> =
        LazyLock::new(|| (0..=MAX_ROUNDS).map(orderings).collect());
    let counts = ORDERINGS.get(n)?;
    let allowed = counts.iter().sum::<i128>() / odds;
    let mut so_far = 0;
    let first_too_many = counts.iter().position(|count| {
        so_far += count;
        so_far > allowed
    });
    first_too_many?.checked_sub(1)
}

/// `values` is not empty.
pub fn median(values: &[f64]) -> f64 {
    crate::median::median(&mut values.to_vec()).unwrap_or(f64::NAN)
}

/// The target's time over the baseline's.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub ratio: f64,
    pub lower: f64,
    pub upper: f64,
    /// The lower bound that decides a failure. It is `lower` if the interval is narrow, and otherwise
    /// the bound at [`STRICT_ODDS`].
    surely: f64,
    limit: f64,
}

impl Estimate {
    /// `None` unless both sides have the same number of times, and enough. All are above 0.
    pub fn of(target: &[f64], baseline: &[f64], limit: f64) -> Option<Self> {
        if target.len() != baseline.len() {
            return None;
        }
        let beyond = beyond_each_end(target.len(), USUAL_ODDS)?;
        let mut ratios: Vec<_> =
            target.iter().flat_map(|own| baseline.iter().map(move |other| own / other)).collect();
        ratios.sort_unstable_by(f64::total_cmp);
        let lower = ratios[beyond];
        let upper = ratios[ratios.len() - 1 - beyond];
        let is_narrow = upper / lower <= (1.0 + limit).powi(2);
        let strictly =
            beyond_each_end(target.len(), STRICT_ODDS).map_or(0.0, |beyond| ratios[beyond]);
        Some(Self {
            ratio: median(&ratios),
            lower,
            upper,
            surely: if is_narrow { lower } else { strictly },
            limit,
        })
    }

    pub fn is_slower(&self) -> bool {
        self.surely > 1.0 + self.limit
    }

    pub fn is_within(&self) -> bool {
        self.upper <= 1.0 + self.limit
    }

    /// The least slowdown that would have failed, with this much noise; `None` if none would.
    pub fn smallest_caught(&self) -> Option<f64> {
        (self.surely > 0.0).then(|| (1.0 + self.limit) * self.ratio / self.surely - 1.0)
    }
}

/// The control: the target's times, scaled until their median is twice the limit slower.
pub fn slowed(target: &[f64], baseline: &[f64], limit: f64) -> Vec<f64> {
    let scale = (1.0 + 2.0 * limit) * median(baseline) / median(target);
    target.iter().map(|time| time * scale).collect()
}

/// These are ordered from best to worst, so the maximum of several is their joint decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decision {
    /// Surely within the limit, and the control fails.
    Within,
    TooNoisy,
    Slower,
}

pub fn decide(target: &[f64], baseline: &[f64], limit: f64) -> Decision {
    let control_fails = || {
        Estimate::of(&slowed(target, baseline, limit), baseline, limit)
            .is_some_and(|it| it.is_slower())
    };
    match Estimate::of(target, baseline, limit) {
        Some(estimate) if estimate.is_slower() => Decision::Slower,
        Some(estimate) if estimate.is_within() && control_fails() => Decision::Within,
        _ => Decision::TooNoisy,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `n` times round `centre`, evenly spread over this share of it on each side.
    fn spread(n: usize, centre: f64, noise: f64) -> Vec<f64> {
        (0..n).map(|at| centre * (1.0 + noise * (2.0 * at as f64 / (n - 1) as f64 - 1.0))).collect()
    }

    #[test]
    fn the_orderings_are_those_that_counting_gives() {
        let mut counted = vec![0; 37];
        for order in (0_u32..1 << 12).filter(|order| order.count_ones() == 6) {
            let zeros_below = |bit: u32| bit - (order & ((1 << bit) - 1)).count_ones();
            counted[(0..12).filter(|bit| order >> bit & 1 == 1).map(zeros_below).sum::<u32>()
                as usize] += 1;
        }
        assert_eq!(orderings(6), counted);
        assert_eq!(
            orderings(MAX_ROUNDS).iter().sum::<i128>(),
            96_614_908_840_363_322_603_893_139_521_372_656
        );
    }

    #[test]
    fn the_interval_narrows_with_the_rounds_as_the_published_tables_have_it() {
        // Critical values of U, one-sided at 0.001.
        assert_eq!([7, 10, 20].map(|n| beyond_each_end(n, 1000)), [Some(1), Some(10), Some(88)]);
        assert_eq!([5, 6].map(|n| beyond_each_end(n, USUAL_ODDS)), [None, Some(0)]);
        assert_eq!([9, 10].map(|n| beyond_each_end(n, STRICT_ODDS)), [None, Some(0)]);
    }

    #[test]
    fn six_rounds_give_the_ratios_of_the_extremes() {
        let estimate =
            Estimate::of(&spread(6, 200.0, 0.01), &spread(6, 100.0, 0.01), 0.05).unwrap();
        let near =
            |found: f64, wanted: f64| assert!((found - wanted).abs() < 1e-9, "{found} {wanted}");
        near(estimate.ratio, 2.0);
        near(estimate.lower, 198.0 / 101.0);
        near(estimate.upper, 202.0 / 99.0);
        near(estimate.smallest_caught().unwrap(), 1.05 * 101.0 / 99.0 - 1.0);
        near(median(&slowed(&spread(6, 200.0, 0.01), &spread(6, 100.0, 0.01), 0.05)), 110.0);
    }

    #[test]
    fn only_a_sure_result_is_decided() {
        use Decision::*;
        for (rounds, centre, noise, decision) in [
            (6, 100.0, 0.0, Within),
            (6, 50.0, 0.01, Within),
            (6, 104.0, 0.001, Within),
            (5, 100.0, 0.0, TooNoisy),
            (6, 105.0, 0.001, TooNoisy),
            (6, 106.0, 0.001, Slower),
            (6, 110.0, 0.02, Slower),
            (6, 100.0, 0.03, TooNoisy),
            (30, 100.0, 0.03, Within),
            // Surely faster, but a slowdown would not have been seen.
            (6, 50.0, 0.1, TooNoisy),
            (6, 150.0, 0.1, TooNoisy),
            (6, 500.0, 0.3, TooNoisy),
            (10, 500.0, 0.3, Slower),
        ] {
            let found = decide(&spread(rounds, centre, noise), &spread(rounds, 100.0, noise), 0.05);
            assert_eq!(found, decision, "{rounds} rounds of {centre} with noise {noise}");
        }
        assert_eq!(decide(&[1.0; 6], &[1.0; 7], 0.05), TooNoisy);
    }
}
