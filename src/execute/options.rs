//! The settings of a run that do not come from the suite. `cli` fills them in from its flags.

use std::path::PathBuf;
use std::time::Duration;

use crate::machine::{Machine, Selector};
use crate::report::terminal::Style;
use crate::store::Provenance;
use crate::suite::Time;

/// How to run, whatever the suite.
#[derive(Clone)]
pub struct Options {
    pub out: PathBuf,
    pub evidence: Provenance,
    pub machine: Machine,
    pub sharing: Sharing,
    pub retries: u32,
    pub style: Style,
}

/// How this runner is to be shared.
#[derive(Clone, Debug)]
pub struct Sharing {
    pub gpus: Option<Vec<Selector>>,
    /// How many jobs may run at once, of any kind.
    pub parallel: Option<usize>,
    pub gpu_wait: Time,
    pub health_check: HealthCheck,
}

/// From `--health-check` and `--health-timeout`.
#[derive(Clone, Debug)]
pub struct HealthCheck {
    /// A command for `sh`, in place of the default.
    pub command: Option<String>,
    pub timeout: Time,
}

impl Default for HealthCheck {
    fn default() -> Self {
        Self { command: None, timeout: Time(Duration::from_secs(60)) }
    }
}
