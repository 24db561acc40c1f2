//! Reuses what a target's `prepare` left in an earlier run, and saves it for a later one.
//!
//! This decides when a result is still good. `backend/saved.rs` keeps the records, and the target's
//! back end keeps the files.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::json;

use super::context::Context;
use super::runner::Runner;
use crate::backend::clean::remove_saved;
use crate::backend::saved::{self, Owner, SavedName, SavedRecord};
use crate::backend::workspace::{self, Files, Fingerprints, Prepared, Source, Start};
use crate::backend::{Progress, blocking};
use crate::outcome::Fault;
use crate::store::{Ending, Role, StepRecord};
use crate::suite::{Job, Preparation};
use crate::text;

/// The saved results of one target.
pub struct SavedResults<'a> {
    runner: &'a Runner,
    setup: &'a Job,
    prepare: &'a Preparation,
    owner: Owner,
    /// The paths that `inputs` covers; `None` if the result is neither reused nor saved.
    inputs: Option<BTreeSet<PathBuf>>,
}

/// The name of the first entry that is not the same in both.
fn first_difference<'a>(then: &'a Fingerprints, now: &'a Fingerprints) -> Option<&'a String> {
    then.keys().chain(now.keys()).find(|name| then.get(*name) != now.get(*name))
}

impl<'a> SavedResults<'a> {
    /// `None` if the target has no `prepare`, or nothing of it may be kept.
    pub fn of(runner: &'a Runner, setup: &'a Job, context: Context) -> Option<Self> {
        let site = &runner.shared.site;
        let prepare = setup.work.prepare.as_ref()?;
        if site.no_cache || !context.sandboxes.can_save() {
            return None;
        }
        let mut results =
            Self { runner, setup, prepare, owner: Owner::of(site, setup), inputs: None };
        results.inputs = results.find_inputs(context);
        Some(results)
    }

