//! Caches, as volumes that outlive the run.

use bollard::models::VolumeCreateRequest;
use bollard::query_parameters::ListVolumesOptions;

use super::engine::Engine;
use super::labels::{Kind, having};
use crate::outcome::Fault;

/// Its value is the id of the user whose cache it is.
const CACHE: &str = "probegate.cache";

fn user() -> String {
    rustix::process::getuid().as_raw().to_string()
}

impl Engine {
    /// Does nothing if it is there already.
    pub(super) async fn create_cache(&self, name: &str) -> Result<(), Fault> {
        let labels = Some([(CACHE.to_owned(), user())].into());
        let request = VolumeCreateRequest { name: Some(name.into()), labels, ..Default::default() };
        self.ask("create a cache", self.api.create_volume(request)).await.map(drop)
    }

    /// The names of this user's caches.
    pub async fn caches(&self) -> Result<Vec<String>, Fault> {
        let options = ListVolumesOptions { filters: having(&format!("{CACHE}={}", user())) };
        let found = self.ask("list volumes", self.api.list_volumes(Some(options))).await?;
        Ok(found.volumes.into_iter().flatten().map(|volume| volume.name).collect())
    }

    pub async fn remove_cache(&self, name: &str) -> Result<(), Fault> {
        self.remove(Kind::Volume, name).await
    }
}
