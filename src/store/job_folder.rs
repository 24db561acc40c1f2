//! Reads and writes the files in one job's folder of evidence. Back ends write there, and `check`
//! reads.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::outcome::Fault;
use crate::text;

#[derive(Clone, Debug)]
pub struct JobFolder(pub PathBuf);

impl JobFolder {
    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }

    /// A whole file as text, without colours.
    pub fn text(&self, name: &str) -> Result<String, Fault> {
        let bytes = std::fs::read(self.join(name));
        bytes
            .map(|bytes| text::uncolour(&bytes))
            .map_err(|error| Fault::workload(format!("the job left no {name} ({})", error.kind())))
    }

    /// The last `bytes` of a file as text, without colours; empty if there is no such file.
    pub fn end(&self, name: &str, bytes: u64) -> String {
        let read = || {
            let mut file = File::open(self.join(name))?;
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
            let mut end = Vec::new();
            file.take(bytes).read_to_end(&mut end).map(|_| end)
        };
        text::uncolour(&read().unwrap_or_default())
    }
}

/// Creates a file of evidence, and the folders above it.
pub fn create_file(path: &Path) -> Result<File, Fault> {
    let folders = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    folders.and_then(|()| File::create(path)).map_err(|error| Fault::unwritable(path, error))
}
