//! Uploads the files that a container needs before it starts: the source, probegate's own folders,
//! and any canary. `target` decides which of them a step gets.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::container::{EngineContainer, Upload};
use super::spec::WORKSPACE;
use crate::backend::workspace::{Canary, Start};
use crate::outcome::Fault;
use crate::source::{Owner, Snapshot};

#[derive(Clone)]
pub struct Contents {
    pub owner: Option<Owner>,
    pub snapshot: Arc<Snapshot>,
    pub start: Arc<Start>,
    pub with_source: bool,
    /// The paths of the source that a saved result of `prepare` replaces.
    pub replaced: Vec<PathBuf>,
    pub missing_folders: BTreeSet<PathBuf>,
    pub cache_folders: Vec<PathBuf>,
    pub canary: Option<Canary>,
}

impl Contents {
    /// `volumes` are the container's, at and beneath `/workspace`.
    pub async fn upload(
        &self,
        container: &EngineContainer,
        volumes: &[String],
    ) -> Result<(), Fault> {
        // Podman unpacks an upload into one file system, and not into the volumes beneath it.
        let mut destinations = BTreeSet::from(["/"]);
        if container.engine.description.is_podman && (self.with_source || self.canary.is_some()) {
            destinations.extend(volumes.iter().map(String::as_str));
        }
        for destination in destinations {
            let contents = self.clone();
            container.upload_to(destination, move |tar| contents.add_to(tar)).await?;
        }
        Ok(())
    }

    fn add_to(&self, tar: &mut Upload) -> io::Result<()> {
        let in_workspace = |path: &Path| Path::new(&WORKSPACE[1..]).join(path);
        let from_root = |path: &Path| path.strip_prefix("/").unwrap_or(path).to_owned();
        tar.set_owner(self.owner);
        tar.add_job_folders()?;
        for folder in &self.missing_folders {
            tar.add_folder(&from_root(folder))?;
        }
        if self.with_source {
            let is_replaced = |path: &Path| self.replaced.iter().any(|it| path.starts_with(it));
            let mut listing = self.snapshot.listing.clone();
            listing.entries.retain(|path, _| !is_replaced(path));
            tar.add_source(&listing, &self.start.mounted)?;
            let above_mounts = self.start.mounted.iter().flat_map(|it| it.ancestors().skip(1));
            for folder in above_mounts.collect::<BTreeSet<_>>() {
                let is_new = !self.snapshot.listing.entries.contains_key(folder);
                if is_new && self.start.entries.contains_key(folder) {
                    tar.add_folder(&in_workspace(folder))?;
                }
            }
        }
        for folder in &self.cache_folders {
            tar.add_open_folder(&from_root(folder))?;
        }
        if let Some(canary) = &self.canary {
            for folder in &canary.folders {
                tar.add_folder(&in_workspace(folder))?;
            }
            tar.add_file(&in_workspace(&canary.path), &canary.text)?;
        }
        Ok(())
    }
}
