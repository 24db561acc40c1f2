//! The `baseline.NAME` checks: a number that the job prints is within a limit of its baseline's,
//! allowing for noise. They use the same rounds and statistics as `speed`.

use super::Rounds;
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

/// One round's value: the median of those that it printed.
pub fn sample(round: &Evidence, name: &str) -> Result<f64, Fault> {
    super::read_step(round, &format!("`{name}`"), |round| {
        let expect = round.job.metrics().find(|(own, _)| *own == name);
        let (_, expect) =
            expect.ok_or_else(|| Fault::internal("a baseline's metric is unknown"))?;
        let values = crate::check::metric::values(round, expect)?;
        if values.is_empty() {
            return Err(Fault::workload(format!("`{}` is not in its output", expect.regex)));
        }
        match median(&values) {
            value if value > 0.0 => Ok(value),
            value => Err(Fault::unproved(format!(
                "it is {value}, and a percentage needs numbers above 0; bound it with `min` or `max`"
            ))),
        }
    })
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

pub fn decision(rounds: &Rounds<f64>, limits: &MetricLimits) -> Decision {
    Limit::all(limits).map(|limit| limit.decide(rounds)).max().unwrap_or(Decision::TooNoisy)
}

fn read(evidence: &Evidence, baseline: &Baseline, name: &str) -> Result<Rounds<f64>, Fault> {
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
    Some(estimate(&rounds)?.ratio)
}

fn judge(evidence: &Evidence, baseline: &Baseline, name: &str) -> Judged {
    let rounds = read(evidence, baseline, name)?;
    let limits = &baseline.metrics[name];
    let Estimate { ratio, lower, upper, .. } =
        estimate(&rounds).ok_or_else(|| Fault::internal("there are too few rounds"))?;
    let [own, other] = [&rounds.target, &rounds.baseline].map(|it| text::significant(median(it)));
    let [ratio, lower, upper] = [ratio, lower, upper].map(text::significant);
    let seen = format!(
        "ratio {ratio} (interval {lower} to {upper}), {own} against {other}, in {} rounds",
        rounds.target.len()
    );
    let against = baseline.id.target();
    let join =
        |all: Vec<Limit>| all.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ");
    let allowed = join(Limit::all(limits).collect());
    match decision(&rounds, limits) {
        Decision::Slower => {
            Ok(Verdict::fail(format!("expected {name} at most {allowed} {against}, saw {seen}")))
        }
        Decision::TooNoisy => Err(Fault::unproved(format!(
            "too noisy to tell whether {name} is at most {allowed} {against}: {seen}\n\
             measure for longer, use a quieter runner, or raise the limit or a low `rounds`"
        ))),
        Decision::Within => {
            let scaled = join(Limit::all(limits).map(Limit::doubled).collect());
            let control =
                format!("failed, as it must, with its values scaled to {scaled} the baseline's");
            Ok(Verdict::pass(format!("at most {allowed} {against}: {seen}")).with_control(control))
        }
    }
}
