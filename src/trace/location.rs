//! Works out which process and which pass a trace file belongs to, from its name and its folder.
//! `discover` makes these values, and `assemble` groups rows by them.

use std::path::PathBuf;

/// Files in one folder with one prefix come from one process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub folder: PathBuf,
    pub prefix: String,
    /// The file's path for messages, relative to the folder that was asked for.
    pub shown: String,
}

/// One of the files that make up a trace.
#[derive(Clone)]
pub struct TraceFile {
    pub path: PathBuf,
    pub location: Location,
}

/// One of the runs of a program that together collect its counters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pass {
    Numbered(u32),
    /// rocprof-compute names some passes after a counter.
    Named(String),
}

/// Which pass a file belongs to, and of which run of a program.
pub struct PassOfRun {
    /// The folder that has all the run's passes.
    pub run: PathBuf,
    pub pass: Pass,
}

impl Location {
    pub fn key(&self) -> String {
        format!("{}/{}", self.folder.display(), self.prefix)
    }

    /// rocprofv3 names a process's files after its id, unless `-o` says otherwise.
    pub fn pid(&self) -> Option<u32> {
        self.prefix.parse().ok()
    }

    /// `None` unless the file's name or folder shows that it belongs to a pass.
    pub fn pass(&self) -> Option<PassOfRun> {
        let prefix = self.prefix.strip_prefix("results_").unwrap_or(&self.prefix);
        if let Some(name) = prefix.strip_prefix("pmc_perf_") {
            let pass = name.parse().map_or_else(|_| Pass::Named(name.into()), Pass::Numbered);
            return Some(PassOfRun { run: self.folder.clone(), pass });
        }
        self.folder.ancestors().take(3).find_map(|folder| {
            let name = folder.file_name()?.to_str()?;
            let number = name.strip_prefix("pass_").or(name.strip_prefix("pmc_"))?;
            let pass = Pass::Numbered(number.parse().ok()?);
            Some(PassOfRun { run: folder.parent()?.to_owned(), pass })
        })
    }
}
