//! Parses JUnit XML into the types of `model`, as pytest, ctest, GoogleTest, Catch2, Surefire and
//! node write it. The file is streamed. Its cases are counted here, since its own totals may be
//! wrong.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, BufRead, Read};

use indexmap::IndexMap;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::model::{CASE, Test, TestReport};
use crate::check::diagnose::CUT_SHORT;
use crate::outcome::Status;
use crate::text;

const MAX_CASES: usize = 1_000_000;
const MAX_DEPTH: usize = 100;
/// In characters. Once the failures' texts have reached the total, the rest get the least.
const MAX_FAILURE: usize = 16_000;
const MIN_FAILURE: usize = 500;
const TOTAL_FOR_FAILURES: usize = 16 << 20;

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

fn attribute(element: &BytesStart, name: &str) -> Fallible<String> {
    let found = element.try_get_attribute(name)?;
    let value = found.map(|found| found.normalized_value(XmlVersion::Implicit1_0));
    Ok(value.transpose()?.unwrap_or_default().into_owned())
}

/// The characters that an event stands for. Anything but text is a line end.
pub(super) fn text_of<'a>(event: &'a Event) -> Cow<'a, str> {
    match event {
        Event::Text(text) => text.xml10_content(),
        Event::CData(text) => text.xml10_content(),
        Event::GeneralRef(name) => match name.resolve_char_ref() {
            Ok(Some(character)) => character.to_string().into(),
            _ => resolve_predefined_entity(&name.xml10_content()).unwrap_or("\u{fffd}").into(),
        },
        _ => "\n".into(),
    }
}

/// What the attributes of a case say of it. GoogleTest and ctest mark some cases only by these.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Eq, Ord)]
enum Marked {
    #[default]
    Ran,
    Skipped,
    NotRun,
    Failed,
}

impl Marked {
    /// `None` for a word that we do not know, which must never be taken for a pass.
    fn by(word: &str) -> Option<Self> {
        Some(match word.to_lowercase().as_str() {
            "" | "run" | "completed" | "pass" | "passed" | "ok" | "success" | "successful" => {
                Self::Ran
            }
            "skip" | "skipped" | "disabled" | "suppressed" | "ignored" => Self::Skipped,
            "notrun" => Self::NotRun,
            "fail" | "failed" | "failure" | "error" => Self::Failed,
            _ => return None,
        })
    }
}

/// GoogleTest gives a test that it never started the time zero, in the machine's time zone. When its
/// global environment skips or fails, it even calls each such test `completed`.
fn is_unstarted(case: &BytesStart) -> Fallible<bool> {
    let start = attribute(case, "timestamp")?;
    let is_time_zero = start.starts_with("1970-01-01T") || start.starts_with("1969-12-31T");
    Ok(is_time_zero && ["completed", "skipped"].contains(&&*attribute(case, "result")?))
}

/// The attributes of a `skipped` element.
struct Skipped {
    kind: String,
    why: String,
}

/// One `testcase` element.
#[derive(Default)]
struct Case {
    name: String,
    marked: Marked,
    unknown_status: Option<String>,
    /// The first `failure` or `error`, with its message.
    failure: Option<String>,
    traceback: String,
    output: String,
    skipped: Option<Skipped>,
    reruns: u32,
    seconds: Option<f64>,
    is_unstarted: bool,
    failed_in_teardown: bool,
}

impl Case {
    /// `room` is how many characters of its message to keep.
    fn into_test(self, room: usize) -> Test {
        let test = |status, message: String, unfinished| Test {
            name: format!("{CASE}{}", if self.name.is_empty() { "(no name)" } else { &self.name }),
            status,
            message: text::clip_middle(message.trim_end(), room),
            reruns: self.reruns,
            seconds: self.seconds,
            unfinished,
            is_unstarted: self.is_unstarted,
            failed_in_teardown: self.failed_in_teardown,
            excuse: None,
            inexcusable: None,
        };
        // ctest gives a failed test's words only as its output.
        let detail =
            [&self.traceback, &self.output].into_iter().find(|text| !text.trim().is_empty());
        let failed = |head: &str| {
            format!("{head}\n{}", detail.map_or("", |text| text.trim_start_matches('\n')))
        };
        match (&self.failure, &self.skipped, self.marked) {
            (failure, ..) if self.name.is_empty() => {
                let head = "a case with no name, which pytest leaves when its session is aborted";
                test(Status::Fail, failed(failure.as_deref().unwrap_or(head)), Some(CUT_SHORT))
            }
            // To node, a test that is still to do may fail.
            (_, Some(Skipped { kind, .. }), _) if kind == "todo" => {
                test(Status::Skip, "skipped: to do".into(), None)
            }
            // Catch2 says this of `[!shouldfail]` too.
            (_, Some(Skipped { why, .. }), _) if why.contains("tagged with !mayfail") => {
                test(Status::Skip, "skipped: it is allowed to fail".into(), None)
            }
            (Some(head), ..) => {
                let unfinished = if head.ends_with(": collection failure") {
                    Some("tests could not be collected")
                } else if head.ends_with(": internal error") {
                    Some(CUT_SHORT)
                } else {
                    None
                };
                test(Status::Fail, failed(head), unfinished)
            }
            (None, _, Marked::Failed) => test(Status::Fail, failed("its status is failed"), None),
            // ctest calls a test skipped both when it asks to be and when it cannot be started.
            (None, Some(Skipped { why, .. }), Marked::NotRun)
                if !why.starts_with("SKIP_") && !why.is_empty() && why != "Disabled" =>
            {
                test(
                    Status::Fail,
                    failed(&format!("it could not start: {why}")),
                    Some("a test could not start"),
                )
            }
            (None, Some(Skipped { why, .. }), _) => {
                test(Status::Skip, format!("skipped: {}", text::clip(why, MIN_FAILURE)), None)
            }
            (None, None, Marked::NotRun | Marked::Skipped) => {
                test(Status::Skip, "disabled or skipped".into(), None)
            }
            (None, None, _) if self.is_unstarted => test(
                Status::Skip,
                "skipped: GoogleTest's global environment ran no test".into(),
                None,
            ),
            (None, None, _) => test(Status::Pass, String::new(), None),
        }
    }
}

