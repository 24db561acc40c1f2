//! Defines a flaw, and what must be known about a run to find one. The library exports [`Flaw`] and
//! [`FlawKind`].

/// What is known of how the profiler was run. The default assumes nothing.
#[derive(Clone, Debug, Default)]
pub struct Asked {
    pub kernel_trace: bool,
    pub hip_trace: bool,
    /// The profiler attached to a running process, so it saw neither the start nor the end.
    pub attached: bool,
    /// Counters were collected for only some dispatches.
    pub filtered: bool,
    pub passes: usize,
    /// Files that were copied before the profiler wrote over them, so nothing was lost:
    /// <https://github.com/ROCm/rocm-systems/pull/8202>.
    pub saved_in_time: Vec<String>,
}

/// A way in which a trace can be incomplete, though all its files can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FlawKind {
    /// Rows are lost or mixed, or there is no dispatch at all, so no count can be trusted.
    Damage,
    /// A launch has no dispatch. A launch that failed looks the same.
    Undispatched,
    /// A process left no trace. The traces of the others are complete.
    LostProcess,
    /// A process left no trace, and HIP's log does not show whether it launched a kernel.
    PossiblyLostProcess,
}

/// One sign that a trace is incomplete.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Flaw {
    /// What is missing.
    pub kind: FlawKind,
    /// What was seen and what to do about it, for people to read.
    pub message: String,
    /// The message without any sentence of advice that follows it.
    pub(crate) summary: String,
}

impl Flaw {
    pub(super) fn new(kind: FlawKind, message: String) -> Self {
        Self { kind, summary: message.clone(), message }
    }

    pub(super) fn with_advice(self, advice: &str) -> Self {
        Self { message: format!("{}. {advice}", self.summary), ..self }
    }
}
