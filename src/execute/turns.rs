//! Decides when a step may start, and leases its GPUs from `machine::Pool`.
//!
//! Steps with the same need wait in one queue, in the plan's order, and no queue holds up another.
//! So no job waits while a GPU that would suit it is idle.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::options::Sharing;
use super::sandbox::ReadySandbox;
use crate::backend::{Backends, Progress, Sandboxes, Say, Shared};
use crate::machine::{Gpu, Holder, Lease, LeaseAttempt, Pool};
use crate::outcome::Fault;
use crate::plan::{CacheUse, Step};
use crate::suite::Need;

/// Other runs do not tell us when they let go of a GPU.
const POLL: Duration = Duration::from_millis(200);
const MAX_PARALLEL: usize = 4096;

/// The step that holds the lock is at the head of the queue. The value is the time at which other
/// runs began to keep the queue waiting, which bounds the wait of all its steps together.
type Queue = Rc<Mutex<Option<Instant>>>;

pub struct Turns {
    pub pool: Pool,
    pub sharing: Sharing,
    /// They say whether a dead run's job still uses a GPU.
    backends: Backends,
    slots: Semaphore,
    queues: RefCell<HashMap<Option<Need>, Queue>>,
}

/// A step's right to run, and its GPUs.
pub struct Turn<'a> {
    pub lease: Lease,
    _slot: Option<SemaphorePermit<'a>>,
}

impl Turns {
    pub fn new(pool: Pool, backends: Backends, sharing: &Sharing) -> Self {
        let slots =
            Semaphore::new(sharing.parallel.unwrap_or(pool.gpus.len()).clamp(1, MAX_PARALLEL));
        Self { pool, sharing: sharing.clone(), backends, slots, queues: RefCell::default() }
    }

    /// Without `--parallel`, the GPUs themselves limit the steps that use them.
    fn slots_for(&self, step: &Step) -> Option<&Semaphore> {
        if self.sharing.parallel.is_some() || step.gpu.is_none() { Some(&self.slots) } else { None }
    }

    /// Waits for the step's turn, and makes its sandbox. A step that has to wait may make that
    /// meanwhile, for the GPUs that it will most likely get.
    pub async fn take(
        &self,
        shared: &Shared,
        sandboxes: &Sandboxes,
        step: &Step,
        say: Say<'_>,
    ) -> Result<(ReadySandbox, Turn<'_>), Fault> {
        let queue = self.queues.borrow_mut().entry(step.gpu.clone()).or_default().clone();
        let mut head = shared.unless_interrupted(async { Ok(queue.lock().await) }).await?;
        self.require_healthy_gpus(step)?;
        if let Some(turn) = self.try_take(step).await? {
            *head = None;
            drop(head);
            return Ok((ReadySandbox::new(sandboxes, step, &turn.lease.gpus).await?, turn));
        }
        let in_series = self.sharing.parallel == Some(1);
        let guess =
            step.gpu.as_ref().map(|need| self.pool.guess(need, in_series)).unwrap_or_default();
        // A private copy of a cache must hold what the steps before this one leave in it.
        let mut early = None;
        if sandboxes.is_worth_making_early() && step.inputs.caches != CacheUse::Private {
            early = Some(ReadySandbox::new(sandboxes, step, &guess).await?);
        }
        let turn = shared.unless_interrupted(self.wait(step, &guess, &mut head, say)).await;
        drop(head);
        match (early, turn) {
            (Some(made), Ok(turn)) if turn.lease.gpus == guess => Ok((made, turn)),
            (early, turn) => {
                if let Some(made) = early {
                    // If this fails, the run's last sweep tries again.
                    let _ = made.sandbox.remove().await;
                }
                let turn = turn?;
                Ok((ReadySandbox::new(sandboxes, step, &turn.lease.gpus).await?, turn))
            }
        }
    }

    fn require_healthy_gpus(&self, step: &Step) -> Result<(), Fault> {
        step.gpu.as_ref().map_or(Ok(()), |need| self.pool.require_healthy(need))
    }

    /// Waits for the step's turn outside any queue, and makes no sandbox.
    pub async fn wait_for(
        &self,
        shared: &Shared,
        step: &Step,
        say: Say<'_>,
    ) -> Result<Turn<'_>, Fault> {
        shared.unless_interrupted(self.wait(step, &[], &mut None, say)).await
    }

    /// Takes one of these GPUs at once, ahead of every queue.
    pub async fn try_lease_one_of(&self, gpus: &[&Gpu]) -> Result<LeaseAttempt, Fault> {
        let is_alive = async |holder: &Holder| self.backends.is_alive(holder).await;
        self.pool.try_lease_among(gpus.to_vec(), 1, is_alive).await
    }

    async fn attempt(&self, step: &Step, preferred: &[Gpu]) -> Result<LeaseAttempt, Fault> {
        match &step.gpu {
            Some(need) => {
                let is_alive = async |holder: &Holder| self.backends.is_alive(holder).await;
                self.pool.try_lease(need, preferred, is_alive).await
            }
            None => Ok(LeaseAttempt::Leased(Lease::default())),
        }
    }

    async fn try_take(&self, step: &Step) -> Result<Option<Turn<'_>>, Fault> {
        let Ok(slot) = self.slots_for(step).map(Semaphore::try_acquire).transpose() else {
            return Ok(None);
        };
        Ok(match self.attempt(step, &[]).await? {
            LeaseAttempt::Leased(lease) => Some(Turn { lease, _slot: slot }),
            _ => None,
        })
    }

    /// Only time spent waiting for other runs counts against `--gpu-wait`.
    async fn wait(
        &self,
        step: &Step,
        preferred: &[Gpu],
        since: &mut Option<Instant>,
        say: Say<'_>,
    ) -> Result<Turn<'_>, Fault> {
        loop {
            self.require_healthy_gpus(step)?;
            // A slot is taken only with a chance of GPUs, or it would keep another queue waiting.
            if step.gpu.as_ref().is_none_or(|need| self.pool.has_room_for(need)) {
                let slot = match self.slots_for(step) {
                    Some(slots) => Some(slots.acquire().await.map_err(Fault::internal)?),
                    None => None,
                };
                match (self.attempt(step, preferred).await?, &step.gpu) {
                    (LeaseAttempt::Leased(lease), _) => {
                        *since = None;
                        return Ok(Turn { lease, _slot: slot });
                    }
                    (LeaseAttempt::HeldByOthers(orphan), Some(need)) => {
                        self.check_gpu_wait(need, orphan, since, say)?
                    }
                    _ => *since = None,
                }
            }
            let _ = tokio::time::timeout(POLL, self.pool.released()).await;
        }
    }

    /// Says once what the queue is waiting for, and fails when it has waited longer than `--gpu-wait`.
    fn check_gpu_wait(
        &self,
        need: &Need,
        orphan: Option<Holder>,
        since: &mut Option<Instant>,
        say: Say,
    ) -> Result<(), Fault> {
        let wanted = match &orphan {
            Some(holder) => format!("{need} that a dead run's {holder} still holds"),
            None => format!("{need} that another run holds"),
        };
        let remedy = match orphan {
            Some(_) => "run `probegate clean`",
            None => "raise --gpu-wait, or give the runs different GPUs",
        };
        let patience = self.sharing.gpu_wait;
        let since = since.get_or_insert_with(|| {
            say(Progress::Notice(format!("waiting up to {patience} for {wanted}")));
            Instant::now()
        });
        if since.elapsed() > patience.0 {
            return Err(Fault::runner(format!("waited {patience} for {wanted}; {remedy}")));
        }
        Ok(())
    }
}
