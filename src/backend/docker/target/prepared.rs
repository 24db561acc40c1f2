//! Saves what a target's `prepare` left for later runs, and has steps start from such a result.
//! `docker::saved` names the image and the volume that hold it.

use super::containers::Containers;
use super::source::ODD_WORKSPACE;
use crate::backend::docker::container::EngineContainer;
use crate::backend::docker::overlay::Volume;
use crate::backend::docker::sandbox::{Base, Workspace};
use crate::backend::docker::saved;
use crate::backend::docker::spec::WORKSPACE;
use crate::backend::saved::SavedName;
use crate::backend::workspace::{Prepared, Start};
use crate::outcome::Fault;

impl Containers {
    pub(super) async fn save_prepared(
        &self,
        name: &SavedName,
        prepared: &Prepared,
    ) -> Result<(), Fault> {
        if self.fixtures.borrow().has_odd_workspace {
            return Err(Fault::runner(ODD_WORKSPACE));
        }
        let engine = self.engine().await?;
        let volume = engine.create_saved_volume(name).await?;
        self.copy_prepared(&volume, Some(prepared.clone())).await?;
        let image = self.base.borrow().image.clone();
        engine.add_name(&image, &saved::image_name(name)).await
    }

    /// It returns false if a part of the result, or one of the target's caches, is gone.
    pub(super) async fn reuse_prepared(
        &self,
        name: &SavedName,
        prepared: &Prepared,
        start: Start,
    ) -> Result<bool, Fault> {
        let engine = self.engine().await?;
        let caches = self.fixtures.borrow().caches.clone();
        let image = engine.image_id(&saved::image_name(name)).await?;
        let volume = Volume::find(&engine, &name.to_string()).await?;
        let Some(image) = image else { return Ok(false) };
        let Some(volume) = volume else { return Ok(false) };
        if caches.iter().any(|cache| cache.is_new) {
            return Ok(false);
        }
        self.base.replace(Base {
            image,
            workspace: Workspace::Saved(volume),
            start: start.into(),
            replaced: prepared.replaced(),
            ..Base::default()
        });
        Ok(true)
    }

    /// Sends today's source to lie beneath a saved result, if the engine can mount overlays.
    pub(super) async fn send_beneath_saved(&self) -> Result<(), Fault> {
        let Workspace::Saved(saved) = self.base.borrow().workspace.clone() else { return Ok(()) };
        if self.fixtures.borrow().why_no_overlay.is_some() {
            return Ok(());
        }
        let (source, trial) = tokio::join!(self.fill_volume(false), self.try_overlay(&saved));
        let source = source?;
        if let Err(refusal) = trial {
            self.fixtures.borrow_mut().why_no_overlay = Some(refusal.message);
            return Ok(());
        }
        let layers = vec![saved, source];
        let unchanged = Volume::stack(&self.engine().await?, &layers).await?;
        self.base.borrow_mut().workspace = Workspace::Overlay { layers, unchanged };
        Ok(())
    }

    /// Copies to a new volume the workspace that `prepare` left, or `only` a part of it.
    pub(super) async fn copy_prepared(
        &self,
        volume: &Volume,
        only: Option<Prepared>,
    ) -> Result<(), Fault> {
        let copy = async |from: &EngineContainer| {
            let fill = async |to: &EngineContainer| saved::copy_workspace(from, to, only).await;
            self.with_idle_container(&[volume.at(saved::FILLING)], fill).await
        };
        self.with_prepared(copy).await
    }

    /// Runs `work` on an idle container whose workspace has all that `prepare` left.
    pub(super) async fn with_prepared<T>(
        &self,
        work: impl AsyncFnOnce(&EngineContainer) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mounts = match &self.base.borrow().workspace {
            Workspace::Overlay { unchanged: volume, .. } | Workspace::Saved(volume) => {
                vec![volume.read_only_at(WORKSPACE)]
            }
            Workspace::Upload { .. } | Workspace::InImage => Vec::new(),
        };
        self.with_idle_container(&mounts, work).await
    }
}
