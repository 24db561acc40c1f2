//! Copies the source once at the start of a run, so that every job gets the same files even if the
//! checkout changes meanwhile. It copies what `list` names, and takes the digests for the
//! `manifest`.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::copy::Cancellable;
use super::listing::{Entry, Listing};
use super::{Content, Manifest, copy_file, copy_time};
use crate::store::digest::Hashing;
use crate::suite::SourceRules;

#[derive(Default)]
pub struct Snapshot {
    /// Its root is the copy.
    pub listing: Listing,
    /// Less `.git`, which tools touch without changing the source.
    pub manifest: Manifest,
    /// Of each file in the manifest.
    pub sizes: HashMap<PathBuf, u64>,
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

impl Snapshot {
    /// Copies the source to `workspace` in a new folder, with the modes that a fresh clone has.
    pub fn take(
        rules: &SourceRules,
        folder: &Path,
        cancel: &CancellationToken,
    ) -> io::Result<Self> {
        let mut listing = Listing::of(rules)?;
        let copy = folder.join("workspace");
        fs::create_dir_all(&copy)?;
        fs::set_permissions(&copy, Permissions::from_mode(0o755))?;
        for (path, entry) in &listing.entries {
            let from = listing.root.join(path);
            let to = copy.join(path);
            let copied = match entry {
                Entry::Folder => fs::create_dir(&to),
                Entry::Link(target) => std::os::unix::fs::symlink(target, &to),
                Entry::File => copy_file(&from, &to, cancel),
            };
            copied.map_err(naming(&from))?;
        }
        // Only now, since filling a folder changes its time.
        for path in listing.entries.keys() {
            let from = listing.root.join(path);
            set_mode_and_time(&from, &copy.join(path)).map_err(naming(&from))?;
        }
        listing.root = copy;
        Self::of(listing, cancel)
    }

    /// The folder that was given to [`Self::take`].
    pub fn folder_above(&self) -> PathBuf {
        self.listing.root.parent().unwrap_or(&self.listing.root).to_owned()
    }

    pub fn bytes(&self) -> u64 {
        self.sizes.values().sum()
    }

    /// The digest that a run would record for this source.
    pub fn manifest_at(rules: &SourceRules) -> io::Result<Manifest> {
        Ok(Self::of(Listing::of(rules)?, &CancellationToken::new())?.manifest)
    }

    fn of(listing: Listing, cancel: &CancellationToken) -> io::Result<Self> {
        let mut manifest = Manifest::default();
        let mut sizes = HashMap::new();
        for (path, entry) in listing.entries.iter().filter(|(path, _)| !path.starts_with(".git")) {
            let content = match entry {
                Entry::Folder => continue,
                Entry::Link(target) => Content::Link(target.clone()),
                Entry::File => {
                    let whole = listing.root.join(path);
                    let file = File::open(&whole).map_err(naming(&whole))?;
                    sizes.insert(path.clone(), file.metadata()?.len());
                    Content::File(Hashing::new(Cancellable(file, cancel)).finish()?)
                }
            };
            manifest.0.insert(path.clone(), content);
        }
        Ok(Self { listing, manifest, sizes })
    }
}

fn set_mode_and_time(original: &Path, copy: &Path) -> io::Result<()> {
    let metadata = original.symlink_metadata()?;
    if !metadata.is_symlink() {
        let is_executable = metadata.is_dir() || metadata.mode() & 0o100 != 0;
        let mode = if is_executable { 0o755 } else { 0o644 };
        fs::set_permissions(copy, Permissions::from_mode(mode))?;
    }
    copy_time(&metadata, copy)
}
