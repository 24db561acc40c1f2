//! Shows a shell the files of the checkout that are not source, such as `.git` and what git ignores.
//! They may be huge, so each is a link to the checkout's own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{CWD, RenameFlags};
use tokio_util::sync::CancellationToken;

use super::mirror::{Mirror, Pair};
use super::side::{Content, Side, make_folder};
use crate::backend::workspace::tree::tree_of;
use crate::backend::workspace::{Kind, Replica};
use crate::source::{FileTime, Listing};

/// An ignored folder with up to this many entries is a real one with links in it. git then still
/// ignores it by a pattern such as `build/`, and `rm -r build/` leaves the checkout's files alone.
const MAX_LINKS: usize = 1000;

impl Mirror {
    /// The entry of the checkout that `path` leads to, if that is one of our links.
    pub(super) fn linked_entry(&self, path: &Path) -> Option<PathBuf> {
        let target = self.workspace.join(path).read_link().ok()?;
        let entry = target.strip_prefix(self.link_base.as_ref()?).ok()?;
        self.linked.get(entry).cloned()
    }

    /// Brings the links up to date, and takes them out of `paths`, which lists the workspace.
    pub(super) fn follow_ignored(&mut self, listing: &Listing, paths: &mut BTreeSet<PathBuf>) {
        if self.link_base.is_none() {
            return;
        }
        let mut links = Vec::new();
        paths.retain(|path| {
            let is_link = self.workspace.join(path).is_symlink();
            let entry = if is_link { self.linked_entry(path) } else { None };
            entry.map(|entry| links.push((path.clone(), entry))).is_none()
        });
        self.follow_links(links, listing);
        let replaced = self.linked.iter().filter(|path| paths.contains(*path));
        for path in replaced.cloned().collect::<Vec<_>>() {
            if self.replace_link(&path, paths).is_err() {
                paths.remove(&path);
            }
        }
        let is_shown = |pair: &Pair| pair.inside.content == Some(Content::Folder);
        let folders =
            self.pairs.iter().filter(|(_, pair)| is_shown(pair)).map(|(path, _)| path.clone());
        let mut waiting: Vec<_> = folders.chain([PathBuf::new()]).collect();
        while let Some(folder) = waiting.pop() {
            let is_source = folder == Path::new("") || listing.entries.contains_key(&folder);
            for entry in self.checkout.join(&folder).read_dir().into_iter().flatten().flatten() {
                let path = folder.join(entry.file_name());
                if listing.entries.contains_key(&path) || !self.is_free(&path) {
                    continue;
                }
                let is_small =
                    |entries: fs::ReadDir| entries.take(MAX_LINKS + 1).count() <= MAX_LINKS;
                let is_opened = is_source
                    && entry.file_name() != ".git"
                    && entry.file_type().is_ok_and(|kind| kind.is_dir())
                    && entry.path().read_dir().is_ok_and(is_small);
                if !is_opened {
                    let _ = self.link(&path);
                } else if make_folder(&self.workspace, &path).is_ok() {
                    self.pairs.insert(path.clone(), Pair::of_folders());
                    waiting.push(path);
                }
            }
        }
    }

    /// Whether the shell has nothing at this path, and never had.
    fn is_free(&self, path: &Path) -> bool {
        !self.pairs.contains_key(path)
            && !self.linked.contains(path)
            && !self.private.contains(path)
            && !self.is_mounted(path)
            && self.workspace.join(path).symlink_metadata().is_err()
    }

