//! Reads chosen files from a container, in few requests and without reading much else.
//!
//! An engine gives one path for each request, as a tar of all that is beneath it. So the folder that
//! holds all the wanted files is read first. If too much of it is unwanted, that is abandoned, and
//! each of its parts is tried in the same way.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use tar::{Archive, EntryType};

use super::container::EngineContainer;
use crate::backend::keep::copy_failed;
use crate::backend::workspace::{Found, Kind, Visit, Wanted};
use crate::outcome::Fault;
use crate::suite::Size;

/// An engine sends about this many bytes in the time that one more request would take.
const REQUEST_COST: u64 = 2 << 20;
/// And about this many in the time that it spends on each entry.
const ENTRY_COST: u64 = 8 << 10;
/// Where there is no other way to a file, one of up to this size is read just to get past it.
const MAX_UNWANTED: u64 = 8 << 30;

type Tar = Box<dyn Read + Send>;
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
            // Docker names the top entry after the folder. Podman calls a volume's top `/`.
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

fn joined(folder: &Path, path: &Path) -> PathBuf {
    folder.join(path).components().collect()
}

/// One entry of a download.
pub struct Passing<'a, 'b> {
    /// From the download's root.
    pub path: PathBuf,
    /// For a hard link, the name that the file's content came under.
    pub first_name: Option<PathBuf>,
    pub entry: &'a mut Entry<'b>,
    /// How many of its bytes nobody has read.
    unread: u64,
}

impl Passing<'_, '_> {
    pub fn visit(&mut self, visit: Visit) -> Result<(), Fault> {
        let header = self.entry.header();
        let mode = header.mode().map_err(copy_failed)?;
        let modified = UNIX_EPOCH.checked_add(Duration::from_secs(header.mtime().unwrap_or(0)));
        let kind = kind_of(self.entry);
        let target = self.entry.link_name().map_err(copy_failed)?.map(|target| target.into_owned());
        let size = self.entry.size();
        let mut content = (&mut *self.entry).take(size);
        visit(Found {
            path: &self.path,
            kind,
            mode,
            size,
            modified: modified.unwrap_or(UNIX_EPOCH),
            target,
            content: &mut content,
        })?;
        self.unread = content.limit();
        Ok(())
    }
}

/// Reads beneath one folder of a container. Every method blocks.
pub struct Download<'a> {
    pub container: &'a EngineContainer,
    pub root: &'a Path,
}