struct Suite {
    /// Where its tests begin.
    first: usize,
    is_pytest: bool,
    claimed_tests: Option<usize>,
}

#[derive(Default)]
struct Parser {
    tests: Vec<Test>,
    /// The names of the open elements.
    open: Vec<String>,
    suites: Vec<Suite>,
    case: Option<Case>,
    has_suite: bool,
    claims_failures: bool,
    /// A case failed, even if its runner forgave it.
    shows_failures: bool,
    failure_text: usize,
}

impl Parser {
    fn start(&mut self, element: &BytesStart) -> Fallible<()> {
        let tag = element.local_name().as_ref().to_ascii_lowercase();
        let in_case = self.open.last().is_some_and(|parent| parent == "testcase");
        let message = || attribute(element, "message");
        let is_within_case = self.case.is_some();
        match (tag.as_str(), self.case.as_mut().filter(|_| in_case)) {
            _ if self.open.len() == MAX_DEPTH => {
                return Err(format!("it nests past the limit of {MAX_DEPTH}").into());
            }
            ("testsuite" | "testsuites", _) => self.start_suite(element)?,
            ("testcase", _) if is_within_case => {
                return Err("it has a case within a case".into());
            }
            ("testcase", _) => self.start_case(element)?,
            ("failure" | "error", Some(case)) => {
                let message = message()?;
                case.failed_in_teardown |= message.starts_with("failed on teardown");
                case.failure.get_or_insert(format!("{tag}: {}", text::clip(&message, 2000)));
                self.shows_failures = true;
            }
            ("failure" | "error", None) if !is_within_case => {
                return Err(format!("it has an {tag} outside any case").into());
            }
            ("skipped" | "skip", Some(case)) => {
                case.skipped = Some(Skipped { kind: attribute(element, "type")?, why: message()? });
            }
            (
                "flakyfailure" | "flakyerror" | "rerunfailure" | "rerunerror" | "rerun",
                Some(case),
            ) => case.reruns += 1,
            _ => {}
        }
        self.open.push(tag);
        // So that a secret's halves, on either side of a tag, are not joined.
        self.text("\n");
        Ok(())
    }

    fn start_suite(&mut self, element: &BytesStart) -> Fallible<()> {
        let number = |name| Fallible::Ok(attribute(element, name)?.parse::<usize>().ok());
        self.has_suite = true;
        self.claims_failures |= number("failures")? > Some(0) || number("errors")? > Some(0);
        let is_pytest = attribute(element, "name")?.starts_with("pytest")
            || self.suites.last().is_some_and(|it| it.is_pytest);
        self.suites.push(Suite {
            first: self.tests.len(),
            is_pytest,
            claimed_tests: number("tests")?,
        });
        Ok(())
    }

    fn start_case(&mut self, element: &BytesStart) -> Fallible<()> {
        if self.tests.len() == MAX_CASES {
            return Err(format!("it is over the limit of {MAX_CASES} cases; split the gate").into());
        }
        let class = attribute(element, "classname")?;
        let name = attribute(element, "name")?;
        let name = match (class.is_empty(), name.trim().is_empty()) {
            (_, true) => String::new(),
            (true, false) => name,
            (false, false) => format!("{class}.{name}"),
        };
        let name = text::line(&text::clip(&name, 500));
        let mut marked = Marked::Ran;
        let mut unknown_status = None;
        for word in [attribute(element, "status")?, attribute(element, "result")?] {
            match Marked::by(&word) {
                Some(own) => marked = marked.max(own),
                None => unknown_status = Some(word),
            }
        }
        let is_unstarted = is_unstarted(element)?;
        let seconds = attribute(element, "time")?.parse::<f64>().ok();
        let seconds = seconds.filter(|seconds| seconds.is_finite() && *seconds >= 0.0);
        self.case =
            Some(Case { name, marked, unknown_status, seconds, is_unstarted, ..Case::default() });
        Ok(())
    }