    fn link(&mut self, path: &Path) -> io::Result<()> {
        let base = self.link_base.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        // Its folder may have been deleted or replaced a moment ago.
        let folder = self.workspace.join(path.parent().unwrap_or(path));
        if folder.canonicalize()? != folder {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        std::os::unix::fs::symlink(base.join(path), self.workspace.join(path))?;
        self.linked.insert(path.to_owned());
        Ok(())
    }

    /// Does to the checkout's entries what the shell did to their links. Each link comes with the
    /// entry that it leads to.
    fn follow_links(&mut self, links: Vec<(PathBuf, PathBuf)>, listing: &Listing) {
        let (in_place, elsewhere): (Vec<_>, Vec<_>) =
            links.into_iter().partition(|(path, entry)| path == entry);
        let in_place: BTreeSet<_> = in_place.into_iter().map(|(path, _)| path).collect();
        // Where each entry that is to move lies now.
        let mut waiting: BTreeMap<_, _> =
            elsewhere.iter().map(|(_, entry)| (entry, entry.clone())).collect();
        waiting.retain(|entry, _| !in_place.contains(*entry));
        let mut moved = BTreeMap::new();
        let mut relinked = Vec::new();
        for (path, entry) in &elsewhere {
            let done = match waiting.get(entry).cloned() {
                Some(from) => self.move_entry(&from, path, &mut waiting).inspect(|()| {
                    waiting.remove(entry);
                    moved.insert(entry, path);
                }),
                None => self.copy_entry(moved.get(entry).unwrap_or(&entry), path),
            };
            relinked.extend(done.ok().map(|()| path));
        }
        self.linked.retain(|entry| !moved.contains_key(entry));
        for path in relinked {
            self.pairs.remove(path);
            let _ = fs::remove_file(self.workspace.join(path)).and_then(|()| self.link(path));
        }
        for path in in_place {
            let is_gone = self.checkout.join(&path).symlink_metadata().is_err();
            if (is_gone || listing.entries.contains_key(&path))
                && fs::remove_file(self.workspace.join(&path)).is_ok()
            {
                self.linked.remove(&path);
            }
        }
    }

    fn move_entry(
        &mut self,
        from: &Path,
        to: &Path,
        waiting: &mut BTreeMap<&PathBuf, PathBuf>,
    ) -> io::Result<()> {
        let [old, new] = [from, to].map(|path| self.checkout.join(path));
        if from == to {
            return Ok(());
        }
        // The entry that is in the way is to move too, as after `mv b c; mv a b`.
        if let Some(other) = waiting.values_mut().find(|place| *place == to) {
            rustix::fs::renameat_with(CWD, old, CWD, new, RenameFlags::EXCHANGE)?;
            *other = from.to_owned();
            return Ok(());
        }
        old.symlink_metadata()?;
        self.make_way(to).and_then(|()| fs::rename(old, new))
    }

    /// `cp -r` copies a link, where it would have copied the entry.
    fn copy_entry(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let tree = tree_of(&self.checkout.join(from));
        let top = tree.get(Path::new("")).ok_or(io::ErrorKind::NotFound)?;
        self.make_way(to)?;
        let mut copy = Replica::default();
        copy.folder = self.checkout.join(to);
        match top.kind() {
            Kind::Folder => copy.fill(&tree, true, &CancellationToken::new()),
            _ => fs::copy(self.checkout.join(from), &copy.folder)
                .and_then(|_| top.give_attributes_to(&copy.folder)),
        }
    }

    /// Frees a path of the checkout. A file that is there is kept aside, and a folder must be empty.
    fn make_way(&mut self, path: &Path) -> io::Result<()> {
        make_folder(&self.checkout, path.parent().unwrap_or(path))?;
        match Side::default().look_again(&self.checkout, path)?.content {
            None => Ok(()),
            Some(Content::Folder) => fs::remove_dir(self.checkout.join(path)),
            Some(content) => self.keep_deleted(path, &content),
        }
    }

    /// The shell put something of its own in place of a link. A file replaces a file, as after
    /// `sed -i`. Anything else must not be mixed with what the checkout has there.
    fn replace_link(&mut self, path: &Path, paths: &mut BTreeSet<PathBuf>) -> io::Result<()> {
        let ours = self.workspace.join(path).symlink_metadata()?;
        match self.checkout.join(path).symlink_metadata() {
            Err(_) => {}
            // If the editor saved it later, both have changed it.
            Ok(real) if real.is_file() && ours.is_file() => {
                if FileTime::changed(&real) < FileTime::changed(&ours) {
                    self.make_way(path)?;
                }
            }
            Ok(_) => {
                self.private.insert(path.to_owned());
                paths.retain(|other| !other.starts_with(path));
            }
        }
        self.linked.remove(path);
        Ok(())
    }
}