impl Download<'_> {
    /// The mounts beneath a folder that its tar lacks. Podman gives what lies under them instead.
    pub fn mounts_left_out(&self, folder: &Path) -> Vec<PathBuf> {
        if !self.container.engine.description.is_podman {
            return Vec::new();
        }
        let places = self.container.mount_points.iter();
        let within = places.filter_map(|place| place.strip_prefix(self.root).ok());
        within.filter(|it| *it != folder && it.starts_with(folder)).map(Path::to_owned).collect()
    }

    /// Shows `each` the entries of a path, until it returns false or `budget` bytes have been wasted.
    fn stream(
        &self,
        path: &Path,
        is_folder: bool,
        budget: Option<u64>,
        each: &mut dyn FnMut(&mut Passing) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        // The slash makes the engine follow a link to a folder.
        let slash = if is_folder { "/" } else { "" };
        let tar = self.container.download(&format!("{}{slash}", joined(self.root, path).display()));
        let left_out = self.mounts_left_out(path);
        let mut wasted = 0_u64;
        let mut result = Ok(());
        let read = Entries::new(tar).for_each(|name, first_name, entry| {
            let mut passing = Passing {
                path: joined(path, name),
                first_name: first_name.map(|name| joined(path, name)),
                unread: entry.size(),
                entry,
            };
            let is_covered = left_out.iter().any(|mount| passing.path.starts_with(mount));
            let shown = if is_covered { Ok(true) } else { each(&mut passing) };
            let goes_on = shown.unwrap_or_else(|fault| {
                result = Err(fault);
                false
            });
            wasted = wasted.saturating_add(passing.unread.max(ENTRY_COST));
            if goes_on && budget.is_none() && passing.unread > MAX_UNWANTED {
                result = Err(too_large(&passing));
                return Ok(false);
            }
            Ok(goes_on && budget.is_none_or(|budget| wasted <= budget))
        });
        result.and(read.map_err(copy_failed))
    }

    /// Shows `each` everything beneath a folder.
    pub fn everything(
        &self,
        folder: &Path,
        each: &mut dyn FnMut(&mut Passing) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let nameable = folder.ancestors().find(|above| is_nameable(above)).unwrap_or(folder);
        self.stream(nameable, true, None, &mut |passing| {
            if passing.path != folder && passing.path.starts_with(folder) {
                each(passing)?;
            }
            Ok(true)
        })
    }

    /// Podman follows a link that is asked for by name.
    fn can_ask_for(&self, path: &Path, kind: Kind) -> bool {
        is_nameable(path) && !(kind == Kind::Link && self.container.engine.description.is_podman)
    }

    /// Visits each of these paths that exists.
    pub fn read(&self, mut wanted: Wanted, visit: Visit) -> Result<(), Fault> {
        let Some((first, &kind)) = wanted.first_key_value() else { return Ok(()) };
        if wanted.len() == 1 && self.can_ask_for(first, kind) {
            return self.stream(first, false, None, &mut |it| it.visit(visit).map(|()| false));
        }
        let holds_all = |folder: &&Path| {
            is_nameable(folder)
                && wanted.keys().all(|path| path != folder && path.starts_with(folder))
        };
        let folder = first.ancestors().skip(1).find(holds_all).unwrap_or(Path::new("")).to_owned();
        let part_of = |path: &Path| -> PathBuf {
            path.components().take(folder.components().count() + 1).collect()
        };
        let needs_this_folder = |path: &Path, kind: Kind| {
            let part = part_of(path);
            !self.can_ask_for(&part, if part == path { kind } else { Kind::Folder })
        };
        let is_the_only_way = wanted.iter().any(|(path, &kind)| needs_this_folder(path, kind));
        if is_the_only_way {
            self.read_folder(&folder, None, &mut wanted, visit)?;
        } else if joined(self.root, &folder) != Path::new("/") {
            let budget = wanted.len() as u64 * REQUEST_COST;
            self.read_folder(&folder, Some(budget), &mut wanted, visit)?;
        }

        let mut parts: BTreeMap<PathBuf, Wanted> = BTreeMap::new();
        for (path, kind) in wanted {
            if needs_this_folder(&path, kind) {
                continue;
            } else if part_of(&path) == path {
                self.read([(path, kind)].into(), visit)?;
            } else {
                parts.entry(part_of(&path)).or_default().insert(path, kind);
            }
        }
        parts.into_values().try_for_each(|part| self.read(part, visit))
    }

    /// Reads one folder, and takes the paths that it visits out of `wanted`.
    fn read_folder(
        &self,
        folder: &Path,
        budget: Option<u64>,
        wanted: &mut Wanted,
        visit: Visit,
    ) -> Result<(), Fault> {
        let mut hard_links = BTreeMap::new();
        self.stream(folder, true, budget, &mut |passing| {
            if wanted.remove(&passing.path).is_some() {
                match passing.first_name.take() {
                    Some(first_name) => {
                        hard_links.insert(passing.path.clone(), first_name);
                    }
                    None => passing.visit(visit)?,
                }
            }
            Ok(!wanted.is_empty())
        })?;
        for (path, first_name) in hard_links {
            let first_name = Wanted::from([(first_name, Kind::File)]);
            self.read(first_name, &mut |found| {
                visit(Found { path: &path, content: found.content, ..found })
            })?;
        }
        Ok(())
    }
}

fn too_large(passing: &Passing) -> Fault {
    Fault::workload(format!(
        "the job's files cannot be read past {}, which is over {}; write that file elsewhere, such as in /tmp",
        passing.path.display(),
        Size(MAX_UNWANTED)
    ))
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
