//! Writes the files that `workspace` collects from a step into the job's folder, with secrets
//! redacted.
//!
//! The job chose their names and contents, so only plain files are written, and no link is made.

use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Destination;
use super::workspace::{Found, Kind};
use crate::outcome::Fault;
use crate::store::{FileKind, create_file};

/// A file costs at least this much of the cap, which so bounds their number too.
const MIN_COST: u64 = 4096;
/// The start of a SQLite file, which describes its layout and holds none of its rows.
const SQLITE_HEADER: u64 = 100;

pub fn copy_failed(error: io::Error) -> Fault {
    Fault::runner(format!("the job's files could not be copied out: {error}"))
}

/// Why a file is kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A check reads it.
    Evidence,
    Artifact,
}

/// Keeps the files of one step.
pub struct Keeper {
    to: Destination,
    /// The step's folder within the job's.
    prefix: String,
    spent: u64,
    /// The files that held a secret.
    pub redacted: Vec<String>,
    pub warnings: Vec<String>,
}

impl Keeper {
    pub fn new(to: Destination, prefix: String) -> Self {
        Self { to, prefix, spent: 0, redacted: Vec::new(), warnings: Vec::new() }
    }

    pub fn redact(&self, text: &str) -> String {
        self.to.secrets.redact(text)
    }

    /// Keeps a file of the workspace, and returns the path of our copy.
    pub fn keep_output(
        &mut self,
        path: &Path,
        purpose: Purpose,
        mode: u32,
        size: u64,
        content: &mut dyn Read,
    ) -> Result<PathBuf, Fault> {
        let name = self.admit(&Path::new(FileKind::Outputs.file_name()).join(path), size)?;
        self.copy(&name, purpose, &mut Exactly::new(content, size))?;
        let copy = self.to.folder.join(name);
        std::fs::set_permissions(&copy, Permissions::from_mode(mode & 0o777 | 0o400))
            .map_err(|error| Fault::unwritable(&copy, error))?;
        Ok(copy)
    }

    pub fn discard(&mut self, copy: &Path) -> Result<(), Fault> {
        self.redacted.retain(|name| self.to.folder.join(name) != copy);
        std::fs::remove_file(copy).map_err(|error| Fault::unwritable(copy, error))
    }

    /// Keeps what a step's script wrote. Anything else that the job put there goes under `other/`.
    pub fn keep_script_file(&mut self, found: Found) -> Result<(), Fault> {
        let path = found.path;
        let is_evidence = FileKind::of_scripts().any(|kind| path.starts_with(kind.file_name()));
        let mut content = Exactly::new(found.content, found.size);
        match found.kind {
            Kind::File if is_evidence => {
                let name = self.admit(path, found.size)?;
                if path.starts_with(FileKind::Trace.file_name()) {
                    self.copy_trace_file(&name, &mut content)
                } else {
                    self.copy(&name, Purpose::Evidence, &mut content)
                }
            }
            Kind::File => {
                let name = self.admit(&Path::new("other").join(path), found.size)?;
                self.copy(&name, Purpose::Artifact, &mut content)
            }
            // Leaving it out quietly could pass off part of a trace as the whole.
            Kind::Link | Kind::Other if is_evidence => Err(Fault::workload(format!(
                "the job left {} as a link or a device; evidence must be plain files",
                path.display()
            ))),
            _ => Ok(()),
        }
    }

    /// Counts a file against the cap, and gives its name in the job's folder.
    fn admit(&mut self, path: &Path, size: u64) -> Result<String, Fault> {
        let name = self.redact(&format!("{}{}", self.prefix, path.display()));
        self.spent = self.spent.saturating_add(size.max(MIN_COST));
        if self.spent > self.to.limits.evidence.0 {
            return Err(Fault::workload(format!(
                "the job's files pass the cap of {} at {name}; write less, or raise limits.evidence",
                self.to.limits.evidence
            )));
        }
        Ok(name)
    }

    fn create(&self, name: &str) -> Result<File, Fault> {
        create_file(&self.to.folder.join(name))
    }

    fn copy(&mut self, name: &str, purpose: Purpose, content: &mut dyn Read) -> Result<(), Fault> {
        let mut copy = self.create(name)?;
        if self.to.secrets.is_empty() {
            return io::copy(content, &mut copy).map(drop).map_err(copy_failed);
        }
        let mut original = self.to.originals.new_file().map_err(copy_failed)?;
        io::copy(content, &mut original).and_then(|_| original.rewind()).map_err(copy_failed)?;
        let held_a_secret = self.to.secrets.redact_stream(&mut original, io::BufWriter::new(copy));
        if held_a_secret.map_err(copy_failed)? {
            self.redacted.push(name.to_owned());
            if purpose == Purpose::Evidence {
                self.to.originals.keep(name, original);
            }
        }
        Ok(())
    }

    /// A rocpd database holds its workload's whole environment, and so may its journals.
    fn copy_trace_file(&mut self, name: &str, content: &mut dyn Read) -> Result<(), Fault> {
        if name.ends_with(".db") {
            return self.copy_database(name, content);
        }
        if ![".db-journal", ".db-wal", ".db-shm"].iter().any(|ending| name.ends_with(ending)) {
            return self.copy(name, Purpose::Evidence, content);
        }
        // Whether it is empty shows whether the database was closed.
        let mut copy = self.create(name)?;
        if content.read(&mut [0]).map_err(copy_failed)? > 0 {
            writeln!(copy, "left out, since it may hold the job's environment")
                .map_err(copy_failed)?;
        }
        Ok(())
    }

    fn copy_database(&mut self, name: &str, content: &mut dyn Read) -> Result<(), Fault> {
        let mut original = self.to.originals.new_file().map_err(copy_failed)?;
        io::copy(content, &mut original).and_then(|_| original.rewind()).map_err(copy_failed)?;
        // SQLite opens only a file that has a name.
        let mut draft = self.to.originals.new_named_file().map_err(copy_failed)?;
        io::copy(&mut original, &mut draft).and_then(|_| original.rewind()).map_err(copy_failed)?;
        match self.to.secrets.scrub_database(draft.path()) {
            Ok(held_a_secret) => {
                let mut copy = self.create(name)?;
                draft
                    .reopen()
                    .and_then(|mut clean| io::copy(&mut clean, &mut copy))
                    .map_err(copy_failed)?;
                if held_a_secret {
                    self.redacted.push(name.to_owned());
                    self.to.originals.keep(name, original);
                }
                Ok(())
            }
            Err(error) => {
                self.warnings.push(format!(
                    "only the header of {name} is kept, since the job's environment cannot be removed from it: {error}"
                ));
                self.copy(name, Purpose::Artifact, &mut original.take(SQLITE_HEADER))
            }
        }
    }
}

/// Fails if a file ends before the size that it was said to have.
struct Exactly<'a>(io::Take<&'a mut dyn Read>);

impl<'a> Exactly<'a> {
    fn new(content: &'a mut dyn Read, size: u64) -> Self {
        Self(Read::take(content, size))
    }
}

impl Read for Exactly<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => {
                Err(io::ErrorKind::UnexpectedEof.into())
            }
            count => Ok(count),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_ends_early_is_an_error() {
        let read = |size| io::read_to_string(Exactly::new(&mut "four".as_bytes(), size));
        assert_eq!(read(4).unwrap(), "four");
        assert_eq!(read(5).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }
}
