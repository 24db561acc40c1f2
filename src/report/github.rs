//! Writes a run's failures as GitHub Actions annotations, which `terminal` prints at the end of the
//! run.

use super::model::asked_by;
use super::{JobView, Report};
use crate::outcome::CheckResult;
use crate::text;

/// GitHub shows no more errors than this for a step.
const MAX_ANNOTATIONS: usize = 10;

/// One line, from which no second command can be read.
fn data(text: &str) -> String {
    text::terminal(text).replace('%', "%25").replace('\n', "%0A")
}

fn annotation(job: &JobView, names: &str, check: &CheckResult) -> String {
    let title = data(&format!("{}/{names}", job.id)).replace(':', "%3A").replace(',', "%2C");
    let message = format!(
        "{}\n{}",
        text::clip_middle(&check.verdict.message, 2000) + &asked_by(check),
        job.footer()
    );
    format!("::error title={title}::{}\n", data(message.trim_end()))
}

pub fn annotations(report: &Report) -> String {
    let jobs = &report.jobs;
    let mut failures = Vec::new();
    for job in jobs.iter().filter(|job| job.blocked_by_setup().is_none()) {
        for (names, check) in job.failures() {
            failures.push((job, names, check));
        }
    }
    let count = failures.len();
    // The last one must say that there are more.
    let shown = if count > MAX_ANNOTATIONS { MAX_ANNOTATIONS - 1 } else { count };
    let mut lines = String::new();
    for (job, names, check) in &failures[..shown] {
        lines += &annotation(job, names, check);
    }
    if shown < count {
        lines += &format!(
            "::error title=probegate::{} more failures are in the summary\n",
            count - shown
        );
    }
    lines
}
