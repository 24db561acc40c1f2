//! Writes files as a tar: for `pack`, a bundle, a build, and an engine that cannot see them.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use tar::{Builder, EntryType, Header};

use super::FileTime;
use super::listing::{Entry, Listing};

const WORKSPACE: &str = "workspace";
/// The most that a tar's header holds of a link's target.
const MAX_SHORT_LINK: usize = 100;

#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

/// As `chown` and `docker run --user` take it.
impl std::fmt::Display for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.uid, self.gid)
    }
}

impl Owner {
    pub const ROOT: Self = Self { uid: 0, gid: 0 };

    pub fn of(metadata: &Metadata) -> Self {
        Self { uid: metadata.uid(), gid: metadata.gid() }
    }

    /// Only root can give a file away, so for any other user this does nothing.
    pub fn give(self, path: &Path) {
        if rustix::process::geteuid().is_root() {
            let _ = std::os::unix::fs::lchown(path, Some(self.uid), Some(self.gid));
        }
    }
}

pub struct Archive<W: Write> {
    tar: Builder<W>,
    /// The job's user. If that is not known, everything is root's, and anyone may write it.
    owner: Option<Owner>,
    /// The bits of a mode that are kept.
    mode_mask: u32,
    has_exact_times: bool,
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

/// The tar crate's own way would tidy a target such as `lib//a`, which is then another link. Its
/// remedy, <https://github.com/composefs/tar-rs/pull/274>, takes only short targets in tar 0.4.
fn append_link(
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
    pub fn new(out: W, owner: Option<Owner>) -> Self {
        Self { tar: Builder::new(out), owner, mode_mask: 0o7777, has_exact_times: true }
    }

    /// As `docker build` sends its context. Docker 20.10 takes a tar that begins with an exact time
    /// for a Dockerfile.
    pub fn for_build(out: W) -> Self {
        Self { has_exact_times: false, ..Self::new(out, Some(Owner::ROOT)) }
    }

    /// For another machine. It names no user of ours, and sets no user id.
    pub fn to_publish(out: W) -> Self {
        Self { mode_mask: 0o777, ..Self::new(out, Some(Owner::ROOT)) }
    }

    /// The header of the entry that is added next.
    fn begin(&mut self, kind: EntryType, mode: u32, time: FileTime) -> io::Result<Header> {
        let mut header = plain_header(kind);
        let for_anyone = (mode >> 6 & 0o7) * 0o111;
        header.set_mode(if self.owner.is_some() { mode & self.mode_mask } else { for_anyone });
        let Owner { uid, gid } = self.owner.unwrap_or(Owner::ROOT);
        header.set_uid(uid.into());
        header.set_gid(gid.into());
        let time = time.max(FileTime::default());
        header.set_mtime(time.seconds().unsigned_abs());
        // make compares times to the nanosecond.
        if self.has_exact_times {
            let exact = format!("{}.{:09}", time.seconds(), time.nanoseconds());
            self.tar.append_pax_extensions([("mtime", exact.as_bytes())])?;
        }
        Ok(header)
    }

    pub fn add_folder(&mut self, name: &Path) -> io::Result<()> {
        let mut header = self.begin(EntryType::Directory, 0o755, FileTime::now())?;
        self.tar.append_data(&mut header, name, io::empty())
    }

    pub fn add_bytes(&mut self, name: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
        let mut header = self.begin(EntryType::Regular, mode, FileTime::now())?;
        header.set_size(bytes.len() as u64);
        self.tar.append_data(&mut header, name, bytes)
    }

    /// Adds an entry of another tar.
    pub fn add_entry(
        &mut self,
        mut header: Header,
        name: &Path,
        content: impl Read,
    ) -> io::Result<()> {
        self.tar.append_data(&mut header, name, content)
    }

    /// The folders that every job has, with or without the source.
    pub fn add_job_folders(&mut self) -> io::Result<()> {
        let folders = [WORKSPACE, "probegate", "probegate/home", "probegate/out"];
        folders.iter().try_for_each(|folder| self.add_folder(Path::new(folder)))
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
                let added = self.add_source_entry(&whole, &Path::new(WORKSPACE).join(path), entry);
                added.map_err(|error| {
                    io::Error::new(error.kind(), format!("{}: {error}", whole.display()))
                })?;
            }
        }
        Ok(())
    }

    fn add_source_entry(&mut self, from: &Path, name: &Path, entry: &Entry) -> io::Result<()> {
        let metadata = from.symlink_metadata()?;
        match entry {
            Entry::Link(target) => self.add_link(EntryType::Symlink, name, target, &metadata),
            Entry::Folder | Entry::File => self.add(from, name, &metadata),
        }
    }

    /// Adds whatever is at `from`, without what a folder holds. A socket or a device is left out.
    pub fn add(&mut self, from: &Path, name: &Path, metadata: &Metadata) -> io::Result<()> {
        let kind = match metadata.file_type() {
            kind if kind.is_symlink() => {
                return self.add_link(EntryType::Symlink, name, &from.read_link()?, metadata);
            }
            kind if kind.is_dir() => EntryType::Directory,
            kind if kind.is_fifo() => EntryType::Fifo,
            kind if kind.is_file() => EntryType::Regular,
            _ => return Ok(()),
        };
        let mut content: Box<dyn Read> = Box::new(io::empty());
        let size = if metadata.is_file() { metadata.len() } else { 0 };
        if metadata.is_file() {
            // Padded or cut to the size in the header, in case the file changes under us.
            content = Box::new(File::open(from)?.chain(io::repeat(0)).take(size));
        }
        let mut header = self.begin(kind, metadata.mode(), FileTime::modified(metadata))?;
        header.set_size(size);
        self.tar.append_data(&mut header, name, content)
    }

    /// Adds another name for the file that was added as `first`.
    pub fn add_hard_link(&mut self, name: &Path, first: &Path, file: &Metadata) -> io::Result<()> {
        self.add_link(EntryType::Link, name, first, file)
    }

    fn add_link(
        &mut self,
        kind: EntryType,
        name: &Path,
        target: &Path,
        metadata: &Metadata,
    ) -> io::Result<()> {
        let header = self.begin(kind, metadata.mode(), FileTime::modified(metadata))?;
        append_link(&mut self.tar, header, name, target)
    }

    /// Ends the tar, and returns what it was written to.
    pub fn into_inner(self) -> io::Result<W> {
        self.tar.into_inner()
    }

    pub fn finish(self) -> io::Result<()> {
        self.into_inner()?.flush()
    }
}
