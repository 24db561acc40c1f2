//! The `baseline.NAME` checks: a number that the job prints is within a limit of its baseline's,
//! allowing for noise. They use the same rounds and statistics as `speed`.

use super::{Rounds, positions};
use crate::check::control::IN_MEMORY;
use crate::check::speed::{Decision, Estimate, decide, median};
use crate::check::{Check, Evidence, Judged};
use crate::id::{CheckKind, CheckName};
use crate::outcome::{Fault, Verdict};
use crate::suite::{Baseline, Job, MetricLimits, Slowdown};
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(baseline) = &job.baseline else { return Vec::new() };
    let check = |name: &'_ String| {
        let name = name.clone();
        let check = CheckName::about(CheckKind::Baseline, &name);
        Check::live(check, move |evidence| judge(evidence, baseline, &name)).on_hardware()
    };
    baseline.metrics.keys().map(check).collect()
}

/// The values that one round printed.
pub fn sample(round: &Evidence, name: &str) -> Result<Vec<f64>, Fault> {
    super::read_step(round, &format!("`{name}`"), |round| {
        let expect = round.job.metrics().find(|(own, _)| *own == name);
        let (_, expect) =
            expect.ok_or_else(|| Fault::internal("a baseline's metric is unknown"))?;
        let values = crate::check::metric::values(round, expect)?;
        if values.is_empty() {
            return Err(Fault::workload(format!("`{}` is not in its output", expect.regex)));
        }
        match median(&values) {
            value if value > 0.0 => Ok(values),
            value => Err(Fault::unproved(not_positive(value))),
        }
    })
}

fn not_positive(value: f64) -> String {
    format!("it is {value}, and a percentage needs numbers above 0; bound it with `min` or `max`")
}

/// One number in each round: the median of what it printed, or its value at one position.
struct Series {
    /// Such as `value 2 of 5`.
    position: Option<String>,
    rounds: Rounds<f64>,
}

fn medians(rounds: &Rounds<Vec<f64>>) -> Rounds<f64> {
    rounds.map(|values| median(values))
}

fn series(rounds: &Rounds<Vec<f64>>) -> Result<Vec<Series>, Fault> {
    let count = rounds.baseline.first().map_or(0, Vec::len);
    let has_count = |side: &[Vec<f64>], count| side.iter().all(|values| values.len() == count);
    let own_count = rounds.target.first().map_or(0, Vec::len);
    let is_fixed = has_count(&rounds.baseline, count);
    let lost_some = is_fixed && own_count < count && has_count(&rounds.target, own_count);
    // Values that are alike on the baseline may differ here because some of them have regressed.
    let is_by_position = positions::differ_steadily(&rounds.baseline)
        || (is_fixed && own_count == count && positions::differ_steadily(&rounds.target));
    let sorted = rounds.map(|values| {
        let mut values = values.clone();
        values.sort_by(f64::total_cmp);
        values
    });

    let is_by_rank = positions::differ_by_rank(&sorted.baseline)
        && !positions::differ_steadily(&rounds.baseline);
    let rounds = if is_by_rank { &sorted } else { rounds };
    if !is_by_position && !is_by_rank && !lost_some {
        return Ok(vec![Series { position: None, rounds: medians(rounds) }]);
    }
    if let Some(other) = rounds.target.iter().find(|values| values.len() != count) {
        return Err(Fault::workload(format!(
            "the baseline prints {count} values in each round, and this target prints {}, so they cannot be paired",
            other.len()
        )));
    }
    let mut series = Vec::new();
    for at in 0..count {
        let position = format!("value {} of {count}", at + 1);
        let rounds = rounds.map(|values| values[at]);
        let all = || rounds.target.iter().chain(&rounds.baseline);
        match all().find(|&&value| value <= 0.0) {
            None => series.push(Series { position: Some(position), rounds }),
            // Such as an error of 0 on both sides.
            Some(value) if all().all(|other| other == value) => {}
            Some(&value) => {
                return Err(Fault::unproved(format!("{position}: {}", not_positive(value))));
            }
        }
    }
    Ok(series)
}

/// One of a metric's two possible limits.
#[derive(Clone, Copy)]
enum Limit {
    Drop(Slowdown),
    Rise(Slowdown),
}

impl Limit {
    fn all(limits: &MetricLimits) -> impl Iterator<Item = Self> {
        [limits.max_drop.map(Self::Drop), limits.max_rise.map(Self::Rise)].into_iter().flatten()
    }

