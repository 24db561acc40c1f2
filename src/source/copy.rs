//! Copies files. A copy shares its blocks
//! with the original where the file system can do that, and keeps its holes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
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

/// The parts of a file that are not holes. A database may be a terabyte of holes.
fn data_ranges(file: &File) -> io::Result<Vec<Range<u64>>> {
    use rustix::fs::{SeekFrom, seek};
    let size = file.metadata()?.len();
    let mut ranges: Vec<Range<u64>> = Vec::new();
    loop {
        let done = ranges.last().map_or(0, |range| range.end);
        match seek(file, SeekFrom::Data(done)) {
            Ok(start) => ranges.push(start..seek(file, SeekFrom::Hole(start))?),
            Err(rustix::io::Errno::NXIO) => return Ok(ranges),
            Err(_) => {
                ranges.push(done..size);
                return Ok(ranges);
            }
        }
    }
}

/// Copies a file's bytes, and keeps its holes.
pub fn copy_file(from: &Path, to: &Path, cancel: &CancellationToken) -> io::Result<()> {
    const PIECE: u64 = 32 << 20;
    let mut original = File::open(from)?;
    let mut copy = File::create_new(to)?;
    if cancel.is_cancelled() {
        return Err(io::Error::other("interrupted"));
    } else if rustix::fs::ioctl_ficlone(&copy, &original).is_ok() {
        return Ok(());
    }
    for range in data_ranges(&original)? {
        original.seek(SeekFrom::Start(range.start))?;
        copy.seek(SeekFrom::Start(range.start))?;
        for start in range.clone().step_by(PIECE as usize) {
            if cancel.is_cancelled() {
                return Err(io::Error::other("interrupted"));
            }
            io::copy(&mut (&original).take(PIECE.min(range.end - start)), &mut copy)?;
        }
    }
    copy.set_len(original.metadata()?.len())
}

/// Copies the files under `from`, with their modes. A link is copied as what it leads to.
pub fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(from).follow_links(true) {
        let entry = entry.map_err(io::Error::other)?;
        let copy = to.join(entry.path().strip_prefix(from).unwrap_or(entry.path()));
        if entry.file_type().is_dir() {
            std::fs::create_dir_all(copy)?;
        } else if entry.file_type().is_file() {
            copy_file(entry.path(), &copy, &CancellationToken::new())?;
            let mode = entry.path().metadata()?.mode() & 0o777 | 0o400;
            std::fs::set_permissions(copy, PermissionsExt::from_mode(mode))?;
        }
    }
    Ok(())
}
