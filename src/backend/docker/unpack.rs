//! Writes an engine's tar into folders of this machine. A file that comes back as it was sent is
//! left alone, so it keeps its stamp and its exact time.

use std::collections::HashMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::download::{Entries, Entry, Tar, kind_of};
use crate::backend::local::remove_tree;
use crate::backend::workspace::{Kind, open_folder};
use crate::source::{FileTime, Stamp};
use crate::suite::Size;

/// A tar has no holes, so a sparse file of a terabyte would be read whole.
const MAX_FILE: u64 = 8 << 30;

/// What each of our files was like when it was sent.
pub type Sent = HashMap<PathBuf, Metadata>;

#[derive(Default)]
pub struct Unpacking {
    pub sent: Sent,
    /// When the step began. A tar's times are whole seconds, and what it wrote is later than this.
    pub began: Option<FileTime>,
    /// Docker cuts a time's fraction off, and Podman 5.8 rounds it.
    pub rounds_times: bool,
}

impl Unpacking {
    /// `find` says where each path of the tar goes. What was sent and is not in the tar is removed.
    pub fn unpack(mut self, tar: Tar, find: &dyn Fn(&Path) -> Option<PathBuf>) -> io::Result<()> {
        let mut folders = Vec::new();
        Entries::new(tar).for_each(|path, first_name, entry| {
            let Some(to) = find(path) else { return Ok(true) };
            let to: PathBuf = to.components().collect();
            let sent = self.sent.remove(&to);
            if let Some(first) = first_name.and_then(find) {
                link_again(&first, &to)?;
            } else if kind_of(entry) == Kind::Folder {
                folders.push((mode_of(entry)?, self.time_of(entry, sent.as_ref())?, to.clone()));
                match to.symlink_metadata() {
                    Ok(metadata) if metadata.is_dir() => open_folder(&to, &metadata)?,
                    _ => remove_tree(&to).and_then(|()| fs::create_dir(&to))?,
                }
            } else if entry.size() > MAX_FILE
                && sent.as_ref().is_none_or(|it| it.len() != entry.size())
            {
                return Err(io::Error::other(format!(
                    "{} is over {}; write that file elsewhere, such as in /tmp",
                    to.file_name().unwrap_or_default().display(),
                    Size(MAX_FILE)
                )));
            } else {
                self.unpack_file(entry, &to, sent)?;
            }
            Ok(true)
        })?;
        let mut gone: Vec<_> = self.sent.into_iter().collect();
        gone.sort_by(|(a, _), (b, _)| b.cmp(a));
        for (path, sent) in gone {
            // A link in place of a folder above it may lead anywhere on this machine.
            let folder = path.parent().unwrap_or(&path);
            if !folder.canonicalize().is_ok_and(|real| real == folder) {
                continue;
            }
            // Another job may have written it in a cache since.
            match path.symlink_metadata() {
                Ok(now) if now.is_dir() && sent.is_dir() => drop(fs::remove_dir(&path)),
                Ok(now) if is_same_file(&now, &sent) => {
                    open_folder(folder, &folder.metadata()?)?;
                    fs::remove_file(path)?;
                }
                _ => {}
            }
        }
        for (mode, time, folder) in folders.into_iter().rev() {
            fs::set_permissions(&folder, Permissions::from_mode(mode))?;
            time.give_to(&folder)?;
        }
        Ok(())
    }

    /// The exact time that was sent, if the entry's is the same.
    fn time_of(&self, entry: &Entry, sent: Option<&Metadata>) -> io::Result<FileTime> {
        let seconds = i64::try_from(entry.header().mtime()?).unwrap_or(0);
        if let Some(sent) = sent.map(FileTime::modified) {
            let is_rounded_up = self.rounds_times && sent.nanoseconds() >= 500_000_000;
            if seconds == sent.seconds() + i64::from(is_rounded_up) {
                return Ok(sent);
            }
        }
        let time = FileTime::new(seconds, 0);
        let now = FileTime::now();
        Ok(match self.began {
            Some(began) if (began.seconds()..=now.seconds() + 1).contains(&seconds) => {
                time.max(began).min(now)
            }
            _ => time,
        })
    }

    fn unpack_file(&self, entry: &mut Entry, to: &Path, sent: Option<Metadata>) -> io::Result<()> {
        let kind = kind_of(entry);
        let mode = mode_of(entry)?;
        let mut time = self.time_of(entry, sent.as_ref())?;
        let target = entry.link_name()?.map(|target| target.into_owned());
        let looks_the_same = sent.filter(|sent| {
            Kind::of(sent) == kind
                && FileTime::modified(sent) == time
                && (kind != Kind::File
                    || (sent.len(), sent.mode() & 0o7777) == (entry.size(), mode))
                && (kind != Kind::Link || to.read_link().ok() == target)
        });
        match looks_the_same {
            Some(sent) => {
                let is_as_sent = to.symlink_metadata().is_ok_and(|now| is_same_file(&now, &sent));
                if kind != Kind::File || !is_as_sent || !overwrite_differences(entry, to)? {
                    return Ok(());
                }
                // It was written within the second that its old time is in.
                if let Some(began) =
                    self.began.filter(|began| began.seconds() <= time.seconds() + 1)
                {
                    time = time.max(began);
                }
            }
            None => {
                remove_tree(to)?;
                match (kind, target) {
                    (Kind::File, _) => drop(io::copy(entry, &mut File::create_new(to)?)?),
                    (Kind::Link, Some(target)) => std::os::unix::fs::symlink(target, to)?,
                    _ if entry.header().entry_type().is_fifo() => {
                        rustix::fs::mkfifoat(rustix::fs::CWD, to, rustix::fs::Mode::empty())?;
                    }
                    _ => return Ok(()),
                }
            }
        }
        if kind != Kind::Link {
            fs::set_permissions(to, Permissions::from_mode(mode))?;
        }
        time.give_to(to)
    }
}

fn mode_of(entry: &Entry) -> io::Result<u32> {
    Ok(entry.header().mode()? & 0o7777)
}

/// A further name for a file changes its stamp, but not this.
fn is_same_file(now: &Metadata, then: &Metadata) -> bool {
    let as_written = |it: &Metadata| (it.ino(), it.len(), Stamp::of(it).modified);
    as_written(now) == as_written(then)
}

fn link_again(first: &Path, to: &Path) -> io::Result<()> {
    let inode = first.symlink_metadata()?.ino();
    if to.symlink_metadata().is_ok_and(|it| it.ino() == inode) {
        return Ok(());
    }
    remove_tree(to).and_then(|()| fs::hard_link(first, to))
}

/// Makes a file of the same size hold `content`, and returns whether it held anything else.
fn overwrite_differences(content: &mut impl Read, path: &Path) -> io::Result<bool> {
    const PIECE: u64 = 1 << 20;
    let old = File::open(path)?;
    let mut differs = false;
    for start in (0..old.metadata()?.len()).step_by(PIECE as usize) {
        let mut new = Vec::new();
        content.take(PIECE).read_to_end(&mut new)?;
        let mut then = vec![0; new.len()];
        old.read_exact_at(&mut then, start)?;
        if new != then {
            differs = true;
            fs::set_permissions(path, Permissions::from_mode(0o600))?;
            File::options().write(true).open(path)?.write_all_at(&new, start)?;
        }
    }
    Ok(differs)
}
