//! Gathers what a stored run knows of the job that is being bundled. `script` and `report` are
//! written from it.

use crate::id::{JobId, SETUP};
use crate::store::{JobFolder, Record, Stored};
use crate::suite::Job;

pub struct Failure<'a> {
    pub stored: &'a Stored,
    pub job: &'a Job,
    /// `None` if the job never got as far as a record.
    pub record: Option<&'a Record>,
    /// The job whose checks are reported: `job`, or else the `setup` that it needs.
    pub reported: &'a JobId,
}

impl Failure<'_> {
    /// The job, and its baseline if it has one.
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        [self.job].into_iter().chain(self.job.baseline_job())
    }

    pub fn setup_of(&self, job: &Job) -> Option<(&Record, JobFolder)> {
        self.stored.job(&JobId::new(job.id.target(), SETUP))
    }
}
