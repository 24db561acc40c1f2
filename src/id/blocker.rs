//! Names what kept a check from being decided. A `Fault` carries it, run folders store it as text,
//! and reports show it after `blocked by`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{CheckKind, SETUP};

const BASELINE: &str = "the baseline";
const EXIT_CONTROL: &str = "the control of exit";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Blocker {
    /// Another check of the same job.
    Check(CheckKind),
    /// A check of the target's `setup` job.
    SetupCheck(CheckKind),
    /// The target's `setup` job, which did not get as far as its checks.
    Setup,
    Baseline,
    ExitControl,
    /// Another step of the same job, by the name of its folder.
    Step(String),
}

impl Blocker {
    pub fn is_setup(&self) -> bool {
        matches!(self, Self::Setup | Self::SetupCheck(_))
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Check(kind) => write!(f, "{kind}"),
            Self::SetupCheck(kind) => write!(f, "{SETUP}/{kind}"),
            Self::Setup => f.write_str(SETUP),
            Self::Baseline => f.write_str(BASELINE),
            Self::ExitControl => f.write_str(EXIT_CONTROL),
            Self::Step(name) => f.write_str(name),
        }
    }
}

impl From<String> for Blocker {
    fn from(text: String) -> Self {
        let known = match text.as_str() {
            SETUP => Ok(Self::Setup),
            BASELINE => Ok(Self::Baseline),
            EXIT_CONTROL => Ok(Self::ExitControl),
            other => match other.split_once('/') {
                Some((SETUP, check)) => check.parse().map(Self::SetupCheck),
                _ => other.parse().map(Self::Check),
            },
        };
        known.unwrap_or(Self::Step(text))
    }
}

impl From<Blocker> for String {
    fn from(blocker: Blocker) -> Self {
        blocker.to_string()
    }
}
