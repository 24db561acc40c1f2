//! Keeps a shell's workspace and the user's checkout in step.
//!
//! It remembers what both had at each path. A path that has since changed on one side is copied to
//! the other. If it changed on both, the editor wins, and the shell's version is kept aside.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::kept::Kept;
use super::side::{Content, Side, keep_as_private};
use crate::backend::Shared;
use crate::backend::local::remove_tree;
use crate::backend::state::Slot;
use crate::backend::workspace::layout::WORKSPACE;
use crate::backend::workspace::{Kind, Start};
use crate::source::{self, Form, Listing, Stamp};
use crate::suite::SourceRules;

#[derive(Clone, Default)]
pub(super) struct Pair {
    pub inside: Side,
    pub outside: Side,
    /// The file came from the checkout, so the shell may be deleting its only copy.
    is_users: bool,
}

pub struct Mirror {
    rules: SourceRules,
    pub(super) checkout: PathBuf,
    pub(super) workspace: PathBuf,
    pub(super) pairs: BTreeMap<PathBuf, Pair>,
    /// Mounts and caches. Nothing is copied to or from them.
    mounted: Vec<PathBuf>,
    /// What `prepare` added. What the shell writes there does not go back.
    pub(super) private: HashSet<PathBuf>,
    /// Where the shell sees the checkout, if it does.
    pub(super) link_base: Option<PathBuf>,
    /// The ignored entries that have been linked.
    pub(super) linked: BTreeSet<PathBuf>,
    kept: Kept,
    /// The files that were deleted from the checkout: where each is kept, and its digest.
    deleted: Vec<(PathBuf, String)>,
}

fn content_of(form: &Form) -> Content {
    match form.clone() {
        Form::Folder(_) => Content::Folder,
        Form::File { digest, is_executable, .. } => Content::File { digest, is_executable },
        Form::Link(target) => Content::Link(target),
    }
}

impl Pair {
    pub fn of_folders() -> Self {
        let folder = Side::with(Some(Content::Folder));
        Self { inside: folder.clone(), outside: folder, is_users: true }
    }

    /// `prepare` changed the file, and that change must not reach the checkout.
    fn is_patched(&self) -> bool {
        let [inside, outside] = [&self.inside, &self.outside]
            .map(|side| side.content.as_ref().and_then(Content::digest));
        inside.zip(outside).is_some_and(|(inside, outside)| inside != outside)
    }
}

impl Mirror {
    /// `slot` has just been filled with `start`.
    pub fn new(shared: &Shared, start: &Start, slot: &Slot, link_base: Option<PathBuf>) -> Self {
        let snapshot = &shared.snapshot;
        let checkout = snapshot.listing.root.clone();
        let workspace = slot.root.folder.join(WORKSPACE);
        let is_source =
            |path: &Path| snapshot.items.contains_key(path) && !path.starts_with(".git");
        let mut pairs = BTreeMap::new();
        for (path, item) in &snapshot.items {
            if path == "" || !is_source(path) || start.is_mounted(path) {
                continue;
            }
            let mut outside =
                Side { content: Some(content_of(&item.form)), stamp: Some(item.stamp) };
            if let Form::Link(_) = item.form {
                // The copy's link may have been made relative.
                outside.content = checkout.join(path).read_link().ok().map(Content::Link);
            }
            // The source's copy has plain modes, which a moved file would take to the checkout.
            let _ = keep_as_private(&workspace.join(path), &checkout.join(path));
            let stamp = workspace.join(path).symlink_metadata().ok().map(|it| Stamp::of(&it));
            let inside = Side { content: content_at_start(start, path), stamp };
            pairs.insert(path.clone(), Pair { inside, outside, is_users: true });
        }
        let is_added = |path: &&PathBuf| !is_source(path) && path.parent().is_some_and(is_source);
        let mut private: HashSet<_> = start.entries.keys().filter(is_added).cloned().collect();
        // A commit must reach the real repository.
        if link_base.is_some() && remove_tree(&workspace.join(".git")).is_ok() {
            private.remove(Path::new(".git"));
        }
        Self {
            rules: SourceRules { with_git: false, ..shared.site.source.clone() },
            checkout,
            workspace,
            pairs,
            mounted: start.mounted.clone(),
            private,
            link_base,
            linked: BTreeSet::new(),
            kept: Kept::new(shared.secrets.clone()),
            deleted: Vec::new(),
        }
    }

