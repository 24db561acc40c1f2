//! The back end that runs each step in a container, on any engine with Docker's API. Nothing outside
//! this folder knows bollard, the Docker client.

mod build;
mod build_log;
mod cache;
mod checkout;
mod client;
mod commands;
mod commit;
mod container;
mod contents;
mod context;
mod description;
mod dockerfile;
mod download;
mod engine;
mod files;
mod image;
mod labels;
mod login;
mod output;
mod overlay;
mod sandbox;
mod saved;
mod shell;
mod spec;
mod survey;
mod target;
mod trailer;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;

use async_trait::async_trait;
use engine::Engine;
use indexmap::IndexMap;
use tokio::sync::OnceCell;

use super::clean::Cleaner;
use super::saved::SavedName;
use super::{Backend, Exam, Health, Reproduction, Sandboxes, Shared, Site};
use crate::machine::{Gpu, Holder, ProcessId};
use crate::outcome::Fault;
use crate::suite::{CachePlace, Job, Origin};
use crate::text;

/// A ROCm PyTorch image unpacks to tens of gigabytes.
const IMAGE_GIB: u64 = 100;

#[derive(Default)]
pub struct Docker {
    engine: OnceCell<Engine>,
    /// How many images the engine has been asked to commit, and has not yet named.
    commits: Cell<usize>,
}

impl Docker {
    async fn engine(&self) -> Result<Engine, Fault> {
        self.engine.get_or_try_init(Engine::connect).await.cloned()
    }
}

#[async_trait(?Send)]
impl Backend for Docker {
    fn runs(&self, origin: &Origin) -> bool {
        origin.has_image()
    }

    fn refuse_cache(&self, place: &CachePlace) -> Option<&'static str> {
        matches!(place, CachePlace::Home(_))
            .then_some("in a container, write a cache's place in full, such as /root/.cache/pip")
    }

    fn is_on_this_machine(&self) -> bool {
        Engine::is_local()
    }

    fn sandboxes(self: Rc<Self>, shared: Rc<Shared>, setup: &Job) -> Box<dyn Sandboxes> {
        Box::new(target::Containers::new(self, shared, setup.clone()))
    }

    fn build_line(&self, site: &Site, job: &Job) -> Option<String> {
        commands::build_line(site, job)
    }

    fn run_line(&self, site: &Site, job: &Job, gpus: &[Gpu]) -> String {
        commands::run_line(site, job, gpus)
    }

    fn transcript(&self, job: &Reproduction) -> Vec<String> {
        commands::transcript(job)
    }

    async fn image_id(&self, image: &str) -> Result<Option<String>, Fault> {
        self.engine().await?.image_id(image).await
    }

    async fn remove_image(&self, image: &str) -> Result<(), Fault> {
        self.engine().await?.remove_image(image).await
    }

    /// A container that the engine will not speak of may be running.
    async fn is_running(&self, holder: &Holder) -> bool {
        match holder {
            Holder::Container(id) if !Engine::is_absent() => {
                async { self.engine().await?.is_running(id).await }.await.unwrap_or(true)
            }
            _ => false,
        }
    }

    async fn sweep(&self) -> Result<(), Fault> {
        let Some(engine) = self.engine.get() else { return Ok(()) };
        engine.remove_all_of(&ProcessId::current()).await?;
        if self.commits.get() > 0 {
            return Err(Fault::runner(
                "the engine may still be saving what `prepare` left, as an image that has no name",
            ));
        }
        Ok(())
    }

    async fn clean_leftovers(&self, cleaner: &Cleaner) -> Result<(), Fault> {
        if Engine::is_absent() {
            cleaner.say("there is no Docker engine here, so no containers were looked for");
            return Ok(());
        }
        let engine = self.engine().await?;
        for thing in engine.labelled().await?.iter().filter(|thing| thing.owner.is_our_user()) {
            let removal = engine.remove(thing.kind, &thing.id);
            cleaner.remove_if_dead(thing, &thing.owner, thing.is_dead(), removal).await;
        }
        Ok(())
    }

    async fn clean_caches(&self, cleaner: &Cleaner) -> Result<(), Fault> {
        if Engine::is_absent() {
            return Ok(());
        }
        let engine = self.engine().await?;
        for name in engine.caches().await? {
            cleaner.remove(format!("the cache {name}"), engine.remove_cache(&name)).await;
        }
        Ok(())
    }

    async fn saved(&self) -> Result<BTreeSet<SavedName>, Fault> {
        if Engine::is_absent() {
            return Ok(BTreeSet::new());
        }
        self.engine().await?.saved().await
    }

    async fn remove_saved(&self, name: &SavedName) -> Result<(), Fault> {
        if Engine::is_absent() {
            return Ok(());
        }
        self.engine().await?.remove_saved(name).await
    }

    async fn examine(&self, jobs: &[&Job], exam: &mut Exam) {
        examine_devices(jobs, exam);
        let engine = match self.engine().await {
            Ok(engine) => engine,
            Err(fault) => {
                exam.add("engine", Health::Fail, fault, "");
                return exam.add_disk("images", None, IMAGE_GIB);
            }
        };
        let found = &engine.description;
        if found.is_rootless {
            let message = format!(
                "{found}; a job there sees every GPU in sysfs, and its groups do not open the devices"
            );
            let remedy = "let the engine's user open /dev/kfd and the render nodes; if `arch` then names no GPU, use a rootful engine";
            exam.add("engine", Health::Warn, message, remedy);
        } else {
            exam.add("engine", Health::Ok, found, "");
        }
        match found.why_no_overlay() {
            None => exam.add("workspace.engine", Health::Ok, "each step gets an overlay", ""),
            Some(why) => {
                let message = format!("each step gets a copy of the workspace, since {why}");
                exam.add("workspace.engine", Health::Warn, message, target::FASTER);
            }
        }
        let images = found.images.as_deref().filter(|_| Engine::is_local());
        exam.add_disk("images", images, IMAGE_GIB);
    }
}

/// Adds `devices.TARGET` for each target that has `container.devices`.
fn examine_devices(jobs: &[&Job], exam: &mut Exam) {
    let by_target: IndexMap<_, _> =
        jobs.iter().map(|job| (job.id.target(), &job.work.container.devices)).collect();
    for (target, devices) in by_target.into_iter().filter(|(_, devices)| !devices.is_empty()) {
        let id = format!("devices.{target}");
        let here = devices.iter().filter_map(|device| device.split(':').next());
        let missing = text::list(here.filter(|path| !Path::new(path).exists()));
        if !Engine::is_local() {
            exam.add(&id, Health::Unknown, "the engine is on another machine", "");
        } else if missing.is_empty() {
            exam.add(&id, Health::Ok, format!("this runner has {}", text::list(devices)), "");
        } else {
            let remedy = "use a runner that has it, or remove it from `container.devices`";
            exam.add(&id, Health::Fail, format!("this runner has no {missing}"), remedy);
        }
    }
}
