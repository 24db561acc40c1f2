//! What the steps of one job share: their sandboxes, the folder that they write, and the record
//! that they fill in. `job` and `setup` make a [`Context`] for each attempt, and pass it to every
//! step.

use std::cell::RefCell;

use crate::backend::{Destination, Sandboxes, Say, blocking};
use crate::check::{self, Evidence};
use crate::outcome::Fault;
use crate::store::{Record, Role};
use crate::suite::Job;
use crate::warning::Warning;

/// Where one job's steps run and write, and where they report their progress.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub sandboxes: &'a Sandboxes,
    pub to: &'a Destination,
    pub say: Say<'a>,
    pub record: &'a RefCell<Record>,
    pub gpu_trust: GpuTrust,
}

/// What an attempt at a job knows of its GPUs before it starts.
#[derive(Clone, Copy, PartialEq)]
pub enum GpuTrust {
    Assumed,
    /// An earlier attempt hung on a GPU that was then withdrawn.
    CheckedFirst,
}

/// Where one attempt at a job writes, and where it reports its progress.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub to: &'a Destination,
    pub say: Say<'a>,
    pub gpu_trust: GpuTrust,
}

impl<'a> Context<'a> {
    pub fn new(
        attempt: Attempt<'a>,
        sandboxes: &'a Sandboxes,
        record: &'a RefCell<Record>,
    ) -> Self {
        let Attempt { to, say, gpu_trust } = attempt;
        Self { sandboxes, to, say, record, gpu_trust }
    }

    /// Whether a finished step exited 0, or failed only for tests that the suite lets fail.
    pub async fn can_be_compared(&self, job: &Job, role: Role) -> Result<bool, Fault> {
        let job = job.clone();
        let record = self.record.borrow().clone();
        let folder = self.to.folder.clone();
        blocking(move || check::can_be_compared(&Evidence::of_step(&job, &record, &folder, role)))
            .await
    }

    pub fn warn(&self, warning: Warning) {
        self.record.borrow_mut().warnings.push(warning.to_string());
    }
}
