//! A step's files as the tars that an engine would give, so that the same code reads both.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tar::{Builder, Header};
use walkdir::WalkDir;

use crate::backend::workspace::{CHANGED_FILES, END_MARK, NAMES};

/// A file's inode, and when that last changed. No program can set either.
type Stamp = (u64, (i64, i64));

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.ino(), (metadata.ctime(), metadata.ctime_nsec()))
}

/// The stamps of a folder's files, which show later which of them may have changed.
#[derive(Default)]
pub struct Stamps(HashMap<PathBuf, Stamp>);

impl Stamps {
    pub fn of(folder: &Path) -> io::Result<Self> {
        let mut stamps = HashMap::new();
        for entry in WalkDir::new(folder).into_iter() {
            let entry = entry.map_err(io::Error::other)?;
            if entry.file_type().is_file() {
                stamps.insert(entry.path().to_owned(), stamp(&entry.path().symlink_metadata()?));
            }
        }
        // The clock may not have ticked since the newest were made, so a change could keep theirs.
        let newest = stamps.values().map(|stamp| stamp.1).max();
        stamps.retain(|_, stamp| Some(stamp.1) != newest);
        Ok(Self(stamps))
    }

    fn is_unchanged(&self, path: &Path) -> bool {
        self.0
            .get(path)
            .is_some_and(|then| path.symlink_metadata().is_ok_and(|now| stamp(&now) == *then))
    }
}

type Tar<'a> = Builder<&'a io::PipeWriter>;

pub fn whole(top: PathBuf) -> Box<dyn Read + Send> {
    piped(move |tar| add_all(tar, &top, Path::new("top"), |_| true))
}

pub fn changes(
    workspace: PathBuf,
    stamps: Arc<Stamps>,
    witness: Option<PathBuf>,
) -> Box<dyn Read + Send> {
    piped(move |tar| {
        let mut names = Vec::new();
        add_all(tar, &workspace, &Path::new("top").join(CHANGED_FILES), |path| {
            names.extend([b"./", path.as_os_str().as_bytes(), b"\0"].concat());
            witness.as_deref() == Some(path) || !stamps.is_unchanged(&workspace.join(path))
        })?;
        names.extend([END_MARK.as_bytes(), b"\0"].concat());
        let mut header = Header::new_gnu();
        header.set_size(names.len() as u64);
        tar.append_data(&mut header, Path::new("top").join(NAMES), &names[..])
    })
}

/// `wanted` is asked of each path, from `top`.
fn add_all(
    tar: &mut Tar,
    top: &Path,
    as_name: &Path,
    mut wanted: impl FnMut(&Path) -> bool,
) -> io::Result<()> {
    // A job may remove its whole workspace.
    if top.symlink_metadata().is_err() {
        return Ok(());
    }
    for entry in WalkDir::new(top).follow_root_links(false) {
        let entry = entry.map_err(io::Error::other)?;
        let (path, kind) =
            (entry.path().strip_prefix(top).unwrap_or(entry.path()), entry.file_type());
        let name: PathBuf = as_name.join(path).components().collect();
        if kind.is_symlink() && wanted(path) {
            crate::source::append_link(tar, &name, &entry.path().read_link()?)?;
        } else if (kind.is_file() || kind.is_dir()) && wanted(path) {
            tar.append_path_with_name(entry.path(), name)?;
        }
    }
    Ok(())
}

fn piped(fill: impl FnOnce(&mut Tar) -> io::Result<()> + Send + 'static) -> Box<dyn Read + Send> {
    let packing = io::pipe().map(|(reader, writer)| {
        let packer = std::thread::spawn(move || {
            // Without its end marker, a tar that failed half way cannot be taken for a whole one.
            let mut tar = std::mem::ManuallyDrop::new(Builder::new(&writer));
            fill(&mut tar).and_then(|()| tar.finish())
        });
        (reader, Some(packer))
    });
    Box::new(Packed(packing))
}

type Packer = std::thread::JoinHandle<io::Result<()>>;

/// Gives the packing thread's error in place of the end of the stream.
struct Packed(io::Result<(io::PipeReader, Option<Packer>)>);

impl Read for Packed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (reader, packer) = self.0.as_mut().map_err(|error| io::Error::from(error.kind()))?;
        let count = reader.read(buffer)?;
        if let Some(packer) = packer.take_if(|_| count == 0 && !buffer.is_empty()) {
            packer.join().map_err(|_| io::Error::other("packing failed"))??;
        }
        Ok(count)
    }
}
