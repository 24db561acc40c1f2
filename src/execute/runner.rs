//! The [`Runner`] holds what all the jobs of a run share on this machine. This file makes it, and
//! starts and finishes each job's record. `setup`, `job`, `rounds`, `step` and `health` add the
//! methods that run things.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::health_control::HealthLog;
use super::options::Sharing;
use super::turns::Turns;
use crate::backend::{Backends, Shared};
use crate::machine::{self, Locks, Pool};
use crate::outcome::Fault;
use crate::store::{Provenance, Record};
use crate::suite::{Job, Limits};

/// What runs steps on this machine's GPUs.
pub struct Runner {
    pub shared: Rc<Shared>,
    pub backends: Backends,
    pub limits: Limits,
    pub turns: Turns,
    /// Why this machine has no GPU for us.
    pub no_gpus: Option<String>,
    pub health: HealthLog,
    source_digest: String,
    firmware: BTreeMap<String, String>,
}

pub fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}

impl Runner {
    pub fn new(shared: Rc<Shared>, backends: Backends, limits: Limits, sharing: &Sharing) -> Self {
        let machine = &shared.site.machine;
        match machine::assign(machine, sharing.gpus.as_deref()) {
            Ok(assignment) => {
                let pool = Pool::new(assignment.gpus, Locks::of(machine));
                Self::with_pool(shared, backends, limits, sharing, pool)
            }
            Err(why) => {
                let pool = Pool::new(Vec::new(), Locks::of(machine));
                Self {
                    no_gpus: Some(why),
                    ..Self::with_pool(shared, backends, limits, sharing, pool)
                }
            }
        }
    }

    pub fn with_pool(
        shared: Rc<Shared>,
        backends: Backends,
        limits: Limits,
        sharing: &Sharing,
        pool: Pool,
    ) -> Self {
        let source_digest = shared.snapshot.manifest.digest();
        let firmware = shared.site.machine.firmware(&pool.gpus);
        Self {
            shared,
            limits,
            firmware,
            turns: Turns::new(pool, backends.clone(), sharing),
            backends,
            no_gpus: None,
            health: HealthLog::default(),
            source_digest,
        }
    }

    /// A record with what is known of this runner.
    pub fn record(&self, job: &Job) -> Record {
        let mut record = Record::new(job, Provenance::Live);
        record.runner.host_name = Some(machine::host_name());
        record.runner.driver = self.shared.site.machine.driver();
        record.runner.kernel = Some(self.shared.site.machine.kernel());
        record.runner.firmware.clone_from(&self.firmware);
        record.inputs.source_digest = Some(self.source_digest.clone());
        record
    }

    /// Records how the job's work ended. A fault or a warning may quote the job's output, so secrets
    /// are redacted from both.
    pub fn conclude(&self, record: RefCell<Record>, result: Result<(), Fault>) -> Record {
        let mut record = record.into_inner();
        let redact = |text: &String| self.shared.secrets.redact(text);
        record.fault = result.err().map(|fault| Fault { message: redact(&fault.message), ..fault });
        record.warnings = record.warnings.iter().map(redact).collect();
        tracing::info!("{} is done: {:?}", record.id, record.fault);
        record
    }
}
