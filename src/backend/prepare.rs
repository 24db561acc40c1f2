//! Has a target's steps start from what its `prepare` left, in this run or in an earlier one.

use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::json;

use super::local::fault;
use super::sandbox::Sandbox;
use super::sandboxes::{Sandboxes, Target};
use super::state::Inputs;
use super::state::layer::{Layer, move_made};
use super::state::prepared::{Fingerprints, Prepared};
use super::state::survey::Survey;
use super::workspace::files::read_one;
use super::workspace::tree::tree_of;
use super::{Progress, Say, blocking};
use crate::outcome::Fault;
use crate::store::{Runtime, StepRecord};
use crate::suite::EnvValue;
use crate::text;

impl Target {
    /// A pod's `prepare` was written for a container, and installs things that the next pod lacks.
    fn can_save(&self) -> bool {
        self.state.is_lasting() && self.state.about.runtime != Some(Runtime::Host)
    }

    /// Each digest includes the result's own time, so that none can be looked up to find a secret.
    fn settings(&self, time: &str) -> Fingerprints {
        let shared = &self.shared;
        let work = &self.setup.work;
        let Some(prepare) = &work.prepare else { return Fingerprints::new() };
        let env = prepare.env.iter().map(|(name, value)| (name, shared.secrets.reveal(value)));
        let mounts = work.container.mounts.iter().map(|mount| shared.site.in_full(mount));
        let own = [
            ("probegate's version", json!(env!("CARGO_PKG_VERSION"))),
            ("the state's folder", json!(self.state.folder().display().to_string())),
            ("the owner of its files", json!(self.abilities.owner.map(|owner| owner.uid))),
            ("its command", json!(prepare.run)),
            ("its environment", json!(env.collect::<Vec<_>>())),
            ("its `inputs`", json!(prepare.inputs)),
            ("its GPUs", json!([json!(prepare.gpu), json!(work.emulated)])),
            ("the container's settings", json!(work.container)),
            ("a mount", json!(mounts.collect::<Vec<_>>())),
            ("the list of caches", json!(work.caches)),
            ("`with_git`", json!(shared.site.source.with_git)),
        ];
        let own = own.into_iter().map(|(what, value)| (what.to_owned(), value.to_string()));
        let inherited = self.fetched.inherited.iter();
        let inherited =
            inherited.map(|(name, value)| (format!("the variable {name}"), value.clone()));
        let all = own.chain(inherited).chain(self.fetched.surroundings.clone());
        all.map(|(what, value)| (what, text::sha256(format!("{time}{value}")))).collect()
    }

    /// The saved result, if steps now start from it.
    async fn reuse(&self, say: Say<'_>) -> Result<Option<Prepared>, Fault> {
        let Some(saved) = self.state.saved() else { return Ok(None) };
        if !matches!(self.inputs, Inputs::Known(_)) {
            return Ok(None);
        }
        let state = self.state.clone();
        let settings = self.settings(&saved.time);
        let snapshot = self.shared.snapshot.clone();
        let inputs = self.inputs.clone();
        let check = move || (state.check_saved(&saved, &settings, &snapshot, &inputs), saved);
        let (mut checked, saved) = blocking(check).await?;
        if let (Ok(_), Some(outside)) = (&checked, &saved.outside)
            && !self.launcher.start_from(outside).await?
        {
            checked = Err("its saved result".into());
        }
        match checked {
            Ok(files) => {
                self.set_start(self.source_tree(), &saved.layer, files);
                self.outside.replace(saved.outside.clone());
                Ok(Some(saved))
            }
            Err(changed) => {
                say(Progress::Notice(format!("{changed} changed since `prepare` ran")));
                Ok(None)
            }
        }
    }
}

impl Sandboxes {
    /// Why `prepare` runs every time although it has `inputs`, if it does.
    pub fn why_never_reused(&self) -> Option<&str> {
        let target = self.target().ok().filter(|target| target.can_save())?;
        if let Inputs::Unknown(why) = &target.inputs { Some(why) } else { None }
    }

    /// Has steps start from an earlier run's result, and returns that, if it is still good.
    /// Otherwise it is discarded, and `prepare` must run.
    pub async fn reuse_or_discard(&self, say: Say<'_>) -> Result<Option<Prepared>, Fault> {
        let target = self.target()?;
        if let Some(saved) = target.shared.unless_interrupted(target.reuse(say)).await? {
            return Ok(Some(saved));
        }
        let state = target.state.clone();
        let had_outside = state.saved().is_some_and(|saved| saved.outside.is_some());
        blocking(move || state.discard_saved()).await?.map_err(fault)?;
        if had_outside {
            // What cannot be removed now has lost its name by the next save, and `clean` finds it.
            let _ = target.backends.of(&target.setup).discard_outside(target.state.folder()).await;
        }
        Ok(None)
    }
}