    fn text(&mut self, more: &str) {
        let ([.., parent, tag], Some(case)) = (&self.open[..], &mut self.case) else { return };
        let text = match (parent.as_str(), tag.as_str()) {
            ("testcase", "failure" | "error") => &mut case.traceback,
            ("testcase", "system-out" | "system-err") => &mut case.output,
            _ => return,
        };
        text.push_str(more);
        if text.len() > 16 * MAX_FAILURE {
            *text = text::clip_middle(text, 2 * MAX_FAILURE);
        }
    }

    fn end(&mut self) -> Fallible<()> {
        match self.open.pop().as_deref() {
            Some("testcase") => {
                let room =
                    if self.failure_text < TOTAL_FOR_FAILURES { MAX_FAILURE } else { MIN_FAILURE };
                let Some(mut case) = self.case.take() else { return Ok(()) };
                let unknown_status = case.unknown_status.take();
                let test = case.into_test(room);
                if let Some(word) = unknown_status.filter(|_| test.status == Status::Pass) {
                    let word = text::clip(&word, 100);
                    return Err(format!(
                        "{} has the status `{word}`, which probegate does not know to be a pass",
                        test.name
                    )
                    .into());
                }
                if test.status == Status::Fail {
                    self.shows_failures = true;
                    self.failure_text += test.message.len();
                }
                self.tests.push(test);
            }
            Some("testsuite") => self.end_suite(),
            Some("testsuites") => {
                self.suites.pop();
            }
            _ => {}
        }
        Ok(())
    }

    /// pytest writes an empty case for each attempt that it ran again, and a second case for a
    /// teardown that failed. Other runners may give two tests one name, and then count both.
    fn end_suite(&mut self) {
        let Some(suite) = self.suites.pop() else { return };
        let cases = self.tests.len() - suite.first;
        if !suite.is_pytest && suite.claimed_tests.is_none_or(|claimed| claimed >= cases) {
            return;
        }
        let mut tests: IndexMap<String, Test> = IndexMap::new();
        for mut test in self.tests.drain(suite.first..) {
            match tests.get_mut(&test.name) {
                None => {
                    tests.insert(std::mem::take(&mut test.name), test);
                }
                Some(earlier) if earlier.status == Status::Fail => {
                    earlier.message = text::clip_middle(
                        &format!("{}\n{}", earlier.message, test.message),
                        MAX_FAILURE,
                    );
                    earlier.unfinished = earlier.unfinished.or(test.unfinished);
                    earlier.failed_in_teardown |= test.failed_in_teardown;
                }
                Some(earlier) => {
                    *earlier = Test { reruns: earlier.reruns + test.reruns + 1, ..test }
                }
            }
        }
        self.tests.extend(tests.into_iter().map(|(name, test)| Test { name, ..test }));
    }

    /// Returns false at the end of the file.
    fn take(&mut self, event: Event) -> Fallible<bool> {
        match event {
            Event::Start(element) => self.start(&element)?,
            Event::End(_) => self.end()?,
            Event::Eof if !self.open.is_empty() => return Err("it is cut short".into()),
            Event::Eof if !self.has_suite => return Err("it has no testsuite".into()),
            Event::Eof if self.claims_failures && !self.shows_failures => {
                return Err("its totals count failures that none of its cases shows".into());
            }
            Event::Eof => return Ok(false),
            _ => self.text(&text_of(&event)),
        }
        Ok(true)
    }
}

/// Counts the lines that have been read, for an error to name.
struct Lines<R> {
    inner: R,
    line: usize,
}

impl<R: BufRead> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl<R: BufRead> BufRead for Lines<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.inner.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        if let Ok(buffer) = self.inner.fill_buf() {
            let read = &buffer[..count.min(buffer.len())];
            self.line += memchr::memchr_iter(b'\n', read).count();
        }
        self.inner.consume(count);
    }
}

pub fn report(xml: impl BufRead) -> Result<TestReport, String> {
    let mut reader = Reader::from_reader(Lines { inner: xml, line: 1 });
    let mut parser = Parser::default();
    let mut buffer = Vec::new();
    reader.config_mut().expand_empty_elements = true;
    loop {
        buffer.clear();
        let has_more = match reader.read_event_into(&mut buffer) {
            Ok(event) => parser.take(event),
            Err(error) => Err(error.into()),
        };
        match has_more {
            Ok(true) => {}
            Ok(false) => break,
            Err(error) => return Err(format!("at line {}: {error}", reader.get_ref().line)),
        }
    }
    number_repeated_names(&mut parser.tests);
    Ok(TestReport { tests: parser.tests, stray_excuse: None })
}

/// Adds ` #2`, ` #3` and so on. A numbered name may be taken too, and is then numbered again.
fn number_repeated_names(tests: &mut [Test]) {
    let mut uses: HashMap<String, usize> = HashMap::new();
    for test in tests {
        loop {
            let count = uses.entry(test.name.clone()).or_default();
            *count += 1;
            if *count == 1 {
                break;
            }
            test.name += &format!(" #{count}");
        }
    }
}
