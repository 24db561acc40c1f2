//! Saves a `pool`'s files as a result of `prepare`, and makes a pool that starts from such a
//! result. `workspaces` calls it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::copy::{Original, Stamps, restore};
use super::layers::Layers;
use super::pool::Pool;
use super::{WORKSPACE, fault};
use crate::backend::workspace::{Prepared, Start};
use crate::backend::{Shared, blocking};
use crate::outcome::Fault;

/// In a saved result's folder: the files, as a slot's root has them, and where they name that root.
const FILES: &str = "files";
const MENTIONS: &str = "mentions";

/// Copies `base` to `to`, with only those paths of its workspace that are wanted.
fn copy_some(
    base: &Layers,
    to: &Path,
    is_wanted: impl Fn(&Path) -> bool,
    cancel: &CancellationToken,
) -> io::Result<()> {
    let mut paths = base.paths.clone();
    paths.retain(|path| match path.strip_prefix(WORKSPACE) {
        Ok(within) => within == "" || is_wanted(within),
        Err(_) => true,
    });
    let original = Original { paths: &paths, find: &|path| base.find(path) };
    restore(to, &original, &mut Stamps::default(), cancel)
}

impl Pool {
    /// Saves the pool's base in `folder`, less the source that `prepare` left as it was.
    pub fn save(&self, folder: &Path, prepared: &Prepared) -> io::Result<()> {
        let files = folder.join(FILES);
        copy_some(&self.base, &files, |path| prepared.has(path), &self.cancel)?;
        let mentions = rmp_serde::to_vec(&self.mentions).map_err(io::Error::other)?;
        fs::write(folder.join(MENTIONS), mentions)
    }

    /// A pool for the result in `folder` over the run's source; `None` if the result cannot be used.
    pub async fn of_saved(
        shared: &Shared,
        folder: PathBuf,
        prepared: &Prepared,
        start: Start,
    ) -> Result<Option<Self>, Fault> {
        let scratch = shared.scratch.clone();
        let cancel = shared.cancel.clone();
        let prepared = prepared.clone();
        let mut source = shared.snapshot.folder_above();
        let open = move || {
            let mentions = fs::read(folder.join(MENTIONS)).unwrap_or_default();
            let Ok(mentions) = rmp_serde::from_slice(&mentions) else { return Ok(None) };
            if !prepared.replaced().is_empty() {
                let rest = tempfile::tempdir_in(&scratch)?.keep();
                copy_some(&Layers::of(source)?, &rest, |path| !prepared.replaces(path), &cancel)?;
                source = rest;
            }
            let base = Layers::over(folder.join(FILES), source)?;
            // Someone may have deleted files from the cache folder to free space.
            let in_workspace = base.paths.iter().filter_map(|it| it.strip_prefix(WORKSPACE).ok());
            let present: std::collections::HashSet<_> = in_workspace.collect();
            if prepared.files().any(|path| !present.contains(path)) {
                return Ok(None);
            }
            let mut pool = Self::new(&scratch, base, start.into(), cancel)?;
            pool.mentions = mentions;
            if pool.slot_prefix().is_some() { Ok(Some(pool)) } else { Ok(None) }
        };
        blocking(open).await?.map_err(fault)
    }
}
