//! A check's name within its job, such as `exit` or `kernel.gemm`. Code that treats one kind of
//! check specially matches on [`CheckKind`], and not on the text.

use std::fmt;
use std::ops::Deref;

/// What a check judges. Its text is the part of the check's name before the first dot.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumString,
)]
#[strum(serialize_all = "kebab-case")]
pub enum CheckKind {
    // The checks of a target's `setup` job.
    Gpu,
    Image,
    Prepare,
    Rocm,
    Profiler,

    // The checks of probes and gates.
    Exit,
    Attach,
    Trace,
    Arch,
    Scoped,
    Dispatches,
    Ranges,
    Processes,
    Gpus,
    Kernel,
    Speed,
    Report,
    Counter,
    ThreadTrace,
    Unchanged,
    Canary,
    Junit,
    Header,
    Output,
    Flags,
    Files,
    Metric,
    Code,
    /// A metric against its baseline's.
    Baseline,
    Array,
    /// One test of a gate's own report. Its name is `junit.` and then the test's.
    TestCase,

    // The checks on a run as a whole.
    Suite,
    Source,
    Selection,
    Shards,
    Reports,
    Interrupted,

    /// A name that no check has, such as a user's typo.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CheckName {
    text: String,
    kind: CheckKind,
}

impl CheckName {
    /// The name of a check that a job can have several of, such as `kernel.gemm`.
    pub fn about(kind: CheckKind, subject: impl fmt::Display) -> Self {
        Self::parse(format!("{kind}.{subject}"))
    }

    pub fn parse(text: impl Into<String>) -> Self {
        let text = text.into();
        let kind = match text.split_once('.') {
            Some(("junit", _)) => Ok(CheckKind::TestCase),
            Some((kind, _)) => kind.parse(),
            None => text.parse(),
        };
        Self { kind: kind.unwrap_or(CheckKind::Unknown), text }
    }

    pub fn kind(&self) -> CheckKind {
        self.kind
    }

    /// The part after the first dot, or nothing.
    pub fn subject(&self) -> &str {
        self.text.split_once('.').map_or("", |(_, subject)| subject)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl From<CheckKind> for CheckName {
    fn from(kind: CheckKind) -> Self {
        Self { text: kind.to_string(), kind }
    }
}

impl Deref for CheckName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for CheckName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
