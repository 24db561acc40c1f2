//! Mounts an overlay, which is a folder that shows other folders without copying them. Its upper
//! layer holds all that was changed. `pool` and `caches` use it where this user may mount one.

use std::ffi::CString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rustix::mount::{MountFlags, mount};

use super::remove_tree;
use crate::backend::{Exam, Health};

pub const FASTER: &str = "run as root with TMPDIR on a local disk, or put TMPDIR on XFS or Btrfs, whose copies are quick";

/// `redirect_dir` lets a step rename a folder. Only a mount by real root can have it, so no user
/// namespace is tried.
const OPTIONS: &str = "index=off,metacopy=off,redirect_dir=on";

pub struct Overlay {
    pub upper: PathBuf,
}

impl Overlay {
    /// Mounts `layers`, the top one first, at `place`. It keeps its own files in the new folder `own`.
    pub fn mount(layers: &[&Path], own: &Path, place: &Path) -> io::Result<Self> {
        let upper = own.join("upper");
        let work = own.join("work");
        for folder in [&upper, &work, place] {
            fs::create_dir_all(folder)?;
        }
        let lower: Vec<_> = layers.iter().map(|layer| option(layer)).collect::<Result<_, _>>()?;
        let options = format!(
            "lowerdir={},upperdir={},workdir={},{OPTIONS}",
            lower.join(":"),
            option(&upper)?,
            option(&work)?
        );
        let attempt = |options: String| -> io::Result<()> {
            let options = CString::new(options)?;
            Ok(mount("probegate", place, "overlay", MountFlags::empty(), &*options)?)
        };
        // Without `volatile`, which Linux has from 5.10, unmounting flushes the whole disk.
        attempt(format!("{options},volatile")).or_else(|_| attempt(options))?;
        Ok(Self { upper })
    }

    /// Whether this folder of the upper layer shows files that lie elsewhere in the lower ones.
    pub fn was_renamed(folder: &Path) -> bool {
        rustix::fs::lgetxattr(folder, "trusted.overlay.redirect", &mut [0_u8; 0][..]).is_ok()
    }
}

fn option(path: &Path) -> io::Result<&str> {
    let plain = path.to_str().filter(|path| !path.contains([':', ',', '\\']));
    plain.ok_or_else(|| io::Error::other(format!("{} cannot be a mount option", path.display())))
}

/// Tells `doctor` whether steps get an overlay or a copy.
pub fn examine_overlay(id: &str, exam: &mut Exam) {
    match try_overlay() {
        Ok(()) => exam.add(id, Health::Ok, "each step gets an overlay", ""),
        Err(error) => {
            let message = format!("steps get copies, since no overlay can be mounted: {error}");
            exam.add(id, Health::Warn, message, FASTER);
        }
    }
}

/// Finds out whether this user can mount an overlay in the temporary folder.
fn try_overlay() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let lower = folder.path().join("lower");
    fs::create_dir(&lower)?;
    let mounted = Overlay::mount(&[&lower], folder.path(), &folder.path().join("merged"));
    remove_tree(folder.path())?;
    mounted.map(drop)
}
