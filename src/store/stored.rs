//! Reads a stored run for `replay`, `merge` and the other commands that take a run folder. The
//! folder may come from anywhere, so its paths and digests are checked first.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};

use super::{EXPANDED_SUITE, JobEntry, JobFolder, RUN, Record, Run, SUITE, digest, run_json};
use crate::id::JobId;
use crate::suite::{SuiteFile, Values};
use crate::text;

pub struct Stored {
    pub root: PathBuf,
    pub run: Run,
    /// One for each of `run.jobs`.
    records: Vec<Record>,
    suite: Option<String>,
}

/// A file of the run's own. A link could lead anywhere.
fn read(root: &Path, name: &str) -> anyhow::Result<String> {
    let path = root.join(name);
    let found = path.symlink_metadata().with_context(|| {
        format!(
            "{} is missing; name a whole run folder, as `probegate run --out` wrote it",
            path.display()
        )
    })?;
    ensure!(found.is_file(), "{} is not a plain file; fetch the run folder again", path.display());
    let bytes = std::fs::read(&path).with_context(|| path.display().to_string())?;
    Ok(text::decode(&bytes).replace("\r\n", "\n"))
}

fn read_suite(root: &Path, name: &str, digest: &str) -> anyhow::Result<String> {
    let text = read(root, name)?;
    ensure!(
        digest::of(&text) == digest,
        "{} was cut or edited after the run; restore it, and try other expectations with `replay --suite`",
        root.join(name).display()
    );
    Ok(text)
}

impl Stored {
    /// Reads `run.json` alone.
    pub fn summary(root: &Path) -> anyhow::Result<Run> {
        run_json::parse(&read(root, RUN)?).with_context(|| root.join(RUN).display().to_string())
    }

    /// Reads the run, and checks every file of its evidence.
    pub fn open(root: &Path) -> anyhow::Result<Self> {
        let stored = Self::open_records(root)?;
        for (_, record, folder) in stored.jobs() {
            folder.verify(record)?;
        }
        Ok(stored)
    }

    /// Reads the run, its suite and each job's record, and leaves the rest unread.
    pub fn open_records(root: &Path) -> anyhow::Result<Self> {
        let run = Self::summary(root)?;
        let suite = run.suite_digest.as_ref().map(|it| read_suite(root, SUITE, it)).transpose()?;
        let open = |entry: &JobEntry| {
            let path = root.join(&entry.folder);
            let parts: Vec<_> = Path::new(&entry.folder).components().collect();
            let is_within = matches!(parts[..], [Component::Normal(_), Component::Normal(_)])
                && !path.ancestors().take(2).any(Path::is_symlink);
            ensure!(
                is_within,
                "{} names {}, which leads out of the run folder",
                root.join(RUN).display(),
                entry.folder
            );
            JobFolder(path).record(&entry.digest)
        };
        let records = run.jobs.iter().map(open).collect::<anyhow::Result<_>>()?;
        Ok(Self { root: root.to_owned(), run, records, suite })
    }

    pub fn suite(&self) -> anyhow::Result<SuiteFile> {
        self.suite_with(&self.run.selection.values())
    }

    pub fn suite_with(&self, values: &Values) -> anyhow::Result<SuiteFile> {
        let Some(text) = self.suite.clone() else {
            bail!(
                "{} contains no evidence, as that run's suite did not load; see its {RUN}",
                self.root.display()
            );
        };
        // Other values give another expansion.
        let digest = self.run.expanded_suite_digest.as_ref();
        let digest = digest.filter(|_| values.set == self.run.selection.set);
        let expanded = digest.map(|it| read_suite(&self.root, EXPANDED_SUITE, it)).transpose()?;
        let file = SuiteFile::stored(&self.root.join(SUITE), text, expanded.as_deref(), values)?;
        // Otherwise, someone else's run folder could read this machine's environment.
        let unrecorded = file.values.vars.keys().find(|name| !values.vars.contains_key(*name));
        match unrecorded {
            Some(name) => bail!(
                "{} has no value for vars.{name}; fetch the run folder again",
                self.root.join(RUN).display()
            ),
            None => Ok(file),
        }
    }

    /// The evidence of each job that left some.
    pub fn jobs(&self) -> impl Iterator<Item = (&JobEntry, &Record, JobFolder)> {
        self.run
            .jobs
            .iter()
            .zip(&self.records)
            .map(|(entry, record)| (entry, record, JobFolder(self.root.join(&entry.folder))))
    }

    pub fn job(&self, id: &JobId) -> Option<(&Record, JobFolder)> {
        self.jobs().find(|(entry, ..)| entry.id == *id).map(|(_, record, folder)| (record, folder))
    }
}
