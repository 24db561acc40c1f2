//! Leases GPUs to jobs, so that no two jobs share one, whether they are in this run or in another
//! on this machine. `execute` asks for the leases, and `locks` makes them visible to other runs.

use std::cell::RefCell;
use std::fs::File;
use std::rc::Rc;

use tokio::sync::Notify;

use super::{Gpu, Holder, Locks};
use crate::outcome::Fault;
use crate::suite::Need;
use crate::text;

pub struct Pool {
    pub gpus: Vec<Gpu>,
    pub locks: Locks,
    /// The GPUs that this run withdrew. It keeps off them even if another run restores one.
    withdrawn: RefCell<Vec<Gpu>>,
    shared: Rc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// Indexes of the GPUs that our own jobs hold, the longest held first.
    held: RefCell<Vec<usize>>,
    released: Notify,
}

/// The kernel releases the locks if this process dies.
#[derive(Default)]
pub struct Lease {
    pub gpus: Vec<Gpu>,
    locks: Vec<File>,
    shared: Rc<Shared>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        for lock in &self.locks {
            let _ = lock.unlock();
        }
        let mut held = self.shared.held.borrow_mut();
        held.retain(|&index| self.gpus.iter().all(|gpu| gpu.index != index));
        self.shared.released.notify_waiters();
    }
}

/// What came of asking for GPUs.
pub enum LeaseAttempt {
    Leased(Lease),
    /// Our own jobs hold some of them, so it is only a matter of time.
    HeldByUs,
    /// Other runs alone stand in the way; here is what a dead one left on a GPU, if anything.
    HeldByOthers(Option<Holder>),
}

impl Pool {
    pub fn new(gpus: Vec<Gpu>, locks: Locks) -> Self {
        Self { gpus, locks, withdrawn: RefCell::default(), shared: Rc::default() }
    }

    /// The caller must hold the GPU. An error means that only this run will keep off it.
    pub fn withdraw(&self, gpu: &Gpu, reason: &str) -> std::io::Result<()> {
        self.withdrawn.borrow_mut().push(gpu.clone());
        self.locks.withdraw(gpu, reason)
    }

    pub fn is_withdrawn(&self, gpu: &Gpu) -> bool {
        self.withdrawn.borrow().contains(gpu) || self.locks.withdrawal(gpu).is_some()
    }

    pub fn withdrawn_by_others(&self) -> Vec<Gpu> {
        let is_ours = |gpu: &Gpu| self.withdrawn.borrow().contains(gpu);
        self.gpus.iter().filter(|gpu| self.is_withdrawn(gpu) && !is_ours(gpu)).cloned().collect()
    }

    /// The GPUs that would do for `need`, and are not withdrawn.
    fn matching<'a>(&'a self, need: &'a Need) -> impl Iterator<Item = &'a Gpu> {
        self.gpus.iter().filter(|gpu| gpu.arch == need.arch && !self.is_withdrawn(gpu))
    }

    /// Fails if so many GPUs are withdrawn that no wait could meet `need`.
    pub fn require_healthy(&self, need: &Need) -> Result<(), Fault> {
        let healthy = self.matching(need).count();
        let of_arch = self.gpus.iter().filter(|gpu| gpu.arch == need.arch);
        let withdrawn = of_arch.filter(|gpu| self.is_withdrawn(gpu)).map(|gpu| &gpu.render);
        let withdrawn = text::list(withdrawn);
        if healthy >= need.count || withdrawn.is_empty() {
            return Ok(());
        }
        Err(Fault::runner(format!(
            "expected {}, found {healthy}: {withdrawn} failed a health check; run `probegate doctor`, and reset the GPU or restart the machine",
            text::count(need.count, &format!("healthy {} GPU", need.arch))
        )))
    }

    fn unheld<'a>(&'a self, need: &'a Need) -> Vec<&'a Gpu> {
        let held = self.shared.held.borrow();
        self.matching(need).filter(|gpu| !held.contains(&gpu.index)).collect()
    }

    /// Whether our own jobs leave enough GPUs for `need`.
    pub fn has_room_for(&self, need: &Need) -> bool {
        self.unheld(need).len() >= need.count
    }

    /// Resolves when one of our jobs lets go of its GPUs.
    pub async fn released(&self) {
        self.shared.released.notified().await;
    }

    /// The GPUs that a job would most likely get next, so that its container can be made early.
    /// With `in_series` the job before it will have let go of its own by then.
    pub fn guess(&self, need: &Need, in_series: bool) -> Vec<Gpu> {
        let held = self.shared.held.borrow();
        let mut gpus: Vec<_> = self.matching(need).cloned().collect();
        if !in_series {
            gpus.sort_by_key(|gpu| held.iter().position(|&index| index == gpu.index));
        }
        gpus.truncate(need.count);
        gpus.sort_by_key(|gpu| gpu.index);
        gpus
    }

