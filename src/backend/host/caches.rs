//! Links each of a target's caches into the folder of a step that has no container. `local` keeps
//! the caches themselves.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use crate::backend::Shared;
use crate::backend::local::{self, Slot, fault};
use crate::outcome::Fault;
use crate::plan::CacheUse;
use crate::suite::{CachePlace, Job};

/// A cache's path from the root of a sandbox; `None` if it lies outside, in the machine's own folders.
pub fn path_of(place: &CachePlace) -> Option<String> {
    match place {
        CachePlace::Workspace(path) => Some(format!("{}/{path}", local::WORKSPACE)),
        CachePlace::Home(path) => Some(format!("{}/{path}", local::HOME)),
        CachePlace::Elsewhere(_) => None,
    }
}

#[derive(Clone)]
pub struct LinkedCaches {
    caches: Vec<LinkedCache>,
    cancel: CancellationToken,
}

#[derive(Clone)]
struct LinkedCache {
    /// The link's path from the sandbox's root.
    link: PathBuf,
    folder: PathBuf,
}

impl LinkedCaches {
    pub fn of(shared: &Shared, setup: &Job) -> Self {
        let mut caches = Vec::new();
        for cache in shared.site.caches_of(setup) {
            if let Some(link) = path_of(&cache.place) {
                caches.push(LinkedCache { link: link.into(), folder: cache.folder(shared) });
            }
        }
        Self { caches, cancel: shared.cancel.clone() }
    }

    pub fn add_links(&self, slot: &Slot, usage: CacheUse) -> io::Result<()> {
        for (number, cache) in self.caches.iter().enumerate() {
            let own = slot.step_folder().join(format!("cache-{number}"));
            cache.add_link(&slot.root, usage, &own, &self.cancel)?;
        }
        Ok(())
    }

    pub fn settle_after_prepare(&self, root: &Path) -> Result<(), Fault> {
        self.caches.iter().try_for_each(|cache| cache.settle_after_prepare(root, &self.cancel))
    }
}

impl LinkedCache {
    /// Whether a link lies between the sandbox's root and the cache's place.
    fn is_behind_a_link(&self, root: &Path) -> bool {
        self.link.ancestors().skip(1).any(|folder| root.join(folder).is_symlink())
    }

    fn add_link(
        &self,
        root: &Path,
        usage: CacheUse,
        own: &Path,
        cancel: &CancellationToken,
    ) -> io::Result<()> {
        if self.is_behind_a_link(root) {
            let place = self.link.display();
            let problem = format!("the cache at {place} lies behind a link; give its real place");
            return Err(io::Error::other(problem));
        }
        let link = root.join(&self.link);
        fs::create_dir_all(link.parent().unwrap_or(root))?;
        // It covers what is there, as a mount would.
        local::remove_tree(&link)?;
        std::os::unix::fs::symlink(local::cache_for_step(&self.folder, usage, own, cancel)?, link)
    }

    /// In a container, `rm -rf build` empties a cache at `build`, and a new build then fills it. Here
    /// that removes only the link, so what `prepare` put in its place is moved into the cache.
    fn settle_after_prepare(&self, root: &Path, cancel: &CancellationToken) -> Result<(), Fault> {
        let link = root.join(&self.link);
        if link.read_link().is_ok_and(|target| target == self.folder) {
            return Ok(());
        }
        if self.is_behind_a_link(root) || link.symlink_metadata().is_ok_and(|it| !it.is_dir()) {
            return Err(Fault::workload(format!(
                "`prepare` put a file or a link in place of the cache at {}; leave that a folder",
                self.link.display()
            )));
        }
        local::adopt_folder(&link, &self.folder, cancel).map_err(fault)?;
        local::remove_tree(&link).map_err(fault)
    }
}