    pub(super) fn is_mounted(&self, path: &Path) -> bool {
        self.mounted.iter().any(|mount| path.starts_with(mount))
    }

    /// Copies what has changed. Whatever fails is tried again the next time.
    pub fn follow(&mut self) {
        let Ok(listing) = Listing::of(&self.rules) else { return };
        let mut paths = self.paths_in_workspace();
        let is_link = |folder: &Path| {
            folder
                .ancestors()
                .any(|it| matches!(listing.entries.get(it), Some(source::Entry::Link(_))))
        };
        // A file keeps its stamp when its folder is moved, and may then be reached through a link.
        for (path, Pair { inside, outside, .. }) in &mut self.pairs {
            inside.stamp.take_if(|_| !paths.contains(path));
            outside.stamp.take_if(|_| path.parent().is_some_and(is_link));
        }
        self.follow_ignored(&listing, &mut paths);
        paths.extend(listing.entries.into_keys().filter(|path| !self.is_mounted(path)));
        paths.extend(self.pairs.keys().cloned());
        // What a folder holds is removed before it, and made after it.
        let mut unfinished = Vec::new();
        for path in paths.iter().rev() {
            if !matches!(self.reconcile(path, false), Ok(true)) {
                unfinished.push(path);
            }
        }
        for path in unfinished.into_iter().rev() {
            if let Err(error) = self.reconcile(path, true) {
                tracing::debug!("{} is not in step: {error}", path.display());
            }
        }
    }

    fn paths_in_workspace(&self) -> BTreeSet<PathBuf> {
        let within = |path: &Path| path.strip_prefix(&self.workspace).unwrap_or(path).to_owned();
        let goes_back = |entry: &walkdir::DirEntry| {
            let path = within(entry.path());
            !self.private.contains(&path) && !self.is_mounted(&path)
        };
        let walk = walkdir::WalkDir::new(&self.workspace).follow_root_links(false).min_depth(1);
        walk.into_iter()
            .filter_entry(goes_back)
            .flatten()
            .map(|entry| within(entry.path()))
            .collect()
    }

