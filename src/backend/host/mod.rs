//! The back end whose steps run on this machine itself. It runs `host` targets, and under
//! `--runtime host` the targets that have an image too.

mod as_image;
mod commands;
mod launcher;
mod namespace;
mod surroundings;

use std::rc::Rc;

use async_trait::async_trait;

use super::container_rules::refuse_cache_in_container;
use super::{
    Backend, Destination, Exam, Fetched, Health, Launcher, Refusal, Reproduction, Say, Shared,
    Transcript,
};
use crate::outcome::Fault;
use crate::store::Runtime;
use crate::suite::{CachePlace, Job};

/// The two uses of this back end. `Backends` has one of each.
#[derive(Clone, Copy, PartialEq)]
pub enum Host {
    ForHostTargets,
    /// The user says that this machine is the target's image, as a pod is.
    AsTheImage,
}

#[async_trait(?Send)]
impl Backend for Host {
    fn runtime(&self) -> Option<Runtime> {
        match self {
            Self::ForHostTargets => None,
            Self::AsTheImage => Some(Runtime::Host),
        }
    }

    fn refuse(&self, job: &Job) -> Option<Refusal> {
        let work = &job.work;
        if *self == Self::AsTheImage {
            return refuse_cache_in_container(work).or_else(|| as_image::refusal(work));
        }
        let (name, _) =
            work.caches.iter().find(|(_, it)| matches!(it, CachePlace::Elsewhere(_)))?;
        let problem =
            "on a host target, a cache lies in the job's source or its home, such as ~/.cache/pip";
        Some(Refusal::new(&["caches", name], problem))
    }

    async fn fetch(
        self: Rc<Self>,
        shared: Rc<Shared>,
        setup: &Job,
        _: &Destination,
        _: Say<'_>,
    ) -> Result<(Rc<dyn Launcher>, Fetched), Fault> {
        let work = &setup.work;
        let image = as_image::declared_image(setup);
        let name = image.as_ref().map(|image| image.name.as_str()).unwrap_or_default();
        let mut fetched = Fetched {
            toolchain: format!("{name} {}", surroundings::rocm_version(work)),
            image,
            inherited: surroundings::variables(&shared.secrets),
            ..Fetched::default()
        };
        if work.prepare.is_some() {
            let python = surroundings::python_environment(work).to_string();
            fetched.surroundings.insert("this machine's Python environment".into(), python);
        }
        if *self == Self::AsTheImage {
            fetched.warnings.extend(as_image::warning(work));
        }
        Ok((Rc::new(launcher::OnHost::new(*self, shared, work)), fetched))
    }

    fn transcript(&self, job: &Reproduction) -> Transcript {
        commands::transcript(*self, job)
    }

    async fn examine(&self, _jobs: &[&Job], exam: &mut Exam) {
        let id = match self {
            Self::ForHostTargets => "workspace.host",
            Self::AsTheImage => "workspace.image",
        };
        match namespace::Namespace::find(&std::env::temp_dir()).await {
            Ok(_) => exam.add(id, Health::Ok, "jobs that share a build can run at once", ""),
            Err(why) => {
                let message = format!("{}: {why}", namespace::MISSING);
                exam.add(id, Health::Warn, message, namespace::REMEDY);
            }
        }
    }
}
