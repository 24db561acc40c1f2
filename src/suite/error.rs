//! Formats an error in a suite. Where the position is known, it quotes the line and marks the key.

use std::path::Path;
use std::sync::LazyLock;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use regex::Regex;

use super::masked::Masked;
use super::typed::Problem;
use crate::text;

const MAX_QUOTED: usize = 1000;
pub(super) const MAX_SHOWN: usize = 20;

pub(super) fn line_number(source: &str, at: usize) -> usize {
    memchr::memchr_iter(b'\n', &source.as_bytes()[..at]).count() + 1
}

/// Such as the no-break space that text copied from a web page has.
fn is_odd_space(c: char) -> bool {
    !c.is_ascii() && (c.is_whitespace() || c == '\u{200b}')
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SuiteError(String);

impl SuiteError {
    pub(super) fn new(path: &Path, source: &str, at: Option<usize>, problem: &str) -> Self {
        let path = path.display().to_string();
        let secrets = Masked::in_suite(source);
        let problem = text::line(&text::clip(&secrets.hide(problem), 600));
        let Some(at) = at.filter(|&at| source.is_char_boundary(at) && !source.is_empty()) else {
            return Self(format!("{path}: {problem}"));
        };
        let at = secrets.position(source, at);
        let source = &secrets.hide(source);
        // One line, or as much of a very long one as a reader can use.
        let start = source[..at].rfind('\n').map_or(0, |end| end + 1);
        let start = source.ceil_char_boundary(start.max(at.saturating_sub(MAX_QUOTED)));
        let end = source[at..].find('\n').map_or(source.len(), |length| at + length);
        let line = &source[start..source.floor_char_boundary(end.min(at + MAX_QUOTED))];
        let column = at - start;
        let word = line[column..].find([' ', ':', ',']).unwrap_or(line.len() - column);
        let snippet = Snippet::source(line)
            .line_start(line_number(source, at))
            .path(&path)
            .annotation(AnnotationKind::Primary.span(column..column + word));
        let report = [Level::ERROR.no_name().primary_title(&problem).element(snippet)];
        Self(Renderer::plain().render(&report))
    }

    /// In the order of the file. A problem that a matrix or an alias repeats is given once.
    pub(super) fn of_all(path: &Path, source: &str, mut problems: Vec<Problem>) -> Self {
        let mut seen = std::collections::HashSet::new();
        problems.retain(|it| seen.insert((it.at, it.message.clone())));
        problems.sort_by_key(|problem| problem.at);
        let shown = problems.iter().take(MAX_SHOWN);
        let mut all: Vec<_> =
            shown.map(|it| Self::new(path, source, it.at, &it.message).0).collect();
        if problems.len() > MAX_SHOWN {
            all.push("there are more; fix these, and try again".into());
        }
        Self(all.join("\nerror: ")).with_odd_space(path, source)
    }

    /// YAML takes a no-break space for a letter, and then finds a problem somewhere else. So this
    /// also points at the first odd space that is not in a comment.
    fn with_odd_space(self, path: &Path, source: &str) -> Self {
        let is_in_comment = |at: usize| {
            let line = source[..at].rsplit('\n').next().unwrap_or_default();
            line.starts_with('#') || line.contains(" #")
        };
        let mut odd = source.char_indices().filter(|&(_, c)| is_odd_space(c));
        let Some((at, space)) = odd.find(|&(at, _)| !is_in_comment(at)) else { return self };
        let problem = format!(
            "this is U+{:04X}, which looks like a space but is none to YAML; unless you mean it, write a plain space",
            u32::from(space)
        );
        Self(format!("{self}\nnote: {}", Self::new(path, source, Some(at), &problem)))
    }

    pub(super) fn from_yaml(path: &Path, source: &str, error: &serde_yaml::Error) -> Self {
        static PLACE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r" at line \d+ column \d+").unwrap());
        let mut problem = PLACE.replace(&error.to_string(), "").into_owned();
        let at = error.location().map(|location| location.index());
        let from_error = at.and_then(|at| source.get(at..)).unwrap_or_default();
        let from_byte_before =
            at.and_then(|at| source.get(at.checked_sub(1)?..)).unwrap_or_default();
        if problem.contains("repetition limit") {
            problem = super::tree::TOO_MANY_ALIASES.into();
        } else if from_error.starts_with('\t') {
            problem += "; YAML indents with spaces, not tabs";
        } else if from_byte_before.starts_with("${{") {
            problem += "; put quotes round a value that contains ${{ }}";
        }
        Self::new(path, source, at, &problem).with_odd_space(path, source)
    }
}
