//! A [`Site`] says where a suite's jobs run from: the machine, the suite's folder and the source.
//! `execute` makes it, and the back ends use it to name stored state and to resolve mounts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::machine::Machine;
use crate::suite::{Mount, SourceRules, SuiteFile};

/// Tells a suite from the others that run here, for its stored state.
#[derive(Clone)]
pub struct SuiteIdentity {
    /// The suite's file, in full.
    pub path: PathBuf,
    pub name: String,
    /// The runs are trials of `bisect`, so `prepare` is reused until any file of the source changes.
    pub is_of_trials: bool,
}

impl SuiteIdentity {
    /// A suite that has no file of its own is known by its folder.
    pub fn of(file: &SuiteFile) -> Self {
        let path = file.path.canonicalize().unwrap_or_else(|_| absolute(&file.folder).into());
        Self { path, name: file.suite().name.clone().unwrap_or_default(), is_of_trials: false }
    }
}

#[derive(Clone)]
pub struct Site {
    pub machine: Machine,
    /// The suite's folder.
    pub folder: PathBuf,
    pub identity: SuiteIdentity,
    pub source: SourceRules,
    /// The mounts of all the suite's targets.
    pub mounts: Vec<Mount>,
    /// The ids of all the jobs that may fill its caches. It has none if the command is not the suite's.
    pub jobs_with_caches: Arc<BTreeSet<String>>,
    /// Pull images even if they are here.
    pub pull: bool,
    /// Each target starts with no state, and what it gets is removed when the run ends.
    pub no_cache: bool,
    /// The command is not the suite's, so what it builds must not reach the suite's runs.
    pub is_ad_hoc: bool,
}

/// The path with its links resolved, as far as it exists.
pub fn absolute(path: &Path) -> String {
    let whole = path.canonicalize().or_else(|_| std::path::absolute(path));
    whole.unwrap_or(path.into()).display().to_string()
}

impl Site {
    /// The mount with a relative source, or one in the home folder, written in full.
    pub fn in_full(&self, mount: &Mount) -> Mount {
        match mount.host_path(&self.folder) {
            Some(path) if !mount.source.starts_with('/') => mount.with_source(absolute(&path)),
            _ => mount.clone(),
        }
    }

    /// The same text for mounts that share files: the outermost of the suite's folders that holds
    /// this one, or a volume's name.
    pub fn identity_of(&self, mount: &Mount) -> String {
        let source_of = |mount: &Mount| Some(absolute(&mount.host_path(&self.folder)?));
        let Some(own) = source_of(mount) else { return mount.source.clone() };
        let all = self.mounts.iter().filter_map(source_of);
        let outermost = all.filter(|other| Path::new(&own).starts_with(other)).min();
        outermost.unwrap_or(own)
    }
}
