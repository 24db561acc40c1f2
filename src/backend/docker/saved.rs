//! Keeps a saved result of `prepare` in the engine, for `target`. An image has what `prepare` wrote
//! outside the workspace, and a volume has what it added to the source. Both have the result's
//! name.

use std::collections::BTreeSet;

use bollard::query_parameters::{ListImagesOptions, ListVolumesOptions};

use super::container::EngineContainer;
use super::download::Entries;
use super::engine::Engine;
use super::labels::{Kind, having, user};
use super::overlay::Volume;
use super::spec::WORKSPACE;
use crate::backend::saved::{PREFIX, SavedName};
use crate::backend::workspace::Prepared;
use crate::outcome::Fault;
use crate::source::Owner;

/// Its value is the id of the user whose result it is.
const SAVED: &str = "probegate.prepared";

/// Where a new volume is mounted to be filled. Podman gives a new volume what the image has at its
/// place, even when told not to, and a saved image may have an old source in `/workspace`. This
/// folder is empty there, and the job's user can write it.
pub const FILLING: &str = super::spec::OUT;

pub fn image_name(name: &SavedName) -> String {
    format!("{name}:user-{}", user())
}

impl Engine {
    pub async fn create_saved_volume(&self, name: &SavedName) -> Result<Volume, Fault> {
        Volume::lasting(self, &name.to_string(), SAVED).await
    }

    /// This user's results, even those of which only one part is left.
    pub async fn saved(&self) -> Result<BTreeSet<SavedName>, Fault> {
        let volumes = ListVolumesOptions { filters: having(&format!("{SAVED}={}", user())) };
        let filters = Some([("reference".to_owned(), vec![format!("{PREFIX}*")])].into());
        let images = ListImagesOptions { filters, ..Default::default() };
        let (volumes, images) = tokio::try_join!(
            self.ask("list volumes", self.api.list_volumes(Some(volumes))),
            self.ask("list images", self.api.list_images(Some(images))),
        )?;
        let volumes = volumes.volumes.into_iter().flatten();
        let mut names: BTreeSet<_> = volumes.filter_map(|it| SavedName::parse(&it.name)).collect();
        for tag in images.iter().flat_map(|image| &image.repo_tags) {
            // Podman puts a registry before the name.
            let tag = tag.rsplit('/').next().unwrap_or(tag);
            if let Some(name) = tag.split(':').next().and_then(SavedName::parse)
                && image_name(&name) == tag
            {
                names.insert(name);
            }
        }
        Ok(names)
    }

    pub async fn remove_saved(&self, name: &SavedName) -> Result<(), Fault> {
        self.remove(Kind::Image, &image_name(name)).await?;
        self.remove(Kind::Volume, &name.to_string()).await
    }
}

/// Copies what `prepare` made from one container's workspace to [`FILLING`] in another, with its
/// owners.
pub async fn copy_workspace(
    from: &EngineContainer,
    to: &EngineContainer,
    only: Option<Prepared>,
) -> Result<(), Fault> {
    let tar = from.download(&format!("{WORKSPACE}/"));
    let top = std::path::Path::new(&FILLING[1..]);
    to.upload_to(FILLING, move |archive| {
        Entries::new(tar).for_each(|path, first_name, entry| {
            if only.as_ref().is_none_or(|prepared| prepared.has(path)) {
                let header = entry.header();
                archive.set_owner(Some(Owner { uid: header.uid()?, gid: header.gid()? }));
                let first_name = first_name.map(|name| top.join(name));
                archive.add_from_tar(&top.join(path), first_name.as_deref(), entry)?;
            }
            Ok(true)
        })
    })
    .await
}
