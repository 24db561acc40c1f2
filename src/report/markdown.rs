//! Renders `summary.md` from a [`Report`], small enough for a GitHub step summary. `compare` and
//! `bundle` also use its functions for escaping Markdown.

use std::fmt::Write;

use super::Report;
use super::causes::{MAX_CAUSES, RootCause, causes};
use super::model::{JobView, asked_by, label};
use crate::text;

/// GitHub drops a summary of over 1 MiB. Each of four sections can reach this much.
const SECTION_BYTES: usize = 220_000;

/// Text that stays text, even in a table's cell.
pub fn plain(text: impl ToString) -> String {
    let mut out = String::new();
    let text = text::line(&text.to_string());
    for (at, c) in text.char_indices() {
        let link = (c == ':' && text[at..].starts_with("://"))
            || (c == '.' && text[..at].ends_with("www"));
        match c {
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out += "&amp;",
            _ if link || "\\`*_[]|~#@$!".contains(c) => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    out
}

/// A code block, whose fence is longer than any run of backticks in it.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{}\n{fence}\n", text::block(text).trim_end())
}

fn section(out: &mut String, title: &str, parts: impl Iterator<Item = String>) {
    let mut body = String::new();
    for part in parts {
        if body.len() + part.len() > SECTION_BYTES {
            body += "\nThe rest is in run.json.\n";
            break;
        }
        body += &part;
    }
    if !body.is_empty() {
        let _ = write!(out, "\n{title}{body}");
    }
}

fn cause(cause: &RootCause) -> String {
    let item = |detail: &String| {
        let lines: Vec<_> = detail.lines().map(|line| plain(line.trim_start())).collect();
        format!("  - {}\n", lines.join("<br>"))
    };
    let details: String = cause.details().iter().map(item).collect();
    format!("- {}\n{details}", plain(&cause.title))
}

fn failure(job: &JobView) -> String {
    let mut body = String::new();
    for (names, check) in job.failures().into_iter().take(50) {
        let _ = writeln!(
            body,
            "{names} ({}): {}",
            label(check),
            text::clip_middle(&check.verdict.message, 3000) + &asked_by(check)
        );
    }
    format!("\n### {}\n\n{}", plain(job.id), fenced(&(body + &job.tails(15) + &job.footer())))
}

fn remarks(job: &JobView) -> String {
    let mut lines = String::new();
    for warning in job.warnings() {
        lines += &format!("- warning: {}: {}\n", plain(job.id), plain(warning));
    }
    for check in job.checks {
        for (number, why) in (1..).zip(&check.attempts) {
            lines += &format!("- {}, attempt {number}: {}\n", plain(&check.id), plain(why));
        }
    }
    lines
}

pub fn render(report: &Report) -> String {
    let run = report.run;
    let jobs = &report.jobs;
    let mut out = format!("# {}\n\n**{}**\n", plain(&run.name), plain(report.headline()));
    section(&mut out, "", run.notes().map(|note| format!("- {}\n", plain(note))));
    let causes = causes(report);
    let mut lines: Vec<_> = causes.iter().take(MAX_CAUSES).map(cause).collect();
    if causes.len() > MAX_CAUSES {
        lines.push(format!("- and {} more, which report.html lists\n", causes.len() - MAX_CAUSES));
    }
    section(&mut out, "## Causes\n\n", lines.into_iter());
    let failed =
        jobs.iter().filter(|job| job.status().is_red() && job.blocked_by_setup().is_none());
    section(&mut out, "## Failures\n", failed.map(failure));
    section(&mut out, "## Warnings and retries\n\n", jobs.iter().map(remarks));
    let rows = report.checks().map(|check| {
        let message = text::clip(check.verdict.message.lines().next().unwrap_or_default(), 200);
        let control = text::clip(check.verdict.control.as_deref().unwrap_or_default(), 200);
        format!(
            "| {} | {} | {} | {} |\n",
            plain(&check.id),
            label(check),
            plain(&message),
            plain(&control)
        )
    });
    let left_out = run
        .left_out
        .iter()
        .map(|check| format!("| {} | left out | {} | |\n", plain(&check.id), plain(&check.reason)));
    section(
        &mut out,
        "## Checks\n\n| Check | Result | Seen | Control |\n|---|---|---|---|\n",
        rows.chain(left_out),
    );
    out
}
