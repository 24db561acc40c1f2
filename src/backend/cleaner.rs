//! The [`Cleaner`] is how `probegate clean` removes one thing. `clean` passes it to each back end,
//! so that all of them respect `--dry-run`, keep what a live run needs, and report in the same way.

use std::cell::RefCell;
use std::fmt::Display;

use crate::machine::ProcessId;
use crate::outcome::Fault;
use crate::secrets::Secrets;

/// What a run's watchdog knows of it.
#[derive(Clone)]
pub struct DeadRun {
    pub id: ProcessId,
    pub secrets: Secrets,
}

/// Decides what to remove, says what it does, and goes on after a failure.
pub struct Cleaner<'a> {
    pub(super) dry_run: bool,
    /// What is kept between runs goes too.
    pub(super) removes_caches: bool,
    /// Only this run's leftovers are removed, and it is known to be dead.
    pub(super) only: Option<DeadRun>,
    say: &'a dyn Fn(String),
    failures: RefCell<Vec<String>>,
}

impl<'a> Cleaner<'a> {
    pub fn new(
        dry_run: bool,
        removes_caches: bool,
        only: Option<DeadRun>,
        say: &'a dyn Fn(String),
    ) -> Self {
        Self { dry_run, removes_caches, only, say, failures: RefCell::default() }
    }

    pub fn say(&self, news: impl ToString) {
        (self.say)(news.to_string());
    }

    pub fn fail(&self, fault: Fault) {
        self.failures.borrow_mut().push(fault.message);
    }

    /// `removal` is not started in a dry run.
    pub async fn remove(
        &self,
        what: impl Display,
        removal: impl Future<Output = Result<(), Fault>>,
    ) {
        if self.dry_run {
            return self.say(format!("would remove {what}"));
        }
        match removal.await {
            Ok(()) => self.say(format!("removed {what}")),
            Err(fault) => self.fail(fault),
        }
    }

    /// Removes something that the run of `owner` made, if that run is dead.
    pub async fn remove_if_dead(
        &self,
        what: impl Display,
        owner: &ProcessId,
        is_dead: Option<bool>,
        removal: impl Future<Output = Result<(), Fault>>,
    ) {
        match (&self.only, is_dead) {
            (Some(only), _) if only.id != *owner => {}
            (Some(_), _) | (None, Some(true)) => self.remove(what, removal).await,
            (None, Some(false)) => self.say(format!("kept {what}: its run is alive")),
            (None, None) => self.say(format!(
                "kept {what}: its run is on another machine or in another container, and may be alive"
            )),
        }
    }

    /// Fails if anything could not be removed.
    pub fn finish(self) -> Result<(), Fault> {
        let mut failures = self.failures.into_inner();
        failures.dedup();
        if failures.is_empty() { Ok(()) } else { Err(Fault::runner(failures.join("\n"))) }
    }
}
