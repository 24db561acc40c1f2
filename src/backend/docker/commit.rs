//! Asks the engine what a container wrote outside its volumes, and has it commit that as an image.
//! Both are used after `prepare`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bollard::errors::Error;
use bollard::models::{ChangeType, ContainerConfig};
use bollard::query_parameters::CommitContainerOptions;

use super::container::EngineContainer;
use super::engine::{failed, silent};
use crate::outcome::Fault;

/// A commit may be silent for this many times the usual, as it packs a layer of many gigabytes.
const COMMIT_PATIENCE: u32 = 30;
const DELETED: ChangeType = ChangeType::_2;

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

    /// The paths that the container added or changed, less the folders above them.
    ///
    /// In a name that is not UTF-8, Docker replaces each odd byte by U+FFFD. Podman's answer is then
    /// not JSON, and this gives `None`.
    pub async fn written(&self) -> Result<Option<Vec<PathBuf>>, Fault> {
        let request = async {
            match self.engine.api.container_changes(&self.id).await {
                Err(Error::JsonSerdeError { .. } | Error::JsonDataError { .. }) => Ok(None),
                answer => answer.map(|changes| Some(changes.unwrap_or_default())),
            }
        };
        let Some(changes) = self.patiently("list a container's changes", request).await? else {
            return Ok(None);
        };
        let folders: HashSet<_> =
            changes.iter().filter_map(|change| Path::new(&change.path).parent()).collect();
        let present = changes.iter().filter(|change| change.kind != DELETED);
        let paths = present.map(|change| Path::new(&change.path));
        Ok(Some(paths.filter(|path| !folders.contains(path)).map(Path::to_owned).collect()))
    }
}
