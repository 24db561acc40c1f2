//! The `metric.NAME` checks: the job prints a number, and it is in range every time. `measure` and
//! `baseline/metric.rs` read the same numbers through this file.

use regex::{Captures, Regex, RegexBuilder};

use super::broken_copy::{BrokenCopy, without_matches};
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
    regex(expect)?.captures_iter(&evidence.output()?).map(|found| number(&found)).collect()
}

fn regex(expect: &MetricExpect) -> Result<Regex, Fault> {
    RegexBuilder::new(expect.regex.0.as_str()).multi_line(true).build().map_err(Fault::unproved)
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
    let read = |evidence: &Evidence| values(evidence, expect);
    let values = &read(evidence)?;
    let regex = regex(expect)?;
    let spoil = |copy: &mut BrokenCopy| copy.edit_logs(|log| without_matches(log, &regex));
    let mut controls = vec![Control::stored("its matches removed", evidence, spoil, read)];
    // The pattern may not match such a value, so it cannot be written into the log.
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
