//! Describes the mounts and caches of a target, and which steps may write in each. A `start` lists
//! them, and `sharing` locks them.

use std::path::{Path, PathBuf};

use crate::backend::Site;
use crate::backend::state::Cache;
use crate::plan::{CacheUse, Step};
use crate::suite::{Job, WORKSPACE};

#[derive(Clone, Copy, PartialEq)]
enum Writers {
    Nobody,
    EveryStep,
    /// The steps that may change a cache.
    CacheUsers,
}

/// A mount or a cache of a target.
#[derive(Clone)]
pub struct SharedFolder {
    /// The same for all targets that use the same folder.
    pub identity: String,
    /// Where steps find it.
    place: PathBuf,
    writers: Writers,
}

impl SharedFolder {
    pub fn all_of(site: &Site, setup: &Job, caches: &[Cache]) -> Vec<Self> {
        let mounts = setup.work.container.mounts.iter().map(|mount| Self {
            identity: site.identity_of(mount),
            place: mount.place(),
            writers: if mount.is_read_only() { Writers::Nobody } else { Writers::EveryStep },
        });
        let caches = caches.iter().map(|cache| Self {
            identity: cache.folder.display().to_string(),
            place: cache.place.to_string().into(),
            writers: Writers::CacheUsers,
        });
        mounts.chain(caches).collect()
    }

    pub fn is_written_by(&self, step: &Step) -> bool {
        match self.writers {
            Writers::Nobody => false,
            Writers::EveryStep => step.role.runs_the_users_command(),
            Writers::CacheUsers => step.inputs.caches == CacheUse::Shared,
        }
    }

    pub fn holds(&self, path: &Path) -> bool {
        Path::new(WORKSPACE).join(path).starts_with(&self.place)
    }
}
