//! Implements [`Files`] for an Apptainer container. It reads the container's files from outside:
//! from its slot, its mounts and its own layer.

use std::io;
use std::path::{Path, PathBuf};

use super::mounts::View;
use crate::backend::keep::copy_failed;
use crate::backend::local::{LocalFiles, kind_of};
use crate::backend::workspace::{Changes, Files, Start, Visit, Wanted};
use crate::outcome::Fault;
use crate::suite::WORKSPACE;

pub struct ContainerFiles {
    pub slot: LocalFiles,
    pub view: View,
}

impl ContainerFiles {
    /// Adds all that lies beneath a folder of the workspace, mounts included.
    fn walk(&self, folder: &Path, all: &mut Wanted) -> io::Result<()> {
        let inside = Path::new(WORKSPACE).join(folder);
        let here = self.view.find_folder(&inside)?;
        if !here.is_dir() {
            return Ok(());
        }
        for (name, _) in self.slot.entries(&here, Path::new(""))? {
            let Ok(metadata) = self.view.find(&inside.join(&name))?.symlink_metadata() else {
                continue;
            };
            let path = folder.join(name);
            if metadata.is_dir() {
                self.walk(&path, all)?;
            }
            all.insert(path, kind_of(&metadata));
        }
        Ok(())
    }
}

impl Files for ContainerFiles {
    fn changes(&self, start: &Start) -> Result<Changes, Fault> {
        self.slot.changes(start)
    }

    fn list(&self, folder: &Path) -> Result<Wanted, Fault> {
        let mut all = Wanted::new();
        self.walk(folder, &mut all).map_err(copy_failed)?;
        Ok(all)
    }

    fn read(&self, wanted: &Wanted, visit: Visit) -> Result<(), Fault> {
        for path in wanted.keys() {
            if let Ok(here) = self.view.find(&Path::new(WORKSPACE).join(path)) {
                self.slot.read_one(path, &here, visit)?;
            }
        }
        Ok(())
    }

    fn read_script_files(&self, visit: Visit) -> Result<(), Fault> {
        self.slot.read_script_files(visit)
    }

    fn read_elsewhere(&self, visit: Visit) -> Result<(), Fault> {
        self.slot.read_folder(&self.view.upper, visit)?;
        self.slot.read_elsewhere(visit)
    }

    fn names_elsewhere(&self) -> Result<Vec<PathBuf>, Fault> {
        let mut names = self.slot.names_elsewhere()?;
        names.extend(self.slot.all_in(&self.view.upper)?.into_keys());
        Ok(names)
    }
}
