//! Makes the container for one step. It mounts the workspace and the caches, and uploads the step's
//! files. `docker::sandbox` then runs it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::containers::{Containers, Fixtures};
use crate::backend::docker::cache::CacheVolume;
use crate::backend::docker::container::{EngineContainer, VolumeMount};
use crate::backend::docker::engine::Engine;
use crate::backend::docker::overlay::{Overlay, Volume};
use crate::backend::docker::sandbox::{Base, InContainer, Workspace};
use crate::backend::docker::spec::{CHANGES, Spec, UNCHANGED, WORKSPACE};
use crate::backend::{Sandbox, Shared};
use crate::machine::Gpu;
use crate::outcome::Fault;
use crate::plan::{CacheUse, Step};
use crate::store::Role;

/// The volumes of one step.
#[derive(Default)]
struct Mounts {
    volumes: Vec<VolumeMount>,
    workspace: Option<Overlay>,
    caches: Vec<Overlay>,
    caches_to_copy: Vec<CacheVolume>,
    own_workspace: Option<Volume>,
}

impl Containers {
    pub(super) async fn make_sandbox(
        &self,
        step: &Step,
        gpus: &[Gpu],
    ) -> Result<Box<dyn Sandbox>, Fault> {
        let engine = self.engine().await?;
        let mut mounts = Mounts::default();
        if step.inputs.source {
            self.mount_workspace(step, &engine, &mut mounts).await?;
        }
        self.mount_caches(step, &engine, &mut mounts).await?;
        let Base { image, start, .. } = self.base.borrow().clone();
        let Shared { site, secrets, .. } = &*self.shared;
        let settings = &self.setup.work.container;
        let mut spec = Spec::new(site, settings, step, &image, gpus, &start.stale_files(step));
        let mut variables = None;
        if step.role != Role::Shell {
            variables = spec.take_variables(step, secrets);
            spec.supervise(step, &start, mounts.workspace.is_some());
        }
        let mut container =
            EngineContainer::create(&engine, &spec, &mounts.volumes, secrets).await?;
        let of_image = self.fixtures.borrow().image_volumes.clone();
        container.mount_points.extend(of_image.into_iter().map(PathBuf::from));
        let filled = self.shared.unless_interrupted(self.fill(&container, step, &mounts)).await;
        let sandbox = Box::new(InContainer {
            docker: self.docker.clone(),
            container,
            start,
            workspace: mounts.workspace,
            own_workspace: mounts.own_workspace,
            caches: mounts.caches,
            variables,
            trailer: Arc::default(),
            later_steps: self.base.clone(),
        });
        match filled {
            Ok(()) => Ok(sandbox),
            Err(fault) => {
                let _ = sandbox.remove().await;
                Err(fault)
            }
        }
    }

    /// Gives a step its workspace. `sandbox` removes the volumes that this makes.
    async fn mount_workspace(
        &self,
        step: &Step,
        engine: &Engine,
        mounts: &mut Mounts,
    ) -> Result<(), Fault> {
        let workspace = self.base.borrow().workspace.clone();
        match workspace {
            Workspace::Overlay { layers, unchanged } => {
                let overlay = Overlay::create(engine, &layers).await?;
                mounts.volumes.push(overlay.merged.at(WORKSPACE));
                if step.outputs.reads_workspace() {
                    mounts.volumes.push(overlay.upper.read_only_at(CHANGES));
                    mounts.volumes.push(unchanged.read_only_at(UNCHANGED));
                }
                mounts.workspace = Some(overlay);
            }
            // What `prepare` writes in a volume would not be in the image that is made from it.
            Workspace::Upload { in_volume } if !in_volume || step.role == Role::Prepare => {}
            Workspace::Upload { .. } | Workspace::InImage => {
                mounts.volumes.push(VolumeMount::fresh(WORKSPACE));
            }
            Workspace::Saved(_) => {
                let own = Volume::create(engine, &[]).await?;
                self.copy_prepared(&own, None).await?;
                mounts.volumes.push(own.at(WORKSPACE));
                mounts.own_workspace = Some(own);
            }
        }
        Ok(())
    }

    async fn mount_caches(
        &self,
        step: &Step,
        engine: &Engine,
        mounts: &mut Mounts,
    ) -> Result<(), Fault> {
        let Fixtures { caches, why_no_overlay, .. } = self.fixtures.borrow().clone();
        for cache in caches {
            match step.inputs.caches {
                CacheUse::Shared => mounts.volumes.push(cache.mount()),
                CacheUse::Empty => mounts.volumes.push(VolumeMount::fresh(&cache.place)),
                CacheUse::Private if why_no_overlay.is_some() => {
                    let fresh = VolumeMount::fresh(&cache.place);
                    mounts.volumes.push(VolumeMount { from_image: false, ..fresh });
                    mounts.caches_to_copy.push(cache);
                }
                CacheUse::Private => {
                    let overlay =
                        Overlay::create(engine, std::slice::from_ref(&cache.volume)).await?;
                    mounts.volumes.push(overlay.merged.at(&cache.place));
                    mounts.caches.push(overlay);
                }
            }
        }
        Ok(())
    }

    async fn fill(
        &self,
        container: &EngineContainer,
        step: &Step,
        mounts: &Mounts,
    ) -> Result<(), Fault> {
        let is_uploaded =
            matches!(self.base.borrow().workspace, Workspace::Upload { .. } | Workspace::Saved(_));
        let mut contents = self.contents(step.inputs.source && is_uploaded);
        contents.canary = contents.start.canary(step)?;
        let mut volumes = self.fixtures.borrow().image_volumes.clone();
        volumes.extend(mounts.volumes.iter().map(|mount| mount.target.clone()));
        volumes.retain(|path| Path::new(path).starts_with(WORKSPACE));
        contents.upload(container, &volumes).await?;
        for cache in &mounts.caches_to_copy {
            let copy = async |holder: &EngineContainer| {
                cache.copy(holder, container, contents.owner).await
            };
            self.with_idle_container(&[cache.mount()], copy).await?;
        }
        Ok(())
    }
}
