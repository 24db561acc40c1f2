//! Defines verdicts, faults and their causes, and the exit code that follows from them. `check/`
//! makes verdicts, `store/` keeps them, and `report/` shows them.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::id::{Blocker, CheckId, CheckKind, CheckName, JobId};
use crate::text;

/// The exit codes of every command.
pub mod exit {
    pub const OK: u8 = 0;
    pub const WORKLOAD: u8 = 1;
    pub const INPUT: u8 = 2;
    pub const RUNNER: u8 = 3;
    pub const UNPROVED: u8 = 4;
    /// `EX_SOFTWARE` of sysexits.h.
    pub const INTERNAL: u8 = 70;
}

#[derive(
    Clone, Copy, Debug, Display, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Status {
    Pass,
    Xfail,
    Skip,
    Error,
    Fail,
}

impl Status {
    /// The worst of a job's checks; a job that ran is not called skipped for a skipped case.
    pub fn of_all(checks: &[CheckResult]) -> Self {
        let statuses = checks.iter().map(|check| check.verdict.status);
        statuses.filter(|&status| status != Self::Skip).max().unwrap_or(Self::Skip)
    }

    pub fn is_red(self) -> bool {
        matches!(self, Self::Fail | Self::Error)
    }
}

/// Why a check is red. The greatest decides the exit code.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Cause {
    Unproved,
    Runner,
    Workload,
    /// A bug in probegate.
    Internal,
}

impl Cause {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Workload => exit::WORKLOAD,
            Self::Runner => exit::RUNNER,
            Self::Unproved => exit::UNPROVED,
            Self::Internal => exit::INTERNAL,
        }
    }
}

/// Something that kept a job from running, or a check from being decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Fault {
    /// Who is to blame.
    pub cause: Cause,
    /// What went wrong.
    pub message: String,
    /// Where the trouble began, if that was elsewhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub blocked_by: Option<Blocker>,
}

fn blocked_by(blocker: &Blocker) -> String {
    format!("blocked by {blocker}: ")
}

impl Fault {
    pub fn new(cause: Cause, message: impl ToString) -> Self {
        Self { cause, message: message.to_string(), blocked_by: None }
    }

    pub fn runner(message: impl ToString) -> Self {
        Self::new(Cause::Runner, message)
    }

    pub fn workload(message: impl ToString) -> Self {
        Self::new(Cause::Workload, message)
    }

    pub fn unproved(message: impl ToString) -> Self {
        Self::new(Cause::Unproved, message)
    }

    pub fn internal(problem: impl std::fmt::Display) -> Self {
        let remedy = "please report it, with the run folder's debug.log";
        Self::new(
            Cause::Internal,
            format!("internal error, a bug in probegate: {problem}; {remedy}"),
        )
    }

    pub fn interrupted() -> Self {
        Self::unproved("not run to its end: the run was interrupted")
    }

    /// Stored evidence does not answer what another suite asks of it.
    pub fn undecidable(why: impl std::fmt::Display) -> Self {
        Self::unproved(format!("this evidence cannot decide it, as {why}"))
    }

    pub fn unwritable(path: &std::path::Path, error: std::io::Error) -> Self {
        let remedy = "free some space, or choose another --out";
        Self::runner(format!("cannot write {}: {error}; {remedy}", path.display()))
    }

