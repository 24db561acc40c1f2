//! A job's folder: what a runtime leaves and a check reads.

pub mod digest;
mod record;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

pub use record::{Ending, Image, Record, Source};

use crate::outcome::Fault;
use crate::text;

pub const RECORD: &str = "job.json";
pub const STDOUT: &str = "stdout.log";
pub const STDERR: &str = "stderr.log";
pub const TRACE: &str = "trace";
/// Holds the files that a gate had to write.
pub const OUTPUTS: &str = "files";
/// What `rocprofv3 --help` printed, in a `setup` folder.
pub const HELP: &str = "rocprofv3-help.txt";
pub const BUILD_LOG: &str = "build.log";

/// The folder of a gate's nth canary, from 0, with its own two logs.
pub fn canary_folder(index: usize) -> String {
    format!("canary-{}", index + 1)
}

pub struct Folder(pub PathBuf);

impl Folder {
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

    /// The last lines of a log, short and safe to show.
    pub fn tail(&self, name: &str, lines: usize) -> String {
        let end = self.end(name, 8 << 10);
        let all: Vec<_> =
            end.trim_end().lines().map(|line| text::block(&text::clip(line, 300))).collect();
        all[all.len().saturating_sub(lines)..].join("\n")
    }
}

/// Creates a file of evidence, and the folders above it.
pub fn create_file(path: &Path) -> Result<File, Fault> {
    let folders = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    folders.and_then(|()| File::create(path)).map_err(|error| Fault::unwritable(path, error))
}

/// Whether a run was stored in this folder.
pub fn is_run_folder(folder: &Path) -> bool {
    let mut start = Vec::new();
    let path = folder.join("run.json");
    let read = path.is_file()
        && File::open(path).and_then(|f| f.take(256).read_to_end(&mut start)).is_ok();
    read && memchr::memmem::find(&start, b"\"probegate\"").is_some()
}

/// Copies the files under `from`. A link is copied as what it leads to.
pub fn copy_tree(from: &Path, to: &Path) -> std::io::Result<()> {
    for entry in walkdir::WalkDir::new(from).follow_links(true) {
        let entry = entry.map_err(std::io::Error::other)?;
        let copy = to.join(entry.path().strip_prefix(from).unwrap_or(entry.path()));
        if entry.file_type().is_dir() {
            std::fs::create_dir_all(copy)?;
        } else if entry.file_type().is_file() {
            std::io::copy(&mut File::open(entry.path())?, &mut File::create(copy)?)?;
        }
    }
    Ok(())
}
