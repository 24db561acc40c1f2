//! The control of the health check. A broken image fails the check on every GPU, so a failure counts
//! against a GPU only once the same check has been seen to pass in the same target.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::context::Context;
use super::health::Answer;
use super::runner::Runner;
use super::setup::ReadyTarget;
use crate::backend::Sandboxes;
use crate::machine::{Gpu, LeaseAttempt};
use crate::plan::{Step, main_step};
use crate::store::Ending;
use crate::suite::Job;
use crate::text;

/// A check that hangs takes its whole time limit on each.
const MAX_OTHER_GPUS: usize = 3;
const POLL: Duration = Duration::from_millis(200);

/// What a run has learnt from its health checks.
#[derive(Default)]
pub struct HealthLog {
    /// The targets in which the check has passed.
    passed: RefCell<HashSet<String>>,
    /// For each target, the GPUs on which it has not.
    failed: RefCell<HashMap<String, HashSet<String>>>,
    /// The GPUs whose holders only wait for a control. Others may use them for theirs.
    idle: RefCell<Vec<Gpu>>,
    /// The `setup` job of each target that can give a second opinion.
    pub targets: RefCell<Vec<Job>>,
    /// The same for targets from outside the run. One may have the name of a target in it.
    pub trusted: RefCell<Vec<Job>>,
    /// The run's targets that are set up, and so have what `prepare` installed.
    ready: RefCell<HashMap<String, Weak<ReadyTarget>>>,
    pub rechecking: tokio::sync::Mutex<()>,
}

impl HealthLog {
    pub fn add_ready(&self, target: &Rc<ReadyTarget>) {
        self.ready.borrow_mut().insert(target.record.id.target().into(), Rc::downgrade(target));
    }

    fn has_passed(&self, like: &Step) -> bool {
        self.passed.borrow().contains(&like.target.name)
    }

    fn has_failed(&self, like: &Step, gpu: &Gpu) -> bool {
        self.failed.borrow().get(&like.target.name).is_some_and(|it| it.contains(&gpu.render))
    }
}

impl Runner {
    /// Runs the check, and remembers how it went in this target.
    pub(super) async fn check_and_note(
        &self,
        gpu: &Gpu,
        like: &Step,
        context: Context<'_>,
    ) -> Answer {
        let answer = self.check_gpu(gpu, like, context).await;
        let target = like.target.name.clone();
        if matches!(answer, Answer::Healthy | Answer::Visible) {
            self.health.passed.borrow_mut().insert(target);
            self.turns.pool.locks.note_passed_check(&self.identity_of_check(like, context));
        } else {
            self.health.failed.borrow_mut().entry(target).or_default().insert(gpu.render.clone());
        }
        answer
    }

    /// Names this check in this target, from one run to the next.
    fn identity_of_check(&self, like: &Step, context: Context) -> String {
        let record = context.record.borrow();
        let (image, work) = match &record.baseline {
            Some(other) if other.id.target() == like.target.name => (&other.image, &other.work),
            _ => (&record.target.image, &record.inputs.work),
        };
        // What `prepare` installs may follow the source.
        let source = record.inputs.source_digest.as_ref().filter(|_| !work.prepare.is_null());
        let command = &self.turns.sharing.health_check.command;
        let all = serde_json::json!([command, image, like.target.env, work.prepare, source]);
        text::sha256(all.to_string())
    }

    /// Whether the check passes in this target on some other GPU than those that the caller holds.
    /// With no other to try, a pass in an earlier run will do.
    pub(super) async fn check_can_pass(
        &self,
        held: &[Gpu],
        like: &Step,
        context: Context<'_>,
    ) -> bool {
        self.health.idle.borrow_mut().extend_from_slice(held);
        let trying = async {
            self.try_other_gpus(held, like, context).await;
            Ok(())
        };
        let _ = self.shared.unless_interrupted(trying).await;
        self.health.idle.borrow_mut().retain(|gpu| !held.contains(gpu));
        let pool = &self.turns.pool;
        let failed_elsewhere =
            pool.gpus.iter().any(|it| !held.contains(it) && self.health.has_failed(like, it));
        self.health.has_passed(like)
            || (!failed_elsewhere
                && pool.locks.has_passed_check(&self.identity_of_check(like, context)))
    }

