//! Gets the user's own checkout ready to be the workspace of `probegate shell`. Every back end uses
//! it.
//!
//! What `prepare` added to the source is shown inside the checkout. Each such path needs a place to
//! mount on or a link there, and that is removed again when the shell ends.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::workspace::{Kind, Start};
use super::{Say, Shared};
use crate::outcome::Fault;
use crate::suite::{Job, WORKSPACE};

/// A path that jobs have and the source lacks. Its folder is part of the source.
pub struct Addition {
    pub path: PathBuf,
    pub kind: Kind,
}

pub fn additions(shared: &Shared, setup: &Job, prepared: &Start) -> Vec<Addition> {
    let source = Start::of_source(&shared.snapshot, &shared.site, setup);
    let is_source_folder =
        |path: &Path| path == "" || source.entries.get(path) == Some(&Kind::Folder);
    let mut additions = Vec::new();
    for (path, &kind) in &prepared.entries {
        if !source.entries.contains_key(path) && path.parent().is_some_and(is_source_folder) {
            additions.push(Addition { path: path.clone(), kind });
        }
    }
    additions
}

/// Something that we put in the checkout.
enum Placeholder {
    Folder,
    File,
    Link(PathBuf),
}

/// When it is dropped, it removes those of its placeholders that are still as it made them.
pub struct Checkout {
    pub root: PathBuf,
    made: Vec<(PathBuf, Placeholder)>,
}

fn unusable(path: &Path) -> impl Fn(io::Error) -> Fault {
    move |error| Fault::runner(format!("cannot use {} for the shell: {error}", path.display()))
}

impl Checkout {
    pub fn open(shared: &Shared) -> Result<Self, Fault> {
        let root = &shared.site.source.root;
        Ok(Self { root: root.canonicalize().map_err(unusable(root))?, made: Vec::new() })
    }

    /// Makes a place in the checkout for each of `additions`, of which `copies` has a copy. It
    /// returns those that a container must mount there.
    pub fn make_room(
        &mut self,
        additions: &[Addition],
        copies: &Path,
        say: Say,
    ) -> Result<Vec<PathBuf>, Fault> {
        let mut to_mount = Vec::new();
        let mut hidden = Vec::new();
        for Addition { path, kind } in additions {
            let is_shown = match kind {
                Kind::Folder => path.to_str().is_some() && self.need_folder(path)?,
                Kind::File => path.to_str().is_some() && self.need_file(path)?,
                Kind::Link => {
                    let target = copies.join(path).read_link().map_err(Fault::runner)?;
                    self.add_link(path, &target)?
                }
                Kind::Other => continue,
            };
            if !is_shown {
                hidden.push(path.clone());
            } else if *kind != Kind::Link {
                to_mount.push(path.clone());
            }
        }
        if !hidden.is_empty() {
            say(hidden_notice(&hidden));
        }
        Ok(to_mount)
    }

    /// Makes a place for each of the target's mounts and caches that lie in the workspace.
    pub fn make_room_for_mounts(&mut self, shared: &Shared, setup: &Job) -> Result<(), Fault> {
        for place in setup.work.mounted_in_workspace() {
            let mut mounts = setup.work.container.mounts.iter();
            let mount = mounts.find(|it| it.place() == Path::new(WORKSPACE).join(&place));
            let source = mount.and_then(|mount| mount.host_path(&shared.site.folder));
            if source.is_some_and(|source| source.is_file()) {
                self.need_file(&place)?;
            } else {
                self.need_folder(&place)?;
            }
        }
        Ok(())
    }

    /// Makes sure of a folder to mount on. It returns false if something else is there.
    fn need_folder(&mut self, path: &Path) -> Result<bool, Fault> {
        let whole = self.root.join(path);
        if whole.symlink_metadata().is_err() && self.need_folder_above(path)? {
            fs::create_dir(&whole).map_err(unusable(&whole))?;
            self.made.push((whole.clone(), Placeholder::Folder));
        }
        Ok(whole.is_dir())
    }

    fn need_folder_above(&mut self, path: &Path) -> Result<bool, Fault> {
        match path.parent() {
            Some(folder) => self.need_folder(folder),
            None => Ok(true),
        }
    }

    /// As [`Self::need_folder`], for a file.
    fn need_file(&mut self, path: &Path) -> Result<bool, Fault> {
        let whole = self.root.join(path);
        if whole.symlink_metadata().is_err() && self.need_folder_above(path)? {
            File::create_new(&whole).map_err(unusable(&whole))?;
            self.made.push((whole.clone(), Placeholder::File));
        }
        Ok(whole.symlink_metadata().is_ok_and(|it| it.is_file()))
    }

    /// It returns false if the checkout has something of its own there.
    pub fn add_link(&mut self, path: &Path, target: &Path) -> Result<bool, Fault> {
        let whole = self.root.join(path);
        if whole.symlink_metadata().is_ok() || !self.need_folder_above(path)? {
            return Ok(false);
        }
        std::os::unix::fs::symlink(target, &whole).map_err(unusable(&whole))?;
        self.made.push((whole, Placeholder::Link(target.to_owned())));
        Ok(true)
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        for (path, placeholder) in self.made.iter().rev() {
            let is_empty_file = || path.symlink_metadata().is_ok_and(|it| it.len() == 0);
            let _ = match placeholder {
                Placeholder::Folder => fs::remove_dir(path),
                Placeholder::File if is_empty_file() => fs::remove_file(path),
                Placeholder::Link(target) if path.read_link().is_ok_and(|it| it == *target) => {
                    fs::remove_file(path)
                }
                Placeholder::File | Placeholder::Link(_) => Ok(()),
            };
        }
    }
}

/// What to say of the additions that could not be shown.
pub fn hidden_notice(paths: &[PathBuf]) -> super::Progress {
    super::Progress::Notice(format!(
        "the shell has the checkout's own {}, and not what jobs get there",
        crate::text::list(paths.iter().map(|path| path.display()))
    ))
}
