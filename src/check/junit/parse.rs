//! Parses JUnit XML into the types of `model`, as pytest, ctest, GoogleTest, Catch2, Surefire and
//! node write it. The file is streamed. Its cases are counted here, since its own totals may be
//! wrong.

use std::borrow::Cow;

use std::io::{self, BufRead, Read};

use indexmap::IndexMap;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::case::{Case, Skipped};
use super::ctest::Inside;
use super::model::Test;
use crate::outcome::Status;
use crate::text;

pub const MAX_CASES: usize = 1_000_000;
const MAX_DEPTH: usize = 100;
/// In characters. Once the failures' texts have reached the total, the rest get the least.
const MAX_FAILURE: usize = 16_000;
pub const MIN_FAILURE: usize = 500;
const TOTAL_FOR_FAILURES: usize = 16 << 20;

pub struct Parsed {
    pub test: Test,
    /// For a test of ctest's, what its output shows of the cases inside it.
    pub inside: Option<Box<Inside>>,
}

pub type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

pub fn attribute(element: &BytesStart, name: &str) -> Fallible<String> {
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

struct Suite {
    /// Where its tests begin.
    first: usize,
    is_pytest: bool,
    claimed_tests: Option<usize>,
}

#[derive(Default)]
struct Parser {
    tests: Vec<Parsed>,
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
        let is_pytest = self.suites.last().is_some_and(|suite| suite.is_pytest);
        self.case = Some(Case::new(element, is_pytest)?);
        Ok(())
    }

    fn text(&mut self, more: &str) {
        let ([.., parent, tag], Some(case)) = (&self.open[..], &mut self.case) else { return };
        let is_searched_for_cases = case.address.ctest.is_some();
        let text = match (parent.as_str(), tag.as_str()) {
            ("testcase", "failure" | "error") => &mut case.traceback,
            ("testcase", "system-out" | "system-err") => &mut case.output,
            _ => return,
        };
        text.push_str(more);
        if text.len() > 16 * MAX_FAILURE && !is_searched_for_cases {
            *text = text::clip_middle(text, 2 * MAX_FAILURE);
        }
    }

    fn end(&mut self) -> Fallible<()> {
        match self.open.pop().as_deref() {
            Some("testcase") => {
                let room =
                    if self.failure_text < TOTAL_FOR_FAILURES { MAX_FAILURE } else { MIN_FAILURE };
                let Some(case) = self.case.take() else { return Ok(()) };
                let test = case.to_test(room);
                if let Some(word) =
                    case.unknown_status.as_ref().filter(|_| test.status == Status::Pass)
                {
                    let word = text::clip(word, 100);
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
                let inside = case.was_run_by_ctest().then(|| Box::new(Inside::of(&case.output)));
                self.tests.push(Parsed { test, inside });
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
        let is_ctest = self.tests[suite.first..].iter().any(|it| it.inside.is_some());
        if is_ctest
            || (!suite.is_pytest && suite.claimed_tests.is_none_or(|claimed| claimed >= cases))
        {
            return;
        }
        let mut tests: IndexMap<String, Test> = IndexMap::new();
        for Parsed { mut test, .. } in self.tests.drain(suite.first..) {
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
        let merged = tests.into_iter().map(|(name, test)| Test { name, ..test });
        self.tests.extend(merged.map(|test| Parsed { test, inside: None }));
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

pub fn report(xml: impl BufRead) -> Result<Vec<Parsed>, String> {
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
    Ok(parser.tests)
}