    /// Brings one path in step, and returns whether it is. Without `may_add`, it only removes.
    fn reconcile(&mut self, path: &Path, may_add: bool) -> io::Result<bool> {
        let then = self.pairs.get(path).cloned().unwrap_or_default();
        let mut now = Pair {
            inside: then.inside.look_again(&self.workspace, path)?,
            outside: then.outside.look_again(&self.checkout, path)?,
            is_users: then.is_users,
        };
        if matches!(now.inside.content, Some(Content::Link(_))) && self.linked_entry(path).is_some()
        {
            return Ok(true);
        }
        let by_shell = now.inside.content != then.inside.content;
        let by_editor = now.outside.content != then.outside.content;
        now.is_users |= by_editor;
        if now.inside.content == now.outside.content || !(by_shell || by_editor) {
            self.remember(path, now);
            return Ok(true);
        }
        let goes_in = by_editor && (now.outside.content.is_some() || !by_shell);
        if !goes_in && then.is_patched() {
            return Ok(true);
        }
        let (from, to) =
            if goes_in { (&now.outside, &now.inside) } else { (&now.inside, &now.outside) };
        let content = from.content.clone();
        let mut to = to.clone();
        let (from_top, to_top) = if goes_in {
            (&self.checkout, &self.workspace)
        } else {
            (&self.workspace, &self.checkout)
        };
        let (from_top, to_top) = (from_top.clone(), to_top.clone());

        let is_folder = |content: &Option<Content>| *content == Some(Content::Folder);
        let is_conflict = goes_in && by_shell;
        let is_removed = content.is_none() || is_folder(&content) != is_folder(&to.content);
        if let Some(old) = to.content.as_ref().filter(|_| is_conflict || is_removed) {
            let whole = to_top.join(path);
            match old {
                // It may still hold ignored files, and then it stays.
                Content::Folder if content.is_none() => drop(fs::remove_dir(whole)),
                Content::Folder => fs::remove_dir(whole)?,
                _ if is_conflict => drop(self.kept.take(&whole, &Path::new(WORKSPACE).join(path))?),
                _ if !goes_in && now.is_users => self.keep_deleted(path, old)?,
                _ => fs::remove_file(whole)?,
            }
            to = to.look_again(&to_top, path)?;
            // So that the removal is not taken for a change of that side's own.
            let mut pair = if content.is_none() { now.clone() } else { then };
            *(if goes_in { &mut pair.inside } else { &mut pair.outside }) = to.clone();
            self.remember(path, pair);
        }
        let Some(content) = content else { return Ok(true) };
        if may_add {
            to.replace(&to_top, path, &content, &from_top.join(path))?;
            // It may be a file of the user's that the shell has moved.
            let is_moved =
                self.deleted.iter().any(|(_, digest)| Some(&**digest) == content.digest());
            let both = Side::with(Some(content));
            let is_users = now.is_users || is_moved;
            self.remember(path, Pair { inside: both.clone(), outside: both, is_users });
        }
        Ok(may_add)
    }

    /// Takes a file or a link out of the checkout.
    pub(super) fn keep_deleted(&mut self, path: &Path, content: &Content) -> io::Result<()> {
        let kept = self.kept.take(&self.checkout.join(path), &Path::new("deleted").join(path))?;
        self.deleted.extend(content.digest().map(|digest| (kept, digest.to_owned())));
        Ok(())
    }

    fn remember(&mut self, path: &Path, pair: Pair) {
        if pair.inside.content.is_none() && pair.outside.content.is_none() {
            self.pairs.remove(path);
        } else if let Some(known) = self.pairs.get_mut(path) {
            *known = pair;
        } else {
            self.pairs.insert(path.to_owned(), pair);
        }
    }

    /// Moves out of the slot whatever was written there and did not go back. Returns its folder.
    pub fn finish(&mut self, slot: &Slot, caches: &[String]) -> io::Result<Option<PathBuf>> {
        let mut kept = std::mem::take(&mut self.kept);
        let is_in_step = |path: &Path| {
            let Some(Pair { inside: then, .. }) = self.pairs.get(path) else { return false };
            then.look_again(&self.workspace, path).is_ok_and(|now| now.content == then.content)
        };
        kept.take_changes(slot, caches, |path, _| {
            is_in_step(path) || self.linked_entry(path).is_some()
        })?;
        // A file that is still in the checkout was only moved.
        let in_checkout =
            self.pairs.values().filter_map(|pair| pair.outside.content.as_ref()?.digest());
        let in_checkout: HashSet<_> = in_checkout.collect();
        for (path, _) in self.deleted.iter().filter(|(_, digest)| in_checkout.contains(&**digest)) {
            fs::remove_file(path)?;
        }
        Ok(kept.finish())
    }
}

fn content_at_start(start: &Start, path: &Path) -> Option<Content> {
    let node = start.tree.get(&Path::new(WORKSPACE).join(path))?;
    match start.source.get(path).map(|file| file.content.clone()) {
        Some(source::Content::File(digest)) => {
            Some(Content::File { digest, is_executable: node.mode & 0o100 != 0 })
        }
        Some(source::Content::Link(target)) => Some(Content::Link(target)),
        None => Some(Content::Folder).filter(|_| node.kind() == Kind::Folder),
    }
}
