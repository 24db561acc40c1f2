//! Makes and removes a run's private temporary folder. It also finds the folders of other runs, and
//! tells whether those runs are dead, for `clean`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::local;
use crate::machine::{self, ProcessId};
use crate::secrets::Secrets;
use crate::source::{SCRATCH_PREFIX, scratch_owner};

/// The run holds a lock on this file for as long as it lives. It names the run's machine.
const ALIVE: &str = "alive";

/// Removed when it is dropped.
pub struct Scratch {
    pub path: PathBuf,
    _alive: File,
    watchdog: Option<Child>,
}

impl Scratch {
    pub fn new(secrets: &Secrets) -> io::Result<Self> {
        let prefix = format!("{SCRATCH_PREFIX}{}.", ProcessId::current());
        let private = PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(&prefix).permissions(private).tempdir()?;
        let mut alive = File::create(folder.path().join(ALIVE))?;
        if alive.try_lock().is_ok() {
            alive.write_all(machine::identity().as_bytes())?;
        }
        let mut scratch =
            Self { path: folder.keep().canonicalize()?, _alive: alive, watchdog: None };
        if !secrets.is_empty() {
            scratch.watchdog = Some(start_watchdog(secrets)?);
        }
        Ok(scratch)
    }

    /// Says that the run has removed all else that could hold a secret.
    pub fn dismiss_watchdog(&mut self) {
        if let Some(mut watchdog) = self.watchdog.take() {
            let _ = watchdog.kill().and_then(|()| watchdog.wait());
        }
    }

    pub fn remove(self) -> io::Result<()> {
        local::remove_tree(&self.path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = local::remove_tree(&self.path);
        // Its pipe must stay open until this process has ended, and so has released its locks.
        std::mem::forget(self.watchdog.take());
    }
}

/// A job may write a secret in its sandbox. So if this process is killed, another one removes the
/// sandboxes at once. It waits on a pipe, which the kernel closes when we die.
fn start_watchdog(secrets: &Secrets) -> io::Result<Child> {
    let mut clean = Command::new("/proc/self/exe");
    clean.arg0("probegate").args(["clean", "--after-run", &ProcessId::current().to_string()]);
    for name in secrets.names() {
        clean.env_remove(name);
    }
    clean.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut watchdog = clean.process_group(0).spawn()?;
    // With them it can keep the work of a killed shell, redacted.
    if let Some(pipe) = &mut watchdog.stdin {
        secrets.send(pipe)?;
    }
    Ok(watchdog)
}

/// The temporary folder of some run of this user's.
pub struct OtherScratch {
    pub path: PathBuf,
    pub owner: ProcessId,
}

impl OtherScratch {
    pub fn all() -> Vec<Self> {
        let user = rustix::process::getuid().as_raw();
        let folder = std::env::temp_dir().canonicalize().and_then(fs::read_dir);
        let mut all = Vec::new();
        for entry in folder.into_iter().flatten().flatten() {
            if let Some(owner) = scratch_owner(&entry.file_name())
                && entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == user)
            {
                all.push(Self { path: entry.path(), owner });
            }
        }
        all
    }

    /// `None` if its run may be on another machine that shares this disk.
    pub fn is_dead(&self) -> Option<bool> {
        self.owner.is_dead().or_else(|| is_unlocked(&self.path.join(ALIVE), &self.owner))
    }

    /// Stops the jobs that still run in it, and removes it.
    pub fn remove(&self) -> io::Result<()> {
        for state in self.path.read_dir().into_iter().flatten().flatten() {
            super::state::stop_steps(&state.path());
        }
        local::remove_tree(&self.path)
    }
}

fn is_unlocked(alive: &Path, owner: &ProcessId) -> Option<bool> {
    let its_machine = fs::read_to_string(alive).ok().filter(|name| !name.is_empty())?;
    if !owner.is_of_this_boot() && its_machine != machine::identity() {
        return None;
    }
    Some(File::open(alive).ok()?.try_lock_shared().is_ok())
}

/// Removes the folders of the runs that a restart of this machine cut short.
pub fn remove_those_of_earlier_boots() {
    for scratch in OtherScratch::all() {
        if !scratch.owner.is_of_this_boot() && scratch.is_dead() == Some(true) {
            // `clean` reports what cannot be removed.
            let _ = scratch.remove();
        }
    }
}
