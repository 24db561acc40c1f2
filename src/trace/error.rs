use std::fmt;
use std::path::{Path, PathBuf};

/// A trace that cannot be read whole. It names the file and, where there is one, the line.
#[derive(Debug)]
pub struct TraceError {
    path: PathBuf,
    line: Option<u64>,
    problem: String,
}

impl TraceError {
    pub(super) fn new(path: &Path, problem: impl fmt::Display) -> Self {
        Self { path: path.to_owned(), line: None, problem: problem.to_string() }
    }

    pub(super) fn at(path: &Path, line: u64, problem: impl fmt::Display) -> Self {
        Self { line: Some(line), ..Self::new(path, problem) }
    }

    /// Names the file from `base`, so that a message is the same wherever its folder is moved.
    pub(crate) fn relative_to(mut self, base: &Path) -> Self {
        if let Ok(rest) = self.path.strip_prefix(base) {
            self.path = rest.to_owned();
        }
        self
    }
}

impl fmt::Display for TraceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
        let message = format!("{}{line}: {}", self.path.display(), self.problem);
        f.write_str(&crate::text::line(&message))
    }
}

impl std::error::Error for TraceError {}

pub(super) const DAMAGED: &str = "the file is cut or damaged; copy it again, or profile again";
