//! Keeps caches as folders in this user's cache folder, and gives a step either the cache itself or
//! a private copy. The host and Apptainer back ends use it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::copy::copy_folder;
use super::overlay::Overlay;
use crate::backend::site::Cache;
use crate::plan::CacheUse;

/// Where this user's caches are kept between runs. The user may keep other things there too.
pub fn cache_home() -> PathBuf {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let usual = || std::env::home_dir().unwrap_or_else(std::env::temp_dir).join(".cache");
    chosen.filter(|path| path.is_absolute()).unwrap_or_else(usual).join("probegate")
}

const INVENTORIES: &str = "probegate-inventories";

/// Where the inventory that has this key is kept.
pub fn inventory_path(key: &str) -> PathBuf {
    cache_home().join(INVENTORIES).join(format!("{key}.json"))
}

/// The folder of each of this user's caches.
pub fn lasting_caches() -> Vec<PathBuf> {
    let entries = cache_home().read_dir().into_iter().flatten().flatten();
    let is_ours = |name: &str| Cache::is_name(name) || name == INVENTORIES;
    let ours = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_ours));
    ours.map(|entry| entry.path()).collect()
}

impl Cache {
    /// Where the cache's files are. With `--no-cache` that is in the run's temporary folder.
    pub fn folder(&self, shared: &crate::backend::Shared) -> PathBuf {
        let home = if shared.site.no_cache { shared.scratch.clone() } else { cache_home() };
        home.join(&self.name)
    }
}

/// The folder that a step gets for the cache at `cache`. A private one is made in `own`.
pub fn cache_for_step(
    cache: &Path,
    usage: CacheUse,
    own: &Path,
    cancel: &CancellationToken,
) -> io::Result<PathBuf> {
    fs::create_dir_all(cache)?;
    if usage == CacheUse::Shared {
        return Ok(cache.to_owned());
    }
    let private = own.join("cache");
    fs::create_dir_all(&private)?;
    let needs_files = usage == CacheUse::Private && cache.read_dir()?.next().is_some();
    if needs_files && Overlay::mount(&[cache], own, &private).is_err() {
        copy_folder(cache, &private, cancel)?;
    }
    Ok(private)
}

/// Makes the cache hold just what `folder` holds, which is nothing if there is no such folder.
pub fn adopt_folder(folder: &Path, cache: &Path, cancel: &CancellationToken) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    copy_folder(folder, cache, cancel)
}
