//! Writes the files that a job hands back into its folder. The job chose their names and contents,
//! so only plain files with plain names are written, and no link is ever made.

use std::fs::Permissions;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use tar::{Archive, Entry, EntryType};

use super::Follow;
use crate::outcome::Fault;
use crate::secrets::Secrets;
use crate::store::{FileKind, JobFolder, create_file};
use crate::suite::Limits;

/// A file costs at least this much of the cap, which so bounds their number too.
const MIN_COST: u64 = 4096;

/// Where a job's evidence goes.
#[derive(Clone)]
pub struct Destination {
    pub folder: JobFolder,
    /// If the run has secrets: a private twin of `folder`, from which they are not struck.
    pub unmasked: Option<JobFolder>,
    pub secrets: Secrets,
    pub limits: Limits,
    pub follow: Option<Follow>,
}

pub fn cut(error: io::Error) -> Fault {
    Fault::runner(format!("the job's files could not be copied out: {error}"))
}

/// A path of a tar, below its top entry.
pub fn below_top(path: &Path) -> Result<PathBuf, Fault> {
    match path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        true => Ok(path.components().skip(1).collect()),
        false => Err(Fault::workload(format!(
            "the job handed back {}, which leads out of its folder",
            path.display()
        ))),
    }
}

pub fn is_file(entry: &Entry<impl Read>) -> bool {
    matches!(entry.header().entry_type(), EntryType::Regular | EntryType::GNUSparse)
}

/// Keeps the files of one step.
pub struct Keeper {
    to: Destination,
    /// The step's folder within the job's.
    prefix: String,
    spent: u64,
    /// The files from which a secret was struck.
    pub struck: Vec<String>,
}

impl Keeper {
    pub fn new(to: Destination, prefix: String) -> Self {
        Self { to, prefix, spent: 0, struck: Vec::new() }
    }

    pub fn keep(
        &mut self,
        name: &Path,
        mode: u32,
        size: u64,
        content: &mut dyn Read,
    ) -> Result<(), Fault> {
        let given = format!("{}{}", self.prefix, name.display());
        let name = self.to.secrets.strike(&given);
        self.spent = self.spent.saturating_add(size.max(MIN_COST));
        if self.spent > self.to.limits.evidence.0 {
            return Err(Fault::workload(format!(
                "the job's files pass the cap of {} at {name}; write less, or raise limits.evidence",
                self.to.limits.evidence
            )));
        }
        let path = self.to.folder.join(&name);
        let first = self.to.unmasked.as_ref().map_or(path.clone(), |folder| folder.join(&given));
        if io::copy(content, &mut create_file(&first)?).map_err(cut)? != size {
            return Err(cut(io::ErrorKind::UnexpectedEof.into()));
        }
        let is_rocpd = given.starts_with(&(self.prefix.clone() + FileKind::Trace.file_name()))
            && given.ends_with(".db");
        let unwritable = |error| Fault::unwritable(&path, error);
        let struck = match &self.to.unmasked {
            Some(_) => self
                .copy_without_secrets(&first, &mut create_file(&path)?, is_rocpd)
                .map_err(unwritable)?,
            None => is_rocpd && self.to.secrets.scrub_database(&path).unwrap_or(false),
        };
        self.struck.extend(struck.then_some(name));
        std::fs::set_permissions(&path, Permissions::from_mode(mode & 0o777 | 0o400))
            .map_err(unwritable)
    }

    fn copy_without_secrets(
        &self,
        from: &Path,
        to: &mut std::fs::File,
        is_rocpd: bool,
    ) -> io::Result<bool> {
        if is_rocpd {
            let copy = tempfile::NamedTempFile::new_in(from.parent().unwrap_or(from))?;
            std::fs::copy(from, &copy)?;
            // One that does not open is struck like any other file.
            if let Ok(struck) = self.to.secrets.scrub_database(copy.path()) {
                return io::copy(&mut copy.reopen()?, to).map(|_| struck);
            }
        }
        self.to.secrets.strike_file(from, to)
    }

    /// Keeps what a step's script wrote. Anything else that the job put there goes under `other/`.
    pub fn keep_script_files(&mut self, tar: impl Read) -> Result<(), Fault> {
        for entry in Archive::new(tar).entries().map_err(cut)? {
            let mut entry = entry.map_err(cut)?;
            let name = below_top(&entry.path().map_err(cut)?)?;
            let is_evidence = FileKind::of_scripts().any(|kind| name.starts_with(kind.file_name()));
            if is_file(&entry) {
                let name = if is_evidence { name } else { Path::new("other").join(name) };
                self.keep(&name, 0o644, entry.size(), &mut entry)?;
            } else if is_evidence && !entry.header().entry_type().is_dir() {
                // Leaving it out quietly could pass off part of a trace as the whole.
                return Err(Fault::workload(format!(
                    "the job left {} as a link or a device; evidence must be plain files",
                    name.display()
                )));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No engine writes `..`, so only a tar made here can show that we would refuse it.
    #[test]
    fn a_name_that_climbs_out_is_refused() {
        let root = tempfile::tempdir().unwrap();
        for name in ["out/trace/../../escaped", "/out/trace/escaped"] {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_size(0);
            header.set_cksum();
            let mut tar = tar::Builder::new(Vec::new());
            tar.append(&header, io::empty()).unwrap();
            let folder = JobFolder(root.path().join("job"));
            let to = Destination {
                follow: None,
                folder,
                unmasked: None,
                secrets: Secrets::default(),
                limits: Limits::default(),
            };
            let fault = Keeper::new(to, String::new())
                .keep_script_files(&tar.into_inner().unwrap()[..])
                .unwrap_err();
            assert!(fault.message.contains("leads out"), "{fault}");
        }
        assert_eq!(root.path().read_dir().unwrap().count(), 0);
    }
}