    /// The statistics ask whether one side is larger, so for a drop they get the reciprocals.
    fn decide(self, Rounds { target, baseline }: &Rounds<f64>) -> Decision {
        let reciprocals = |values: &[f64]| values.iter().map(|it| it.recip()).collect::<Vec<_>>();
        match self {
            Self::Rise(limit) => decide(target, baseline, limit.0),
            Self::Drop(limit) => {
                decide(&reciprocals(target), &reciprocals(baseline), limit.0 / (1.0 - limit.0))
            }
        }
    }

    /// The change that the control makes.
    fn doubled(self) -> Self {
        match self {
            Self::Rise(limit) => Self::Rise(Slowdown(2.0 * limit.0)),
            Self::Drop(limit) => Self::Drop(Slowdown(2.0 * limit.0 / (1.0 + limit.0))),
        }
    }
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Drop(limit) => write!(f, "{limit} below"),
            Self::Rise(limit) => write!(f, "{limit} above"),
        }
    }
}

fn decide_one(series: &Series, limits: &MetricLimits) -> Decision {
    Limit::all(limits).map(|limit| limit.decide(&series.rounds)).max().unwrap_or(Decision::TooNoisy)
}

/// Values that cannot be paired are an error, which more rounds would not change.
pub fn decision(rounds: &Rounds<Vec<f64>>, limits: &MetricLimits) -> Decision {
    let Ok(series) = series(rounds) else { return Decision::Slower };
    series.iter().map(|it| decide_one(it, limits)).max().unwrap_or(Decision::TooNoisy)
}

fn read(evidence: &Evidence, baseline: &Baseline, name: &str) -> Result<Rounds<Vec<f64>>, Fault> {
    let rounds = super::rounds(evidence, baseline, |round| sample(round, name))?;
    super::require_enough_rounds(rounds.target.len(), baseline)?;
    Ok(rounds)
}

fn estimate(rounds: &Rounds<f64>) -> Option<Estimate> {
    Estimate::of(&rounds.target, &rounds.baseline, 0.0)
}

/// The job's value over its baseline's, for `history` and `compare`.
pub fn ratio(evidence: &Evidence, baseline: &Baseline, name: &str) -> Option<f64> {
    let rounds = read(evidence, baseline, name).ok()?;
    Some(estimate(&medians(&rounds))?.ratio)
}

fn judge(evidence: &Evidence, baseline: &Baseline, name: &str) -> Judged {
    let limits = &baseline.metrics[name];
    let too_few = || Fault::internal("there are too few rounds");
    let all = series(&read(evidence, baseline, name)?)?;
    let badness = |it: &&Series| {
        let change = estimate(&it.rounds).map_or(0.0, |estimate| estimate.ratio.ln().abs());
        // Numbers that are not negative are ordered as their bits are.
        (decide_one(it, limits), change.to_bits())
    };
    let worst = all.iter().max_by_key(badness).ok_or_else(too_few)?;
    let rounds = &worst.rounds;
    let Estimate { ratio, lower, upper, .. } = estimate(rounds).ok_or_else(too_few)?;
    let position = worst.position.as_ref().map(|it| format!(", for {it}, which is the worst"));
    let [own, other] = [&rounds.target, &rounds.baseline].map(|it| text::significant(median(it)));
    let [ratio, lower, upper] = [ratio, lower, upper].map(text::significant);
    let seen = format!(
        "ratio {ratio} (interval {lower} to {upper}), {own} against {other}, in {} rounds{}",
        rounds.target.len(),
        position.unwrap_or_default()
    );
    let against = baseline.id.target();
    let join =
        |all: Vec<Limit>| all.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ");
    let allowed = join(Limit::all(limits).collect());
    match decide_one(worst, limits) {
        Decision::Slower => {
            Ok(Verdict::fail(format!("expected {name} at most {allowed} {against}, saw {seen}")))
        }
        Decision::TooNoisy => Err(Fault::unproved(format!(
            "too noisy to tell whether {name} is at most {allowed} {against}: {seen}\n\
             measure for longer, use a quieter runner, or raise the limit or a low `rounds`"
        ))),
        Decision::Within => {
            let scaled = join(Limit::all(limits).map(Limit::doubled).collect());
            let control = format!(
                "failed, as it must, with its values scaled to {scaled} the baseline's {IN_MEMORY}"
            );
            Ok(Verdict::pass(format!("at most {allowed} {against}: {seen}")).with_control(control))
        }
    }
}
