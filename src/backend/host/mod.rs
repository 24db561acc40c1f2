//! The back end of `host` targets: each step runs on this machine, in a folder from `local`.

mod commands;
mod sandbox;

use std::rc::Rc;

use async_trait::async_trait;

use super::{Backend, Exam, Health, Reproduction, Sandboxes, Shared, Site, local};
use crate::machine::Gpu;
use crate::suite::{CachePlace, Job, Origin};

const FASTER: &str = "run as root with TMPDIR on a local disk, or put TMPDIR on XFS or Btrfs, whose copies are quick";

pub struct Host;

#[async_trait(?Send)]
impl Backend for Host {
    fn runs(&self, origin: &Origin) -> bool {
        !origin.has_image()
    }

    fn refuse_cache(&self, place: &CachePlace) -> Option<&'static str> {
        matches!(place, CachePlace::Elsewhere(_)).then_some(
            "on a host target, a cache lies in the job's source or its home, such as ~/.cache/pip",
        )
    }

    fn is_unconfined(&self) -> bool {
        true
    }

    fn sandboxes(self: Rc<Self>, shared: Rc<Shared>, setup: &Job) -> Box<dyn Sandboxes> {
        Box::new(sandbox::Folders::new(shared, setup))
    }

    fn run_line(&self, _: &Site, job: &Job, gpus: &[Gpu]) -> String {
        commands::run_line(job, gpus)
    }

    fn transcript(&self, job: &Reproduction) -> Vec<String> {
        commands::transcript(job)
    }

    async fn examine(&self, _jobs: &[&Job], exam: &mut Exam) {
        match local::try_overlay() {
            Ok(()) => exam.add("workspace.host", Health::Ok, "each step gets an overlay", ""),
            Err(error) => {
                let message = format!("steps get copies, since no overlay can be mounted: {error}");
                exam.add("workspace.host", Health::Warn, message, FASTER);
            }
        }
    }
}

/// The value of ROCr's mask for these GPUs. The other masks would count within it, so they are unset.
fn mask(gpus: &[Gpu]) -> String {
    crate::machine::mask(&gpus.iter().map(|gpu| gpu.index).collect::<Vec<_>>())
}

/// A cache's path from the root of a sandbox.
fn path_of(place: &CachePlace) -> String {
    match place {
        CachePlace::Workspace(path) => format!("{}/{path}", local::WORKSPACE),
        CachePlace::Home(path) | CachePlace::Elsewhere(path) => format!("{}/{path}", local::HOME),
    }
}
