//! Reads the tars in which an engine gives a container's files.

use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use tar::{Archive, EntryType};

use crate::backend::keep::copy_failed;
use crate::backend::workspace::{Found, Kind, Visit};
use crate::outcome::Fault;

pub type Tar = Box<dyn Read + Send>;
pub type Entry<'a> = tar::Entry<'a, Tar>;

/// The entries of an engine's tar.
pub struct Entries(Archive<Tar>);

impl Entries {
    pub fn new(tar: Tar) -> Self {
        Self(Archive::new(tar))
    }

    /// Gives `each` every entry and its path below the top one, until it returns false. For a hard
    /// link it also gives the file's first name. A path that does not exist has no entries.
    pub fn for_each(
        mut self,
        mut each: impl FnMut(&Path, Option<&Path>, &mut Entry) -> io::Result<bool>,
    ) -> io::Result<()> {
        let mut top: Option<PathBuf> = None;
        for entry in self.0.entries()? {
            let mut entry = match entry {
                Err(error) if top.is_none() && error.kind() == io::ErrorKind::NotFound => {
                    return Ok(());
                }
                entry => entry?,
            };
            let name = entry.path()?.into_owned();
            // Docker names the top entry after the folder. Podman 5.8 calls a volume's top `/`.
            let top = top.get_or_insert_with(|| name.clone());
            let mut first_name = None;
            if entry.header().entry_type().is_hard_link() {
                first_name = Some(below(top, &entry.link_name()?.unwrap_or_default())?);
            }
            if !each(&below(top, &name)?, first_name.as_deref(), &mut entry)? {
                break;
            }
        }
        // A path that exists is itself an entry, so this must not pass for an empty folder.
        if top.is_none() {
            return Err(io::Error::other("the engine's answer was empty"));
        }
        Ok(())
    }
}

fn below(top: &Path, name: &Path) -> io::Result<PathBuf> {
    let is_plain = |rest: &&Path| rest.components().all(|it| matches!(it, Component::Normal(_)));
    let rest = name.strip_prefix(top).ok().filter(is_plain);
    let problem = || io::Error::other(format!("{} leads out of its folder", name.display()));
    rest.map(Path::to_owned).ok_or_else(problem)
}

/// A hard link counts as [`Kind::Other`], since its entry has no content.
pub fn kind_of(entry: &Entry) -> Kind {
    match entry.header().entry_type() {
        EntryType::Regular | EntryType::GNUSparse => Kind::File,
        EntryType::Directory => Kind::Folder,
        EntryType::Symlink => Kind::Link,
        _ => Kind::Other,
    }
}

/// Whether the engine's API can be asked for this path.
pub fn is_nameable(path: &Path) -> bool {
    path.to_str().is_some_and(|text| !text.contains(char::REPLACEMENT_CHARACTER))
}

/// Visits each entry of the tar of `top`. It blocks.
pub fn read_each(tar: Tar, top: &Path, visit: Visit) -> Result<(), Fault> {
    let mut visited = Ok(());
    let read = Entries::new(tar).for_each(|path, _, entry| {
        visited = visit(Found {
            path: &top.join(path).components().collect::<PathBuf>(),
            kind: kind_of(entry),
            mode: entry.header().mode()?,
            size: entry.size(),
            modified: UNIX_EPOCH
                + Duration::from_secs(entry.header().mtime()?.min(u32::MAX.into())),
            target: entry.link_name()?.map(|target| target.into_owned()),
            content: entry,
        });
        Ok(visited.is_ok())
    });
    visited.and(read.map_err(copy_failed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_answer_is_not_an_empty_folder() {
        let entries = Entries::new(Box::new(io::empty()));
        assert!(entries.for_each(|_, _, _| Ok(true)).is_err());
    }

    /// No engine writes such names, so only a tar made here can show that we would refuse them.
    #[test]
    fn a_name_that_leads_out_of_the_folder_is_refused() {
        for name in ["out/trace/../../escaped", "/out/trace/escaped", "elsewhere/escaped"] {
            let mut tar = tar::Builder::new(Vec::new());
            for name in ["out/", name] {
                let mut header = tar::Header::new_old();
                header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
                header.set_size(0);
                header.set_cksum();
                tar.append(&header, io::empty()).unwrap();
            }
            let entries = Entries::new(Box::new(io::Cursor::new(tar.into_inner().unwrap())));
            let error = entries.for_each(|_, _, _| Ok(true)).unwrap_err();
            assert!(error.to_string().contains("leads out"), "{error}");
        }
    }
}
