//! The traits that a back end implements. `docs/sandboxes.md` has the contract that it must keep.
//!
//! A [`Backend`] is one way of running things, such as Docker. For each target it gives
//! [`Sandboxes`], which makes a fresh [`Sandbox`] for each step.

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::cleaner::Cleaner;
use super::saved::SavedName;
use super::workspace::{Files, Prepared, Start};
use super::{Deadline, Destination, Exam, Logs, Say, Shared, Site};
use crate::machine::{Gpu, Holder};
use crate::outcome::Fault;
use crate::plan::Step;
use crate::store::{Ending, Image, Runtime};
use crate::suite::{CachePlace, Job};

#[async_trait(?Send)]
pub trait Backend {
    /// The `--runtime` that chooses it; `None` for the one that runs `host` targets.
    fn runtime(&self) -> Option<Runtime>;

    /// Why it cannot run the target that has this `setup` job, if it cannot.
    fn refuse_target(&self, setup: &Job) -> Option<Refusal>;

    /// Whether it starts the image that a target names. If not, a run can have only one image.
    fn starts_images(&self) -> bool {
        true
    }

    /// Why it cannot put a cache at this place, if it cannot.
    fn refuse_cache(&self, place: &CachePlace) -> Option<&'static str>;

    /// Whether a mount's source is a path on this machine.
    fn is_on_this_machine(&self) -> bool {
        true
    }

    /// Whether a job runs as this user, with nothing between it and the machine.
    fn is_unconfined(&self) -> bool {
        false
    }

    /// `setup` is the target's `setup` job.
    fn sandboxes(self: Rc<Self>, shared: Rc<Shared>, setup: &Job) -> Box<dyn Sandboxes>;

    /// The command that builds the job's image, if it is built.
    fn build_line(&self, _site: &Site, _job: &Job) -> Option<String> {
        None
    }

    /// One command that is equivalent to the job, on the checkout itself.
    fn run_line(&self, site: &Site, job: &Job, gpus: &[Gpu]) -> String;

    /// Commands that run the job just as we do. They leave its files in `$files`, and its exit status
    /// in `$status`.
    fn transcript(&self, job: &Reproduction) -> Vec<String>;

    /// The id of an image that is already here. A relative path starts at `folder`, the suite's.
    async fn image_id(&self, _folder: &Path, _image: &str) -> Result<Option<String>, Fault> {
        Ok(None)
    }

    async fn remove_image(&self, _folder: &Path, _image: &str) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether this is a step of this back end's that may still be running.
    async fn is_running(&self, _holder: &Holder) -> bool {
        false
    }

    /// Removes what this run made outside its temporary folder.
    async fn sweep(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// Removes what dead runs made outside their temporary folders.
    async fn clean_leftovers(&self, _cleaner: &Cleaner) -> Result<(), Fault> {
        Ok(())
    }

    /// Removes what it keeps between runs, other than the folders of [`super::local`].
    async fn clean_caches(&self, _cleaner: &Cleaner) -> Result<(), Fault> {
        Ok(())
    }

    /// The saved results of `prepare` of which it keeps a part outside their own folders.
    async fn saved(&self) -> Result<BTreeSet<SavedName>, Fault> {
        Ok(BTreeSet::new())
    }

    /// Removes that part, if there is one.
    async fn remove_saved(&self, _name: &SavedName) -> Result<(), Fault> {
        Ok(())
    }

    /// Adds its findings for `doctor`.
    async fn examine(&self, jobs: &[&Job], exam: &mut Exam);
}

/// A setting of a target that a back end cannot run.
pub struct Refusal {
    /// The setting's path within the target.
    pub key: &'static [&'static str],
    /// With its remedy.
    pub problem: String,
}

impl Refusal {
    pub fn new(key: &'static [&'static str], problem: impl Into<String>) -> Self {
        Self { key, problem: problem.into() }
    }
}

/// One job for `repro --print`.
pub struct Reproduction<'a> {
    pub site: &'a Site,
    pub job: &'a Job,
    pub main: Step,
    pub gpus: &'a [Gpu],
    /// This program, whose `pack` command gives the source.
    pub probegate: &'a Path,
}

/// One target's way to run steps.
#[async_trait(?Send)]
pub trait Sandboxes {
    /// Builds or pulls the target's image, if it has one. Steps that need no source can then run.
    async fn fetch_image(&self, _log: &Destination, _say: Say<'_>) -> Result<Option<Image>, Fault> {
        Ok(None)
    }

    /// The labels of the image that was fetched.
    fn labels(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    /// How the target differs from what its settings ask for. It is asked once the image is fetched.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Puts the source where sandboxes can start from it. Returns warnings.
    async fn send_source(&self) -> Result<Vec<String>, Fault> {
        Ok(Vec::new())
    }

    /// What steps take from this machine that could change the result of `prepare`.
    fn surroundings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether all that `prepare` leaves can be kept for later runs.
    fn can_save(&self) -> bool {
        true
    }

    /// Keeps what `prepare` has just left for later runs. Of the workspace, it keeps only `prepared`.
    async fn save(&self, name: &SavedName, prepared: &Prepared) -> Result<(), Fault>;

    /// In place of [`Self::send_source`] and `prepare`, has steps start from a saved result over
    /// today's source, which together hold `start`. It returns false, and changes nothing, if a
    /// part of the result or one of the target's caches is gone.
    async fn start_from_saved(
        &self,
        name: &SavedName,
        prepared: &Prepared,
        start: Start,
    ) -> Result<bool, Fault>;

    /// Follows a successful `start_from_saved`, for a back end that must send today's source
    /// somewhere. Steps that need no source may run meanwhile.
    async fn send_source_for_saved(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether a step that waits for its turn should make its sandbox meanwhile.
    fn is_worth_making_early(&self) -> bool {
        false
    }

    /// Why each step needs a copy of the workspace and how to avoid that, if it does.
    fn why_slow(&self) -> Option<String> {
        None
    }

    async fn sandbox(&self, step: &Step, gpus: &[Gpu]) -> Result<Box<dyn Sandbox>, Fault>;

    /// Runs a step on the user's own checkout, joined to this process's input and output, and
    /// returns its exit status. What it writes there ends up owned by the checkout's owner.
    async fn run_on_checkout(&self, step: &Step, gpus: &[Gpu], say: Say<'_>) -> Result<i64, Fault>;
}

/// A fresh place for one step.
#[async_trait(?Send)]
pub trait Sandbox {
    /// What its workspace holds before the step.
    fn start(&self) -> Arc<Start>;

    /// Its files, before the step or after it.
    fn files(&self) -> Box<dyn Files>;

    /// Runs the step to its end, or stops it at the deadline. `started` is told what holds its GPUs.
    async fn run(
        &mut self,
        logs: &Logs,
        deadline: Deadline,
        started: &dyn Fn(Holder),
    ) -> Result<Ended, Fault>;

    /// Joins the step to this terminal instead, and returns its exit status.
    async fn interact(&mut self) -> Result<i64, Fault>;

    /// Makes what the step left the start of the target's later sandboxes.
    async fn become_start(&mut self, left: Start) -> Result<(), Fault>;

    async fn remove(self: Box<Self>) -> Result<(), Fault>;
}

pub struct Ended {
    pub ending: Ending,
    pub time: Duration,
    /// Both logs were seen to their end.
    pub logs_are_whole: bool,
    pub disk_full: Option<bool>,
}