impl Sandbox {
    /// Has the target's later steps start from what `prepare` left here, and adds to its `record`.
    /// It returns why that was not saved for later runs, if it should have been.
    pub async fn keep_prepared(
        &mut self,
        record: &mut StepRecord,
    ) -> Result<Option<String>, Fault> {
        let target = self.target.clone();
        let shared = &target.shared;
        let differences = self.differences().await?;
        // Its files are about to move.
        self.loan.differences = None;
        if let Some(place) = self.loan.return_caches().map_err(fault)? {
            return Err(Fault::workload(format!(
                "`prepare` put a file or a link in place of the cache at {}; leave that a folder",
                place.display()
            )));
        }
        let mut is_saved = target.can_save() && matches!(target.inputs, Inputs::Known(_));
        let mut env = target.setup.work.prepare.iter().flat_map(|prepare| prepare.env.values());
        let was_given_a_secret = env.any(|value| matches!(value, EnvValue::Secret(_)));
        // Even a `prepare` that was given no secret may have copied one from the source.
        let secrets = if was_given_a_secret || is_saved {
            shared.secrets.clone()
        } else {
            Default::default()
        };

        let state = target.state.clone();
        let snapshot = shared.snapshot.clone();
        let root = self.loan.slot.root.folder.clone();
        let start = self.start();
        let points: Vec<PathBuf> = target.mount_points().into_iter().map(|it| it.path).collect();
        let read_outside = self.process.read_outside();
        let read = move || {
            let (layer, made) = Layer::find(&root, &differences, &start, &points, &snapshot)?;
            let mut survey = Survey::new(secrets, Some(&*snapshot).filter(|_| is_saved));
            for path in made.keys() {
                read_one(path, &root.join(path), &root, &mut |it| survey.read(it))?;
            }
            let has_outside = read_outside(&mut |found| survey.read(found))?;
            if let Some(name) = survey.with_secret.as_ref().filter(|_| was_given_a_secret) {
                return Err(Fault::workload(format!(
                    "`prepare` left a secret in a file called {name}, which every job would get; have it remove that file"
                )));
            }
            let has_result = has_outside || !made.is_empty() || !layer.is_empty();
            let cached = state.note_prepared_in_caches(has_result);
            for path in cached.iter().filter(|_| is_saved) {
                read_one(path, path, state.folder(), &mut |found| survey.read_cached(found))?;
            }
            move_made(&made, &root, &start, &state.layer_folder()).map_err(fault)?;
            let left = Left {
                is_nothing: !has_result && cached.is_empty(),
                with_secret: survey.with_secret,
                has_outside,
            };
            let prepared = Prepared {
                layer,
                copied: survey.copied,
                installed: survey.installed,
                ..Prepared::default()
            };
            Ok((prepared, tree_of(&state.layer_folder()), left))
        };
        // It is not given up on a signal, since the slot must not be tidied while it is read.
        let (mut prepared, files, left) = blocking(read).await??;

        let mut why_unsaved = None;
        if let Some(name) = left.with_secret {
            why_unsaved = Some(format!("a file called {name} holds a secret"));
            is_saved = false;
        }
        // Then its work must have been on the machine or in a mount, where anything may undo it.
        let has_mounts = target.setup.work.container.mounts.iter().any(|it| !it.is_read_only());
        if left.is_nothing && (target.state.about.runtime.is_none() || has_mounts) {
            is_saved = false;
        }
        if left.has_outside {
            let keep = self.process.keep_outside(&target.state, is_saved);
            let outside = shared.unless_interrupted(keep).await?;
            target.launcher.start_from(&outside).await?;
            prepared.outside = Some(outside);
            target.outside.replace(prepared.outside.clone());
        }
        prepared.time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        prepared.settings = target.settings(&prepared.time);
        prepared.changed.clone_from(&record.workspace.changed);
        record.installed = prepared.installed.clone();
        let layer = prepared.layer.clone();
        let inputs = Some(&target.inputs).filter(|_| is_saved);
        target.state.save(prepared, &files, &shared.snapshot, inputs).map_err(fault)?;
        target.set_start(target.source_tree(), &layer, files);
        Ok(why_unsaved)
    }
}

/// What decides how a result is kept.
struct Left {
    /// It left nothing in its sandbox or in the caches.
    is_nothing: bool,
    has_outside: bool,
    /// The name of a file that holds a secret.
    with_secret: Option<String>,
}
