//! The back end of `--runtime apptainer`, which needs no daemon and no root.
//!
//! A step's workspace is a folder from `local`, bound into the container. What it writes elsewhere
//! goes to an overlay folder of its own. Apptainer has no commit, so the folder that `prepare` wrote
//! becomes a read-only layer for the later steps.

mod commands;
mod files;
mod image;
mod launch;
mod mounts;
mod sandbox;
mod settings;
mod shell;
mod store;

use std::path::Path;
use std::rc::Rc;

use async_trait::async_trait;

use super::cleaner::Cleaner;
use super::container_rules::refuse_cache_in_container;
use super::exam::{IMAGE_GIB, examine_devices};
use super::{Backend, Exam, Health, Refusal, Reproduction, Sandboxes, Shared, Site, local};
use crate::machine::Gpu;
use crate::outcome::Fault;
use crate::store::Runtime;
use crate::suite::{CachePlace, Job};

pub struct Apptainer;

#[async_trait(?Send)]
impl Backend for Apptainer {
    fn runtime(&self) -> Option<Runtime> {
        Some(Runtime::Apptainer)
    }

    fn refuse_target(&self, setup: &Job) -> Option<Refusal> {
        settings::refusal(&setup.work)
    }

    fn refuse_cache(&self, place: &CachePlace) -> Option<&'static str> {
        refuse_cache_in_container(place)
    }

    fn sandboxes(self: Rc<Self>, shared: Rc<Shared>, setup: &Job) -> Box<dyn Sandboxes> {
        Box::new(sandbox::Containers::new(shared, setup))
    }

    fn run_line(&self, site: &Site, job: &Job, gpus: &[Gpu]) -> String {
        commands::run_line(site, job, gpus)
    }

    fn transcript(&self, job: &Reproduction) -> Vec<String> {
        commands::transcript(job)
    }

    async fn image_id(&self, folder: &Path, image: &str) -> Result<Option<String>, Fault> {
        image::Source::parse(folder, image).known_id().await
    }

    async fn remove_image(&self, folder: &Path, image: &str) -> Result<(), Fault> {
        image::Source::parse(folder, image).shelf().remove_unused().map_err(local::fault)
    }

    async fn clean_caches(&self, cleaner: &Cleaner) -> Result<(), Fault> {
        store::clean(cleaner).await;
        Ok(())
    }

    async fn examine(&self, jobs: &[&Job], exam: &mut Exam) {
        examine_program(exam).await;
        settings::examine(jobs, exam);
        examine_devices(jobs, self.is_on_this_machine(), exam);
        local::examine_overlay("workspace.apptainer", exam);
        let home = local::cache_home();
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
