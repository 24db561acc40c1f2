//! Does the work of `probegate clean`. It removes what dead runs left on this machine, asks each
//! back end to do the same, and removes the stored state that no run can use, or all of it.

use std::fmt::Display;
use std::path::Path;

pub use super::cleaner::{Cleaner, DeadRun};
use super::scratch::OtherScratch;
use super::state::lane::{self, About, Keeps, Lane};
use super::state::{claim, inventories, recover};
use super::{Backends, local, shell};
use crate::outcome::Fault;
use crate::source::cache_home;

impl Cleaner<'_> {
    pub async fn clean(&self, backends: &Backends) {
        // Their containers go first, since those may still write in the folders.
        for backend in backends.all() {
            if let Err(fault) = backend.clean(self).await {
                self.fail(fault);
            }
        }
        for scratch in OtherScratch::all() {
            let is_dead = scratch.is_dead();
            if is_dead == Some(false) && self.only.is_none() {
                continue;
            }
            let shown = scratch.path.display();
            let removal = async { scratch.remove().map_err(|error| not_removed(&shown, error)) };
            self.remove_if_dead(&shown, &scratch.owner, is_dead, removal).await;
        }
        for folder in lane::all_in(&cache_home()) {
            if let Err(fault) = self.clean_state(&folder, backends).await {
                self.fail(fault);
            }
        }
        for folder in shell::kept_folders().iter().filter(|_| self.only.is_none()) {
            self.say(claim::kept_notice(folder));
        }
        let folder = inventories();
        if self.removes_caches && folder.exists() {
            let what = format!("the inventories in {}", folder.display());
            let removal =
                async { local::remove_tree(&folder).map_err(|error| not_removed(&what, error)) };
            self.remove(&what, removal).await;
        }
    }

    async fn clean_state(&self, folder: &Path, backends: &Backends) -> Result<(), Fault> {
        let is_unwanted = |about: &Option<About>| match about {
            Some(about) if self.only.is_some() => about.keeps == Keeps::Nothing,
            Some(about) => self.removes_caches || about.is_unusable(folder, true),
            None => true,
        };
        let about = About::read(folder);
        let is_ours = about.iter().all(|about| backends.with_runtime(about.runtime).is_some());
        // A run that found it locked would start a second one, so it is locked only for a reason.
        if !is_ours || !(is_unwanted(&about) || recover::is_needed(folder)) {
            return Ok(());
        }
        let what = match &about {
            Some(About { target: Some(target), suite, .. }) => {
                format!("the state of {target} in {suite}")
            }
            Some(About { suite, .. }) => format!("the copy of the source of {suite}"),
            None => folder.display().to_string(),
        };
        let Some(lane) = Lane::claim(folder).map_err(|error| not_removed(&what, error))? else {
            if self.removes_caches {
                self.say(format!("kept {what}: a run is using it"));
            }
            return Ok(());
        };
        if recover::is_needed(folder) {
            if !self.dry_run && recover::has_running_container(&lane, backends).await {
                self.say(format!("kept {what}: a dead run's container still uses it"));
                return Ok(());
            }
            let recovery =
                async { recover::recover(&lane, backends, self.only.as_ref()).await.map(drop) };
            self.remove(format!("what a dead run left in {what}"), recovery).await;
        }
        if is_unwanted(&About::read(folder)) && (self.dry_run || !recover::is_needed(folder)) {
            self.remove(what, claim::remove(lane, backends)).await;
        }
        Ok(())
    }
}

fn not_removed(what: impl Display, error: std::io::Error) -> Fault {
    Fault::runner(format!("cannot remove {what}: {error}"))
}
