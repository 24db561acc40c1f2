//! `junit.xml`, valid against Jenkins xUnit's schema.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::Report;
use super::model::JobView;
use crate::outcome::{CheckResult, Status};
use crate::text;

/// GitLab ignores a report of 30 MB.
const MAX_BYTES: usize = 28_000_000;

/// How much a report says. Each is tried in turn, until the report fits.
#[derive(Clone, Copy)]
struct Room {
    message: usize,
    log_lines: usize,
    /// How many of a gate's own cases are listed; its `junit` check stands for the rest.
    cases: usize,
}

const ROOMS: [Room; 4] = [
    Room { message: 8000, log_lines: 30, cases: usize::MAX },
    Room { message: 300, log_lines: 0, cases: usize::MAX },
    Room { message: 300, log_lines: 0, cases: 1000 },
    Room { message: 60, log_lines: 0, cases: 0 },
];

type Xml = Writer<Vec<u8>>;

pub fn render(report: &Report) -> io::Result<Vec<u8>> {
    let mut xml = Vec::new();
    for room in ROOMS {
        xml = document(report, room)?;
        if xml.len() <= MAX_BYTES {
            break;
        }
    }
    Ok(xml)
}

/// Every string passes through here or `content`, which spell out what XML cannot hold.
fn start<'a>(
    xml: &'a mut Xml,
    tag: &'a str,
    attributes: &[(&str, &str)],
) -> quick_xml::ElementWriter<'a, Vec<u8>> {
    let add = |element: quick_xml::ElementWriter<'a, _>, (name, value): &(&str, &str)| {
        element.with_attribute((*name, &*text::line(value)))
    };
    attributes.iter().fold(xml.create_element(tag), add)
}

fn content(xml: &mut Xml, tag: &str, attributes: &[(&str, &str)], body: &str) -> io::Result<()> {
    start(xml, tag, attributes).write_text_content(BytesText::new(&text::block(body))).map(drop)
}

fn count<'a>(checks: impl IntoIterator<Item = &'a &'a CheckResult>, statuses: &[Status]) -> String {
    checks.into_iter().filter(|check| statuses.contains(&check.verdict.status)).count().to_string()
}

fn document(report: &Report, room: Room) -> io::Result<Vec<u8>> {
    let mut jobs = report.jobs();
    for job in &mut jobs {
        let mut listed = 0..room.cases;
        job.checks.retain(|check| {
            !check.name().starts_with(crate::check::CASE) || listed.next().is_some()
        });
    }
    let all: Vec<_> = jobs.iter().flat_map(|job| &job.checks).collect();
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let [failures, errors] =
        [Status::Fail, Status::Error].map(|status| count(all.iter().copied(), &[status]));
    let (tests, time) = (all.len().to_string(), format!("{:.3}", report.run.seconds));
    let totals = [
        ("name", &*report.run.name),
        ("tests", &tests),
        ("failures", &failures),
        ("errors", &errors),
        ("time", &time),
    ];
    start(&mut xml, "testsuites", &totals).write_inner_content(|xml| {
        jobs.iter()
            .enumerate()
            .try_for_each(|(index, job)| suite(xml, report, job, room, index == 0))
    })?;
    Ok([xml.into_inner(), b"\n".into()].concat())
}

fn suite(xml: &mut Xml, report: &Report, job: &JobView, room: Room, first: bool) -> io::Result<()> {
    let attributes = [
        ("name", job.id),
        ("tests", &job.checks.len().to_string()),
        ("failures", &count(&job.checks, &[Status::Fail])),
        ("errors", &count(&job.checks, &[Status::Error])),
        ("skipped", &count(&job.checks, &[Status::Skip, Status::Xfail])),
        ("time", &format!("{:.3}", job.entry.map_or(0.0, |entry| entry.seconds))),
    ];
    let evidence = serde_json::to_value(report.run.evidence)?;
    let mut properties = vec![("evidence", evidence.as_str().unwrap_or_default())];
    properties
        .extend(report.run.notes.iter().filter(|_| first).map(|note| ("note", note.as_str())));
    properties.extend(job.warnings().iter().map(|warning| ("warning", warning.as_str())));
    let tails = if room.log_lines > 0 && job.status().is_red() {
        job.tails(room.log_lines)
    } else {
        String::new()
    };
    let ending = tails + &job.footer();
    start(xml, "testsuite", &attributes).write_inner_content(|xml| {
        xml.create_element("properties").write_inner_content(|xml| {
            properties.iter().try_for_each(|&(name, value)| {
                start(xml, "property", &[("name", name), ("value", value)]).write_empty().map(drop)
            })
        })?;
        job.checks.iter().try_for_each(|check| case(xml, check, &ending, room))
    })?;
    Ok(())
}

fn case(xml: &mut Xml, check: &CheckResult, ending: &str, room: Room) -> io::Result<()> {
    let verdict = &check.verdict;
    let message = text::clip(&verdict.message, room.message);
    let summary = message.lines().next().unwrap_or_default();
    let control = verdict
        .control
        .as_ref()
        .map(|control| format!("\ncontrol: {}", text::clip(control, room.message)));
    let said = message.clone() + &control.unwrap_or_default();
    let red = [("type", verdict.cause.map_or("", |cause| cause.word())), ("message", summary)];
    start(xml, "testcase", &[("classname", check.job()), ("name", check.name())])
        .write_inner_content(|xml| {
            match verdict.status {
                Status::Fail => {
                    content(xml, "failure", &red, format!("{said}\n{ending}").trim_end())?
                }
                Status::Error => {
                    content(xml, "error", &red, format!("{said}\n{ending}").trim_end())?
                }
                Status::Skip | Status::Xfail => content(
                    xml,
                    "skipped",
                    &[("type", verdict.status.word()), ("message", summary)],
                    &said,
                )?,
                Status::Pass => {}
            }
            for attempt in &check.attempts {
                let tag = if check.is_red() { "rerunError" } else { "flakyError" };
                start(
                    xml,
                    tag,
                    &[("type", "runner"), ("message", &text::clip(attempt, room.message))],
                )
                .write_empty()?;
            }
            if verdict.status == Status::Pass {
                content(xml, "system-out", &[], &said)
            } else {
                Ok(())
            }
        })?;
    Ok(())
}
