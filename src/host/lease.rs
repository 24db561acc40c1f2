//! Exclusive use of GPUs, among this run's jobs and among the runs on this machine.

use std::fs::{self, File, Permissions, TryLockError};
use std::hash::{BuildHasher, BuildHasherDefault};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::{Gpu, Machine};
use crate::outcome::Fault;
use crate::suite::{Need, Time};

const POLL: Duration = Duration::from_millis(100);

pub struct Pool {
    pub gpus: Vec<Gpu>,
    folder: PathBuf,
    /// Keeps a sysroot's GPUs apart from the machine's and from another sysroot's.
    prefix: String,
    patience: Time,
    shared: Arc<Shared>,
    /// Jobs ask in turn, so that one that needs many GPUs is not starved by those that need one.
    /// It holds when other runs began to keep us waiting, which bounds the whole run's wait.
    turn: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Shared {
    /// Indexes of the GPUs that our own jobs hold, the longest held first.
    held: Mutex<Vec<usize>>,
    released: Notify,
}

impl Shared {
    fn held(&self) -> MutexGuard<'_, Vec<usize>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The kernel releases the locks if this process dies.
#[derive(Default)]
pub struct Lease {
    pub gpus: Vec<Gpu>,
    locks: Vec<File>,
    shared: Arc<Shared>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.locks.iter().for_each(|lock| drop(lock.unlock()));
        self.shared.held().retain(|&index| self.gpus.iter().all(|gpu| gpu.index != index));
        self.shared.released.notify_one();
    }
}

impl Pool {
    pub fn new(machine: &Machine, gpus: Vec<Gpu>, patience: Time) -> Self {
        // Not $TMPDIR, which CI systems set for each job.
        let folder =
            std::env::var_os("PROBEGATE_LOCK_DIR").unwrap_or("/tmp/probegate-locks".into());
        let hash =
            |root: &PathBuf| BuildHasherDefault::<rustc_hash::FxHasher>::new().hash_one(root);
        let prefix = machine.sysroot.as_ref().map(|root| format!("{:016x}-", hash(root)));
        let (folder, prefix) = (folder.into(), prefix.unwrap_or_default());
        Self { gpus, folder, prefix, patience, shared: Arc::default(), turn: Default::default() }
    }

    fn matching<'a>(&'a self, need: &'a Need) -> impl Iterator<Item = &'a Gpu> {
        self.gpus.iter().filter(|gpu| gpu.arch == need.arch)
    }

    /// The GPUs that a job would most likely get next, so that its container can be made early.
    /// With `in_series` the job before it will have let go of its own by then.
    pub fn guess(&self, need: &Need, in_series: bool) -> Vec<Gpu> {
        let held = self.shared.held();
        let mut gpus: Vec<_> = self.matching(need).cloned().collect();
        if !in_series {
            gpus.sort_by_key(|gpu| held.iter().position(|&index| index == gpu.index));
        }
        gpus.truncate(need.count);
        gpus.sort_by_key(|gpu| gpu.index);
        gpus
    }

    /// Takes all that `need` asks for, `preferred` first, or else nothing. The inner error says
    /// whether other runs alone stand in the way.
    fn try_take(&self, need: &Need, preferred: &[Gpu]) -> Result<Result<Lease, bool>, Fault> {
        let mut held = self.shared.held();
        let mut free: Vec<_> =
            self.matching(need).filter(|gpu| !held.contains(&gpu.index)).collect();
        let others_alone = free.len() == self.matching(need).count();
        free.sort_by_key(|gpu| !preferred.contains(gpu));
        let (mut gpus, mut locks) = (Vec::new(), Vec::new());
        for gpu in free {
            if gpus.len() < need.count {
                let path = self.folder.join(format!("{}{}.lock", self.prefix, gpu.render));
                let lock = lock(&self.folder, &path).map_err(|error| {
                    let remedy = "set PROBEGATE_LOCK_DIR to a folder that every run here can write";
                    Fault::runner(format!("cannot lock {}: {error}; {remedy}", path.display()))
                })?;
                gpus.extend(lock.is_some().then(|| gpu.clone()));
                locks.extend(lock);
            }
        }
        if gpus.len() < need.count {
            return Ok(Err(others_alone));
        }
        gpus.sort_by_key(|gpu| gpu.index);
        held.extend(gpus.iter().map(|gpu| gpu.index));
        Ok(Ok(Lease { gpus, locks, shared: self.shared.clone() }))
    }

    /// A lease, if one can be had at once and no other job is waiting.
    pub fn take_now(&self, need: &Need) -> Option<Lease> {
        let mut since = self.turn.try_lock().ok()?;
        self.try_take(need, &[]).ok()?.ok().inspect(|_| *since = None)
    }

    /// Waits for a lease. Only time spent waiting for other runs counts against our patience.
    pub async fn take(
        &self,
        need: &Need,
        preferred: &[Gpu],
        say: impl Fn(String),
    ) -> Result<Lease, Fault> {
        let mut since = self.turn.lock().await;
        loop {
            match self.try_take(need, preferred)? {
                Ok(lease) => {
                    *since = None;
                    return Ok(lease);
                }
                Err(false) => *since = None,
                Err(true) => {
                    let wanted =
                        format!("{} {} GPU(s) that another run holds", need.count, need.arch);
                    let since = since.get_or_insert_with(|| {
                        say(format!("waiting up to {} for {wanted}", self.patience));
                        Instant::now()
                    });
                    if since.elapsed() > self.patience.0 {
                        let remedy = "raise --gpu-wait, or give the runs different GPUs";
                        return Err(Fault::runner(format!(
                            "waited {} for {wanted}; {remedy}",
                            self.patience
                        )));
                    }
                }
            }
            let _ = tokio::time::timeout(POLL, self.shared.released.notified()).await;
        }
    }
}

/// `None` if another process holds the lock. Runs of different users share the files.
fn lock(folder: &Path, path: &Path) -> std::io::Result<Option<File>> {
    if !folder.is_dir() {
        fs::create_dir_all(folder)?;
        let _ = fs::set_permissions(folder, Permissions::from_mode(0o1777));
    }
    if let Ok(file) = File::create_new(path) {
        file.set_permissions(Permissions::from_mode(0o644))?;
    }
    let flags = rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK;
    let file = File::options().read(true).custom_flags(flags.bits() as i32).open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
