//! Does the work of `probegate clean`. It removes what dead runs left on this machine, asks each
//! back end to do the same, and removes caches and saved results of `prepare` on request.

use std::fmt::Display;

pub use super::cleaner::Cleaner;
use super::saved::SavedName;
use super::scratch::OtherScratch;
use super::{Backend, Backends, local, saved};
use crate::machine::{Locks, Machine};
use crate::outcome::Fault;

impl Cleaner<'_> {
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
            if let Err(fault) = backend.clean_leftovers(self).await {
                self.fail(fault);
            }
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
                self.remove(what, remove_saved(&name, &reachable, &locks)).await;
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
        if let Err(fault) = self.clean_saved(backends).await {
            self.fail(fault);
        }
        for folder in local::lasting_caches() {
            let what = format!("the cache {}", folder.display());
            let removal =
                async { local::remove_tree(&folder).map_err(|error| not_removed(&what, error)) };
            self.remove(&what, removal).await;
        }
        for backend in backends.all() {
            if let Err(fault) = backend.clean_caches(self).await {
                self.fail(fault);
            }
        }
    }
}

/// Removes a saved result of `prepare`, here and in these back ends. The caller must have claimed it.
pub async fn remove_saved(
    name: &SavedName,
    backends: &[&dyn Backend],
    locks: &Locks,
) -> Result<(), Fault> {
    let folder = name.folder();
    name.withdraw().map_err(|error| not_removed(folder.display(), error))?;
    for backend in backends {
        backend.remove_saved(name).await?;
    }
    local::remove_tree(&folder).map_err(|error| not_removed(folder.display(), error))?;
    locks.forget(&name.lock_name());
    Ok(())
}

fn not_removed(what: impl Display, error: std::io::Error) -> Fault {
    Fault::runner(format!("cannot remove {what}: {error}"))
}
