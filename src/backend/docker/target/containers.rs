//! Holds what is known of one target in the engine, and makes the idle containers through which the
//! other files of this folder read and fill images and volumes.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use crate::backend::Shared;
use crate::backend::docker::Docker;
use crate::backend::docker::cache::CacheVolume;
use crate::backend::docker::container::{EngineContainer, VolumeMount};
use crate::backend::docker::engine::Engine;
use crate::backend::docker::sandbox::Base;
use crate::backend::docker::spec::Spec;
use crate::backend::workspace::Start;
use crate::outcome::Fault;
use crate::source::Owner;
use crate::suite::Job;

pub struct Containers {
    pub(super) docker: Rc<Docker>,
    pub(super) shared: Rc<Shared>,
    pub(super) setup: Job,
    pub(super) base: Rc<RefCell<Base>>,
    pub(super) fixtures: RefCell<Fixtures>,
}

/// What every container of a target is given, whatever its step.
#[derive(Clone, Default)]
pub(super) struct Fixtures {
    pub(super) owner: Option<Owner>,
    pub(super) caches: Vec<CacheVolume>,
    /// The paths that the image declares with `VOLUME`.
    pub(super) image_volumes: Vec<String>,
    pub(super) image_labels: Vec<(String, String)>,
    /// The folders that caches are mounted at, which any user may write.
    pub(super) cache_folders: Vec<PathBuf>,
    pub(super) why_no_overlay: Option<String>,
    /// The image has a link or a `VOLUME` in its `/workspace`.
    pub(super) has_odd_workspace: bool,
}

impl Containers {
    pub fn new(docker: Rc<Docker>, shared: Rc<Shared>, setup: Job) -> Self {
        let start = Start::of_source(&shared.snapshot, &shared.site, &setup).into();
        let base = RefCell::new(Base { start, ..Base::default() }).into();
        Self { docker, shared, setup, base, fixtures: RefCell::default() }
    }

    pub(super) async fn engine(&self) -> Result<Engine, Fault> {
        self.shared.unless_interrupted(self.docker.engine()).await
    }

    /// Runs `work` on a container that is never started, and has none of the user's mounts.
    pub(super) async fn with_idle_container<T>(
        &self,
        volumes: &[VolumeMount],
        work: impl AsyncFnOnce(&EngineContainer) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let spec = Spec::idle(&self.base.borrow().image, self.setup.work.container.user.clone());
        let container =
            EngineContainer::create(&self.engine().await?, &spec, volumes, &self.shared.secrets)
                .await?;
        let result = self.shared.unless_interrupted(work(&container)).await;
        // If this fails, the run's last sweep tries again.
        let _ = container.remove().await;
        result
    }
}
