//! Renders `report.html` from a [`Report`] and the templates in this folder. The page is one file
//! that loads nothing. Only its search needs a script, since CI servers often forbid scripts.

mod index;
mod samples;
mod timeline;

use std::cmp::Reverse;
use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::{IndexMap, IndexSet};
use minijinja::Environment;
use minijinja::value::Serde;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub use samples::SamplePlot;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
pub use timeline::Timeline;

use super::Report;
use super::causes::{MAX_CAUSES_ON_A_PAGE as MAX_CAUSES, RootCause};
use super::model::{JobView, asked_by, label, repro_line};
use crate::id::CheckKind;
use crate::text;

pub const STYLE: &str = include_str!("style.css");

const SCRIPT: &str = include_str!("search.js");

/// For the jobs' sections. The data of the search comes on top of this.
const SECTION_BYTES: usize = 3_500_000;

const MAX_CHECKS: usize = 300;
/// Of a job's own tests, its section lists only the first that failed or were flaky.
const MAX_TESTS: usize = 10;
const MAX_MESSAGE: usize = 4000;
const MAX_CELLS: usize = 4000;
const MAX_LISTED: usize = 500;

/// Writes `top`, which [`render`] made of this report, and then the page's scripts.
pub fn write(top: &str, report: &Report, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(top.as_bytes())?;
    // The data may be many megabytes, so it goes straight to the file.
    write!(out, "\n<script type=\"application/json\" id=\"search-data\">")?;
    index::SearchData::of(report).write(out)?;
    write!(out, "</script>\n<script>{SCRIPT}</script>\n</body>\n</html>\n")
}

/// The page, up to its scripts.
pub fn render(report: &Report) -> Result<String, minijinja::Error> {
    // Names that end in .html are escaped.
    let mut templates = Environment::new();
    templates.add_filter("with_code", with_code);
    templates.add_template("page.html", include_str!("page.html"))?;
    templates.add_template("job.html", include_str!("job.html"))?;

    let mut jobs = report.jobs.clone();
    let mut targets: IndexMap<&str, ()> = jobs.iter().map(|job| (job.id.target(), ())).collect();
    targets.truncate(MAX_LISTED);
    jobs.sort_by_key(|job| Reverse(job.status().is_red()));
    let mut sections = Vec::new();
    let mut bytes = 0;
    for (index, job) in jobs.iter().enumerate() {
        let section =
            templates.get_template("job.html")?.render(Serde(section(index, job, report)))?;
        bytes += section.len();
        if bytes > SECTION_BYTES {
            break;
        }
        sections.push(section);
    }

    let mut rows: IndexMap<&str, Vec<Value>> = IndexMap::new();
    for (index, job) in jobs.iter().enumerate() {
        let target = job.id.target();
        let name = job.id.name();
        let fits = rows.contains_key(name) || rows.len() * targets.len() < MAX_CELLS;
        if let Some(column) = targets.get_index_of(target)
            && fits
        {
            let anchor = if index < sections.len() { Some(index) } else { None };
            let row = rows.entry(name).or_insert_with(|| vec![Value::Null; targets.len()]);
            row[column] = json!({ "anchor": anchor, "status": job.status(), "tally": job.tally() });
        }
    }
    let run = &report.run;
    let causes = super::causes::causes(report);
    let versions = report.jobs.iter().filter_map(|job| {
        Some(text::line(&format!("{} has ROCm {}", job.id.target(), job.entry?.rocm.as_ref()?)))
    });
    let page = json!({
        "name": text::line(&run.name),
        "headline": report.headline(),
        "style": STYLE,
        "status": if run.exit_code == 0 { "pass" } else { "fail" },
        "started": run.started,
        "seconds": format!("{:.1}", run.seconds),
        "release": run.probegate,
        "notes": run.notes().take(MAX_LISTED).map(text::line).collect::<Vec<_>>(),
        "more_causes": causes.len().saturating_sub(MAX_CAUSES),
        "causes": causes.iter().take(MAX_CAUSES).map(|cause| linked(cause, &jobs[..sections.len()])).collect::<Vec<_>>(),
        "versions": versions.collect::<IndexSet<_>>().into_iter().collect::<Vec<_>>(),
        "targets": targets.keys().collect::<Vec<_>>(),
        "rows": rows.into_iter().collect::<Vec<_>>(),
        "omitted": jobs.len() - sections.len(),
        "sections": sections,
        "left_out": run.left_out.iter().take(MAX_LISTED).collect::<Vec<_>>(),
        "left_out_count": run.left_out.len(),
        "slowest": index::slowest(report),
        "skip_reasons": index::skip_reasons(report),
        "script_digest": BASE64_STANDARD.encode(Sha256::digest(SCRIPT)),
    });
    templates.get_template("page.html")?.render(Serde(page))
}

