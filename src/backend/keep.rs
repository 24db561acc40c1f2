//! Writes the files that `workspace` collects from a step into the job's folder, with secrets
//! redacted.
//!
//! The job chose their names and contents, so only plain files are written, and no link is made.

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Destination;
use super::workspace::{Found, Kind};
use crate::outcome::Fault;
use crate::store::{FileKind, create_file};
use crate::warning::Warning;

/// A file costs at least this much of the cap, which so bounds their number too.
const MIN_COST: u64 = 4096;
/// The start of a SQLite file, which describes its layout and holds none of its rows.
const SQLITE_HEADER: u64 = 100;

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
const JOURNALS: [&str; 3] = ["-journal", "-wal", "-shm"];
/// With the default of 8 KiB, most of the time to copy a large file goes to system calls.
const LARGE_BUFFER: usize = 256 << 10;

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
    /// The names that are taken.
    names: HashSet<String>,
    /// The files that held a secret.
    pub redacted: Vec<String>,
    pub warnings: Vec<String>,
}

impl Keeper {
    pub fn new(to: Destination, prefix: String) -> Self {
        Self {
            to,
            prefix,
            spent: 0,
            names: HashSet::new(),
            redacted: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// The path of a copy that [`Self::keep_output`] made, from the folder of outputs.
    pub fn name_of(&self, copy: &Path) -> String {
        let outputs = self.to.folder.join(self.prefix.clone() + FileKind::Outputs.file_name());
        copy.strip_prefix(outputs).unwrap_or(copy).display().to_string()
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
                self.copy(&name, Purpose::Evidence, &mut content)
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
        let mut name = self.to.secrets.redact(&format!("{}{}", self.prefix, path.display()));
        // Two names become one if they differ only in a secret, or in bytes that are not UTF-8. The
        // ending stays, since a glob may ask for it.
        let start = name.rfind('/').map_or(0, |slash| slash + 1);
        let dot = name[start..].rfind('.').map_or(name.len(), |dot| start + dot);
        let first = name.clone();
        for number in 2.. {
            if self.names.insert(name.clone()) {
                break;
            }
            name = format!("{}~{number}{}", &first[..dot], &first[dot..]);
        }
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

    /// A rocpd database holds its workload's whole environment, and so may its journals. Any job can
    /// run the profiler, and name the file as it likes.
    fn copy(&mut self, name: &str, purpose: Purpose, content: &mut dyn Read) -> Result<(), Fault> {
        let mut start = Vec::new();
        content.take(SQLITE_MAGIC.len() as u64).read_to_end(&mut start).map_err(copy_failed)?;
        let content = &mut start.as_slice().chain(content);
        if self.is_journal_of_a_trace(name) {
            // Whether it is empty shows whether the database was closed.
            let note = "left out, since it may hold the job's environment\n";
            return self.copy_redacted(
                name,
                purpose,
                &mut if start.is_empty() { "" } else { note }.as_bytes(),
            );
        }
        if name.ends_with("results.db.gz") && start.starts_with(&[0x1f, 0x8b]) {
            return self.copy_gzipped_database(name, purpose, content);
        }
        if start == SQLITE_MAGIC || (self.is_in_trace(name) && name.ends_with(".db")) {
            return self.copy_database(name, purpose, content);
        }
        self.copy_redacted(name, purpose, content)
    }

    fn is_in_trace(&self, name: &str) -> bool {
        Path::new(name).starts_with(self.prefix.clone() + FileKind::Trace.file_name())
    }

    fn is_journal_of_a_trace(&self, name: &str) -> bool {
        let ending = if self.is_in_trace(name) { ".db" } else { "results.db" };
        JOURNALS.iter().filter_map(|it| name.strip_suffix(it)).any(|it| it.ends_with(ending))
    }

    fn copy_redacted(
        &mut self,
        name: &str,
        purpose: Purpose,
        content: &mut dyn Read,
    ) -> Result<(), Fault> {
        let copy = self.create(name)?;
        if self.to.secrets.is_empty() {
            let mut copy = io::BufWriter::with_capacity(LARGE_BUFFER, copy);
            return io::copy(content, &mut copy).and_then(|_| copy.flush()).map_err(copy_failed);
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

    fn copy_gzipped_database(
        &mut self,
        name: &str,
        purpose: Purpose,
        content: &mut dyn Read,
    ) -> Result<(), Fault> {
        self.copy_database(name, purpose, &mut flate2::read::MultiGzDecoder::new(content))?;
        let path = self.to.folder.join(name);
        let pack = || {
            let mut clean = File::open(&path)?;
            std::fs::remove_file(&path)?;
            let mut packed =
                flate2::write::GzEncoder::new(File::create(&path)?, flate2::Compression::fast());
            io::copy(&mut clean, &mut packed).and_then(|_| packed.try_finish())
        };
        pack().map_err(copy_failed)
    }

    fn copy_database(
        &mut self,
        name: &str,
        purpose: Purpose,
        content: &mut dyn Read,
    ) -> Result<(), Fault> {
        let mut original = self.to.originals.new_file().map_err(copy_failed)?;
        io::copy(content, &mut original).and_then(|_| original.rewind()).map_err(copy_failed)?;
        let is_rocpd = self.is_in_trace(name) || is_rocpd(&original).map_err(copy_failed)?;
        original.rewind().map_err(copy_failed)?;
        if !is_rocpd {
            return self.copy_redacted(name, purpose, &mut original);
        }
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
                self.warnings.push(
                    Warning::OnlyHeaderKept { file: name.into(), error: error.to_string() }
                        .to_string(),
                );
                self.copy_redacted(name, Purpose::Artifact, &mut original.take(SQLITE_HEADER))
            }
        }
    }
}

/// By its bytes, since a database that was cut short does not open.
fn is_rocpd(database: &File) -> io::Result<bool> {
    let finder =
        aho_corasick::AhoCorasick::new(["rocpd_info_process"]).map_err(io::Error::other)?;
    Ok(finder.stream_find_iter(database).next().transpose()?.is_some())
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
