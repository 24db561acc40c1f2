//! Where a trace file lies, which says what process and pass it belongs to.

use std::path::PathBuf;

/// Files in one folder with one prefix come from one process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub folder: PathBuf,
    pub prefix: String,
    /// The file, from the folder that was asked for.
    pub shown: String,
}

/// One of the runs of a program that together collect its counters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pass {
    Numbered(u32),
    /// rocprof-compute names some passes after a counter.
    Named(String),
}

impl Location {
    pub fn key(&self) -> String {
        format!("{}/{}", self.folder.display(), self.prefix)
    }

    /// rocprofv3 names a process's files after its id, unless `-o` says otherwise.
    pub fn pid(&self) -> Option<u32> {
        self.prefix.parse().ok()
    }

    /// If this file is of one pass: the folder of all the passes, and which one it is.
    pub fn pass(&self) -> Option<(PathBuf, Pass)> {
        let prefix = self.prefix.strip_prefix("results_").unwrap_or(&self.prefix);
        if let Some(name) = prefix.strip_prefix("pmc_perf_") {
            let pass = name.parse().map_or_else(|_| Pass::Named(name.into()), Pass::Numbered);
            return Some((self.folder.clone(), pass));
        }
        self.folder.ancestors().take(3).find_map(|folder| {
            let name = folder.file_name()?.to_str()?;
            let number = name.strip_prefix("pass_").or(name.strip_prefix("pmc_"))?;
            Some((folder.parent()?.to_owned(), Pass::Numbered(number.parse().ok()?)))
        })
    }
}
