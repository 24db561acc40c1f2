//! Runs a target's `prepare`, unless an earlier run's result will do, and records which it was.
//! `backend` decides whether a result is still good, and keeps it.

use super::context::Context;
use super::runner::Runner;
use crate::backend::state::prepared::Prepared;
use crate::backend::{Progress, Sandbox};
use crate::outcome::Fault;
use crate::plan::Step;
use crate::store::{Ending, Role, StepRecord};
use crate::text;
use crate::warning::Warning;

impl Runner {
    pub(super) async fn reuse_or_prepare(
        &self,
        step: &Step,
        context: Context<'_>,
    ) -> Result<(), Fault> {
        if let Some(why) = context.sandboxes.why_never_reused() {
            context.warn(Warning::PrepareNeverReused { why: why.into() });
        }
        if let Some(saved) = context.sandboxes.reuse_or_discard(context.say).await? {
            enter_reuse(saved, context);
            return Ok(());
        }
        (context.say)(Progress::Notice("preparing".into()));
        match self.run_setup_step(step, context).await? {
            Ending::SUCCESS => Ok(()),
            ending => Err(Fault::workload(format!("`prepare` ended in {ending}"))),
        }
    }
}

/// Has the target's later steps start from what `prepare` left in this sandbox.
pub async fn keep(
    sandbox: &mut Sandbox,
    record: &mut StepRecord,
    context: Context<'_>,
) -> Result<(), Fault> {
    if let Some(why) = sandbox.keep_prepared(record).await? {
        context.warn(Warning::PrepareNotSaved { why });
    }
    enter_prepared(record, context);
    Ok(())
}

fn enter_prepared(record: &mut StepRecord, context: Context) {
    record.workspace.prepared = true;
    let changed = text::list(record.workspace.changed.iter().flatten());
    if !changed.is_empty() {
        context.warn(Warning::PrepareChangedSource { files: changed });
    }
}

fn enter_reuse(saved: Prepared, context: Context) {
    (context.say)(Progress::Notice(format!("reusing what `prepare` left at {}", saved.time)));
    let mut step = StepRecord::new(Role::Prepare);
    step.ending = Some(Ending::SUCCESS);
    step.workspace.changed = saved.changed;
    step.installed = saved.installed;
    step.reused_from = Some(saved.time);
    enter_prepared(&mut step, context);
    context.record.borrow_mut().steps.push(step);
}
