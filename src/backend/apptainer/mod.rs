//! The back end of `--runtime apptainer`, which needs no daemon and no root.
//!
//! A step's workspace is a folder that is bound into the container. What it writes elsewhere
//! goes to an overlay folder of its own. Apptainer has no commit, so the folder that `prepare` wrote
//! becomes a read-only layer for the later steps.

mod commands;
mod image;
mod launch;
mod sandbox;
mod settings;
mod store;

use std::path::Path;
use std::rc::Rc;

use async_trait::async_trait;

use super::cleaner::Cleaner;
use super::container_rules::refuse_cache_in_container;
use super::exam::{IMAGE_GIB, examine_devices};
use super::{
    Backend, Destination, Exam, Fetched, Health, Launcher, Refusal, Reproduction, Say, Shared,
    Transcript, local,
};
use crate::outcome::Fault;
use crate::store::{Image, Runtime};
use crate::suite::Job;

pub struct Apptainer;

#[async_trait(?Send)]
impl Backend for Apptainer {
    fn runtime(&self) -> Option<Runtime> {
        Some(Runtime::Apptainer)
    }

    fn refuse(&self, job: &Job) -> Option<Refusal> {
        refuse_cache_in_container(&job.work).or_else(|| settings::refusal(&job.work))
    }

    async fn fetch(
        self: Rc<Self>,
        shared: Rc<Shared>,
        setup: &Job,
        _: &Destination,
        say: Say<'_>,
    ) -> Result<(Rc<dyn Launcher>, Fetched), Fault> {
        let name = setup.work.origin.image().ok_or_else(|| Fault::internal("no image"))?;
        let image = image::Source::parse(&shared.site.folder, name).fetch(&shared, say).await?;
        let description = &image.version.description;
        let fetched = Fetched {
            image: Some(Image::new(name, &description.id)),
            labels: description.labels.clone(),
            warnings: settings::warning(&setup.work.container).into_iter().collect(),
            toolchain: description.id.clone(),
            // Apptainer lays a layer over a file and over a folder with two programs, which mark a
            // deleted file in different ways.
            surroundings: [("the image's form".into(), image.path.is_dir().to_string())].into(),
            ..Fetched::default()
        };
        Ok((Rc::new(sandbox::Containers::new(shared, setup, image)), fetched))
    }

    fn transcript(&self, job: &Reproduction) -> Transcript {
        commands::transcript(job)
    }

    async fn image_id(&self, folder: &Path, image: &str) -> Result<Option<String>, Fault> {
        image::Source::parse(folder, image).known_id().await
    }

    async fn remove_image(&self, folder: &Path, image: &str) -> Result<(), Fault> {
        image::Source::parse(folder, image).shelf().remove_unused().map_err(local::fault)
    }

    async fn clean(&self, cleaner: &Cleaner) -> Result<(), Fault> {
        if cleaner.removes_caches {
            store::clean(cleaner).await;
        }
        Ok(())
    }

    async fn examine(&self, jobs: &[&Job], exam: &mut Exam) {
        examine_program(exam).await;
        settings::examine(jobs, exam);
        examine_devices(jobs, self.is_on_this_machine(), exam);
        let home = crate::source::cache_home();
        exam.add_disk("images", home.ancestors().find(|it| it.exists()), IMAGE_GIB);
    }
}

async fn examine_program(exam: &mut Exam) {
    let mut version = tokio::process::Command::new(launch::PROGRAM);
    match launch::output_of(version.arg("--version")).await {
        Ok(version) => exam.add("apptainer", Health::Ok, version.trim(), ""),
        Err(fault) => exam.add("apptainer", Health::Fail, fault, ""),
    }
    let limit = std::fs::read_to_string("/proc/sys/user/max_user_namespaces").unwrap_or_default();
    match limit.trim().parse::<u64>() {
        Ok(1..) => exam.add("namespaces", Health::Ok, "the kernel allows user namespaces", ""),
        Ok(0) => {
            let remedy = "ask the administrator to raise the sysctl user.max_user_namespaces";
            exam.add("namespaces", Health::Fail, "user namespaces are turned off", remedy);
        }
        Err(_) => exam.add("namespaces", Health::Unknown, "the kernel does not say", ""),
    }
}
