//! Keeps a target's caches in Docker volumes that outlive the run. It also copies a cache for a
//! step that must not change it. `target` mounts them.

use std::path::Path;

use bollard::query_parameters::ListVolumesOptions;

use super::container::{EngineContainer, VolumeMount};
use super::download::Entries;
use super::engine::Engine;
use super::labels::{Kind, having, user};
use super::overlay::Volume;
use crate::backend::site::Cache;
use crate::outcome::Fault;
use crate::source::Owner;

/// Its value is the id of the user whose cache it is.
const CACHE: &str = "probegate.cache";

/// One of a target's caches.
#[derive(Clone)]
pub struct CacheVolume {
    pub volume: Volume,
    /// Its path in a container.
    pub place: String,
    /// It was made for this run, so it has nothing that an earlier `prepare` put in it.
    pub is_new: bool,
}

impl CacheVolume {
    /// A new volume starts with what the image has at its place.
    pub fn mount(&self) -> VolumeMount {
        VolumeMount { from_image: true, ..self.volume.at(&self.place) }
    }

    /// Copies the cache from `holder`, which has it mounted, to the same place in `container`.
    pub async fn copy(
        &self,
        holder: &EngineContainer,
        container: &EngineContainer,
        owner: Option<Owner>,
    ) -> Result<(), Fault> {
        let tar = holder.download(&format!("{}/", self.place));
        let place = Path::new(&self.place[1..]).to_owned();
        container
            .upload_to(&self.place, move |archive| {
                archive.set_owner(owner);
                Entries::new(tar).for_each(|path, first_name, entry| {
                    let first_name = first_name.map(|name| place.join(name));
                    archive.add_from_tar(&place.join(path), first_name.as_deref(), entry)?;
                    Ok(true)
                })
            })
            .await
    }
}

impl Engine {
    /// Makes the cache's volume if it is not there. Unless `is_lasting`, it goes when the run ends.
    pub async fn open_cache(&self, cache: &Cache, is_lasting: bool) -> Result<CacheVolume, Fault> {
        let place = cache.place.to_string();
        if !is_lasting {
            return Ok(CacheVolume {
                volume: Volume::create(self, &[]).await?,
                place,
                is_new: true,
            });
        }
        if let Some(volume) = Volume::find(self, &cache.name).await? {
            return Ok(CacheVolume { volume, place, is_new: false });
        }
        let volume = Volume::lasting(self, &cache.name, CACHE).await?;
        Ok(CacheVolume { volume, place, is_new: true })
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
