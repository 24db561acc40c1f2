//! Writes `junit.xml` from a [`Report`]. The file is valid against Jenkins xUnit's schema, and is
//! cut down until it is small enough for GitLab.

use std::io::{self, Write};

use quick_xml::events::{BytesDecl, BytesText, Event};
use quick_xml::{ElementWriter, Writer};

use super::model::asked_by;
use super::{JobView, Report};
use crate::id::CheckKind;
use crate::outcome::{CheckResult, Status};
use crate::text;

/// GitLab ignores a report of 30 MB.
const MAX_BYTES: u64 = 28_000_000;

/// How much a report says. A gate's `junit` check stands for those of its cases that are left out.
#[derive(Clone, Copy)]
struct Room {
    /// In characters.
    message: usize,
    log_lines: usize,
    /// For each gate.
    green_cases: usize,
    red_cases: usize,
}

/// Each is tried in turn, until the report fits. A failed case is the last thing to go.
const ROOMS: [Room; 7] = {
    let all =
        Room { message: 20_000, log_lines: 30, green_cases: usize::MAX, red_cases: usize::MAX };
    let only_red = Room { log_lines: 0, green_cases: 0, ..all };
    [
        all,
        Room { green_cases: 1000, ..all },
        only_red,
        Room { message: 2000, ..only_red },
        Room { message: 200, ..only_red },
        Room { message: 60, red_cases: 50_000, ..only_red },
        Room { message: 60, red_cases: 100, ..only_red },
    ]
};

type Xml<'a> = Writer<&'a mut dyn Write>;

/// Takes bytes until there are too many.
struct Measure(u64);

impl Write for Measure {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        if self.0 > MAX_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let fitting = ROOMS.into_iter().find(|&room| document(report, room, &mut Measure(0)).is_ok());
    document(report, fitting.unwrap_or(ROOMS[ROOMS.len() - 1]), out)
}

/// Every string passes through here or `content`, which spell out what XML cannot hold.
fn start<'a, 'b>(
    xml: &'a mut Xml<'b>,
    tag: &'a str,
    attributes: &[(&str, &str)],
) -> ElementWriter<'a, &'b mut dyn Write> {
    let element = xml.create_element(tag);
    attributes.iter().fold(element, |element, (name, value)| {
        element.with_attribute((*name, &*text::line(value)))
    })
}

fn content(xml: &mut Xml, tag: &str, attributes: &[(&str, &str)], body: &str) -> io::Result<()> {
    start(xml, tag, attributes).write_text_content(BytesText::new(&text::block(body))).map(drop)
}

fn count<'a>(checks: impl IntoIterator<Item = &'a &'a CheckResult>, statuses: &[Status]) -> String {
    checks.into_iter().filter(|check| statuses.contains(&check.verdict.status)).count().to_string()
}

fn listed<'a>(job: &JobView<'a>, room: Room) -> Vec<&'a CheckResult> {
    let mut listed = Vec::new();
    let mut green_left = room.green_cases;
    let mut red_left = room.red_cases;
    for check in job.checks {
        if check.kind() == CheckKind::TestCase {
            let left = if check.is_red() { &mut red_left } else { &mut green_left };
            if *left == 0 {
                continue;
            }
            *left -= 1;
        }
        listed.push(check);
    }
    listed
}

