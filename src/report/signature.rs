//! Reduces a failure to what went wrong, leaving out the details that differ from one occurrence to
//! the next. `causes` and `model` group failures by it.

use std::sync::LazyLock;

use regex::Regex;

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
    /// One of our own messages.
    Exactly(String),
}

impl Signature {
    pub fn of(check: &CheckResult) -> Self {
        let message = &check.verdict.message;
        if check.kind() != CheckKind::TestCase {
            return Self::Exactly(message.clone());
        }
        if let Some(module) = Self::missing_module(message) {
            return module;
        }
        static ASSERTION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(assert\b|Assert|Failed$|\S+:\d+$|$)").unwrap());
        static VALUE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"'[^']*'|"[^"]*"|\[.*\]"#).unwrap());
        let title = title_of_test(check);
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
            Regex::new(r"(?m)(?:ModuleNotFoundError|python[\d.]*): No module named '?([\w.]+)'?$")
                .unwrap()
        });
        Some(Self::MissingModule(MISSING.captures_iter(text).last()?[1].to_owned()))
    }
}

/// The first line of a failed test's own message. numpy's assertions leave that empty after the
/// exception's name, and then the next line is added.
pub fn title_of_test(check: &CheckResult) -> String {
    let mut lines = check.verdict.message.lines().map(str::trim);
    let line = lines.next().unwrap_or_default();
    let own = line.strip_prefix("failure:").or(line.strip_prefix("error:")).unwrap_or(line).trim();
    match lines.find(|line| !line.is_empty()) {
        Some(next) if own.ends_with("Error:") => format!("{own} {next}"),
        _ => own.to_owned(),
    }
}

fn without_numbers(line: &str) -> String {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"0x[0-9a-fA-F]+|-?\d+(\.\d+)?(e[-+]?\d+)?").unwrap());
    NUMBER.replace_all(line, "#").into_owned()
}
