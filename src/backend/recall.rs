//! Decides when a step of a target's `setup` would only show again what an earlier run saw.
//!
//! Starting a container takes as long as a small test. A step that gets no source, no mount and no
//! GPU depends only on the image, the engine, its settings and this program. So does one that has
//! the source only to look for ROCm there, and finds that first in the image.

use std::path::Path;
use std::time::SystemTime;

use serde_json::json;

use super::Sandboxes;
use super::state::Remembered;
use super::workspace::layout::{OWN, WORKSPACE};
use crate::plan::Step;
use crate::source::FileTime;
use crate::store::{FileKind, JobFolder, Role, StepRecord};
use crate::text;

impl Sandboxes {
    /// `None` if the step depends on anything that cannot be known here.
    fn key_of(&self, step: &Step) -> Option<String> {
        let target = self.target().ok()?;
        let settings = &target.setup.work.container;
        let has_gpus = step.gpu.is_some() || step.profiler.is_some();
        let may_run_source = step.inputs.source && step.role != Role::Inspect;
        if may_run_source || has_gpus || !settings.mounts.is_empty() {
            return None;
        }
        let engine = target.fetched.engine.as_ref()?;
        let program = std::fs::metadata("/proc/self/exe").ok()?;
        let program = (program.len(), FileTime::modified(&program));
        let image = (&target.fetched.toolchain, &*target.outside.borrow());
        Some(text::sha256(
            json!([engine, program, image, settings, target.setup.work.caches, step, step.env])
                .to_string(),
        ))
    }

    /// What the step left in an earlier run, if it would leave the same now.
    pub fn recall(&self, step: &Step) -> Option<Remembered> {
        self.target().ok()?.state.recall(step.role, &self.key_of(step)?)
    }

    /// Keeps what a step that ended as it should has left in `folder`.
    pub fn remember(&self, step: &Step, record: &StepRecord, folder: &JobFolder) {
        let (Ok(target), Some(key)) = (self.target(), self.key_of(step)) else { return };
        let is_of_the_image = |path: &Path| {
            let caches = target.setup.work.caches.values().map(ToString::to_string);
            let mut ours = caches.chain([WORKSPACE, OWN].map(|name| format!("/{name}")));
            path.is_absolute() && !ours.any(|place| path.starts_with(place))
        };
        let said = record.file(FileKind::Stdout).and_then(|name| folder.text(name).ok());
        let paths = said.iter().flat_map(|said| said.lines()).map(Path::new);
        if step.inputs.source && paths.filter(|path| is_of_the_image(path)).count() != 2 {
            return;
        }
        let read = |name: &String| Some((name.clone(), folder.text(name).ok()?));
        let Some(files) = record.files.values().map(read).collect() else { return };
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        // If it cannot be kept, the next run has the step again.
        let _ = target.state.remember(step.role, Remembered { key, time, files });
    }
}
