//! How often the `speed` check is wrong, on real timings. It runs the product's own statistics.

#[allow(unused)]
#[path = "../src/check/speed/statistics.rs"]
mod statistics;

use std::io::{BufRead, BufReader};

use fastrand::Rng;
use statistics::{Decision, MAX_ROUNDS, MIN_ROUNDS, decide};

use crate::goal;
use crate::support::shared;

const LIMIT: f64 = 0.05;
const TRIALS: usize = 10_000;

/// What multiplies each process's time.
#[derive(Clone, Copy, Debug)]
enum Noise {
    None,
    /// Two processes differ by `median` or less half the time, and by over 5% `beyond` of the time.
    Between {
        median: f64,
        beyond: f64,
    },
    /// Log-normal, with this standard deviation.
    Normal(f64),
}

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

impl Noise {
    fn draw(self, rng: &mut Rng) -> f64 {
        match self {
            Self::None => 1.0,
            Self::Normal(deviation) => (deviation * normal(rng)).exp(),
            Self::Between { median, beyond } => {
                // The median of the difference of two normal draws is 0.954 deviations.
                let usual = Self::Normal(median / 0.954).draw(rng);
                let is_disturbed = rng.f64() < 1.0 - (1.0 - beyond).sqrt();
                usual * if is_disturbed { 1.06 + 0.14 * rng.f64() } else { 1.0 }
            }
        }
    }
}

/// 32 durations for each configuration of the kernel.
fn real_timings() -> Vec<Vec<f64>> {
    let file = std::fs::File::open(shared("timings/mi250x-convolution.csv.gz")).unwrap();
    let lines = BufReader::new(flate2::read::GzDecoder::new(file)).lines().map(Result::unwrap);
    let row = |line: String| {
        line.rsplit(',').take(32).map(|cell| cell.parse().ok()).collect::<Option<Vec<_>>>()
    };
    let rows: Vec<_> = lines.filter_map(row).collect();
    assert_eq!(rows.len(), 4362);
    rows
}

/// Takes rounds as a run does, and gives its decision and their number. Each process draws one
/// duration from each kernel's row.
fn trial(kernels: &[&Vec<f64>], slowdown: f64, noise: Noise, rng: &mut Rng) -> (Decision, usize) {
    // The region's time is last.
    let mut sides = [(); 2].map(|()| vec![Vec::new(); kernels.len() + 1]);
    for round in 1..=MAX_ROUNDS {
        for (series, scale) in sides.iter_mut().zip([1.0 + slowdown, 1.0]) {
            let times: Vec<_> = kernels
                .iter()
                .map(|row| row[rng.usize(..row.len())] * scale * noise.draw(rng))
                .collect();
            let region = times.iter().sum();
            series
                .iter_mut()
                .zip(times.into_iter().chain([region]))
                .for_each(|(own, time)| own.push(time));
        }
        let decision = sides[0]
            .iter()
            .zip(&sides[1])
            .map(|(own, other)| decide(own, other, LIMIT))
            .max()
            .unwrap();
        if round >= MIN_ROUNDS && decision != Decision::TooNoisy {
            return (decision, round);
        }
    }
    (Decision::TooNoisy, MAX_ROUNDS)
}

/// Percentages of the trials, and the median number of rounds.
struct Rates {
    green: f64,
    noisy: f64,
    failed: f64,
    rounds: usize,
}

fn rates(rows: &[Vec<f64>], kernels: usize, slowdown: f64, noise: Noise) -> Rates {
    let mut rng = Rng::with_seed(1);
    let trials = if kernels == 1 { TRIALS } else { TRIALS / 2 };
    let mut run = |_| {
        let chosen: Vec<_> = (0..kernels).map(|_| &rows[rng.usize(..rows.len())]).collect();
        trial(&chosen, slowdown, noise, &mut rng)
    };
    let mut all: Vec<_> = (0..trials).map(&mut run).collect();
    all.sort_by_key(|&(_, rounds)| rounds);
    let share = |wanted| {
        100.0 * all.iter().filter(|(decision, _)| *decision == wanted).count() as f64
            / trials as f64
    };
    let rates = Rates {
        green: share(Decision::Within),
        noisy: share(Decision::TooNoisy),
        failed: share(Decision::Slower),
        rounds: all[trials / 2].1,
    };
    println!(
        "  {kernels:2} kernel(s), {:2.0}% slower, {:42} green {:7.3}%, noisy {:7.3}%, failed {:7.3}%, {} rounds",
        slowdown * 100.0,
        format!("{noise:?}"),
        rates.green,
        rates.noisy,
        rates.failed,
        rates.rounds
    );
    rates
}

pub fn error_rates() {
    let rows = real_timings();
    let usual = [
        Noise::None,
        Noise::Between { median: 0.003, beyond: 0.07 },
        Noise::Between { median: 0.009, beyond: 0.13 },
    ];
    let loud = [0.02, 0.05, 0.1, 0.2, 0.3].map(Noise::Normal);
    for (noise, kernels) in usual.into_iter().flat_map(|noise| [(noise, 1), (noise, 20)]) {
        let same = rates(&rows, kernels, 0.0, noise);
        goal("red, failed or too noisy, in %", 100.0 - same.green, 0.5);
        if matches!((noise, kernels), (Noise::None, 1)) {
            goal("too noisy, in %", same.noisy, 5.0);
            goal("median rounds", same.rounds as f64, 6.0);
        }
    }
    let blamed = loud.map(|noise| rates(&rows, 1, 0.0, noise).failed);
    goal("the most that noise alone fails, in %", blamed.into_iter().fold(0.0, f64::max), 0.5);
    let slower: Vec<_> =
        usual.into_iter().chain(loud).map(|noise| rates(&rows, 1, 0.1, noise)).collect();
    goal(
        "the most that are green though 10% slower, in %",
        slower.iter().map(|it| it.green).fold(0.0, f64::max),
        0.1,
    );
    goal("not failed outright on the real timings, in %", 100.0 - slower[0].failed, 1.0);
}
