//! Copies that share their blocks with the original where the file system can.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use tokio_util::sync::CancellationToken;

/// Stops in the middle of even a very large file.
pub struct Cancellable<'a, R>(pub R, pub &'a CancellationToken);

impl<R: Read> Read for Cancellable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() {
            Err(io::Error::other("interrupted"))
        } else {
            self.0.read(buffer)
        }
    }
}

/// Keeps the time and the mode, and returns the copy.
pub fn copy_file(from: &Path, to: &Path, cancel: &CancellationToken) -> io::Result<File> {
    const PIECE: u64 = 32 << 20;
    let original = File::open(from)?;
    let (metadata, mut copy) = (original.metadata()?, File::create_new(to)?);
    if rustix::fs::ioctl_ficlone(&copy, &original).is_err() {
        while !cancel.is_cancelled() && io::copy(&mut (&original).take(PIECE), &mut copy)? == PIECE
        {
        }
    }
    if cancel.is_cancelled() {
        return Err(io::Error::other("interrupted"));
    }
    copy.set_modified(metadata.modified()?)?;
    copy.set_permissions(metadata.permissions()).map(|()| copy)
}

/// Copies files, folders and links, as they are.
pub fn copy_folder(from: &Path, to: &Path, cancel: &CancellationToken) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry.map_err(io::Error::other)?;
        let copy = to.join(entry.path().strip_prefix(from).unwrap_or(entry.path()));
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir_all(copy)?,
            kind if kind.is_file() => drop(copy_file(entry.path(), &copy, cancel)?),
            kind if kind.is_symlink() => {
                std::os::unix::fs::symlink(entry.path().read_link()?, copy)?
            }
            _ => {}
        }
    }
    Ok(())
}
