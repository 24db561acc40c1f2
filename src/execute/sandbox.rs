//! Asks a back end for a step's sandbox, and times how long that takes. `turns` may do this while
//! the step still waits, and `step` then runs the step in it.

use std::time::{Duration, Instant};

use crate::backend::{Sandbox, Sandboxes};
use crate::machine::Gpu;
use crate::outcome::Fault;
use crate::plan::Step;

/// A sandbox that is ready for its step.
pub struct ReadySandbox {
    pub sandbox: Sandbox,
    pub took: Duration,
}

impl ReadySandbox {
    pub async fn new(sandboxes: &Sandboxes, step: &Step, gpus: &[Gpu]) -> Result<Self, Fault> {
        let began = Instant::now();
        let sandbox = sandboxes.sandbox(step, gpus).await?;
        Ok(Self { sandbox, took: began.elapsed() })
    }
}
