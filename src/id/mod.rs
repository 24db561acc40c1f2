//! The names of jobs and checks, such as `rocm-7.2/matmul/exit`. Every other module parses and
//! prints them through these types.

mod blocker;
mod check_name;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

pub use blocker::Blocker;
pub use check_name::{CheckKind, CheckName};
use serde::{Deserialize, Serialize};

/// The job that readies a target.
pub const SETUP: &str = "setup";

/// `TARGET/JOB`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct JobId {
    target: Arc<str>,
    name: Arc<str>,
}

impl JobId {
    pub fn new(target: &str, name: &str) -> Self {
        Self { target: target.into(), name: name.into() }
    }

    /// Checks on the run as a whole belong to this job, which no suite can name.
    pub fn whole_run() -> Self {
        Self::new("probegate", "run")
    }

    pub fn is_whole_run(&self) -> bool {
        (self.target(), self.name()) == ("probegate", "run")
    }

    pub fn is_setup(&self) -> bool {
        self.name() == SETUP
    }

    pub fn target(&self) -> &str {
        &self.target
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Reads `TARGET/JOB` or `TARGET/JOB/CHECK`. A check's name may itself hold slashes.
    pub fn parse_with_check(text: &str) -> Result<(Self, Option<&str>), String> {
        match text.splitn(3, '/').collect::<Vec<_>>()[..] {
            [target, name] => Ok((Self::new(target, name), None)),
            [target, name, check] => Ok((Self::new(target, name), Some(check))),
            _ => Err(format!("`{text}` names no job; write TARGET/JOB, as `probegate plan` does")),
        }
    }
}

/// `TARGET/JOB/CHECK`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CheckId {
    pub job: JobId,
    pub name: CheckName,
}

impl CheckId {
    pub fn new(job: &JobId, name: impl Into<CheckName>) -> Self {
        Self { job: job.clone(), name: name.into() }
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}/{}", self.target, self.name))
    }
}

impl fmt::Display for CheckId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.job, self.name)
    }
}

/// A check's id will do for its job's.
impl FromStr for JobId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse_with_check(text).map(|(job, _)| job)
    }
}

impl FromStr for CheckId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match JobId::parse_with_check(text)? {
            (job, Some(name)) => Ok(Self { job, name: CheckName::parse(name) }),
            (_, None) => Err(format!("`{text}` names no check; write TARGET/JOB/CHECK")),
        }
    }
}

macro_rules! stored_as_text {
    ($($id:ty),*) => {$(
        impl TryFrom<String> for $id {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$id> for String {
            fn from(id: $id) -> Self {
                id.to_string()
            }
        }
    )*};
}
stored_as_text!(JobId, CheckId);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_name_may_hold_slashes() {
        let check: CheckId = "t/ruff/canary.a/b.py".parse().unwrap();
        assert_eq!((check.job.to_string(), &*check.name), ("t/ruff".into(), "canary.a/b.py"));
        assert!("t".parse::<JobId>().is_err() && "t/ruff".parse::<CheckId>().is_err());
    }
}
