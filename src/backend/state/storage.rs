//! Finds the folders in which a run keeps its copy of the source and each target's state.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::lane::{About, Keeps, Lane};
use crate::backend::Site;
use crate::machine;
use crate::secrets::Secrets;
use crate::source::{Snapshot, cache_home};
use crate::text;

/// In the source's folder: the names of the secrets that none of its files holds.
const SEARCHED: &str = "searched";

#[derive(Clone, Default)]
pub struct Storage {
    /// The folder that holds the lanes.
    pub home: PathBuf,
    /// Why that is the run's temporary folder, if it is.
    pub why_temporary: Option<String>,
    /// No copy of the source may outlive the run, since it holds a secret.
    pub has_secret: bool,
    source: Option<Arc<Lane>>,
}

impl Storage {
    pub fn in_folder(home: PathBuf) -> Self {
        Self { home, ..Self::default() }
    }

    /// Reads the source. It blocks.
    pub fn open(
        site: &Site,
        scratch: &Path,
        secrets: &Secrets,
        cancel: &CancellationToken,
    ) -> io::Result<(Self, Snapshot)> {
        let mut storage = Self::in_folder(cache_home());
        let name = format!("probegate-source-{}", storage.digest(site, ""));
        let (lane, _) = Lane::claim_next(&storage.home, &name, 0).or_else(|error| {
            storage.why_temporary = Some(format!("{}: {error}", storage.home.display()));
            storage.home = scratch.to_owned();
            Lane::claim_next(scratch, &name, 0)
        })?;
        let mut about = About {
            suite: site.identity.path.display().to_string(),
            machine: machine::identity(),
            target: None,
            runtime: None,
            image: None,
            keeps: Keeps::Source,
        };
        let earlier = About::read(&lane.folder).map(|about| about.keeps);
        // What it holds may not have been searched for today's secrets.
        let searched = fs::read_to_string(lane.folder.join(SEARCHED)).unwrap_or_default();
        let is_unsearched = secrets.names().any(|name| !searched.lines().any(|it| it == name));
        if earlier == Some(Keeps::Nothing) || (is_unsearched && !site.no_cache) {
            lane.empty()?;
        }
        if !site.no_cache {
            let names: String = secrets.names().map(|name| format!("{name}\n")).collect();
            fs::write(lane.folder.join(SEARCHED), names)?;
        }
        // A run with no cache trusts no earlier digest, and stores none.
        let store = if site.no_cache { scratch.join("source") } else { lane.folder.clone() };
        if site.no_cache && earlier.is_none() {
            about.keeps = Keeps::Nothing;
        }
        lane.describe(&about)?;
        let mut search = |file: &Path| {
            let is_searched = !secrets.is_empty() && !storage.has_secret;
            if is_searched && secrets.redact_stream(&mut File::open(file)?, io::sink())? {
                storage.has_secret = true;
                lane.describe(&About { keeps: Keeps::Nothing, ..about.clone() })?;
            }
            Ok(())
        };
        let snapshot = Snapshot::take(&site.source, &store, cancel, &mut search);
        storage.source = Some(lane.into());
        match snapshot {
            Ok(snapshot) => Ok((storage, snapshot)),
            Err(error) => storage.close().and(Err(error)),
        }
    }

    /// Stands for this user, this suite and `what`.
    pub(super) fn digest(&self, site: &Site, what: &str) -> String {
        let user = rustix::process::getuid().as_raw();
        let suite = &site.identity;
        let digest =
            text::sha256(format!("{user}\0{}\0{}\0{what}", suite.path.display(), suite.name));
        format!("{digest:.16}")
    }

    /// It blocks.
    pub fn close(&self) -> io::Result<()> {
        let is_temporary = |lane: &&Arc<Lane>| {
            About::read(&lane.folder).is_some_and(|it| it.keeps == Keeps::Nothing)
        };
        self.source.iter().filter(is_temporary).try_for_each(|lane| lane.remove())
    }
}
