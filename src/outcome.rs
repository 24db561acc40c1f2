//! Verdicts, their causes, and the exit code that follows from them.

use serde::{Deserialize, Serialize};

/// The exit codes of every command.
pub mod exit {
    pub const OK: u8 = 0;
    pub const WORKLOAD: u8 = 1;
    pub const INPUT: u8 = 2;
    pub const RUNNER: u8 = 3;
    pub const UNPROVED: u8 = 4;
}

/// Checks on the run as a whole belong to this job, which no suite can name.
pub const RUN_JOB: &str = "probegate/run";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Xfail,
    Skip,
    Error,
    Fail,
}

impl Status {
    pub fn is_red(self) -> bool {
        matches!(self, Self::Fail | Self::Error)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Xfail => "xfail",
            Self::Skip => "skip",
            Self::Error => "error",
            Self::Fail => "fail",
        }
    }
}

/// Why a check is red. The greatest decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Unproved,
    Runner,
    Workload,
}

impl Cause {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Workload => exit::WORKLOAD,
            Self::Runner => exit::RUNNER,
            Self::Unproved => exit::UNPROVED,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Unproved => "unproved",
            Self::Runner => "runner",
            Self::Workload => "workload",
        }
    }
}

/// Something that kept a job from running, or from leaving its evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub cause: Cause,
    pub message: String,
}

impl Fault {
    pub fn runner(message: impl ToString) -> Self {
        Self { cause: Cause::Runner, message: message.to_string() }
    }

    pub fn workload(message: impl ToString) -> Self {
        Self { cause: Cause::Workload, message: message.to_string() }
    }

    pub fn unproved(message: impl ToString) -> Self {
        Self { cause: Cause::Unproved, message: message.to_string() }
    }

    pub fn unwritable(path: &std::path::Path, error: std::io::Error) -> Self {
        let remedy = "free some space, or choose another --out";
        Self::runner(format!("cannot write {}: {error}; {remedy}", path.display()))
    }

    /// What `check`, which this fault made red, does to the checks that depend on it.
    pub fn blocking(&self, check: &str) -> Self {
        let first = self.message.lines().next().unwrap_or_default();
        let root = first.starts_with("blocked by ").then(|| first.to_owned());
        Self { cause: self.cause, message: root.unwrap_or(format!("blocked by {check}: {first}")) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub status: Status,
    pub cause: Option<Cause>,
    pub message: String,
    /// What was spoiled to show that the check can fail, and what happened.
    pub control: Option<String>,
}

impl Verdict {
    fn new(status: Status, cause: Option<Cause>, message: impl ToString) -> Self {
        Self { status, cause, message: message.to_string(), control: None }
    }

    pub fn pass(message: impl ToString) -> Self {
        Self::new(Status::Pass, None, message)
    }

    pub fn fail(message: impl ToString) -> Self {
        Self::new(Status::Fail, Some(Cause::Workload), message)
    }

    pub fn skip(reason: impl ToString) -> Self {
        Self::new(Status::Skip, None, reason)
    }

    pub fn with_control(self, control: impl ToString) -> Self {
        Self { control: Some(control.to_string()), ..self }
    }

    /// The fault behind a red verdict.
    pub fn fault(&self) -> Option<Fault> {
        let cause = self.cause.unwrap_or(Cause::Unproved);
        self.status.is_red().then(|| Fault { cause, message: self.message.clone() })
    }
}

impl From<Fault> for Verdict {
    fn from(fault: Fault) -> Self {
        Self::new(Status::Error, Some(fault.cause), fault.message)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    /// `TARGET/JOB/CHECK`.
    pub id: String,
    #[serde(flatten)]
    pub verdict: Verdict,
    /// Why each earlier attempt was red.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<String>,
    /// For a red check, the command that runs its job again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repro: Option<String>,
}

impl CheckResult {
    pub fn new(job: &str, name: &str, verdict: impl Into<Verdict>) -> Self {
        let (id, verdict) = (format!("{job}/{name}"), verdict.into());
        Self { id, verdict, attempts: Vec::new(), repro: None }
    }

    fn split(&self) -> (&str, &str) {
        let second = self.id.match_indices('/').nth(1);
        second.map_or(("", &self.id), |(at, _)| (&self.id[..at], &self.id[at + 1..]))
    }

    /// `TARGET/JOB`.
    pub fn job(&self) -> &str {
        self.split().0
    }

    pub fn name(&self) -> &str {
        self.split().1
    }

    pub fn is_red(&self) -> bool {
        self.verdict.status.is_red()
    }
}

pub fn exit_code<'a>(checks: impl IntoIterator<Item = &'a CheckResult>) -> u8 {
    let causes = checks.into_iter().filter_map(|check| Some(check.verdict.fault()?.cause));
    causes.max().map_or(exit::OK, Cause::exit_code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workload_outranks_runner_outranks_unproved() {
        let mut checks = vec![CheckResult::new("t/j", "c", Verdict::pass(""))];
        assert_eq!(exit_code(&checks), 0);
        for (fault, code) in
            [(Fault::unproved(""), 4), (Fault::runner(""), 3), (Fault::workload(""), 1)]
        {
            checks.insert(1, CheckResult::new("t/j", "c", fault));
            assert_eq!(exit_code(&checks), code);
        }
    }

    #[test]
    fn a_check_name_may_hold_slashes() {
        let check = CheckResult::new("t/ruff", "canary.a/b.py", Verdict::pass(""));
        assert_eq!((check.job(), check.name()), ("t/ruff", "canary.a/b.py"));
    }
}
