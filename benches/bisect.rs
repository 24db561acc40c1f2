//! How often `bisect` is wrong about a flaky check. It runs the product's own search.

#[allow(unused)]
#[path = "../src/bisect/search.rs"]
mod search;

use fastrand::Rng;
use search::{Next, Observation, Observations};

use crate::goal;

const CANDIDATES: usize = 64;
const SEARCHES: usize = 10_000;

/// How often a run gives the wrong observation.
#[derive(Clone, Copy, Debug)]
struct Flakiness {
    good_fails: f64,
    bad_passes: f64,
}

#[derive(Default)]
struct Results {
    right: usize,
    wrong: usize,
    /// Each search's number of runs.
    runs: Vec<usize>,
}

fn simulate(flakiness: Flakiness) -> Results {
    let mut rng = Rng::with_seed(1);
    let mut results = Results::default();
    for _ in 0..SEARCHES {
        let truth = rng.usize(1..CANDIDATES);
        let mut candidates = vec![Observations::default(); CANDIDATES];
        while let Next::Run(at) = search::next(&candidates) {
            let fails = if at < truth { flakiness.good_fails } else { 1.0 - flakiness.bad_passes };
            candidates[at].0.push(if rng.f64() < fails {
                Observation::Bad
            } else {
                Observation::Good
            });
        }
        // With a skipped candidate between the two, `bisect` names none.
        if let Next::Narrowed { last_good, first_bad } = search::next(&candidates)
            && first_bad == last_good + 1
        {
            if first_bad == truth {
                results.right += 1;
            } else {
                results.wrong += 1;
            }
        }
        results.runs.push(candidates.iter().map(|observations| observations.0.len()).sum());
    }
    results.runs.sort_unstable();
    results
}

pub fn error_rates() {
    let percent = |count: usize| 100.0 * count as f64 / SEARCHES as f64;
    for (good_fails, bad_passes) in [(0.0, 0.0), (0.2, 0.0), (0.0, 0.2), (0.2, 0.2), (0.0, 0.5)] {
        let flakiness = Flakiness { good_fails, bad_passes };
        let Results { right, wrong, runs } = simulate(flakiness);
        println!(
            "  {flakiness:?}: {:.1}% right, {:.1}% wrong, {:.1}% with no answer; a median of {} runs, and at most {}",
            percent(right),
            percent(wrong),
            percent(SEARCHES - right - wrong),
            runs[SEARCHES / 2],
            runs[SEARCHES - 1]
        );
        if good_fails + bad_passes == 0.0 {
            goal("the most runs", runs[SEARCHES - 1] as f64, 14.0);
        } else if good_fails + bad_passes == 0.2 {
            goal("percent not right", percent(SEARCHES - right), 10.0);
            goal("percent wrong", percent(wrong), 2.0);
        }
    }
}