    fn source(&self) -> Source<'a> {
        let shared = &self.runner.shared;
        let start = Start::of_source(&shared.snapshot, &shared.site, self.setup);
        Source { start, snapshot: &shared.snapshot }
    }

    /// A pattern that matches nothing may be a misspelling of a file that does matter.
    fn find_inputs(&self, context: Context) -> Option<BTreeSet<PathBuf>> {
        let globs = self.prepare.inputs.as_ref()?;
        let source = self.source();
        let mut inputs = BTreeSet::new();
        for glob in globs {
            let paths = source.covered_by(glob);
            if paths.is_empty() {
                context.warn(format!(
                    "`prepare` runs every time, since `{glob}` in its `inputs` matches no file that jobs get; fix or remove that pattern"
                ));
                return None;
            }
            inputs.extend(paths.into_iter().map(Path::to_owned));
        }
        Some(inputs)
    }

    /// Each digest includes the result's own name, so that none can be looked up to find a secret.
    fn settings(&self, name: &SavedName, context: Context) -> Fingerprints {
        let shared = &self.runner.shared;
        let work = &self.setup.work;
        let env = self.prepare.env.iter();
        let env: Vec<_> = env.map(|(name, value)| (name, shared.secrets.reveal(value))).collect();
        let mounts = work.container.mounts.iter().map(|mount| shared.site.in_full(mount));
        let image = context.record.borrow().target.image.clone().map(|image| image.id);
        let settings = [
            ("probegate's version", json!(env!("CARGO_PKG_VERSION"))),
            ("the image", json!(image)),
            ("this machine's environment", json!(context.sandboxes.surroundings())),
            ("its command", json!(self.prepare.run)),
            ("its environment", json!(env)),
            ("its `inputs`", json!(self.prepare.inputs)),
            ("its GPUs", json!([json!(self.prepare.gpu), json!(work.emulated)])),
            ("the container's settings", json!(work.container)),
            ("a mount", json!(mounts.collect::<Vec<_>>())),
            ("the list of caches", json!(work.caches)),
            ("`with_git`", json!(shared.site.source.with_git)),
        ];
        let digest = |value| text::sha256(format!("{name}{value}"));
        settings.into_iter().map(|(what, value)| (what.into(), digest(value))).collect()
    }

    fn files(&self, source: &Source, workspace: &Prepared) -> Result<Fingerprints, Fault> {
        let is_input = |path: &Path| self.inputs.as_ref().is_some_and(|all| all.contains(path));
        let files = source.fingerprints(|path| is_input(path) || workspace.depends_on(path));
        files.map_err(Fault::runner)
    }

    fn names_here(&self) -> impl Iterator<Item = SavedName> {
        saved::with_folders().into_iter().filter(|name| self.owner.owns(name))
    }

    /// Makes an earlier run's result the start of the target's steps, if there is one that is good.
    pub async fn reuse(&self, context: Context<'_>) -> Result<bool, Fault> {
        if self.inputs.is_none() {
            return Ok(false);
        }
        for name in self.names_here() {
            let Some(lock) = name.hold(&self.runner.turns.pool.locks)? else { continue };
            let Some(saved) = name.record() else { continue };
            let source = self.source();
            let settings = self.settings(&name, context);
            let files = self.files(&source, &saved.workspace)?;
            let changed = first_difference(&saved.settings, &settings)
                .or_else(|| first_difference(&saved.files, &files));
            if let Some(changed) = changed {
                (context.say)(Progress::Notice(format!("{changed} changed since `prepare` ran")));
                continue;
            }
            let start = saved.workspace.over(source.start);
            if context.sandboxes.start_from_saved(&name, &saved.workspace, start).await? {
                self.keep_only(&name, lock, context).await;
                enter_reuse(saved, context);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Called before `prepare` runs. It may change a cache that an earlier result relies on, even
    /// if it then fails.
    pub async fn discard_earlier(&self, context: Context<'_>) {
        if self.inputs.is_some() || self.names_here().next().is_some() {
            self.remove_all_but(None, context).await;
        }
    }

    async fn keep_only(&self, name: &SavedName, lock: File, context: Context<'_>) {
        self.runner.saved_in_use.borrow_mut().push(lock);
        if self.names_here().any(|other| other != *name) {
            self.remove_all_but(Some(name), context).await;
        }
    }

    /// One that another run is using is only withdrawn, and a later run removes it.
    async fn remove_all_but(&self, kept: Option<&SavedName>, context: Context<'_>) {
        let backend = self.runner.backends.of(self.setup);
        let locks = &self.runner.turns.pool.locks;
        let removal = async {
            let is_other = |name: &SavedName| self.owner.owns(name) && Some(name) != kept;
            let mut names: BTreeSet<_> = self.names_here().filter(is_other).collect();
            for name in &names {
                name.withdraw().map_err(Fault::runner)?;
            }
            names.extend(backend.saved().await?.into_iter().filter(is_other));
            for name in names {
                if let Some(_claim) = name.claim(locks)? {
                    remove_saved(&name, &[&*backend], locks).await?;
                }
            }
            Ok::<_, Fault>(())
        };
        if let Err(fault) = removal.await {
            context.warn(format!(
                "an old result of `prepare` was not removed: {fault}; run `probegate clean --caches`"
            ));
        }
    }

    /// Reads from `prepare`'s sandbox what is to be saved, if anything is.
    pub async fn read(
        &self,
        files: Box<dyn Files>,
        start: std::sync::Arc<Start>,
        left: Start,
    ) -> Result<Option<Prepared>, Fault> {
        if self.inputs.is_none() {
            return Ok(None);
        }
        let of_source = self.source().start;
        let snapshot = self.runner.shared.snapshot.clone();
        let secrets = self.runner.shared.secrets.clone();
        let read = move || {
            // Even a `prepare` that was given no secret may have copied one from the source.
            if !secrets.is_empty() {
                workspace::refuse_secrets(&*files, &start, &secrets)?;
            }
            Prepared::find(
                &Source { start: of_source, snapshot: &snapshot },
                &start,
                &left,
                &*files,
            )
        };
        blocking(read).await?.map(Some)
    }

    /// Saves what the target's steps now start from.
    pub async fn save(
        &self,
        workspace: Prepared,
        step: &StepRecord,
        context: Context<'_>,
    ) -> Result<(), Fault> {
        let name = self.owner.new_name();
        let lock = name.hold(&self.runner.turns.pool.locks)?;
        let lock = lock.ok_or_else(|| Fault::internal("a new name is taken"))?;
        let unwritable = |error| Fault::runner(format!("{}: {error}", name.folder().display()));
        name.make_folder().map_err(unwritable)?;
        context.sandboxes.save(&name, &workspace).await?;
        let warnings = context.record.borrow().warnings.clone();
        let record = SavedRecord {
            time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            settings: self.settings(&name, context),
            files: self.files(&self.source(), &workspace)?,
            workspace,
            changed: step.workspace.changed.clone(),
            installed: step.installed.clone(),
            warnings: warnings.iter().map(|it| self.runner.shared.secrets.redact(it)).collect(),
        };
        name.publish(&record).map_err(unwritable)?;
        self.keep_only(&name, lock, context).await;
        Ok(())
    }
}

fn enter_reuse(saved: SavedRecord, context: Context) {
    (context.say)(Progress::Notice(format!("reusing what `prepare` left at {}", saved.time)));
    let mut step = StepRecord::new(Role::Prepare);
    step.ending = Some(Ending::SUCCESS);
    step.workspace.prepared = true;
    step.workspace.changed = saved.changed;
    step.installed = saved.installed;
    step.reused_from = Some(saved.time);
    let mut record = context.record.borrow_mut();
    record.steps.push(step);
    for warning in saved.warnings {
        if !record.warnings.contains(&warning) {
            record.warnings.push(warning);
        }
    }
}
