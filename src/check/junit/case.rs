//! Decides what one `testcase` element means, as each runner writes it. `parse` fills it in.

use quick_xml::events::BytesStart;

use super::model::{Test, TestAddress, check_name};
use super::parse::{Fallible, MIN_FAILURE, attribute};
use crate::check::diagnose::CUT_SHORT;
use crate::outcome::Status;
use crate::text;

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
/// global environment skips or fails, it even calls each such test `completed`:
/// <https://github.com/google/googletest/issues/4653>.
fn is_unstarted(case: &BytesStart) -> Fallible<bool> {
    let start = attribute(case, "timestamp")?;
    let is_time_zero = start.starts_with("1970-01-01T") || start.starts_with("1969-12-31T");
    Ok(is_time_zero && ["completed", "skipped"].contains(&&*attribute(case, "result")?))
}

/// The attributes of a `skipped` element.
pub struct Skipped {
    pub kind: String,
    pub why: String,
}

/// One `testcase` element.
#[derive(Default)]
pub struct Case {
    name: String,
    pub address: TestAddress,
    marked: Marked,
    pub unknown_status: Option<String>,
    /// The first `failure` or `error`, with its message.
    pub failure: Option<String>,
    pub traceback: String,
    pub output: String,
    pub skipped: Option<Skipped>,
    pub reruns: u32,
    seconds: Option<f64>,
    is_unstarted: bool,
    pub failed_in_teardown: bool,
}

impl Case {
    pub fn new(element: &BytesStart, is_pytest: bool) -> Fallible<Self> {
        let class = attribute(element, "classname")?;
        let own_name = attribute(element, "name")?;
        let name = match (class.is_empty(), own_name.trim().is_empty()) {
            (_, true) => String::new(),
            (true, false) => own_name.clone(),
            (false, false) => format!("{class}.{own_name}"),
        };
        let status = attribute(element, "status")?;
        let result = attribute(element, "result")?;
        let address = if is_pytest {
            TestAddress::of_pytest(class, own_name)
        } else if !result.is_empty() && !name.is_empty() {
            TestAddress::of_googletest(&name)
        } else if class == own_name && ["run", "fail", "notrun", "disabled"].contains(&&*status) {
            TestAddress::of_ctest(&own_name)
        } else {
            TestAddress::default()
        };
        let mut case =
            Self { name, address, is_unstarted: is_unstarted(element)?, ..Self::default() };
        for word in [status, result] {
            match Marked::by(&word) {
                Some(own) => case.marked = case.marked.max(own),
                None => case.unknown_status = Some(word),
            }
        }
        let seconds = attribute(element, "time")?.parse::<f64>().ok();
        case.seconds = seconds.filter(|seconds| seconds.is_finite() && *seconds >= 0.0);
        Ok(case)
    }

    /// ctest started it, so that its output may have cases in it. A case that skips may be enough for
    /// ctest to call the whole program skipped.
    pub fn was_run_by_ctest(&self) -> bool {
        self.address.ctest.is_some()
            && self.skipped.as_ref().is_none_or(|it| it.why.starts_with("SKIP_"))
    }

    /// `room` is how many characters of its message to keep.
    pub fn to_test(&self, room: usize) -> Test {
        let name = check_name(if self.name.is_empty() { "(no name)" } else { &self.name });
        let test = |status, message: String, unfinished| Test {
            reruns: self.reruns,
            seconds: self.seconds,
            unfinished,
            is_unstarted: self.is_unstarted,
            failed_in_teardown: self.failed_in_teardown,
            address: self.address.clone(),
            ..Test::new(name, status, text::clip_middle(message.trim_end(), room))
        };
        // ctest gives a failed test's words only as its output.
        let detail =
            [&self.traceback, &self.output].into_iter().find(|text| !text.trim().is_empty());
        let detail = detail.map_or("", |text| text.trim_start_matches('\n'));
        let failed = |head: &str| match self.address.googletest() {
            // GoogleTest's message is only the start of its text.
            Some(_) if !detail.is_empty() && head.starts_with("failure: ") => {
                format!("failure: {detail}")
            }
            _ => format!("{head}\n{detail}"),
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
            // ctest 3.25 calls a test skipped both when it asks to be and when it cannot be started.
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
