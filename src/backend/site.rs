//! Where a suite's jobs run from.

use std::path::PathBuf;

use crate::machine::Machine;
use crate::suite::{CachePlace, Container, Job, SourceRules};
use crate::text;

#[derive(Clone)]
pub struct Site {
    pub machine: Machine,
    /// The suite's folder.
    pub folder: PathBuf,
    /// Tells this suite from the others that run here, for its caches.
    pub identity: String,
    pub source: SourceRules,
    /// Pull images even if they are here.
    pub pull: bool,
}

impl Site {
    /// The name on this runner, and the place, of each cache of the job's target.
    pub fn caches_of(&self, job: &Job) -> Vec<(String, CachePlace)> {
        let user = rustix::process::getuid().as_raw();
        let named = |(name, place): (&String, &CachePlace)| {
            let owner =
                text::sha256(format!("{user}\0{}\0{}\0{name}", self.identity, job.id.target()));
            let readable = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
            (format!("probegate-cache-{readable}-{}", &owner[..16]), place.clone())
        };
        job.work.caches.iter().map(named).collect()
    }

    /// The job's container settings, with a mount for each cache.
    pub fn settings_of(&self, job: &Job) -> Container {
        let mut settings = job.work.container.clone();
        settings
            .mounts
            .extend(self.caches_of(job).into_iter().map(|(volume, place)| place.mount(volume)));
        settings
    }
}
