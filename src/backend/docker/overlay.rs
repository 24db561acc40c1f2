//! Has the engine make volumes, and overlays of our folders. An overlay gives a step a private
//! cache without copying it.

use std::path::Path;
use std::time::Duration;

use bollard::models::VolumeCreateRequest;

use super::engine::Engine;
use super::labels::{self, Kind};
use crate::outcome::Fault;

/// No run is expected to last longer.
const LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
/// `redirect_dir` lets a step rename a folder.
const OPTIONS: &str = "index=off,metacopy=off,redirect_dir=on";

pub struct Volume {
    pub name: String,
    /// Its folder on the engine's machine.
    pub path: String,
}

impl Volume {
    pub async fn create(engine: &Engine, options: &[(&str, &str)]) -> Result<Self, Fault> {
        let options = options.iter().map(|&(name, value)| (name.into(), value.into()));
        let request = VolumeCreateRequest {
            driver_opts: Some(options.collect()),
            labels: Some(labels::ours(LIFE)),
            ..Default::default()
        };
        let made = engine.ask("create a volume", engine.api.create_volume(request)).await?;
        Ok(Self { name: made.name, path: made.mountpoint })
    }

    pub async fn remove(&self, engine: &Engine) -> Result<(), Fault> {
        engine.remove(Kind::Volume, &self.name).await
    }
}

/// One step's private view of a folder.
pub struct Overlay {
    pub merged: Volume,
    upper: Volume,
    work: Volume,
}

impl Overlay {
    pub async fn create(engine: &Engine, folder: &Path) -> Result<Self, Fault> {
        let (upper, work) =
            tokio::try_join!(Volume::create(engine, &[]), Volume::create(engine, &[]))?;
        let options = format!(
            "lowerdir={},upperdir={},workdir={},{OPTIONS}",
            folder.display(),
            upper.path,
            work.path
        );
        let settings = [("type", "overlay"), ("device", "overlay"), ("o", &options)];
        Ok(Self { merged: Volume::create(engine, &settings).await?, upper, work })
    }

    /// Once its container is gone.
    pub async fn remove(&self, engine: &Engine) -> Result<(), Fault> {
        self.merged.remove(engine).await?;
        tokio::try_join!(self.upper.remove(engine), self.work.remove(engine)).map(drop)
    }
}
