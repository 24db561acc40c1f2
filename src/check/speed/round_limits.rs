//! How many rounds a job may take. `plan/` checks the suite's numbers with this, and
//! `execute/rounds.rs` keeps within them.

use std::ops::RangeInclusive;

use super::statistics::{MAX_ROUNDS, MIN_ROUNDS};
use crate::suite::Baseline;

/// The fewest and the most rounds to take. The error says what is wrong with the suite's.
pub fn rounds(baseline: &Baseline) -> Result<RangeInclusive<usize>, String> {
    let asked = baseline.rounds.unwrap_or_default();
    let least = asked.min.map_or(MIN_ROUNDS, |min| min as usize);
    let most = asked.max.map_or(MAX_ROUNDS, |max| max as usize);
    let possible = MIN_ROUNDS..=MAX_ROUNDS;
    if !possible.contains(&least) || !possible.contains(&most) {
        return Err(format!(
            "`rounds` goes from {MIN_ROUNDS}, the fewest that can decide, to {MAX_ROUNDS}"
        ));
    }
    Ok(least..=most)
}
