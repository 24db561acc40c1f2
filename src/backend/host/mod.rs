//! The back end whose steps run on this machine itself, each in a folder from `local`. It runs
//! `host` targets, and under `--runtime host` the targets that have an image too.

mod as_image;
mod caches;
mod commands;
mod sandbox;

use std::rc::Rc;

use async_trait::async_trait;

use super::{Backend, Exam, Refusal, Reproduction, Sandboxes, Shared, Site, local};
use crate::machine::Gpu;
use crate::store::Runtime;
use crate::suite::{CachePlace, Job};

#[derive(Clone, Copy, PartialEq)]
pub enum Host {
    ForHostTargets,
    /// The user says that this machine is the target's image, as a pod is.
    AsTheImage,
}

#[async_trait(?Send)]
impl Backend for Host {
    fn runtime(&self) -> Option<Runtime> {
        (*self == Self::AsTheImage).then_some(Runtime::Host)
    }

    fn refuse_target(&self, setup: &Job) -> Option<Refusal> {
        match self {
            Self::ForHostTargets => None,
            Self::AsTheImage => as_image::refusal(&setup.work),
        }
    }

    fn starts_images(&self) -> bool {
        false
    }

    fn refuse_cache(&self, place: &CachePlace) -> Option<&'static str> {
        match self {
            Self::ForHostTargets => matches!(place, CachePlace::Elsewhere(_)).then_some(
                "on a host target, a cache lies in the job's source or its home, such as ~/.cache/pip",
            ),
            Self::AsTheImage => super::refuse_cache_in_container(place),
        }
    }

    fn is_unconfined(&self) -> bool {
        true
    }

    fn sandboxes(self: Rc<Self>, shared: Rc<Shared>, setup: &Job) -> Box<dyn Sandboxes> {
        Box::new(sandbox::Folders::new(*self, shared, setup))
    }

    fn run_line(&self, _: &Site, job: &Job, gpus: &[Gpu]) -> String {
        commands::run_line(job, gpus)
    }

    fn transcript(&self, job: &Reproduction) -> Vec<String> {
        commands::transcript(*self, job)
    }

    async fn examine(&self, _jobs: &[&Job], exam: &mut Exam) {
        let id = match self {
            Self::ForHostTargets => "workspace.host",
            Self::AsTheImage => "workspace.image",
        };
        local::examine_overlay(id, exam);
    }
}

/// The value of ROCr's mask for these GPUs. The other masks would count within it, so they are unset.
fn mask(gpus: &[Gpu]) -> String {
    crate::machine::mask(&gpus.iter().map(|gpu| gpu.index).collect::<Vec<_>>())
}

/// A cache's path from the root of a sandbox; `None` if it lies outside, in the machine's own folders.
fn path_of(place: &CachePlace) -> Option<String> {
    match place {
        CachePlace::Workspace(path) => Some(format!("{}/{path}", local::WORKSPACE)),
        CachePlace::Home(path) => Some(format!("{}/{path}", local::HOME)),
        CachePlace::Elsewhere(_) => None,
    }
}
