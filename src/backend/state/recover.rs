//! Puts right a state whose run died before it could close it. The next run does that, or `clean`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::lane::{About, Lane, write_whole};
use super::{caches, slots};
use crate::backend::cleaner::DeadRun;
use crate::backend::local::{fault, remove_tree};
use crate::backend::{Backends, blocking, shell};
use crate::machine::Holder;
use crate::outcome::Fault;
use crate::source::FileTime;

const IN_USE: &str = "in-use.json";

/// A state has this file from when a run opens it until that run closes it.
#[derive(Serialize, Deserialize)]
pub struct InUse {
    /// What was written in the caches since then cannot be trusted.
    pub since: Option<FileTime>,
}

impl InUse {
    pub fn write(&self, state: &Path) -> io::Result<()> {
        write_whole(&state.join(IN_USE), &serde_json::to_vec(self)?)
    }

    pub fn remove(state: &Path) -> io::Result<()> {
        remove_tree(&state.join(IN_USE))
    }
}

pub fn is_needed(state: &Path) -> bool {
    state.join(IN_USE).exists()
}

/// Whether a step of the dead run is still running, and so may still write there.
pub async fn has_running_step(lane: &Lane, backends: &Backends) -> bool {
    is_any_alive(holders_of(lane), backends).await
}

/// As [`has_running_step`], for the steps that [`recover`] cannot stop.
pub async fn has_running_container(lane: &Lane, backends: &Backends) -> bool {
    let containers = holders_of(lane).filter(|holder| matches!(holder, Holder::Container(_)));
    is_any_alive(containers, backends).await
}

fn holders_of(lane: &Lane) -> impl Iterator<Item = Holder> {
    slots::all_of(&lane.folder).filter_map(|slot| slots::holder_of(&slot))
}

async fn is_any_alive(holders: impl Iterator<Item = Holder>, backends: &Backends) -> bool {
    for holder in holders {
        if backends.is_alive(&holder).await {
            return true;
        }
    }
    false
}

/// Returns the folders that hold what the user had written in a shell.
pub async fn recover(
    lane: &Lane,
    backends: &Backends,
    dead: Option<&DeadRun>,
) -> Result<Vec<PathBuf>, Fault> {
    let folder = lane.folder.clone();
    if let Some(about) = About::read(&folder) {
        backends.give_back(&folder, &about).await?;
    }
    let dead = dead.cloned();
    let recover = move || {
        slots::stop_steps(&folder);
        let mut kept = Vec::new();
        for slot in slots::all_of(&folder) {
            kept.extend(shell::keep_work_of_killed(&slots::Slot::open(slot), dead.as_ref())?);
        }
        remove_tree(&folder.join(slots::FOLDER))?;
        let in_use = serde_json::from_slice(&fs::read(folder.join(IN_USE))?);
        let in_use = in_use.unwrap_or(InUse { since: Some(FileTime::default()) });
        if let Some(since) = in_use.since {
            caches::roll_back(&folder, since)?;
        }
        InUse::remove(&folder).map(|()| kept)
    };
    blocking(recover).await?.map_err(fault)
}
