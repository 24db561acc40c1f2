//! The files that a job starts with, as a tar to unpack at the root of its container.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tar::{Builder, EntryType, Header};

use super::list::{Entry, Listing};

const WORKSPACE: &str = "workspace";
/// The most that a tar's header holds of a link's target.
const MAX_SHORT_LINK: usize = 100;

pub struct Archive<W: Write>(Builder<W>);

/// Whoever a job's user is, it can write all of this.
fn header(kind: EntryType, executable: bool, size: u64, modified: i64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(if executable { 0o777 } else { 0o666 });
    header.set_size(size);
    header.set_mtime(modified.max(0) as u64);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// The tar crate's own way would tidy a target such as `lib//a`, which is then another link.
pub fn append_link(tar: &mut Builder<impl Write>, name: &Path, target: &Path) -> io::Result<()> {
    let target = target.as_os_str().as_bytes();
    if target.len() > MAX_SHORT_LINK {
        let mut long = header(EntryType::GNULongLink, false, target.len() as u64 + 1, 0);
        tar.append_data(&mut long, "@LongLink", target.chain(&[0][..]))?;
    }
    let mut link = header(EntryType::Symlink, true, 0, 0);
    link.set_link_name_literal(&target[..target.len().min(MAX_SHORT_LINK)])?;
    tar.append_data(&mut link, name, io::empty())
}

impl<W: Write> Archive<W> {
    pub fn new(out: W) -> Self {
        Self(Builder::new(out))
    }

    /// Adds a folder by its path from the container's root.
    pub fn add_folder(&mut self, path: &Path) -> io::Result<()> {
        self.0.append_data(&mut header(EntryType::Directory, true, 0, 0), path, io::empty())
    }

    /// The folders that every job has, with or without the source.
    pub fn add_job_folders(&mut self) -> io::Result<()> {
        let folders = [WORKSPACE, "probegate", "probegate/home", "probegate/out"];
        folders.into_iter().try_for_each(|folder| self.add_folder(Path::new(folder)))
    }

    /// Adds the source, less what would be written through the mounts at `mounted`: whatever lies
    /// beneath one, and a file or a link that would replace a folder above one.
    pub fn add_source(
        &mut self,
        listing: &Listing,
        mounted: &[impl AsRef<Path>],
    ) -> io::Result<()> {
        for (path, entry) in &listing.entries {
            let touches = |mount: &Path| {
                path.starts_with(mount) || (mount.starts_with(path) && *entry != Entry::Folder)
            };
            if !mounted.iter().any(|mount| touches(mount.as_ref())) {
                let whole = listing.root.join(path);
                self.add_entry(&whole, &Path::new(WORKSPACE).join(path), entry).map_err(
                    |error| io::Error::new(error.kind(), format!("{}: {error}", whole.display())),
                )?;
            }
        }
        Ok(())
    }

    fn add_entry(&mut self, from: &Path, name: &Path, entry: &Entry) -> io::Result<()> {
        match entry {
            Entry::Folder => self.add_folder(name),
            Entry::Link(target) => append_link(&mut self.0, name, target),
            Entry::File => {
                let file = File::open(from)?;
                let metadata = file.metadata()?;
                let (executable, size) = (metadata.mode() & 0o100 != 0, metadata.len());
                let mut header = header(EntryType::Regular, executable, size, metadata.mtime());
                // Padded or cut to the size in the header, in case the file changes under us.
                self.0.append_data(&mut header, name, file.chain(io::repeat(0)).take(size))
            }
        }
    }

    /// Adds a file by its path from the container's root, with the folders above it.
    pub fn add_file(&mut self, path: &Path, text: &str) -> io::Result<()> {
        let folders: Vec<_> = path.ancestors().skip(1).filter(|folder| *folder != "").collect();
        folders.into_iter().rev().try_for_each(|folder| self.add_folder(folder))?;
        let now = std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as i64);
        let mut header = header(EntryType::Regular, false, text.len() as u64, now);
        self.0.append_data(&mut header, path, text.as_bytes())
    }

    pub fn finish(self) -> io::Result<()> {
        self.0.into_inner()?.flush()
    }
}
