//! Implements [`Files`] for a step's container. It takes the list of changes from the step's
//! `trailer` where that can be trusted, and reads files through `download`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::container::EngineContainer;
use super::download::{Download, is_nameable, kind_of};
use super::spec::{CHANGES, OUT, WORKSPACE};
use super::trailer::{Listing, Trailer};
use crate::backend::workspace::{Changes, Files, Kind, Start, Visit, Wanted};
use crate::outcome::Fault;

pub struct ContainerFiles {
    pub container: EngineContainer,
    pub trailer: Arc<Trailer>,
    /// The workspace is an overlay, whose upper layer is at [`CHANGES`].
    pub has_overlay: bool,
}

impl ContainerFiles {
    fn beneath<'a>(&'a self, root: &'a str) -> Download<'a> {
        Download { container: &self.container, root: Path::new(root) }
    }

    /// As [`Files::list`], and it is sure to include the image's own volumes.
    fn list_own(&self, folder: &Path, start: &Start) -> Result<Wanted, Fault> {
        let mut all = self.list(folder)?;
        for volume in self.beneath(WORKSPACE).mounts_left_out(folder) {
            if !start.is_mounted(&volume) {
                all.extend(self.list(&volume)?);
                all.insert(volume, Kind::Folder);
            }
        }
        Ok(all)
    }

    /// The script's list of changes, if it can be trusted to be all of them.
    fn listing(&self, start: &Start) -> Option<&Listing> {
        let listing = self.trailer.listing.as_ref()?;
        let Changes { touched, listed, names } = &listing.changes;
        // The script opens the witness for writing, so a list that calls it untouched misses changes.
        let misses_changes = start.witness().is_some_and(|witness| {
            // If the step deleted it, this is a changed folder above it.
            let nearest = witness.ancestors().find(|path| names.contains(*path));
            nearest.is_some_and(|path| !touched.contains_key(path) && !listed.contains(path))
        });
        if listed.contains(Path::new("")) && !misses_changes { Some(listing) } else { None }
    }
}

impl Files for ContainerFiles {
    fn changes(&self, start: &Start) -> Result<Changes, Fault> {
        let Some(listing) = self.listing(start) else {
            tracing::debug!("reading the whole workspace");
            let mut changes = Changes::default();
            changes.replace(Path::new(""), self.list_own(Path::new(""), start)?);
            return Ok(changes);
        };
        let mut changes = listing.changes.clone();
        // A renamed folder holds untouched files that were not at that path before.
        let is_moved = |path: &&PathBuf| {
            let is_known = changes.touched.contains_key(*path) || start.entries.contains_key(*path);
            !is_known && !start.is_mounted(path)
        };
        let renamed =
            listing.changes.names.iter().filter(is_moved).filter_map(|path| path.parent());
        let unlisted: BTreeSet<_> =
            renamed.chain(listing.unreadable.iter().map(PathBuf::as_path)).collect();
        for folder in &unlisted {
            if !folder.ancestors().skip(1).any(|above| unlisted.contains(above)) {
                changes.replace(folder, self.list_own(folder, start)?);
            }
        }
        Ok(changes)
    }

    fn list(&self, folder: &Path) -> Result<Wanted, Fault> {
        let mut all = Wanted::new();
        self.beneath(WORKSPACE).everything(folder, &mut |passing| {
            let kind = match &passing.first_name {
                Some(first_name) => all.get(first_name).copied().unwrap_or(Kind::File),
                None => kind_of(passing.entry),
            };
            all.insert(passing.path.clone(), kind);
            Ok(())
        })?;
        Ok(all)
    }

    fn read(&self, wanted: &Wanted, visit: Visit) -> Result<(), Fault> {
        let listing = if self.has_overlay { self.trailer.listing.as_ref() } else { None };
        let is_in_upper_layer =
            |path: &Path| listing.is_some_and(|it| it.changes.touched.contains_key(path));
        let (upper, rest): (Wanted, Wanted) =
            wanted.clone().into_iter().partition(|(path, _)| is_in_upper_layer(path));
        self.beneath(CHANGES).read(upper, visit)?;
        self.beneath(WORKSPACE).read(rest, visit)
    }

    fn read_script_files(&self, visit: Visit) -> Result<(), Fault> {
        self.beneath(OUT).everything(Path::new(""), &mut |passing| passing.visit(visit))
    }

    fn names_elsewhere(&self) -> Result<Vec<PathBuf>, Fault> {
        let written = tokio::runtime::Handle::current().block_on(self.container.written())?;
        let elsewhere = written.iter().flatten().filter(|path| !path.starts_with(WORKSPACE));
        Ok(elsewhere.filter_map(|path| Some(path.strip_prefix("/").ok()?.to_owned())).collect())
    }

    fn read_one_elsewhere(&self, path: &Path, visit: Visit) -> Result<(), Fault> {
        self.beneath("/").read([(path.to_owned(), Kind::File)].into(), visit)
    }

    fn read_elsewhere(&self, visit: Visit) -> Result<(), Fault> {
        let root = self.beneath("/");
        let written = tokio::runtime::Handle::current().block_on(self.container.written())?;
        let Some(written) = written else {
            return root.everything(Path::new(""), &mut |passing| passing.visit(visit));
        };
        let elsewhere = written.iter().filter(|path| !path.starts_with(WORKSPACE));
        let mut wanted = Wanted::new();
        let mut with_odd_names = BTreeSet::new();
        for path in elsewhere.filter_map(|path| path.strip_prefix("/").ok()) {
            if is_nameable(path) {
                wanted.insert(path.to_owned(), Kind::File);
            } else if let Some(folder) = path.ancestors().find(|above| is_nameable(above)) {
                with_odd_names.insert(folder);
            }
        }
        root.read(wanted, visit)?;
        for folder in with_odd_names {
            root.everything(folder, &mut |passing| {
                if is_nameable(&passing.path) { Ok(()) } else { passing.visit(visit) }
            })?;
        }
        Ok(())
    }
}