fn document(report: &Report, room: Room, out: &mut dyn Write) -> io::Result<()> {
    let jobs: Vec<_> = report.jobs.iter().map(|job| (job, listed(job, room))).collect();
    let all = || jobs.iter().flat_map(|(_, checks)| checks);
    let mut xml: Xml = Writer::new_with_indent(out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let totals = [
        ("name", &*report.run.name),
        ("tests", &all().count().to_string()),
        ("failures", &count(all(), &[Status::Fail])),
        ("errors", &count(all(), &[Status::Error])),
        ("time", &format!("{:.3}", report.run.seconds)),
    ];
    start(&mut xml, "testsuites", &totals).write_inner_content(|xml| {
        for (index, (job, checks)) in jobs.iter().enumerate() {
            // The run's notes are written once, in the first suite.
            let notes = if index == 0 { &report.run.notes_by_kind[..] } else { &[] };
            suite(xml, report, job, checks, notes, room)?;
        }
        Ok(())
    })?;
    writeln!(xml.into_inner())
}

fn suite(
    xml: &mut Xml,
    report: &Report,
    job: &JobView,
    checks: &[&CheckResult],
    notes: &[crate::store::Note],
    room: Room,
) -> io::Result<()> {
    let attributes = [
        ("name", &*job.id.to_string()),
        ("tests", &checks.len().to_string()),
        ("failures", &count(checks, &[Status::Fail])),
        ("errors", &count(checks, &[Status::Error])),
        ("skipped", &count(checks, &[Status::Skip, Status::Xfail])),
        ("time", &format!("{:.3}", job.entry.map_or(0.0, |entry| entry.seconds))),
    ];
    let mut properties = vec![("evidence", report.run.evidence.to_string())];
    if job.emulated {
        properties.push(("emulated", "true".into()));
    }
    properties.extend(notes.iter().map(|note| ("note", note.text.clone())));
    let unlisted = job.checks.len() - checks.len();
    if unlisted > 0 {
        let cases = text::count(unlisted, "more case");
        properties.push(("note", format!("to keep this file small, only run.json has {cases}")));
    }
    properties.extend(job.warnings().iter().map(|warning| ("warning", warning.clone())));
    let tails = if room.log_lines > 0 && job.status().is_red() {
        job.tails(room.log_lines)
    } else {
        String::new()
    };
    let footer = job.footer();
    let with_tails = tails + &job.footer();
    start(xml, "testsuite", &attributes).write_inner_content(|xml| {
        xml.create_element("properties").write_inner_content(|xml| {
            for (name, value) in &properties {
                start(xml, "property", &[("name", name), ("value", value)]).write_empty()?;
            }
            Ok(())
        })?;
        for check in checks {
            // A test case has its own message, and the job's logs would only repeat under each.
            let ending = if check.kind() == CheckKind::TestCase { &footer } else { &with_tails };
            case(xml, check, ending, room)?;
        }
        Ok(())
    })?;
    Ok(())
}

fn case(xml: &mut Xml, check: &CheckResult, ending: &str, room: Room) -> io::Result<()> {
    let verdict = &check.verdict;
    let message = text::clip_middle(&verdict.message, room.message);
    let summary = text::first_line(&message);
    let control = verdict
        .control
        .as_ref()
        .map(|control| format!("\ncontrol: {}", text::clip(control, room.message)));
    let said = message.clone() + &asked_by(check) + &control.unwrap_or_default();
    let kind = verdict.cause.map_or(verdict.status.to_string(), |cause| cause.to_string());
    let attributes = [("type", kind.as_str()), ("message", summary)];
    let names = [("classname", &*check.job().to_string()), ("name", check.name())];
    start(xml, "testcase", &names).write_inner_content(|xml| {
        match verdict.status {
            Status::Fail => {
                content(xml, "failure", &attributes, format!("{said}\n{ending}").trim_end())?
            }
            Status::Error => {
                content(xml, "error", &attributes, format!("{said}\n{ending}").trim_end())?
            }
            Status::Skip | Status::Xfail => content(xml, "skipped", &attributes, &said)?,
            Status::Pass => {}
        }
        // We retry only a runner's fault; a test runner reruns its own failures.
        let (tag, cause) =
            match (check.kind() == CheckKind::TestCase, verdict.status != Status::Pass) {
                (false, false) => ("flakyError", "runner"),
                (false, true) => ("rerunError", "runner"),
                (true, false) => ("flakyFailure", "workload"),
                (true, true) => ("rerunFailure", "workload"),
            };
        for attempt in &check.attempts {
            start(xml, tag, &[("type", cause), ("message", &text::clip(attempt, room.message))])
                .write_empty()?;
        }
        if verdict.status == Status::Pass { content(xml, "system-out", &[], &said) } else { Ok(()) }
    })?;
    Ok(())
}
