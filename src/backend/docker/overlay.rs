//! Workspaces as overlays. The source is sent once, into a volume. Each step gets an overlay of
//! it, whose upper layer then holds exactly what the step wrote. The engine mounts it all itself,
//! so this works with a remote engine too.

use std::time::Duration;

use bollard::models::VolumeCreateRequest;

use super::container::VolumeMount;
use super::engine::Engine;
use super::labels::{self, Kind};
use super::spec::WORKSPACE;
use crate::backend::workspace::CHANGED_FILES;
use crate::outcome::Fault;

/// In a container: the folder with its changes and the list of names.
pub const CHANGES: &str = "/probegate/changes";
/// No run is expected to last longer.
const LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone)]
pub struct Volume {
    pub name: String,
    /// Its folder on the engine's machine.
    path: String,
}

impl Volume {
    pub async fn create(engine: &Engine, options: &[(&str, &str)]) -> Result<Self, Fault> {
        let request = VolumeCreateRequest {
            driver_opts: Some(
                options.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            ),
            labels: Some(labels::ours(LIFE)),
            ..Default::default()
        };
        let made = engine.ask("create a volume", engine.api.create_volume(request)).await?;
        Ok(Self { name: made.name, path: made.mountpoint })
    }

    pub fn at(&self, target: &str) -> VolumeMount {
        VolumeMount {
            volume: self.name.clone(),
            target: target.into(),
            read_only: false,
            from_image: false,
        }
    }
}

/// One step's workspace.
pub struct Overlay {
    merged: Volume,
    pub upper: Volume,
    work: Volume,
    /// `upper` has become a layer under later steps, and stays until the run ends.
    pub is_kept: bool,
}

impl Overlay {
    /// `layers` go from the top down.
    pub async fn create(engine: &Engine, layers: &[Volume]) -> Result<Self, Fault> {
        let (upper, work) =
            tokio::try_join!(Volume::create(engine, &[]), Volume::create(engine, &[]))?;
        let lower: Vec<_> = layers.iter().map(|layer| layer.path.as_str()).collect();
        // With these features on, a change could be kept in attributes that no tar shows.
        let plain = "index=off,metacopy=off,redirect_dir=off";
        let folders = format!(
            "lowerdir={},upperdir={},workdir={},{plain}",
            lower.join(":"),
            upper.path,
            work.path
        );
        let merged =
            Volume::create(engine, &[("type", "overlay"), ("device", "overlay"), ("o", &folders)])
                .await?;
        Ok(Self { merged, upper, work, is_kept: false })
    }

    pub fn mounts(&self) -> [VolumeMount; 2] {
        let changes =
            VolumeMount { read_only: true, ..self.upper.at(&format!("{CHANGES}/{CHANGED_FILES}")) };
        [self.merged.at(WORKSPACE), changes]
    }

    /// Once its container is gone.
    pub async fn remove(&self, engine: &Engine) -> Result<(), Fault> {
        let remove = |volume: &'_ Volume| {
            let name = volume.name.clone();
            async move { engine.remove(Kind::Volume, &name).await }
        };
        remove(&self.merged).await?;
        if self.is_kept {
            return remove(&self.work).await;
        }
        tokio::try_join!(remove(&self.upper), remove(&self.work)).map(drop)
    }
}
