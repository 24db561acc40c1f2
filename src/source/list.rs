//! Decides which files make up the source. It walks the checkout by its `.gitignore` rules, asks
//! `git` for tracked files and submodules, and adds what the suite's `include` names.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use super::listing::{Entry, Listing};
use super::own_folders::is_ours;
use super::{git, links};
use crate::suite::{Glob, SourceRules};
use crate::text;
use crate::warning::Warning;

/// The files and folders that jobs get.
pub fn paths(rules: &SourceRules) -> io::Result<Vec<PathBuf>> {
    Ok(Listing::of(rules)?.entries.into_keys().collect())
}

impl Listing {
    pub fn of(rules: &SourceRules) -> io::Result<Self> {
        let mut listing = Self { root: rules.root.canonicalize()?, ..Self::default() };
        let root = listing.root.clone();
        listing.add_checkout(&root)?;
        if rules.with_git && root.join(".git").exists() {
            listing.add_everything(&root.join(".git"))?;
        }
        for glob in &rules.include {
            listing.add_included(glob)?;
        }
        listing.ignored_blindly = git::repository(&root).is_none()
            && listing.entries.keys().any(|path| path.ends_with(".gitignore"));
        links::fix(&mut listing);
        Ok(listing)
    }

    /// Adds a path and the folders above it. One that is gone, or lies behind a link, is left out.
    fn add(&mut self, path: &Path) -> io::Result<()> {
        let Ok(relative) = path.strip_prefix(&self.root) else { return Ok(()) };
        if self.entries.contains_key(relative) {
            return Ok(());
        }
        let Some(parent) = relative.parent() else { return Ok(()) };
        let metadata = match path.symlink_metadata() {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(()),
            metadata => metadata.map_err(super::snapshot::naming(path))?,
        };
        if parent != "" {
            self.add(&self.root.join(parent))?;
            if self.entries.get(parent) != Some(&Entry::Folder) {
                return Ok(());
            }
        }
        let entry = match metadata.file_type() {
            kind if kind.is_dir() => Entry::Folder,
            kind if kind.is_file() => Entry::File,
            kind if kind.is_symlink() => Entry::Link(path.read_link()?),
            _ => return Ok(()),
        };
        self.entries.insert(relative.to_owned(), entry);
        Ok(())
    }

    fn add_everything(&mut self, top: &Path) -> io::Result<()> {
        let walk = walkdir::WalkDir::new(top).follow_root_links(false).into_iter();
        for entry in walk.filter_entry(|entry| !is_ours(entry.path())) {
            self.add(entry.map_err(io::Error::other)?.path())?;
        }
        Ok(())
    }

    fn add_included(&mut self, glob: &Glob) -> io::Result<()> {
        let root = self.root.clone();
        let mut found = false;
        let start = root.join(glob.fixed_start());
        let walk = walkdir::WalkDir::new(&start).follow_root_links(false).into_iter();
        let is_wanted =
            |entry: &walkdir::DirEntry| entry.file_name() != ".git" && !is_ours(entry.path());
        for entry in walk.filter_entry(is_wanted).take_while(|_| start.symlink_metadata().is_ok()) {
            let path = entry.map_err(io::Error::other)?.into_path();
            let relative = path.strip_prefix(&root).unwrap_or(&path);
            if glob.covers(relative) {
                self.add(&path)?;
                found |= self.entries.contains_key(relative);
            }
        }
        if !found {
            self.warnings.push(Warning::NothingToInclude { glob: glob.to_string() });
        }
        Ok(())
    }

    /// Adds what no `.gitignore` names, and what git tracks all the same. A repository within it
    /// has rules of its own, so it is added as a checkout of its own.
    fn add_checkout(&mut self, top: &Path) -> io::Result<()> {
        let in_repository = git::repository(top).is_some();
        let mut walk = ignore::WalkBuilder::new(top);
        // Only the rules that travel with the source, so that every machine gives the same files.
        walk.hidden(false).ignore(false).git_global(false).git_exclude(false);
        walk.require_git(in_repository).parents(in_repository);
        let outermost = top.to_owned();
        walk.filter_entry(move |entry| {
            let folder = entry.path().parent().unwrap_or(&outermost);
            let in_inner_repository = folder != outermost && folder.join(".git").exists();
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            entry.file_name() != ".git"
                && !in_inner_repository
                && !(is_folder && is_ours(entry.path()))
        });
        let mut inner = BTreeSet::new();
        for entry in walk.build().skip(1) {
            let entry = entry.map_err(io::Error::other)?;
            self.add(entry.path())?;
            if entry.file_type().is_some_and(|kind| kind.is_dir())
                && entry.path().join(".git").exists()
            {
                inner.insert(entry.into_path());
            }
        }
        if in_repository {
            inner.extend(self.add_tracked(top)?);
        }
        inner.iter().try_for_each(|repository| self.add_checkout(repository))
    }

    /// With no `.gitignore` here or above, the walk has already found all that git tracks.
    fn note_git_failure(&mut self, top: &Path, why: &str) {
        let has_rules = self.entries.keys().any(|path| path.ends_with(".gitignore"));
        if has_rules || !top.join(".git").exists() {
            let top = top.display();
            self.git_failure = Some(format!(
                "git cannot list the files of {top} ({why}), so jobs may lack some that it tracks though .gitignore names them; install or fix git"
            ));
        }
    }

    /// Returns the submodules that are checked out.
    fn add_tracked(&mut self, top: &Path) -> io::Result<Vec<PathBuf>> {
        let tracked = match git::tracked(top) {
            Ok(tracked) => tracked,
            Err(why) => {
                self.note_git_failure(top, &why);
                return Ok(Vec::new());
            }
        };
        let mut submodules = Vec::new();
        let mut empty = Vec::new();
        // A run folder is left out even if it is committed.
        let mut ours = BTreeMap::new();
        for git::Tracked { path, is_submodule } in tracked {
            let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != top);
            if folders
                .any(|folder| *ours.entry(folder.to_owned()).or_insert_with(|| is_ours(folder)))
            {
                continue;
            }
            self.add(&path)?;
            if !is_submodule {
                continue;
            }
            if path.join(".git").exists() {
                submodules.push(path);
            } else if path.read_dir().map_or(true, |mut all| all.next().is_none()) {
                empty.push(path);
            }
        }
        ours.retain(|_, is_ours| *is_ours);
        if !ours.is_empty() {
            let names =
                ours.keys().map(|path| path.strip_prefix(&self.root).unwrap_or(path).display());
            self.warnings.push(Warning::RunFoldersTracked { folders: text::list(names) });
        }
        if !empty.is_empty() {
            let names =
                empty.iter().map(|path| path.strip_prefix(&self.root).unwrap_or(path).display());
            self.warnings.push(Warning::EmptySubmodules { folders: text::list(names) });
        }
        Ok(submodules)
    }
}