    /// The fault that a check reports when it depends on `blocker`, and `blocker` had this fault.
    pub fn blocking(&self, blocker: Blocker) -> Self {
        if self.blocked_by.is_some() {
            return self.clone();
        }
        let message = blocked_by(&blocker) + text::first_line(&self.message);
        Self { cause: self.cause, message, blocked_by: Some(blocker) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Verdict {
    /// Its result.
    pub status: Status,
    /// Who is to blame, if it is red.
    pub cause: Option<Cause>,
    /// What it expected and saw.
    pub message: String,
    /// What its control broke, and what happened.
    pub control: Option<String>,
    /// What kept it from being decided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub blocked_by: Option<Blocker>,
    /// Why no `xfail` may excuse this failure.
    #[serde(skip)]
    pub inexcusable: Option<&'static str>,
    /// The check itself passed, and it is red only because an `xfail` said that it would not.
    #[serde(skip)]
    pub is_unexpected_pass: bool,
}

impl Verdict {
    fn new(status: Status, cause: Option<Cause>, message: impl ToString) -> Self {
        let message = message.to_string();
        Self {
            status,
            cause,
            message,
            control: None,
            blocked_by: None,
            inexcusable: None,
            is_unexpected_pass: false,
        }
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

    /// The first line of what went wrong, whichever check it went wrong for.
    pub fn root_cause(&self) -> &str {
        let line = text::first_line(&self.message);
        let own = self.blocked_by.as_ref().and_then(|check| line.strip_prefix(&blocked_by(check)));
        own.unwrap_or(line)
    }

    /// The fault behind a red verdict.
    pub fn fault(&self) -> Option<Fault> {
        if !self.status.is_red() {
            return None;
        }
        let cause = self.cause.unwrap_or(Cause::Unproved);
        Some(Fault { blocked_by: self.blocked_by.clone(), ..Fault::new(cause, &self.message) })
    }
}

impl From<Fault> for Verdict {
    fn from(fault: Fault) -> Self {
        Self {
            blocked_by: fault.blocked_by,
            ..Self::new(Status::Error, Some(fault.cause), fault.message)
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CheckResult {
    /// The check.
    pub id: CheckId,
    #[serde(flatten)]
    pub verdict: Verdict,
    /// Why each earlier attempt was red.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<String>,
    /// For a test case, the time that its runner gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    /// For a test case that the suite lists under `flaky`, its reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_flaky: Option<String>,
    /// For a check that fails, the line of the suite that asks for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suite_line: Option<String>,
    /// For a red check, the command that runs its job again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repro: Option<String>,
    /// For a test case that failed, how its runner can be asked for it.
    #[serde(skip)]
    pub address: Option<Box<TestAddress>>,
}

/// What test runners call one test.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TestAddress {
    /// The ctest test that it is, or that it is inside.
    pub ctest: Option<std::sync::Arc<str>>,
    pub case: Option<TestCase>,
    /// The job's command died while this test was running.
    pub was_running: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TestCase {
    /// Such as `Sort.Keys`.
    GoogleTest(String),
    /// Its module and class, with dots between, and its own name.
    Pytest { class: String, name: String },
}

impl TestAddress {
    pub fn of_googletest(name: &str) -> Self {
        Self { case: Some(TestCase::GoogleTest(name.into())), ..Self::default() }
    }

    pub fn of_pytest(class: String, name: String) -> Self {
        Self { case: Some(TestCase::Pytest { class, name }), ..Self::default() }
    }

    pub fn of_ctest(name: &str) -> Self {
        Self { ctest: Some(name.into()), ..Self::default() }
    }

    /// As its runner prints it.
    pub fn short_name(&self) -> Option<&str> {
        match &self.case {
            Some(TestCase::GoogleTest(name) | TestCase::Pytest { name, .. }) => Some(name),
            None => self.ctest.as_deref(),
        }
    }

    pub fn googletest(&self) -> Option<&str> {
        match &self.case {
            Some(TestCase::GoogleTest(name)) => Some(name),
            _ => None,
        }
    }
}

impl CheckResult {
    pub fn new(job: &JobId, name: impl Into<CheckName>, verdict: impl Into<Verdict>) -> Self {
        let id = CheckId::new(job, name);
        let verdict = verdict.into();
        Self {
            id,
            verdict,
            attempts: Vec::new(),
            seconds: None,
            known_flaky: None,
            suite_line: None,
            repro: None,
            address: None,
        }
    }

    pub fn job(&self) -> &JobId {
        &self.id.job
    }

    pub fn name(&self) -> &str {
        &self.id.name
    }

    pub fn kind(&self) -> CheckKind {
        self.id.name.kind()
    }

    pub fn is_red(&self) -> bool {
        self.verdict.status.is_red()
    }

    /// It passed only after it had failed.
    pub fn is_flaky(&self) -> bool {
        self.verdict.status == Status::Pass && !self.attempts.is_empty()
    }
}

/// The cause that decides the exit code, if any check is red.
pub fn worst_cause<'a>(checks: impl IntoIterator<Item = &'a CheckResult>) -> Option<Cause> {
    let red = checks.into_iter().filter(|check| check.is_red());
    red.map(|check| check.verdict.cause.unwrap_or(Cause::Unproved)).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_outrank_each_other_in_the_order_of_the_manual() {
        let job = JobId::new("t", "j");
        let mut checks = vec![CheckResult::new(&job, CheckKind::Exit, Verdict::pass(""))];
        assert_eq!(worst_cause(&checks), None);
        let faults =
            [Fault::unproved(""), Fault::runner(""), Fault::workload(""), Fault::internal("")];
        for (fault, code) in faults.into_iter().zip([4, 3, 1, 70]) {
            checks.insert(1, CheckResult::new(&job, CheckKind::Exit, fault));
            assert_eq!(worst_cause(&checks).map(Cause::exit_code), Some(code));
        }
    }

    #[test]
    fn a_blocked_check_names_the_first_trouble_whatever_its_wording() {
        let fault = Fault::runner("blocked by a firewall\nmore")
            .blocking(Blocker::SetupCheck(CheckKind::Image));
        assert_eq!(
            fault.blocking(Blocker::Check(CheckKind::Exit)).message,
            "blocked by setup/image: blocked by a firewall"
        );
    }
}
