//! Errors that quote the suite's line.

use std::path::Path;
use std::sync::LazyLock;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use regex::Regex;

use crate::text;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SuiteError(String);

impl SuiteError {
    pub(super) fn new(path: &Path, source: &str, at: Option<usize>, problem: &str) -> Self {
        let (path, problem) = (path.display().to_string(), text::line(&text::clip(problem, 600)));
        let Some(at) = at.filter(|&at| source.is_char_boundary(at) && !source.is_empty()) else {
            return Self(format!("{path}: {problem}"));
        };
        let word = source[at..].find([' ', ':', ',', '\n']).unwrap_or(source.len() - at);
        let snippet = Snippet::source(source)
            .path(&path)
            .annotation(AnnotationKind::Primary.span(at..at + word));
        let report = [Level::ERROR.no_name().primary_title(&problem).element(snippet)];
        Self(Renderer::plain().render(&report))
    }

    pub(super) fn from_yaml(path: &Path, source: &str, error: &serde_yaml::Error) -> Self {
        static PLACE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r" at line \d+ column \d+").unwrap());
        let mut problem = PLACE.replace(&error.to_string(), "").into_owned();
        let at = error.location().map(|location| location.index());
        if let Some(unknown) = Unknown::from(error) {
            let known = unknown.known.iter().map(String::as_str);
            problem = match unknown.name.as_str() {
                "<<" => "YAML merge keys are not read; write the keys out, or alias a whole value"
                    .into(),
                name => format!(
                    "unknown {} `{name}`; {} (here it can be {})",
                    if unknown.is_key { "key" } else { "value" },
                    text::suggest(name, known),
                    unknown.known.join(", ")
                ),
            };
        } else if problem.contains(".run: invalid type") {
            problem += "; no shell reads a command, so write it as a list, such as [python3, x.py]";
        } else if problem.contains("missing field") {
            problem = problem.replace("missing field", "add the missing key");
        } else if at.and_then(|at| source.get(at..)).is_some_and(|rest| rest.starts_with('\t')) {
            problem += "; YAML indents with spaces, not tabs";
        }
        Self::new(path, source, at, &problem)
    }
}

/// A key or a value that is not one of those allowed.
pub(super) struct Unknown {
    pub name: String,
    pub known: Vec<String>,
    is_key: bool,
}

impl Unknown {
    pub fn from(error: &serde_yaml::Error) -> Option<Self> {
        static UNKNOWN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"unknown (field|variant) `(?s)(.*)`, expected (.*)").unwrap()
        });
        let message = error.to_string();
        let (_, [kind, name, known]) = UNKNOWN.captures(&message)?.extract();
        let known = known.split('`').skip(1).step_by(2).map(str::to_owned).collect();
        Some(Self { name: name.to_owned(), known, is_key: kind == "field" })
    }
}
