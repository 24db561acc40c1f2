//! How often `bisect` is wrong about a flaky check. It runs the product's own search.

#[allow(unused)]
#[path = "../src/bisect/belief.rs"]
mod belief;
#[allow(unused)]
#[path = "../src/bisect/search.rs"]
mod search;

use fastrand::Rng;
use search::{End, Next, Observation, Observations};

use crate::goal;

const CANDIDATES: usize = 64;
const SEARCHES: usize = 10_000;

/// Percentages of the searches, and a number of trials.
struct Results {
    right: f64,
    wrong: f64,
    median_trials: f64,
}

/// The rates are how often good and bad candidates fail. If they are equal, any name is wrong.
fn simulate(good: f64, bad: f64) -> Results {
    let mut rng = Rng::with_seed(1);
    let (mut right, mut wrong) = (0, 0);
    let mut trials: Vec<usize> = Vec::new();
    for _ in 0..SEARCHES {
        let truth = rng.usize(1..CANDIDATES);
        let mut candidates = vec![Observations::default(); CANDIDATES];
        while let Next::Run(at) = search::next(&candidates) {
            let fails = rng.f64() < if at < truth { good } else { bad };
            candidates[at].0.push(if fails { Observation::Bad } else { Observation::Good });
        }
        match search::next(&candidates) {
            Next::Stop(End::Narrowed(span)) if span.known_bad == truth && good < bad => right += 1,
            Next::Stop(End::Narrowed(_)) => wrong += 1,
            _ => {}
        }
        trials.push(candidates.iter().map(|observations| observations.0.len()).sum());
    }
    trials.sort_unstable();
    let [right, wrong] = [right, wrong].map(|count| 100.0 * f64::from(count) / SEARCHES as f64);
    let median = trials[SEARCHES / 2];
    println!(
        "  good fails {good}, bad fails {bad}: {right:.1}% right, {wrong:.1}% wrong; a median of {median} trials, and at most {}",
        trials[SEARCHES - 1]
    );
    Results { right, wrong, median_trials: median as f64 }
}

pub fn error_rates() {
    for (good, bad, most_wrong, least_right) in [
        (0.0, 1.0, 0.0, 100.0),
        (0.2, 1.0, 2.0, 95.0),
        (0.0, 0.8, 2.0, 95.0),
        (0.0, 0.5, 2.0, 95.0),
        (0.2, 0.8, 3.0, 90.0),
        (0.0, 0.2, 3.0, 85.0),
    ] {
        let results = simulate(good, bad);
        goal("percent wrong", results.wrong, most_wrong);
        goal("percent not right", 100.0 - results.right, 100.0 - least_right);
        if (good, bad) == (0.0, 1.0) {
            goal("the median trials", results.median_trials, 14.0);
        }
    }
    // These have no goal. They show what happens beyond the rates that the priors were tuned on.
    simulate(0.1, 0.6);
    simulate(0.0, 0.1);
    for rate in [0.0, 0.2, 0.5, 1.0] {
        goal("the median trials, with no regression", simulate(rate, rate).median_trials, 30.0);
    }
}
