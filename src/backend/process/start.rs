//! What `prepare` left on a host target. Each job gets a copy of it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::{HOME, WORKSPACE};
use crate::source::copy_folder;

/// An editable install or a virtual environment holds the path of the folder that it was made in.
/// A copy must hold its own, or its job would run `prepare`'s files and not see its canary.
pub struct Prepared {
    folder: TempDir,
    /// Each file or link that holds the folder's path, and at which bytes.
    mentions: Vec<(PathBuf, Vec<usize>)>,
}

impl Prepared {
    pub fn of(folder: TempDir) -> io::Result<Self> {
        let root = folder.path();
        let finder = AhoCorasick::new([root.as_os_str().as_bytes()]).map_err(io::Error::other)?;
        let mut mentions = Vec::new();
        for entry in [WORKSPACE, HOME].iter().flat_map(|name| WalkDir::new(root.join(name))) {
            let entry = entry.map_err(io::Error::other)?;
            let places: Vec<_> = if entry.file_type().is_symlink() {
                finder
                    .find_iter(entry.path().read_link()?.as_os_str().as_bytes())
                    .map(|it| it.start())
                    .collect()
            } else if entry.file_type().is_file() {
                let found = finder.stream_find_iter(File::open(entry.path())?);
                found.map(|it| Ok(it?.start())).collect::<io::Result<_>>()?
            } else {
                continue;
            };
            let path = entry.path().strip_prefix(root).unwrap_or(entry.path());
            mentions.extend((!places.is_empty()).then(|| (path.to_owned(), places)));
        }
        Ok(Self { folder, mentions })
    }

    /// The path of `root` must be as long as that of `prepare`'s folder, as every sandbox's is.
    pub fn copy_to(&self, root: &Path, cancel: &CancellationToken) -> io::Result<()> {
        for name in [WORKSPACE, HOME] {
            copy_folder(&self.folder.path().join(name), &root.join(name), cancel)?;
        }
        let own = root.as_os_str().as_bytes();
        for (path, places) in &self.mentions {
            let path = root.join(path);
            if path.is_symlink() {
                relink(&path, places, own)?
            } else {
                rewrite(&path, places, own)?
            }
        }
        Ok(())
    }
}

fn relink(link: &Path, places: &[usize], root: &[u8]) -> io::Result<()> {
    let mut target = link.read_link()?.into_os_string().into_vec();
    places.iter().for_each(|&at| target[at..at + root.len()].copy_from_slice(root));
    fs::remove_file(link)?;
    std::os::unix::fs::symlink(OsString::from_vec(target), link)
}

/// Keeps the file's mode and time, so that nothing is built again for it.
fn rewrite(path: &Path, places: &[usize], root: &[u8]) -> io::Result<()> {
    let before = path.metadata()?;
    fs::set_permissions(path, PermissionsExt::from_mode(0o600))?;
    let file = File::options().write(true).open(path)?;
    places.iter().try_for_each(|&at| file.write_all_at(root, at as u64))?;
    file.set_modified(before.modified()?)?;
    file.set_permissions(before.permissions())
}
