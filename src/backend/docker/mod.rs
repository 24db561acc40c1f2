//! The back end that runs each step in a container, on any engine with Docker's API. Nothing outside
//! this folder knows bollard, the Docker client.

mod build;
mod build_log;
mod cache;
mod checkout;
mod client;
mod commands;
mod commit;
mod connection;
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

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;

use async_trait::async_trait;
pub use connection::Docker;
use engine::Engine;

use super::cleaner::Cleaner;
use super::container_rules::refuse_cache_in_container;
use super::exam::{IMAGE_GIB, examine_devices};
use super::saved::SavedName;
use super::{Backend, Exam, Health, Refusal, Reproduction, Sandboxes, Shared, Site};
use crate::machine::{Gpu, Holder, ProcessId};
use crate::outcome::Fault;
use crate::store::Runtime;
use crate::suite::{CachePlace, Job, is_image_file};

#[async_trait(?Send)]
impl Backend for Docker {
    fn runtime(&self) -> Option<Runtime> {
        Some(Runtime::Docker)
    }

    fn refuse_target(&self, setup: &Job) -> Option<Refusal> {
        let file = setup.work.origin.image().filter(|name| is_image_file(name))?;
        let problem = format!(
            "Docker cannot run the file {file}; pass --runtime apptainer, or name an image that Docker has"
        );
        Some(Refusal::new(&["image"], problem))
    }

    fn refuse_cache(&self, place: &CachePlace) -> Option<&'static str> {
        refuse_cache_in_container(place)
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

    async fn image_id(&self, _: &Path, image: &str) -> Result<Option<String>, Fault> {
        self.engine().await?.image_id(image).await
    }

    async fn remove_image(&self, _: &Path, image: &str) -> Result<(), Fault> {
        self.engine().await?.remove_image(image).await
    }

    /// If the engine cannot be asked about a container, that container may still be running.
    async fn is_running(&self, holder: &Holder) -> bool {
        match holder {
            Holder::Container(id) if !Engine::is_absent() => {
                let Ok(engine) = self.engine().await else { return true };
                engine.is_running(id).await.unwrap_or(true)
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
        examine_devices(jobs, self.is_on_this_machine(), exam);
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
        let images = if Engine::is_local() { found.images.as_deref() } else { None };
        exam.add_disk("images", images, IMAGE_GIB);
    }
}
