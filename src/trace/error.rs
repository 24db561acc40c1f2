//! The error that every reader in this folder returns. Its message is for people, and its
//! [`TraceErrorKind`] is for programs that use the library.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// A trace that cannot be read. Its message names the file and, where there is one, the line.
#[derive(Debug)]
pub struct TraceError {
    kind: TraceErrorKind,
    path: PathBuf,
    line: Option<u64>,
    problem: String,
}

/// Why a trace cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TraceErrorKind {
    /// The path does not exist, or there is no trace at it.
    NotFound,
    /// The operating system could not read a file, for example for lack of permission.
    Io,
    /// The file is in a format that this release does not read, such as a Perfetto trace.
    Unsupported,
    /// The file was cut short, or its content is not valid.
    Damaged,
    /// The trace is over a limit on size or depth.
    OverLimit,
    /// A program is still writing the file.
    StillBeingWritten,
    /// The timestamps that are needed to find the region's dispatches are missing or rounded.
    CannotScope,
}

impl TraceErrorKind {
    /// Our own `Read` adapters report damage as `InvalidData`, and a limit as `FileTooLarge`.
    pub(super) fn of_io(kind: io::ErrorKind) -> Self {
        match kind {
            io::ErrorKind::NotFound => Self::NotFound,
            io::ErrorKind::InvalidData => Self::Damaged,
            io::ErrorKind::FileTooLarge => Self::OverLimit,
            _ => Self::Io,
        }
    }
}

impl TraceError {
    /// Why the trace cannot be read.
    pub fn kind(&self) -> TraceErrorKind {
        self.kind
    }

    /// The file or folder that has the problem.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The line of a CSV file that has the problem, counted from 1.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    pub(super) fn new(kind: TraceErrorKind, path: &Path, problem: impl fmt::Display) -> Self {
        Self { kind, path: path.to_owned(), line: None, problem: problem.to_string() }
    }

    pub(super) fn io(path: &Path, error: io::Error) -> Self {
        Self::new(TraceErrorKind::of_io(error.kind()), path, error)
    }

    /// Adds the usual remedy to `problem`.
    pub(super) fn damaged(path: &Path, problem: impl fmt::Display) -> Self {
        Self::new(TraceErrorKind::Damaged, path, format!("{problem}: {DAMAGED}"))
    }

    pub(super) fn at_line(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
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
