//! Reduces a failure to what went wrong, leaving out the details that differ from one occurrence to
//! the next. `causes` and `model` group failures by it.

use std::sync::LazyLock;

use regex::Regex;

use crate::check::{NOT_COVERED, first_error};
use crate::id::CheckKind;
use crate::outcome::CheckResult;

/// Failures with equal signatures are shown as one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Signature {
    MissingModule(String),
    /// An assertion's words say little, so the test function that made it counts too.
    Assertion {
        function: String,
        words: String,
    },
    /// A test's error or a log's last line, less its numbers.
    Error(String),
    /// One of our own messages, or the place of an assertion.
    Exactly(String),
}

impl Signature {
    pub fn of(check: &CheckResult) -> Self {
        let message = &check.verdict.message;
        if check.kind() != CheckKind::TestCase {
            return Self::Exactly(message.clone());
        }
        let TestFailure { title, seen, place, .. } = TestFailure::in_brief(check);
        if let Some(module) =
            [&title].into_iter().chain(seen.first()).find_map(|it| Self::missing_module(it))
        {
            return module;
        }
        if let Some(place) = place {
            return Self::Exactly(place);
        }
        static ASSERTION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(assert\b|Assert|Failed$|\S+:\d+$|$)").unwrap());
        static VALUE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"'[^']*'|"[^"]*"|\[.*\]"#).unwrap());

        if !ASSERTION.is_match(&title) {
            return Self::error(&title);
        }
        let function = check.name().split(['[', '/', '#']).next().unwrap_or_default();
        let words = without_numbers(&VALUE.replace_all(&title, "#"));
        Self::Assertion { function: function.trim().to_owned(), words }
    }

    pub fn error(line: &str) -> Self {
        // In `cannot build 'gemm': no ninja`, the name is only where the error came up.
        static CONTEXT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"'[^' ]*': ").unwrap());
        Self::missing_module(line)
            .unwrap_or_else(|| Self::Error(without_numbers(&CONTEXT.replace_all(line, "#: "))))
    }

    fn missing_module(text: &str) -> Option<Self> {
        static MISSING: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r#"(?m)(?:ModuleNotFoundError|python[\d.]*): No module named '?([\w.]+)'?"?$"#,
            )
            .unwrap()
        });
        Some(Self::MissingModule(MISSING.captures_iter(text).last()?[1].to_owned()))
    }
}

/// Why a test failed, in its own words.
pub struct TestFailure {
    pub title: String,
    /// The rest of the error, such as an assertion's values.
    pub seen: Vec<String>,
    /// The file and line of a C++ assertion.
    place: Option<String>,
    /// Words by which it can be found in a log.
    pub first_words: String,
}

impl TestFailure {
    pub fn of(check: &CheckResult) -> Self {
        Self::read(check, true)
    }

    /// Searches the message only if its first line does not say why.
    fn in_brief(check: &CheckResult) -> Self {
        Self::read(check, false)
    }

    fn read(check: &CheckResult, wants_values: bool) -> Self {
        // GoogleTest's report gives only the place, and ctest's only how the program ended.
        static PLACE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(\S+:\d+|unknown file)(: Failure)?$").unwrap());
        const SAYS_NOTHING: [&str; 3] = ["Failed", "its status is failed", "collection failure"];
        let message = &check.verdict.message;
        let message = message.split_once(NOT_COVERED).map_or(&**message, |(own, _)| own);
        let (head, body) = message.split_once('\n').unwrap_or((message, ""));
        let head =
            head.strip_prefix("failure:").or(head.strip_prefix("error:")).unwrap_or(head).trim();
        let is_place = PLACE.is_match(head);
        let is_mute = is_place
            || !head.contains(char::is_alphabetic)
            || SAYS_NOTHING.contains(&head)
            || head.ends_with("Error:");
        let error = match (is_place, is_mute || wants_values) {
            (true, _) => first_error(&[&format!("{head}: Failure\n{}", first_assertion(body))]),
            (false, true) => first_error(&[body]).filter(|error| is_mute || !error.is_a_guess),
            (false, false) => None,
        };
        let mut seen = error.map(|error| error.quote()).unwrap_or_default();
        let place = seen.first().and_then(|line| PLACE.captures(line)).map(|it| it[1].to_owned());
        let first_words = place.as_ref().or(seen.first()).map_or(head, String::as_str).to_owned();
        let title = match (&place, is_mute) {
            (Some(place), true) => {
                let title = seen.get(1).map_or(place.clone(), |words| format!("{place}: {words}"));
                seen.drain(..seen.len().min(2));
                title
            }
            (None, true) if head.ends_with("Error:") => {
                seen.retain(|line| line != head);
                let next = body.lines().map(str::trim).find(|line| !line.is_empty());
                format!("{head} {}", next.unwrap_or_default())
            }
            (None, true) if !seen.is_empty() => seen.remove(0),
            _ if head.is_empty() => "it failed, and printed nothing".into(),
            _ => head.to_owned(),
        };
        seen.retain(|line| !title.contains(line.as_str()) || line.len() < 8);
        Self { title, seen, place: place.filter(|it| it != "unknown file"), first_words }
    }
}

/// GoogleTest's report has each failed assertion of a test, one after another.
fn first_assertion(body: &str) -> &str {
    static NEXT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^\S+:\d+$").unwrap());
    NEXT.find(body).map_or(body, |next| &body[..next.start()])
}

fn without_numbers(line: &str) -> String {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"0x[0-9a-fA-F]+|-?\d+(\.\d+)?(e[-+]?\d+)?").unwrap());
    NUMBER.replace_all(line, "#").into_owned()
}
