//! A [`Site`] says where a suite's jobs run from: the machine, the suite's folder and the source.
//! `execute` makes it, and the back ends use it to name caches and to resolve mounts.

use std::path::{Path, PathBuf};

use crate::machine::Machine;
use crate::store::Runtime;
use crate::suite::{CachePlace, Job, Mount, SourceRules};
use crate::text;

const CACHE_PREFIX: &str = "probegate-cache-";
const CACHE_DIGITS: usize = 16;

#[derive(Clone)]
pub struct Site {
    pub machine: Machine,
    pub runtime: Runtime,
    /// The suite's folder.
    pub folder: PathBuf,
    /// Tells this suite from the others that run here, for its caches.
    pub identity: String,
    pub source: SourceRules,
    /// The mounts of all the suite's targets.
    pub mounts: Vec<Mount>,
    /// Pull images even if they are here.
    pub pull: bool,
    /// Each cache starts empty, and is removed when the run ends.
    pub no_cache: bool,
}

#[derive(Clone)]
pub struct Cache {
    /// Its name on this runner.
    pub name: String,
    pub place: CachePlace,
}

impl Cache {
    /// Whether probegate could have given a cache this name.
    pub fn is_name(name: &str) -> bool {
        let digits = name.strip_prefix(CACHE_PREFIX).and_then(|rest| rest.rsplit_once('-'));
        digits.is_some_and(|(_, digits)| {
            digits.len() == CACHE_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    }
}

/// The path with its links resolved, as far as it exists.
pub fn absolute(path: &Path) -> String {
    let whole = path.canonicalize().or_else(|_| std::path::absolute(path));
    whole.unwrap_or(path.into()).display().to_string()
}

impl Site {
    /// The caches of the job's target.
    pub fn caches_of(&self, job: &Job) -> Vec<Cache> {
        let user = rustix::process::getuid().as_raw();
        let named = |(name, place): (&String, &CachePlace)| {
            let owner =
                text::sha256(format!("{user}\0{}\0{}\0{name}", self.identity, job.id.target()));
            let readable = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
            let name = format!("{CACHE_PREFIX}{readable}-{owner:.CACHE_DIGITS$}");
            Cache { name, place: place.clone() }
        };
        job.work.caches.iter().map(named).collect()
    }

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
