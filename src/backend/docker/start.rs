//! What a target's containers start from, and how `prepare`'s result takes its place.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bollard::models::{ChangeType, ContainerConfig};
use bollard::query_parameters::{CommitContainerOptions, ContainerArchiveInfoOptions};

use super::container::Container;
use super::engine::{failed, silent};
use super::overlay::Volume;
use crate::backend::Pristine;
use crate::outcome::Fault;

/// A commit may be silent for this many times the usual, as it packs a layer of many gigabytes.
const COMMIT_PATIENCE: u32 = 30;
/// Go's bit for a folder, in the mode that the engine gives.
const FOLDER: u32 = 1 << 31;

#[derive(Clone, Default)]
pub struct Start {
    /// An id.
    pub image: String,
    /// The volumes under each step's overlay, from the top down. With none, each step gets a copy.
    pub layers: Vec<Volume>,
    /// The image holds the workspace, so no copy is needed.
    pub has_workspace: bool,
    pub pristine: Arc<Pristine>,
}

impl Container {
    async fn patiently<T>(
        &self,
        doing: &str,
        request: impl Future<Output = Result<T, bollard::errors::Error>>,
    ) -> Result<T, Fault> {
        let patience = COMMIT_PATIENCE * self.engine.patience;
        tokio::time::timeout(patience, request)
            .await
            .map_err(|_| silent(doing, patience))?
            .map_err(failed(doing))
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

    /// The fewest paths that hold all that the container wrote outside its volumes.
    pub async fn written(&self) -> Result<Vec<PathBuf>, Fault> {
        let changes = self
            .patiently("list a container's changes", self.engine.api.container_changes(&self.id))
            .await?;
        let changes: BTreeMap<_, _> =
            changes.into_iter().flatten().map(|it| (PathBuf::from(it.path), it.kind)).collect();
        let is_new = |path: &Path| changes.get(path) == Some(&ChangeType::_1);
        let mut written = Vec::new();
        for (path, kind) in &changes {
            let is_wanted = match kind {
                ChangeType::_0 => !self.is_folder(path).await?,
                ChangeType::_1 => !path.parent().is_some_and(is_new),
                ChangeType::_2 => false,
            };
            written.extend(is_wanted.then(|| path.clone()));
        }
        Ok(written)
    }

    async fn is_folder(&self, path: &Path) -> Result<bool, Fault> {
        let options = ContainerArchiveInfoOptions { path: path.display().to_string() };
        let request = self.engine.api.get_container_archive_info(&self.id, Some(options));
        Ok(self.engine.ask("look at a file", request).await?.file_mode & FOLDER != 0)
    }
}
