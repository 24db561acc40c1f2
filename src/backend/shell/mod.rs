//! Opens a shell, which is a job's sandbox that follows the user's checkout.
//!
//! `mirror` keeps the two in step while the shell is open. The shell's caches are private copies,
//! so it changes nothing for later runs but the source. `kept` holds what cannot go back.

mod ignored;
mod kept;
mod mirror;
mod side;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{fs, io};

use kept::Kept;
pub use kept::kept_folders;
use mirror::Mirror;

use super::cleaner::DeadRun;
use super::local::fault;
use super::sandbox::Sandbox;
use super::state::Slot;
use super::workspace::Bind;
use super::{Paths, Progress, Sandboxes, Say, blocking};
use crate::machine::{Gpu, Holder, ProcessId};
use crate::outcome::Fault;
use crate::plan::{CacheUse, Step};

/// Where a container has the checkout, for the links to its ignored files.
const CHECKOUT: &str = "/probegate-checkout";
/// A slot has this file while a shell is open in it. It says whose secrets the shell has, if any.
const OPEN: &str = "shell";
const POLL: Duration = Duration::from_millis(400);

impl Sandboxes {
    /// Runs a step that is joined to this process's input and output, and returns its exit status.
    pub async fn shell(&self, step: &Step, gpus: &[Gpu], say: Say<'_>) -> Result<i64, Fault> {
        let target = self.target()?;
        let mut step = step.clone();
        step.inputs.caches = CacheUse::Private;
        step.inputs.stale.clear();
        let root = &target.shared.snapshot.listing.root;
        let in_container = target.abilities.paths == Paths::InContainer;
        let checkout = Bind::new(root, if in_container { Path::new(CHECKOUT) } else { root });
        let is_live = target.abilities.has_live_shell;
        if !is_live {
            say(Progress::Notice(
                "the engine cannot see your files, so this shell has no ignored ones, and meets your checkout only when you leave".into(),
            ));
        }
        let link_base = Some(checkout.place.clone()).filter(|_| is_live);
        let mut sandbox = Sandbox::new(target.clone(), &step, gpus, Some(checkout)).await?;
        let mirror = Mirror::new(&target.shared, &sandbox.start(), &sandbox.loan.slot, link_base);
        let mirror = Arc::new(Mutex::new(mirror));

        let status = attend(&mut sandbox, &mirror, is_live).await;
        let kept = leave(&mut sandbox, &mirror).await;
        match &kept {
            Ok(None) => {}
            Ok(Some(folder)) => say(Progress::Notice(format!(
                "what could not go to your checkout, and what you deleted there, is in {}",
                folder.display()
            ))),
            // The slot stays as it is, as that of a shell that was killed does.
            Err(fault) => return Err(fault.clone()),
        }
        sandbox.remove().await.and(status)
    }
}

async fn follow(mirror: &Arc<Mutex<Mirror>>) -> Result<(), Fault> {
    let mirror = mirror.clone();
    blocking(move || mirror.lock().unwrap_or_else(PoisonError::into_inner).follow()).await
}

async fn attend(
    sandbox: &mut Sandbox,
    mirror: &Arc<Mutex<Mirror>>,
    is_live: bool,
) -> Result<i64, Fault> {
    let slot = &sandbox.loan.slot;
    let has_secrets = !sandbox.target.shared.secrets.is_empty();
    let mark = if has_secrets { ProcessId::current().to_string() } else { String::new() };
    slot.save().and_then(|()| fs::write(slot.folder.join(OPEN), mark)).map_err(fault)?;
    follow(mirror).await?;
    let started = |holder: Holder| drop(slot.set_holder(&holder));
    let keep_in_step = async {
        loop {
            tokio::time::sleep(POLL).await;
            if is_live && let Err(fault) = follow(mirror).await {
                return fault;
            }
        }
    };
    tokio::select! {
        status = sandbox.process.interact(&started) => status,
        fault = keep_in_step => Err(fault),
    }
}

/// Returns the folder of what could not go back, if there is any.
async fn leave(
    sandbox: &mut Sandbox,
    mirror: &Arc<Mutex<Mirror>>,
) -> Result<Option<PathBuf>, Fault> {
    follow(mirror).await?;
    sandbox.loan.return_caches().map_err(fault)?;
    let mut mirror = mirror.lock().unwrap_or_else(PoisonError::into_inner);
    let slot = &sandbox.loan.slot;
    let kept = mirror.finish(slot, &sandbox.loan.copies).map_err(fault)?;
    fs::remove_file(slot.folder.join(OPEN)).map_err(fault)?;
    Ok(kept)
}

/// If a shell was open in this slot when its run died, moves what was written there to a folder of
/// its own, and returns that.
pub fn keep_work_of_killed(slot: &Slot, dead: Option<&DeadRun>) -> io::Result<Option<PathBuf>> {
    if !is_open_in(&slot.folder) {
        return Ok(None);
    }
    let owner = fs::read_to_string(slot.folder.join(OPEN))?;
    let mut kept = match dead {
        _ if owner.is_empty() => Kept::default(),
        Some(dead) if dead.id.to_string() == owner => Kept::new(dead.secrets.clone()),
        // Any of its files could hold a secret, and nobody knows those now.
        _ => return Ok(None),
    };
    let caches: Vec<_> = slot.caches.keys().cloned().collect();
    kept.take_changes(slot, &caches, |_, metadata| metadata.is_symlink())?;
    Ok(kept.finish())
}

pub fn is_open_in(slot: &Path) -> bool {
    slot.join(OPEN).exists()
}
