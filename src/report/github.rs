//! GitHub Actions annotations.

use super::Report;
use super::model::asked_by;
use crate::text;

/// GitHub shows no more errors than this for a step.
const MAX_ANNOTATIONS: usize = 10;

/// One line, from which no second command can be read.
fn data(text: &str) -> String {
    text::terminal(text).replace('%', "%25").replace('\n', "%0A")
}

pub fn annotations(report: &Report) -> String {
    let jobs = &report.jobs;
    let failures = jobs
        .iter()
        .filter(|job| job.blocked_by_setup().is_none())
        .flat_map(|job| job.failures().into_iter().map(move |failure| (job, failure)));
    let count = failures.clone().count();
    // The last one must say that there are more.
    let shown = if count > MAX_ANNOTATIONS { MAX_ANNOTATIONS - 1 } else { count };
    let lines = failures.take(shown).map(|(job, (names, check))| {
        let title = data(&format!("{}/{names}", job.id)).replace(':', "%3A").replace(',', "%2C");
        let message = format!(
            "{}\n{}",
            text::clip_middle(&check.verdict.message, 2000) + &asked_by(check),
            job.footer()
        );
        format!("::error title={title}::{}\n", data(message.trim_end()))
    });
    let mut lines: String = lines.collect();
    if shown < count {
        lines += &format!(
            "::error title=probegate::{} more failures are in the summary\n",
            count - shown
        );
    }
    lines
}
