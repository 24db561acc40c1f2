//! The `metric.NAME` checks: the job prints a number, and it is in range every time. `measure` and
//! `baseline/metric.rs` read the same numbers through this file.

use regex::{Captures, RegexBuilder};

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged, diagnose};
use crate::id::{CheckKind, CheckName};
use crate::outcome::Fault;
use crate::suite::{Job, MetricExpect};
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let check = |(name, expect)| {
        Check::live(CheckName::about(CheckKind::Metric, name), move |evidence| {
            judge(evidence, expect)
        })
    };
    job.metrics().map(check).collect()
}

fn number(found: &Captures) -> Result<f64, Fault> {
    let value = found.iter().skip(1).flatten().next().map_or("", |group| group.as_str().trim());
    value.parse().ok().filter(|value: &f64| value.is_finite()).ok_or_else(|| {
        let [value, line] = [value, &found[0]].map(|part| text::line(&text::clip(part, 200)));
        Fault::workload(format!(
            "`{value}` is not a number, in `{line}`; the pattern's group must hold one alone"
        ))
    })
}

/// Each value in the job's output.
pub(super) fn values(evidence: &Evidence, expect: &MetricExpect) -> Result<Vec<f64>, Fault> {
    evidence.require_whole_output()?;
    let regex = RegexBuilder::new(expect.regex.0.as_str())
        .multi_line(true)
        .build()
        .map_err(Fault::unproved)?;
    regex.captures_iter(&evidence.output()?).map(|found| number(&found)).collect()
}

fn test(values: &[f64], expect: &MetricExpect) -> Finding {
    let regex = &expect.regex;
    let bounds = expect.bounds();
    if values.is_empty() {
        return Err(format!("expected `{regex}` in the output, and it is not there"));
    }
    match values.iter().find(|&&value| !bounds.allow(value)) {
        Some(value) => Err(format!("expected `{regex}` to give {bounds}, saw {value}")),
        None => Ok(format!("{}, where {bounds} will do", text::list(values))),
    }
}

fn judge(evidence: &Evidence, expect: &MetricExpect) -> Judged {
    let values = &values(evidence, expect)?;
    let mut controls = vec![Control::new("its matches removed", || Ok(Vec::new()))];
    for value in expect.bounds().well_past() {
        controls.push(Control::new(format!("a value of {value} added"), move || {
            let mut values = values.clone();
            values.push(value);
            Ok(values)
        }));
    }
    let verdict = prove(values, |values| test(values, expect), controls);
    if values.is_empty() { diagnose::unless_the_runners(evidence, verdict) } else { Ok(verdict) }
}
