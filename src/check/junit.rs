//! `junit`: a gate's own test report shows enough passes and few enough skips. Its cases join ours.

use std::collections::HashMap;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::control::{Control, finding, prove};
use super::{Check, Evidence, Judged, files};
use crate::outcome::{Fault, Status, Verdict};
use crate::suite::{Job, JunitExpect};
use crate::text;

/// How the name of each of a gate's own cases begins.
pub const CASE: &str = "junit.";
const MAX_BYTES: u64 = 256 << 20;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(expect) = job.gate().and_then(|gate| gate.expect.junit.as_ref()) else {
        return Vec::new();
    };
    vec![Check::live("junit", |evidence| judge(evidence, expect))]
}

#[derive(Clone, Copy)]
struct Tally {
    passed: usize,
    skipped: usize,
    failed: usize,
}

fn judge(evidence: &Evidence, expect: &JunitExpect) -> Judged {
    let (path, file) = (&expect.path, files::kept(evidence, &expect.path)?);
    let unread =
        |why: String| Fault::workload(format!("expected a JUnit report at {path}, but {why}"));
    if file.metadata().map_err(|_| unread(files::NOT_WRITTEN.into()))?.len() > MAX_BYTES {
        return Err(unread("it is over the limit of 256 MiB; log less into it".into()));
    }
    let bytes = std::fs::read(file).map_err(|error| unread(error.to_string()))?;
    let cases = read(&text::decode(&bytes)).map_err(unread)?;
    let excuses = &evidence.job.xfail;
    if let Some(name) = excuses
        .keys()
        .find(|name| name.starts_with(CASE) && cases.iter().all(|case| case.0 != **name))
    {
        return Err(Fault::workload(format!("an xfail names {name}, and {path} has no such case")));
    }
    // A case with an xfail of its own answers for itself.
    let counted = || {
        cases.iter().filter(|case| case.1.status != Status::Fail || !excuses.contains_key(&case.0))
    };
    let count = |status| counted().filter(|case| case.1.status == status).count();
    let tally = Tally {
        passed: count(Status::Pass),
        skipped: count(Status::Skip),
        failed: count(Status::Fail),
    };
    evidence.cases.replace(cases);

    let (min, max) = (expect.min_passed.unwrap_or(1), expect.max_skipped);
    let test = |&Tally { passed, skipped, failed }: &Tally| {
        let seen = format!("{passed} passed, {skipped} skipped and {failed} failed");
        let budget = max.map(|max| format!(", at most {max} skipped")).unwrap_or_default();
        finding(passed >= min && max.is_none_or(|max| skipped <= max) && failed == 0, seen).map_err(
            |seen| format!("expected at least {min} passed{budget} and none failed, saw {seen}"),
        )
    };
    let no_passes = Control::new("the passes removed", || Ok(Tally { passed: 0, ..tally }));
    let skips = max.map(|max| max.saturating_add(1));
    let skips = skips.map(|skipped| {
        Control::new(format!("{skipped} skips"), move || Ok(Tally { skipped, ..tally }))
    });
    Ok(prove(&tally, test, skips.into_iter().chain([no_passes])))
}

fn attribute(element: &BytesStart, name: &str) -> Result<String, quick_xml::Error> {
    let value = element
        .try_get_attribute(name)?
        .map(|found| found.normalized_value(XmlVersion::Implicit1_0));
    Ok(value.transpose()?.unwrap_or_default().into_owned())
}

/// Each case's name, made unique, and its verdict. Totals are counted, never taken on trust.
fn read(xml: &str) -> Result<Vec<(String, Verdict)>, String> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut cases, mut seen) = (Vec::<(String, Verdict)>::new(), HashMap::new());
    let (mut open, mut has_suite, mut owns_to_failing) = (Vec::new(), false, false);
    let mut step = |reader: &mut Reader<&[u8]>| -> Result<bool, Box<dyn std::error::Error>> {
        let element = match reader.read_event()? {
            Event::Start(element) => element,
            Event::End(_) => return Ok(open.pop().is_some()),
            Event::Eof if !open.is_empty() => return Err("it is cut short".into()),
            Event::Eof if !has_suite => return Err("it has no testsuite".into()),
            Event::Eof
                if owns_to_failing && cases.iter().all(|case| case.1.status != Status::Fail) =>
            {
                return Err("its totals count failures that none of its cases shows".into());
            }
            event => return Ok(event != Event::Eof),
        };
        let tag = element.local_name().as_ref().to_owned();
        let in_case = open.last() == Some(&true);
        open.push(tag == "testcase");
        let message = || attribute(&element, "message").map(|message| text::clip(&message, 2000));
        match (tag.as_str(), cases.last_mut().filter(|_| in_case)) {
            ("testsuite" | "testsuites", _) => {
                has_suite = true;
                let totals = [attribute(&element, "failures")?, attribute(&element, "errors")?];
                owns_to_failing |=
                    totals.iter().any(|total| total.parse().is_ok_and(|n: u64| n > 0));
            }
            ("testcase", _) => {
                let parts = [attribute(&element, "classname")?, attribute(&element, "name")?];
                let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
                let mut name = format!("{CASE}{}", text::line(&text::clip(&parts.join("."), 500)));
                while let repeats @ 2.. =
                    *seen.entry(name.clone()).and_modify(|n| *n += 1).or_insert(1)
                {
                    name += &format!(" #{repeats}");
                }
                // googletest and CTest mark some cases only so.
                let verdict = match &*attribute(&element, "status")?.to_lowercase() {
                    "notrun" | "disabled" | "skipped" => Verdict::skip("disabled"),
                    "fail" | "failed" => Verdict::fail("its status is failed"),
                    _ => Verdict::pass("passed"),
                };

                cases.push((name, verdict));
            }
            ("failure" | "error", Some(case)) => {
                case.1 = Verdict::fail(format!("{tag}: {}", message()?))
            }
            ("failure" | "error", None) => {
                return Err(format!("it has an {tag} outside any case").into());
            }
            ("skipped", Some(case)) if case.1.status != Status::Fail => {
                case.1 = Verdict::skip(format!("skipped: {}", message()?));
            }
            _ => {}
        }
        Ok(true)
    };
    loop {
        match step(&mut reader) {
            Ok(true) => {}
            Ok(false) => return Ok(cases),
            Err(error) => {
                let before = &xml.as_bytes()[..xml.len().min(reader.buffer_position() as usize)];
                return Err(format!(
                    "at line {}: {error}",
                    memchr::memchr_iter(b'\n', before).count() + 1
                ));
            }
        }
    }
}
