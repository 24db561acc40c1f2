//! Summarises a large plan in a few lines, for `probegate plan`.

use indexmap::IndexMap;

use super::{Plan, Planned};
use crate::text;

const MAX_TARGETS: usize = 12;
const WIDTH: usize = 100;

/// For each target, its counts and the names of its jobs; then how many jobs each tag has.
pub fn summary(plan: &Plan) -> Vec<String> {
    let jobs: Vec<_> = plan.jobs.iter().filter(|planned| !planned.job.id.is_setup()).collect();
    let targets: Vec<_> = jobs.chunk_by(|a, b| a.job.id.target() == b.job.id.target()).collect();
    let mut lines = Vec::new();
    for jobs in targets.iter().take(MAX_TARGETS) {
        lines.push(counts(jobs));
        let names = tally(jobs.iter().map(|planned| planned.job.declared.name()));
        lines.push(format!("  {}", text::clip(&names, 2 * WIDTH)));
    }
    if targets.len() > MAX_TARGETS {
        lines.push(format!("and {}", text::count(targets.len() - MAX_TARGETS, "more target")));
    }
    let tags = tally(jobs.iter().flat_map(|planned| &planned.job.tags).map(String::as_str));
    if !tags.is_empty() {
        lines.push(format!("tags: {}", text::clip(&tags, 2 * WIDTH)));
    }
    if !plan.left_out.is_empty() {
        lines.push(format!("left out: {}", text::count(plan.left_out.len(), "check")));
    }
    lines
}

/// Such as `rocm: 12 jobs, 1 skipped; up to 8 GPUs each`.
fn counts(jobs: &[&Planned]) -> String {
    let mut line = format!("{}: {}", jobs[0].job.id.target(), text::count(jobs.len(), "job"));
    let skipped = jobs.iter().filter(|planned| !planned.runs()).count();
    if skipped > 0 {
        line += &format!(", {skipped} skipped");
    }
    let running = jobs.iter().filter(|planned| planned.runs());
    match running.filter_map(|planned| planned.job.work.device()).map(|need| need.count).max() {
        Some(most) => line + &format!("; up to {} each", text::count(most, "GPU")),
        None => line + "; no GPU",
    }
}

/// Each name once, with its count if it is repeated.
fn tally<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut counts: IndexMap<&str, usize> = IndexMap::new();
    for name in names {
        *counts.entry(name).or_default() += 1;
    }
    let each = counts.into_iter().map(|(name, count)| match count {
        1 => name.to_owned(),
        _ => format!("{name} ({count})"),
    });
    each.collect::<Vec<_>>().join(", ")
}
