//! Writes the files that a job starts with as a tar, which the Docker back end unpacks in the job's
//! container.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use tar::{Builder, EntryType, Header};

use super::listing::{Entry, Listing};

const WORKSPACE: &str = "workspace";
/// The most that a tar's header holds of a link's target.
const MAX_SHORT_LINK: usize = 100;

#[derive(Clone, Copy)]
pub struct Owner {
    pub uid: u64,
    pub gid: u64,
}

impl Owner {
    pub const ROOT: Self = Self { uid: 0, gid: 0 };
}

/// Paths are given from the container's root.
pub struct Archive<W: Write> {
    tar: Builder<W>,
    /// The job's user. If that is not known, everything is root's, and anyone may write it.
    owner: Option<Owner>,
    /// The folder that the tar is for. Whatever is not beneath it is left out.
    top: PathBuf,
}

fn plain_header(kind: EntryType) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(0o777);
    header.set_size(0);
    header.set_mtime(0);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// Adds a link that belongs to root.
pub fn append_link(tar: &mut Builder<impl Write>, name: &Path, target: &Path) -> io::Result<()> {
    append_link_with(tar, plain_header(EntryType::Symlink), name, target)
}

/// The tar crate's own way would tidy a target such as `lib//a`, which is then another link.
fn append_link_with(
    tar: &mut Builder<impl Write>,
    mut header: Header,
    name: &Path,
    target: &Path,
) -> io::Result<()> {
    let target = target.as_os_str().as_bytes();
    if target.len() > MAX_SHORT_LINK {
        let mut long = plain_header(EntryType::GNULongLink);
        long.set_size(target.len() as u64 + 1);
        tar.append_data(&mut long, "@LongLink", target.chain(&[0][..]))?;
    }
    header.set_link_name_literal(&target[..target.len().min(MAX_SHORT_LINK)])?;
    tar.append_data(&mut header, name, io::empty())
}

impl<W: Write> Archive<W> {
    pub fn new(out: W) -> Self {
        Self { tar: Builder::new(out), owner: None, top: PathBuf::new() }
    }

    /// Makes it a tar to unpack in `top`.
    pub fn only_beneath(self, top: PathBuf) -> Self {
        Self { top, ..self }
    }

    pub fn set_owner(&mut self, owner: Option<Owner>) {
        self.owner = owner;
    }

    fn name_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(&self.top).ok().filter(|name| *name != "")
    }

    /// The header of the entry that is added next, with the modes that a fresh clone has.
    fn begin(&mut self, kind: EntryType, executable: bool, time: SystemTime) -> io::Result<Header> {
        let mut header = plain_header(kind);
        let mode = if executable { 0o777 } else { 0o666 };
        header.set_mode(if self.owner.is_some() { mode & 0o755 } else { mode });
        let Owner { uid, gid } = self.owner.unwrap_or(Owner::ROOT);
        header.set_uid(uid);
        header.set_gid(gid);
        let time = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        header.set_mtime(time.as_secs());
        // make compares times to the nanosecond.
        let exact = format!("{}.{:09}", time.as_secs(), time.subsec_nanos());
        self.tar.append_pax_extensions([("mtime", exact.as_bytes())])?;
        Ok(header)
    }

    pub fn add_folder(&mut self, path: &Path) -> io::Result<()> {
        let Some(name) = self.name_of(path) else { return Ok(()) };
        let mut header = self.begin(EntryType::Directory, true, SystemTime::now())?;
        self.tar.append_data(&mut header, name, io::empty())
    }

    /// Adds a folder that any user can write.
    pub fn add_open_folder(&mut self, path: &Path) -> io::Result<()> {
        let Some(name) = self.name_of(path) else { return Ok(()) };
        let mut header = self.begin(EntryType::Directory, true, SystemTime::now())?;
        header.set_mode(0o777);
        self.tar.append_data(&mut header, name, io::empty())
    }

    /// The folders that every job has, with or without the source.
    pub fn add_job_folders(&mut self) -> io::Result<()> {
        self.add_folder(Path::new(WORKSPACE))?;
        self.add_own_folders()
    }

    /// Those of them that lie outside the workspace.
    pub fn add_own_folders(&mut self) -> io::Result<()> {
        for folder in ["probegate", "probegate/home", "probegate/out"] {
            self.add_open_folder(Path::new(folder))?;
        }
        Ok(())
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
                let added = self.add_entry(&whole, &Path::new(WORKSPACE).join(path), entry);
                added.map_err(|error| {
                    io::Error::new(error.kind(), format!("{}: {error}", whole.display()))
                })?;
            }
        }
        Ok(())
    }

    fn add_entry(&mut self, from: &Path, path: &Path, entry: &Entry) -> io::Result<()> {
        let Some(name) = self.name_of(path) else { return Ok(()) };
        let metadata = from.symlink_metadata()?;
        let time = metadata.modified()?;
        match entry {
            Entry::Folder => {
                let mut header = self.begin(EntryType::Directory, true, time)?;
                self.tar.append_data(&mut header, name, io::empty())
            }
            Entry::Link(target) => {
                let header = self.begin(EntryType::Symlink, true, time)?;
                append_link_with(&mut self.tar, header, name, target)
            }
            Entry::File => {
                let mut header =
                    self.begin(EntryType::Regular, metadata.mode() & 0o100 != 0, time)?;
                header.set_size(metadata.len());
                // Padded or cut to the size in the header, in case the file changes under us.
                let content = File::open(from)?.chain(io::repeat(0)).take(metadata.len());
                self.tar.append_data(&mut header, name, content)
            }
        }
    }

    /// Adds a file that was written just now.
    pub fn add_file(&mut self, path: &Path, text: &str) -> io::Result<()> {
        let Some(name) = self.name_of(path) else { return Ok(()) };
        let mut header = self.begin(EntryType::Regular, false, SystemTime::now())?;
        header.set_size(text.len() as u64);
        self.tar.append_data(&mut header, name, text.as_bytes())
    }

    /// Adds another tar's entry at `path`, with its own mode and time. `first_name` is the path of
    /// the file that a hard link is to.
    pub fn add_from_tar(
        &mut self,
        path: &Path,
        first_name: Option<&Path>,
        entry: &mut tar::Entry<impl Read>,
    ) -> io::Result<()> {
        let Some(name) = self.name_of(path) else { return Ok(()) };
        let Owner { uid, gid } = self.owner.unwrap_or(Owner::ROOT);
        let mut header = plain_header(entry.header().entry_type());
        header.set_mode(entry.header().mode()?);
        header.set_mtime(entry.header().mtime()?);
        header.set_size(entry.size());
        header.set_uid(uid);
        header.set_gid(gid);
        let first_name = first_name.and_then(|path| self.name_of(path)).map(Path::to_owned);
        match first_name.or(entry.link_name()?.map(|target| target.into_owned())) {
            Some(target) => append_link_with(&mut self.tar, header, name, &target),
            None => self.tar.append_data(&mut header, name, entry),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        self.tar.into_inner()?.flush()
    }
}
