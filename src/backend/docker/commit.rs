//! Asks the engine what a container changed, has it commit that as an image, and names the images
//! that belong to stored states. All are used after `prepare`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bollard::errors::Error;
use bollard::models::{ChangeType, ContainerConfig};
use bollard::query_parameters::{CommitContainerOptions, ListImagesOptions};

use super::container::EngineContainer;
use super::engine::{Engine, failed, silent};
use super::labels;
use crate::outcome::Fault;
use crate::{machine, text};

/// A commit may be silent for this many times the usual, as it packs a layer of many gigabytes.
const COMMIT_PATIENCE: u32 = 30;
const PREFIX: &str = "probegate-prepared-";

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Modified,
    Added,
    Deleted,
}

/// The name of the image that belongs to a state.
pub fn name_for(state: &Path) -> String {
    let digest = text::sha256(format!("{} {}", machine::identity(), state.display()));
    format!("{PREFIX}{digest:.16}:user-{}", labels::user())
}

impl Engine {
    /// The names of this user's images whose states are gone from this machine.
    pub async fn images_with_no_state(&self) -> Result<Vec<String>, Fault> {
        let options =
            ListImagesOptions { filters: labels::having(labels::STATE), ..Default::default() };
        let mut names = Vec::new();
        for image in self.ask("list images", self.api.list_images(Some(options))).await? {
            let Some(state) = image.labels.get(labels::STATE).map(Path::new) else { continue };
            let name = name_for(state);
            // Podman puts a registry before the name.
            if !state.exists() && image.repo_tags.iter().any(|tag| tag.ends_with(&name)) {
                names.push(name);
            }
        }
        Ok(names)
    }
}

impl EngineContainer {
    async fn patiently<T>(
        &self,
        doing: &str,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Fault> {
        let patience = COMMIT_PATIENCE * self.engine.patience;
        let answer = tokio::time::timeout(patience, request).await;
        answer.map_err(|_| silent(doing, patience))?.map_err(failed(doing))
    }

    /// Makes an image with no name, which has the container's labels. Returns its id.
    pub async fn commit(&self) -> Result<String, Fault> {
        let options = CommitContainerOptions {
            container: Some(self.id.clone()),
            pause: false,
            ..Default::default()
        };
        let request = self.engine.api.commit_container(options, ContainerConfig::default());
        Ok(self.patiently("keep what `prepare` left", request).await?.id)
    }

    /// The folder, on the engine's machine, that holds just what the container changed, if there is one.
    pub async fn layer(&self) -> Result<Option<PathBuf>, Fault> {
        let request =
            super::engine::once_settled(|| self.engine.api.inspect_container(&self.id, None));
        let driver = self.engine.ask("find a container", request).await?.graph_driver;
        Ok(driver.and_then(|driver| driver.data.get("UpperDir").map(PathBuf::from)))
    }

    /// In a name that is not UTF-8, the engine replaces each odd byte by U+FFFD.
    pub async fn changes(&self) -> Result<BTreeMap<PathBuf, Change>, Fault> {
        let request = self.engine.api.container_changes(&self.id);
        let changes = self.patiently("list a container's changes", request).await?;
        let change_of = |kind| match kind {
            ChangeType::_0 => Change::Modified,
            ChangeType::_1 => Change::Added,
            ChangeType::_2 => Change::Deleted,
        };
        Ok(changes.into_iter().flatten().map(|it| (it.path.into(), change_of(it.kind))).collect())
    }
}
