//! A copy of a job's folder that a control may break. It is made of links, so only the files that
//! are broken cost anything.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::Evidence;
use crate::outcome::Fault;
use crate::store::{FileKind, JobFolder};
use crate::text;

pub struct BrokenCopy {
    original: PathBuf,
    copy: TempDir,
    /// They have no name, since the evidence may not yet have had its secrets redacted.
    replacements: Vec<File>,
    logs: Vec<String>,
}

impl Evidence<'_> {
    /// What `read` finds in a copy of this evidence that `spoil` has broken.
    pub(super) fn read_broken<E>(
        &self,
        spoil: impl FnOnce(&mut BrokenCopy) -> io::Result<()>,
        read: impl FnOnce(&Evidence) -> Result<E, Fault>,
    ) -> Result<E, String> {
        let make = || {
            let logs = [FileKind::Stdout, FileKind::Stderr].map(|log| self.file(log));
            let mut broken = BrokenCopy {
                original: self.folder.0.canonicalize()?,
                copy: tempfile::tempdir()?,
                replacements: Vec::new(),
                logs: logs
                    .into_iter()
                    .flatten()
                    .map(str::to_owned)
                    .chain(self.hip_logs_as_output())
                    .collect(),
            };
            broken.link_entries(Path::new(""))?;
            spoil(&mut broken).map(|()| broken)
        };
        let broken =
            make().map_err(|error: io::Error| format!("no broken copy could be made: {error}"))?;
        let folder = JobFolder(broken.copy.path().into());
        read(&Evidence::of_step(self.job, self.record, &folder, self.role()))
            .map_err(|it| it.message)
    }
}

impl BrokenCopy {
    fn link_entries(&self, folder: &Path) -> io::Result<()> {
        for entry in self.original.join(folder).read_dir()? {
            let entry = entry?;
            symlink(entry.path(), self.copy.path().join(folder).join(entry.file_name()))?;
        }
        Ok(())
    }

    /// `name` is a path from the job's folder. It need not be there.
    pub fn remove(&mut self, name: &Path) -> io::Result<()> {
        // Each link on the way becomes a folder of links, so that the original is never touched.
        let folders: Vec<_> = name.ancestors().skip(1).filter(|it| *it != "").collect();
        for folder in folders.into_iter().rev() {
            let own = self.copy.path().join(folder);
            if own.is_symlink() {
                fs::remove_file(&own)?;
                fs::create_dir(&own)?;
                self.link_entries(folder)?;
            }
        }
        match fs::remove_file(self.copy.path().join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    pub fn write(
        &mut self,
        name: &Path,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut file = BufWriter::new(tempfile::tempfile()?);
        content(&mut file)?;
        let file = file.into_inner().map_err(io::IntoInnerError::into_error)?;
        self.remove(name)?;
        symlink(format!("/proc/self/fd/{}", file.as_raw_fd()), self.copy.path().join(name))?;
        self.replacements.push(file);
        Ok(())
    }

    /// Changes a text file, less its colours.
    pub fn edit(&mut self, name: &Path, change: impl FnOnce(&str) -> String) -> io::Result<()> {
        let text = text::uncolour(&fs::read(self.original.join(name))?);
        self.write(name, |out| out.write_all(change(&text).as_bytes()))
    }

    /// Changes every log that is part of the step's output.
    pub fn edit_logs(&mut self, change: impl Fn(&str) -> String) -> io::Result<()> {
        self.logs.clone().iter().try_for_each(|log| self.edit(log.as_ref(), &change))
    }

    /// Adds a line to the step's stdout.
    pub fn add_to_output(&mut self, line: &str) -> io::Result<()> {
        let name = PathBuf::from(self.logs.first().ok_or(io::ErrorKind::NotFound)?);
        let mut original = File::open(self.original.join(&name))?;
        self.write(&name, |out| {
            io::copy(&mut original, out).and_then(|_| writeln!(out, "\n{line}"))
        })
    }
}

/// The text without the lines that have a match, since the rest of a line could match again.
pub fn without_matches(text: &str, regex: &regex::Regex) -> String {
    let mut rest = String::new();
    let mut done = 0;
    for found in regex.find_iter(text) {
        let start = text[..found.start()].rfind('\n').map_or(0, |end| end + 1);
        rest += &text[done..start.max(done)];
        done = done.max(text[found.end()..].find('\n').map_or(text.len(), |end| found.end() + end));
    }
    rest += &text[done..];
    // A pattern of several lines may match across the gap.
    regex.replace_all(&rest, "").into_owned()
}
