//! Decides whether the values that a run prints are samples of one number, or one number each, as for
//! each shape or model. The median of the latter would hide a regression in fewer than half of them.

/// How many times the noise's variance the variance between positions must be. With two positions
/// and six rounds, noise alone passes this about once in forty times, which only costs more rounds.
const STEADY: f64 = 10.0;

/// Whether these rounds' values differ steadily by position, by a two-way analysis of variance.
pub fn differ_steadily(rounds: &[Vec<f64>]) -> bool {
    let Some(positions) = rounds.first().map(Vec::len) else { return false };
    if positions < 2 || rounds.len() < 2 || rounds.iter().any(|round| round.len() != positions) {
        return false;
    }
    // A round that is slow throughout says nothing of positions, and a large value's noise must not
    // drown the differences between small ones.
    let is_positive = rounds.iter().flatten().all(|&value| value > 0.0);
    let centred = |round: &Vec<f64>| {
        let scaled: Vec<_> =
            round.iter().map(|&it| if is_positive { it.ln() } else { it }).collect();
        let mean = scaled.iter().sum::<f64>() / positions as f64;
        scaled.iter().map(|value| value - mean).collect::<Vec<_>>()
    };
    let is_constant = rounds.iter().all(|round| round.iter().all(|&value| value == round[0]));
    let rounds: Vec<_> = rounds.iter().map(centred).collect();
    let count = rounds.len() as f64;
    let mut between = 0.0;
    let mut noise = 0.0;
    for at in 0..positions {
        let mean = rounds.iter().map(|round| round[at]).sum::<f64>() / count;
        between += count * mean * mean;
        noise += rounds.iter().map(|round| (round[at] - mean).powi(2)).sum::<f64>() / (count - 1.0);
    }
    !is_constant && between > STEADY * noise
}

/// Whether some rank's values lie well clear of the next rank's in every one of these sorted rounds.
/// Samples of one number never do, and the figures of shapes that finish in any order may.
pub fn differ_by_rank(sorted: &[Vec<f64>]) -> bool {
    const CLEAR: f64 = 1.2;
    let count = sorted.first().map_or(0, Vec::len);
    let has_gap = |at: usize| {
        let below = sorted.iter().map(|round| round[at - 1]).fold(f64::MIN, f64::max);
        sorted.iter().all(|round| round[at] > CLEAR * below.abs())
    };
    sorted.len() > 1 && sorted.iter().all(|round| round.len() == count) && (1..count).any(has_gap)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounds(values: &[f64], noise: f64) -> Vec<Vec<f64>> {
        let mut random = fastrand::Rng::with_seed(7);
        let mut noisy = |value: &f64| value * (1.0 + noise * (random.f64() - 0.5));
        (0..6).map(|_| values.iter().map(&mut noisy).collect()).collect()
    }

    #[test]
    fn shapes_differ_steadily_and_repeated_samples_do_not() {
        assert!(differ_steadily(&rounds(&[100.0, 101.0, 102.0], 0.0)));
        assert!(differ_steadily(&rounds(&[1.0, 2.0, 900.0], 0.2)));
        assert!(differ_steadily(&rounds(&[0.0, 2.0], 0.1)));
        assert!(!differ_steadily(&rounds(&[100.0; 200], 0.2)));
        assert!(!differ_steadily(&rounds(&[0.1; 3], 0.0)));
        assert!(!differ_steadily(&[vec![1.0, 9.0], vec![1.0, 9.0, 9.0]]));
        assert!(differ_steadily(&[vec![1.0, 1.1], vec![1.0, 1.1], vec![100.0, 110.0]]));
    }

    #[test]
    fn a_difference_is_steady_once_it_stands_clear_of_the_noise() {
        // In six rounds, that takes √2 times the noise.
        for (difference, is_steady) in [(1.35, false), (1.5, true)] {
            let round = |noise: f64| vec![1000.0, 1000.0 + difference + noise];
            assert_eq!(differ_steadily(&[1.0, -1.0, 1.0, -1.0, 1.0, -1.0].map(round)), is_steady);
        }
    }

    #[test]
    fn ranks_differ_by_their_ratio_whatever_the_unit() {
        assert!(differ_by_rank(&rounds(&[0.1, 0.13], 0.0)));
        assert!(!differ_by_rank(&rounds(&[100.0, 110.0], 0.0)));
    }
}
