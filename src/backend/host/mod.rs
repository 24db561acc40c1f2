//! The back end whose steps run on this machine itself, each in a folder from `local`. It runs
//! `host` targets, and under `--runtime host` the targets that have an image too.

mod as_image;
mod caches;
mod commands;
mod mode;
mod sandbox;

use std::rc::Rc;

use async_trait::async_trait;
pub use mode::Host;

use super::container_rules::refuse_cache_in_container;
use super::{Backend, Exam, Refusal, Reproduction, Sandboxes, Shared, Site, local};
use crate::machine::Gpu;
use crate::store::Runtime;
use crate::suite::{CachePlace, Job};

#[async_trait(?Send)]
impl Backend for Host {
    fn runtime(&self) -> Option<Runtime> {
        match self {
            Self::ForHostTargets => None,
            Self::AsTheImage => Some(Runtime::Host),
        }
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
        match (self, place) {
            (Self::ForHostTargets, CachePlace::Elsewhere(_)) => Some(
                "on a host target, a cache lies in the job's source or its home, such as ~/.cache/pip",
            ),
            (Self::ForHostTargets, _) => None,
            (Self::AsTheImage, _) => refuse_cache_in_container(place),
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
