//! `clean`: removes what dead runs left, on this machine and in each back end, and the caches.

use std::cell::RefCell;
use std::fmt::Display;

use super::scratch::OtherScratch;
use super::{Backends, local, saved};
use crate::machine::{Locks, Machine, ProcessId};
use crate::outcome::Fault;

/// Decides what to remove, says what it does, and goes on after a failure.
pub struct Cleaner<'a> {
    dry_run: bool,
    /// Only this run's leftovers are removed, and it is known to be dead.
    only: Option<ProcessId>,
    say: &'a dyn Fn(String),
    failures: RefCell<Vec<String>>,
}

impl<'a> Cleaner<'a> {
    pub fn new(dry_run: bool, only: Option<ProcessId>, say: &'a dyn Fn(String)) -> Self {
        Self { dry_run, only, say, failures: RefCell::default() }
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
            (Some(only), _) if only != owner => {}
            (Some(_), _) | (None, Some(true)) => self.remove(what, removal).await,
            (None, Some(false)) => self.say(format!("kept {what}: its run is alive")),
            (None, None) => self.say(format!(
                "kept {what}: its run is on another machine or in another container, and may be alive"
            )),
        }
    }

    pub async fn clean_leftovers(&self, backends: &Backends) {
        for scratch in OtherScratch::all() {
            let is_dead = scratch.is_dead();
            if is_dead == Some(false) && self.only.is_none() {
                continue;
            }
            let shown = scratch.path.display();
            let removal = async { scratch.remove().map_err(|error| not_removed(&shown, error)) };
            self.remove_if_dead(&shown, &scratch.owner, is_dead, removal).await;
        }
        for backend in backends.all() {
            backend.clean_leftovers(self).await.unwrap_or_else(|fault| self.fail(fault));
        }
    }

    /// Removes the saved results of `prepare`. One that a run is using is only withdrawn, since it
    /// may rely on a cache.
    async fn clean_saved(&self, backends: &Backends) -> Result<(), Fault> {
        let locks = Locks::of(&Machine::default());
        let mut names = saved::with_folders();
        let mut reachable = Vec::new();
        for backend in backends.all() {
            match backend.saved().await {
                Ok(more) => {
                    names.extend(more);
                    reachable.push(&**backend);
                }
                Err(fault) => self.fail(fault),
            }
        }
        for name in names {
            let what = format!("the saved result of `prepare` {name}");
            if let Some(_claim) = name.claim(&locks)? {
                self.remove(what, name.remove(&reachable, &locks)).await;
                continue;
            }
            self.say(format!("kept {what}: a run is using it"));
            if !self.dry_run {
                name.withdraw().map_err(|error| not_removed(&what, error))?;
            }
        }
        Ok(())
    }

    pub async fn clean_caches(&self, backends: &Backends) {
        self.clean_saved(backends).await.unwrap_or_else(|fault| self.fail(fault));
        for folder in local::lasting_caches() {
            let what = format!("the cache {}", folder.display());
            let removal =
                async { local::remove_tree(&folder).map_err(|error| not_removed(&what, error)) };
            self.remove(&what, removal).await;
        }
        for backend in backends.all() {
            backend.clean_caches(self).await.unwrap_or_else(|fault| self.fail(fault));
        }
    }

    /// Fails if anything could not be removed.
    pub fn finish(self) -> Result<(), Fault> {
        let mut failures = self.failures.into_inner();
        failures.dedup();
        if failures.is_empty() { Ok(()) } else { Err(Fault::runner(failures.join("\n"))) }
    }
}

fn not_removed(what: impl Display, error: std::io::Error) -> Fault {
    Fault::runner(format!("cannot remove {what}: {error}"))
}