    /// Takes all that `need` asks for, `preferred` first, or else nothing.
    pub async fn try_lease(
        &self,
        need: &Need,
        preferred: &[Gpu],
        is_alive: impl AsyncFn(&Holder) -> bool,
    ) -> Result<LeaseAttempt, Fault> {
        let mut all: Vec<_> = self.matching(need).collect();
        all.sort_by_key(|gpu| !preferred.contains(gpu));
        self.try_lease_among(all, need.count, is_alive).await
    }

    /// Takes the first `count` of `free` that nobody holds, or else nothing.
    pub async fn try_lease_among(
        &self,
        mut free: Vec<&Gpu>,
        count: usize,
        is_alive: impl AsyncFn(&Holder) -> bool,
    ) -> Result<LeaseAttempt, Fault> {
        let all = free.len();
        free.retain(|gpu| !self.shared.held.borrow().contains(&gpu.index));
        let we_hold_some = free.len() < all;
        let mut gpus = Vec::new();
        let mut locks = Vec::new();
        let mut orphan = None;
        for gpu in free {
            if gpus.len() == count {
                break;
            }
            let Some(lock) = self.locks.try_lock(gpu)? else { continue };
            // Its last holder may have withdrawn it since we looked.
            if self.is_withdrawn(gpu) {
                continue;
            }
            match self.orphan_on(gpu, &is_alive).await {
                Some(holder) => orphan = Some(holder),
                None => {
                    gpus.push(gpu.clone());
                    locks.push(lock);
                }
            }
        }
        if gpus.len() < count {
            return Ok(if we_hold_some {
                LeaseAttempt::HeldByUs
            } else {
                LeaseAttempt::HeldByOthers(orphan)
            });
        }
        gpus.sort_by_key(|gpu| gpu.index);
        self.shared.held.borrow_mut().extend(gpus.iter().map(|gpu| gpu.index));
        Ok(LeaseAttempt::Leased(Lease { gpus, locks, shared: self.shared.clone() }))
    }

    /// We hold the GPU's lock, so any claim on it was left by a job that outlived its run.
    async fn orphan_on(
        &self,
        gpu: &Gpu,
        is_alive: &impl AsyncFn(&Holder) -> bool,
    ) -> Option<Holder> {
        for holder in self.locks.claims(gpu) {
            if is_alive(&holder).await {
                return Some(holder);
            }
            self.locks.release(gpu, &holder);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(folder: &tempfile::TempDir) -> Pool {
        Pool::new(
            Gpu::numbered(&["gfx942", "gfx950", "gfx942"]),
            Locks::in_folder(folder.path().into()),
        )
    }

    async fn ask(pool: &Pool, count: usize, orphans_live: bool) -> LeaseAttempt {
        let need = Need { arch: "gfx942".into(), count };
        pool.try_lease(&need, &[], async |_| orphans_live).await.unwrap()
    }

    fn indexes(attempt: &LeaseAttempt) -> Vec<usize> {
        let LeaseAttempt::Leased(lease) = attempt else { panic!("no lease") };
        lease.gpus.iter().map(|gpu| gpu.index).collect()
    }

    #[tokio::test]
    async fn a_lease_is_all_or_nothing_and_ends_when_it_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let pool = pool(&folder);
        let one = ask(&pool, 1, false).await;
        assert!(matches!(ask(&pool, 2, false).await, LeaseAttempt::HeldByUs));
        assert_eq!(indexes(&one), [0]);
        assert_eq!(indexes(&ask(&pool, 1, false).await), [2]);
        drop(one);
        assert_eq!(indexes(&ask(&pool, 2, false).await), [0, 2]);
    }

    #[tokio::test]
    async fn two_runs_never_share_a_gpu() {
        let folder = tempfile::tempdir().unwrap();
        let ours = pool(&folder);
        let theirs = pool(&folder);
        let _held = ask(&theirs, 1, false).await;
        assert!(matches!(ask(&ours, 2, false).await, LeaseAttempt::HeldByOthers(None)));
        assert_eq!(indexes(&ask(&ours, 1, false).await), [2]);
    }

    #[tokio::test]
    async fn a_dead_runs_job_keeps_its_gpu_until_it_has_ended() {
        let folder = tempfile::tempdir().unwrap();
        let pool = pool(&folder);
        let orphan = Holder::Container("abc".into());
        pool.locks.claim(&pool.gpus[0], &orphan);
        assert_eq!(indexes(&ask(&pool, 1, true).await), [2]);
        assert!(
            matches!(ask(&pool, 2, true).await, LeaseAttempt::HeldByOthers(Some(seen)) if seen == orphan)
        );
        assert_eq!(indexes(&ask(&pool, 2, false).await), [0, 2]);
        assert!(pool.locks.claims(&pool.gpus[0]).is_empty());
    }
}
