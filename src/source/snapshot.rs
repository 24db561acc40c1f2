//! The source, copied once, so that every job of a run gets the same files.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::copy::Cancellable;
use super::list::{Entry, Listing};
use super::{Content, Manifest, copy_file};
use crate::store::digest::Hashing;
use crate::suite::SourceRules;

#[derive(Default)]
pub struct Snapshot {
    /// Its root is the copy.
    pub listing: Listing,
    /// Less `.git`, which tools touch without changing the source.
    pub manifest: Manifest,
    pub bytes: u64,
    /// The smallest file, which is read back from each gate as the control of `unchanged`.
    pub witness: Option<PathBuf>,
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

impl Snapshot {
    /// Copies the source to the new folder `copy`.
    pub fn take(rules: &SourceRules, copy: &Path, cancel: &CancellationToken) -> io::Result<Self> {
        let mut listing = Listing::of(rules)?;
        fs::create_dir(copy)?;
        for (path, entry) in &listing.entries {
            let (from, to) = (listing.root.join(path), copy.join(path));
            let copied = match entry {
                Entry::Folder => fs::create_dir(&to),
                Entry::Link(target) => std::os::unix::fs::symlink(target, &to),
                // A job may write its copy, whatever the checkout allows.
                Entry::File => copy_file(&from, &to, cancel).and_then(|file| {
                    file.set_permissions(Permissions::from_mode(
                        file.metadata()?.mode() & 0o111 | 0o644,
                    ))
                }),
            };
            copied.map_err(naming(&from))?;
        }
        listing.root = copy.to_owned();
        Self::of(listing, cancel)
    }

    /// The digest that a run would record for this source.
    pub fn digest_at(rules: &SourceRules) -> io::Result<String> {
        Ok(Self::of(Listing::of(rules)?, &CancellationToken::new())?.manifest.digest())
    }

    fn of(listing: Listing, cancel: &CancellationToken) -> io::Result<Self> {
        let (mut manifest, mut bytes, mut smallest) = (Manifest::default(), 0, None);
        for (path, entry) in listing.entries.iter().filter(|(path, _)| !path.starts_with(".git")) {
            let content = match entry {
                Entry::Folder => continue,
                Entry::Link(target) => Content::Link(target.clone()),
                Entry::File => {
                    let whole = listing.root.join(path);
                    let file = File::open(&whole).map_err(naming(&whole))?;
                    let size = file.metadata()?.len();
                    bytes += size;
                    if path.to_str().is_some() && smallest.is_none_or(|(least, _)| size < least) {
                        smallest = Some((size, path));
                    }
                    Content::File(Hashing::new(Cancellable(file, cancel)).finish()?)
                }
            };
            manifest.0.insert(path.clone(), content);
        }
        let witness = smallest.map(|(_, path)| path.clone());
        Ok(Self { listing, manifest, bytes, witness })
    }
}
