//! The back end that runs each step in a container, on any engine with Docker's API. Nothing outside
//! this folder knows bollard, the Docker client.

mod build;
mod build_log;
mod client;
mod commands;
mod commit;
mod connection;
mod container;
mod context;
mod courier;
mod description;
mod dockerfile;
mod download;
mod engine;
mod image;
mod labels;
mod launcher;
mod login;
mod output;
mod outside;
mod overlay;
mod ownership;
mod sandbox;
mod shell;
mod spec;
mod standby;
mod survey;
mod trailer;
mod unpack;

use std::path::Path;
use std::rc::Rc;

use async_trait::async_trait;
pub use connection::Docker;
use engine::Engine;
use labels::Kind;

use super::cleaner::Cleaner;
use super::container_rules::refuse_cache_in_container;
use super::exam::{IMAGE_GIB, examine_devices};
use super::{
    Backend, Destination, Exam, Fetched, Health, Launcher, Refusal, Reproduction, Say, Shared,
    Transcript,
};
use crate::machine::{Holder, ProcessId};
use crate::outcome::Fault;
use crate::store::{Image, Runtime};
use crate::suite::{Job, Origin, is_image_file};

#[async_trait(?Send)]
impl Backend for Docker {
    fn runtime(&self) -> Option<Runtime> {
        Some(Runtime::Docker)
    }

    fn is_on_this_machine(&self) -> bool {
        Engine::is_local()
    }

    fn refuse(&self, job: &Job) -> Option<Refusal> {
        let Some(file) = job.work.origin.image().filter(|name| is_image_file(name)) else {
            return refuse_cache_in_container(&job.work);
        };
        let problem = format!(
            "Docker cannot run the file {file}; pass --runtime apptainer, or name an image that Docker has"
        );
        Some(Refusal::new(&["image"], problem))
    }

    async fn fetch(
        self: Rc<Self>,
        shared: Rc<Shared>,
        setup: &Job,
        log: &Destination,
        say: Say<'_>,
    ) -> Result<(Rc<dyn Launcher>, Fetched), Fault> {
        let engine = self.engine().await?;
        let site = &shared.site;
        let mut image = match &setup.work.origin {
            Origin::Host => return Err(Fault::internal("no image")),
            Origin::Image(name) => {
                Image::new(name, &engine.pull_and_hold(name, site.pull, say).await?)
            }
            Origin::Build(build) => {
                let name = build::tag(setup.id.target(), build);
                Image::new(&name, &engine.build(&name, build, site, log, say).await?)
            }
        };
        let id = image.id.clone();
        let settings = engine.settings_of(&id).await?;
        if matches!(setup.work.origin, Origin::Image(_)) {
            image.digest = settings.digest_for(&image.name);
        }
        let fetched = Fetched {
            image: Some(image),
            labels: settings.labels.clone(),
            warnings: launcher::lost_volumes(&setup.work, &settings).into_iter().collect(),
            toolchain: id.clone(),
            engine: Some(format!("{} {}", engine.description, engine.description.id)),
            ..Fetched::default()
        };
        Ok((Rc::new(launcher::Containers::new(self, shared, setup, id, settings).await?), fetched))
    }

    fn transcript(&self, job: &Reproduction) -> Transcript {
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
        futures_util::future::join_all(self.removals.take()).await;
        engine.remove_all_of(&ProcessId::current()).await?;
        if self.commits.get() > 0 {
            return Err(Fault::runner(
                "the engine may still be saving what `prepare` left, as an image that has no name",
            ));
        }
        Ok(())
    }

    async fn clean(&self, cleaner: &Cleaner) -> Result<(), Fault> {
        if Engine::is_absent() {
            cleaner.say("there is no Docker engine here, so no containers were looked for");
            return Ok(());
        }
        let engine = self.engine().await?;
        for thing in engine.labelled().await?.iter().filter(|thing| thing.owner.is_our_user()) {
            let removal = engine.remove(thing.kind, &thing.id);
            cleaner.remove_if_dead(thing, &thing.owner, thing.is_dead(), removal).await;
        }
        if cleaner.only.is_none() {
            for name in engine.images_with_no_state().await? {
                cleaner.remove(format!("image {name}"), engine.remove(Kind::Image, &name)).await;
            }
        }
        Ok(())
    }

    async fn give_back(&self, state: &Path, image: &str) -> Result<(), Fault> {
        if !ownership::has_others_files(state).await? {
            return Ok(());
        }
        self.engine().await?.give_back(image, state).await
    }

    async fn discard_outside(&self, state: &Path) -> Result<(), Fault> {
        if Engine::is_absent() {
            return Ok(());
        }
        self.engine().await?.remove(Kind::Image, &commit::name_for(state)).await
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
            let (problem, remedy) = if found.is_podman {
                (
                    "open the GPUs only with crun",
                    "use crun, and start Podman's service as a member of the GPUs' groups",
                )
            } else {
                (
                    "do not open the GPUs",
                    "let the engine's user itself open /dev/kfd and the render nodes, or use a rootful engine",
                )
            };
            let message = format!("{found}; a job's groups {problem}");
            exam.add("engine", Health::Warn, message, remedy);
        } else {
            exam.add("engine", Health::Ok, found, "");
        }
        match engine.why_no_binds() {
            None => {
                exam.add("workspace.engine", Health::Ok, "a container can bind a step's files", "")
            }
            Some(why) => {
                let message = format!("each step's files go to the engine and back, since {why}");
                exam.add("workspace.engine", Health::Warn, message, launcher::FASTER);
            }
        }
        let images = if Engine::is_local() { found.images.as_deref() } else { None };
        exam.add_disk("images", images, IMAGE_GIB);
    }
}
