//! Has the engine make volumes, and overlays of them, for `target`. An overlay's upper layer holds
//! exactly what its step wrote. The engine mounts it itself, so this works with a remote engine
//! too.

use std::time::Duration;

use bollard::models::VolumeCreateRequest;

use super::container::VolumeMount;
use super::engine::Engine;
use super::labels::{self, Kind};
use crate::outcome::Fault;

/// No run is expected to last longer.
pub const LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
/// `redirect_dir` lets a step rename a folder. The other two could keep a change in attributes
/// that no tar shows.
const OPTIONS: &str = "index=off,metacopy=off,redirect_dir=on";

#[derive(Clone)]
pub struct Volume {
    pub name: String,
    /// Its folder on the engine's machine.
    path: String,
}

impl From<bollard::models::Volume> for Volume {
    fn from(made: bollard::models::Volume) -> Self {
        Self { name: made.name, path: made.mountpoint }
    }
}

fn lower_option(layers: &[Volume]) -> String {
    let paths: Vec<_> = layers.iter().map(|layer| layer.path.as_str()).collect();
    format!("lowerdir={}", paths.join(":"))
}

impl Volume {
    pub async fn create(engine: &Engine, options: &[(&str, &str)]) -> Result<Self, Fault> {
        let options = options.iter().map(|&(name, value)| (name.into(), value.into()));
        let request = VolumeCreateRequest {
            driver_opts: Some(options.collect()),
            labels: Some(labels::ours(LIFE)),
            ..Default::default()
        };
        Ok(engine.ask("create a volume", engine.api.create_volume(request)).await?.into())
    }

    /// Makes a volume that outlives the run, unless it is there. `label` gets this user's id.
    pub async fn lasting(engine: &Engine, name: &str, label: &str) -> Result<Self, Fault> {
        let request = VolumeCreateRequest {
            name: Some(name.into()),
            labels: Some([(label.to_owned(), labels::user())].into()),
            ..Default::default()
        };
        Ok(engine.ask("create a volume", engine.api.create_volume(request)).await?.into())
    }

    pub async fn find(engine: &Engine, name: &str) -> Result<Option<Self>, Fault> {
        let found = engine.look_up("look up a volume", engine.api.inspect_volume(name)).await?;
        Ok(found.map(Self::from))
    }

    async fn create_overlay(engine: &Engine, folders: &str) -> Result<Self, Fault> {
        let options = format!("{folders},{OPTIONS}");
        Self::create(engine, &[("type", "overlay"), ("device", "overlay"), ("o", &options)]).await
    }

    /// Two layers or more as one, which cannot be written. They go from the top down.
    pub async fn stack(engine: &Engine, layers: &[Self]) -> Result<Self, Fault> {
        Self::create_overlay(engine, &lower_option(layers)).await
    }

    pub fn at(&self, target: &str) -> VolumeMount {
        VolumeMount {
            volume: Some(self.name.clone()),
            from_image: false,
            ..VolumeMount::fresh(target)
        }
    }

    pub fn read_only_at(&self, target: &str) -> VolumeMount {
        VolumeMount { read_only: true, ..self.at(target) }
    }

    pub async fn remove(&self, engine: &Engine) -> Result<(), Fault> {
        engine.remove(Kind::Volume, &self.name).await
    }
}

/// One step's private view of some volumes.
pub struct Overlay {
    pub merged: Volume,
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
        let folders =
            format!("{},upperdir={},workdir={}", lower_option(layers), upper.path, work.path);
        let merged = Volume::create_overlay(engine, &folders).await?;
        Ok(Self { merged, upper, work, is_kept: false })
    }

    /// Once its container is gone.
    pub async fn remove(&self, engine: &Engine) -> Result<(), Fault> {
        self.merged.remove(engine).await?;
        if self.is_kept {
            return self.work.remove(engine).await;
        }
        tokio::try_join!(self.upper.remove(engine), self.work.remove(engine)).map(drop)
    }
}