    async fn try_other_gpus(&self, held: &[Gpu], like: &Step, context: Context<'_>) {
        let pool = &self.turns.pool;
        let is_other =
            |gpu: &&Gpu| gpu.arch == held[0].arch && !held.contains(gpu) && !pool.is_withdrawn(gpu);
        let mut patience = Instant::now();
        while !self.health.has_passed(like) {
            let others = pool.gpus.iter().filter(is_other);
            let (failed, untried): (Vec<_>, Vec<_>) =
                others.partition(|it| self.health.has_failed(like, it));
            if untried.is_empty() || failed.len() >= MAX_OTHER_GPUS {
                return;
            }
            let idle = untried.iter().find(|gpu| self.health.idle.borrow().contains(gpu));
            match (self.turns.try_lease_one_of(&untried).await, idle) {
                (Ok(LeaseAttempt::Leased(lease)), _) => {
                    self.check_and_note(&lease.gpus[0], like, context).await;
                    patience = Instant::now();
                }
                (_, Some(gpu)) => drop(self.check_and_note(gpu, like, context).await),
                // Another run may be waiting for our GPU in the same way.
                (Ok(LeaseAttempt::HeldByOthers(_)), _)
                    if patience.elapsed() > self.turns.sharing.health_check.timeout.0 =>
                {
                    return;
                }
                (Ok(_), _) => drop(tokio::time::timeout(POLL, pool.released()).await),
                (Err(_), _) => return,
            }
        }
    }

    /// Whether the check, which ended in `failure` on this GPU, passes on it in another target.
    pub(super) async fn passes_in_another_target(
        &self,
        gpu: &Gpu,
        failure: Ending,
        like: &Step,
        context: Context<'_>,
    ) -> bool {
        // That a GPU can be seen does not show that no kernel hangs on it.
        let may_be_hung = !matches!(failure, Ending::Code(_)) || failure.signal().is_some();
        let targets = self.health.targets.borrow().clone();
        let trusted = self.health.trusted.borrow().clone();
        let others = targets.iter().filter(|it| it.id.target() != like.target.name);
        let ready =
            |setup: &Job| self.health.ready.borrow().get(setup.id.target()).and_then(Weak::upgrade);
        let all = others.map(|it| (it, ready(it))).chain(trusted.iter().map(|it| (it, None)));
        for (setup, ready) in all.filter(|(it, _)| !it.work.emulated) {
            match self.check_in(setup, ready, gpu, context).await {
                Answer::Healthy => return true,
                Answer::Visible if !may_be_hung => return true,
                _ => {}
            }
        }
        false
    }

    async fn check_in(
        &self,
        setup: &Job,
        ready: Option<Rc<ReadyTarget>>,
        gpu: &Gpu,
        context: Context<'_>,
    ) -> Answer {
        let like = main_step(setup, "");
        if let Some(ready) = ready {
            return self
                .check_gpu(gpu, &like, Context { sandboxes: &ready.sandboxes, ..context })
                .await;
        }
        // Its own set-up may be waiting for this very GPU.
        let sandboxes = Sandboxes::for_helpers(self.shared.clone(), self.backends.clone(), setup);
        let Ok(folder) = tempfile::tempdir_in(&self.shared.scratch) else { return Answer::Unknown };
        let to = crate::backend::Destination {
            folder: crate::store::JobFolder(folder.path().into()),
            ..context.to.clone()
        };
        match sandboxes.open(&[], &to, context.say).await {
            Ok(_) => self.check_gpu(gpu, &like, Context { sandboxes: &sandboxes, ..context }).await,
            Err(_) => Answer::Unknown,
        }
    }
}
