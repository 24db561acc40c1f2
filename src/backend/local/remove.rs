//! Removes a folder that a job has used. It first unmounts whatever is mounted there, so that no
//! file outside the folder is removed.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::mount::{UnmountFlags, unmount};

/// Removes whatever is at `path`, even if a job left read-only folders or mounts in it.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Ok(metadata) if !metadata.is_dir() => return fs::remove_file(path),
        _ => {}
    }
    unmount_all(path)?;
    fs::remove_dir_all(path).or_else(|_| {
        make_writable(path)?;
        fs::remove_dir_all(path)
    })
}

fn make_writable(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            make_writable(&entry.path())?;
        }
    }
    Ok(())
}

/// Unmounts all that is at or beneath `folder`. What a job mounted there holds someone else's files.
/// It returns whether there was any.
pub fn unmount_all(folder: &Path) -> io::Result<bool> {
    let folder = folder.canonicalize()?;
    let table = fs::read("/proc/self/mounts")?;
    let places = table.split(|&byte| byte == b'\n').filter_map(mount_point);
    let within: Vec<_> = places.filter(|place| place.starts_with(&folder)).collect();
    for place in within.iter().rev() {
        match unmount(place, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
            // It went with a mount above it, or the table lists it twice.
            Ok(()) | Err(rustix::io::Errno::INVAL | rustix::io::Errno::NOENT) => {}
            Err(error) => {
                let problem = format!("cannot unmount {}: {error}", place.display());
                return Err(io::Error::other(problem));
            }
        }
    }
    Ok(!within.is_empty())
}

/// The second field of a line. The kernel writes white space and backslashes in it as `\040`.
fn mount_point(line: &[u8]) -> Option<PathBuf> {
    let field = line.split(|&byte| byte == b' ').nth(1)?;
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut path = pieces.next()?.to_vec();
    for piece in pieces {
        let (octal, rest) = piece.split_at_checked(3)?;
        path.push(u8::from_str_radix(str::from_utf8(octal).ok()?, 8).ok()?);
        path.extend(rest);
    }
    Some(OsString::from_vec(path).into())
}