/// Shows what a message has in backticks as code. A linker's lone backtick stays as it is.
fn with_code(text: &str) -> minijinja::Value {
    let escaped = |text: &str| minijinja::HtmlEscape(text).to_string();
    let mut html = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('`')
        && let Some((code, after)) = after.split_once('`')
    {
        html += &format!("{}<code>{}</code>", escaped(before), escaped(code));
        rest = after;
    }
    minijinja::Value::from_safe_string(html + &escaped(rest))
}

/// A cause, with a link to its place in a log, or else to its job. `jobs` are those with a section.
fn linked(cause: &RootCause, jobs: &[JobView]) -> Value {
    let mut linked = json!(cause);
    if let Some(index) = jobs.iter().position(|job| *job.id == cause.job) {
        let place = cause.place.and_then(|at| Some((at, jobs[index].detail?.places.get(at)?)));
        linked["link"] = match place {
            Some((at, place)) => json!({
            "anchor": format!("log-{index}-{at}"),
            "text": format!("line {} of {}, in {}", place.line, place.log, cause.job),
            }),
            None => json!({ "anchor": format!("job-{index}"), "text": cause.job }),
        };
    }
    linked
}

/// Each file's name, and its address from the page.
fn links(job: &JobView) -> Vec<[String; 2]> {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'+');
    let Some((entry, detail)) = job.entry.zip(job.detail) else { return Vec::new() };
    let address =
        |name| utf8_percent_encode(&format!("{}/{name}", entry.folder), ESCAPED).to_string();
    detail.files.iter().map(|name| [text::line(name), address(name)]).collect()
}

fn section(index: usize, job: &JobView, report: &Report) -> Value {
    let (mut tests, mut checks): (Vec<_>, Vec<_>) =
        job.checks.iter().partition(|check| check.kind() == CheckKind::TestCase);
    tests.retain(|test| test.is_red() || test.is_flaky() || test.known_flaky.is_some());
    tests.sort_by_key(|test| !test.is_red());
    checks.extend(tests.into_iter().take(MAX_TESTS));
    checks.sort_by_key(|check| Reverse((check.is_red(), check.is_flaky())));
    checks.truncate(MAX_CHECKS);
    let shown = |text: &str| text::block(&text::clip_middle(text, MAX_MESSAGE));
    let rows = checks.iter().map(|check| {
        let message = shown(&(check.verdict.message.clone() + &asked_by(check)));
        let (title, rest) = message.split_once('\n').unwrap_or((&message, ""));
        json!({
            "name": text::line(check.name()),
            "status": check.verdict.status,
            "label": label(check),
            "title": title,
            "rest": rest,
            "is_test": check.kind() == CheckKind::TestCase,
            "control": check.verdict.control.as_deref().map(shown),
            "attempts": check.attempts.iter().map(|attempt| shown(attempt)).collect::<Vec<_>>(),
        })
    });
    let mut repro = None;
    if job.entry.is_some() || job.repro().is_some() {
        repro = Some(text::line(&repro_line(report.folder, job.id)));
    }
    json!({
        "anchor": index,
        "id": job.id,
        "status": job.status(),
        "red": job.status().is_red(),
        "tally": job.tally(),
        "time": job.entry.filter(|entry| entry.overhead > 0.0).map(|entry| {
            format!("{:.1} s, and {:.1} s of overhead in its sandboxes", entry.seconds, entry.overhead)
        }),
        "checks": rows.collect::<Vec<_>>(),
        "more": job.checks.len() - checks.len(),
        "warnings": job.warnings().iter().map(|warning| shown(warning)).collect::<Vec<_>>(),
        "detail": job.detail,
        "links": links(job),
        "folder": job.entry.map(|entry| &entry.folder),
        "repro": repro,
    })
}
