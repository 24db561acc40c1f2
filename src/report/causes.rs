//! The distinct reasons why a run is red, each once.

use indexmap::{IndexMap, IndexSet};

use super::Report;
use crate::id::JobId;
use crate::outcome::Cause;
use crate::text;

const MAX_CAUSES: usize = 10;

#[derive(Default)]
struct Affected<'a> {
    checks: usize,
    jobs: IndexSet<&'a JobId>,
    repro: Option<&'a str>,
}

/// For each cause, a line with its message and remedy, and one that says what it made red.
pub fn causes(report: &Report) -> Vec<[String; 2]> {
    let mut all: IndexMap<_, Affected> = IndexMap::new();
    for check in report.checks().filter(|check| check.is_red()) {
        let cause = check.verdict.cause.unwrap_or(Cause::Unproved);
        let affected = all.entry((cause.to_string(), check.verdict.root_cause())).or_default();
        affected.checks += 1;
        affected.jobs.insert(check.job());
        affected.repro =
            affected.repro.or(check.repro.as_deref().filter(|_| cause == Cause::Workload));
    }
    // One that makes many checks red is the one to mend first.
    all.sort_by(|_, a, _, b| b.checks.cmp(&a.checks));
    let shown = all.iter().take(MAX_CAUSES).map(|((cause, message), affected)| {
        let repro = affected.repro.map(|line| format!("; try `{line}`")).unwrap_or_default();
        [
            text::line(&format!("{cause}: {}", text::clip(message, 600))),
            text::line(&format!(
                "{} check(s) of {}{repro}",
                affected.checks,
                text::list(&affected.jobs)
            )),
        ]
    });
    let more = all.len().checked_sub(MAX_CAUSES).filter(|&more| more > 0);
    shown.chain(more.map(|more| [format!("and {more} more"), "see report.html".into()])).collect()
}
