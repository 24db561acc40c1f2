//! Does the work of `probegate bundle`, which packs one failure of a stored run for someone who has
//! neither the checkout nor probegate. `script` writes its `run.sh`, `report` its text, and
//! `archive` the file itself.

mod archive;
mod failure;
mod report;
mod script;

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use archive::Archive;
use failure::Failure;
use tokio_util::sync::CancellationToken;

use crate::backend::workspace::copy_source;
use crate::id::JobId;
use crate::plan::Plan;
use crate::secrets::Secrets;
use crate::source::Snapshot;
use crate::store::{Provenance, Stored};
use crate::suite::{Job, Origin, SourceRules, SuiteFile};
use crate::{inventory, text};

/// What was packed, and what a reader of the bundle should know.
pub struct Packed {
    pub contents: Vec<String>,
    pub warnings: Vec<String>,
}

pub fn pack(stored: &Stored, id: &JobId, source: &Path, out: &Path) -> anyhow::Result<Packed> {
    ensure!(
        stored.run.evidence == Provenance::Live,
        "that run judged recordings, so nothing ran that could be run again"
    );
    let source = source.canonicalize().with_context(|| format!("--source {}", source.display()))?;
    let mut file = stored.suite()?;
    file.folder = source.join(&stored.run.suite_folder);
    let plan = Plan::new(&file, &stored.run.selection, Provenance::Live)?;
    let reported = plan.find(id).map_err(|problem| anyhow!("that run {problem}"))?.job.id.clone();
    let job = plan.job_to_repeat(id)?;
    let failure = Failure {
        stored,
        job: &job,
        record: stored.job(&job.id).map(|(record, _)| record),
        reported: &reported,
    };

    let all = file.every_job();
    let secrets = Secrets::from_env(std::iter::empty(), all.iter().map(|job| &job.work))?;
    let mut warnings = unknown_secrets(&all, &secrets);
    let mut archive = Archive::create(out, secrets, local_paths(&source, stored))?;
    let scratch = tempfile::tempdir()?;
    let snapshot = take_source(&file, &source, scratch.path())?;
    if stored.run.source_digest != Some(snapshot.manifest.digest()) {
        ensure!(
            !snapshot.manifest.0.is_empty(),
            "{} does not hold that run's source, which a run folder leaves out; name the checkout with --source DIR",
            source.display()
        );
        let commit = stored
            .run
            .git
            .as_ref()
            .map(|git| format!(", which had commit {git}"))
            .unwrap_or_default();
        warnings.push(format!(
            "the source differs from that of the run{commit}, so run.sh may not fail in the same way; \
             undo your edits, or run the job again and pack that run"
        ));
    }
    let count =
        archive.add_source("source", &copy_source(&snapshot, &scratch.path().join("copy"))?)?;
    let mut contents = vec![format!("source/: {}", text::count(count, "file"))];

    for (job, prefix) in failure.jobs().zip(["", "baseline-"]) {
        if let Origin::Build(build) = &job.work.origin {
            let context = file.folder.join(&build.context);
            let dockerfile = context.join(&build.dockerfile).canonicalize();
            let dockerfile =
                dockerfile.with_context(|| format!("{}: its Dockerfile", job.id.target()))?;
            ensure!(
                dockerfile.starts_with(&source) && context.canonicalize()?.starts_with(&source),
                "{} is built from files outside the source, which are not packed; push its image, and run with --image",
                job.id.target()
            );
            let name = format!("{prefix}Dockerfile");
            archive.add_file(&name, &dockerfile)?;
            contents.push(format!("{name}: builds the image of {}", job.id.target()));
        }
        let setup =
            failure.setup_of(job).filter(|(setup, _)| setup.files.contains_key(inventory::FILE));
        if let Some((_, folder)) = setup {
            let name = format!("{prefix}{}", inventory::FILE);
            archive.add_file(&name, &folder.join(inventory::FILE))?;
            contents.push(format!("{name}: the packages of {}", job.id.target()));
        }
    }
    let count = add_logs(&failure, &mut archive, &mut warnings)?;
    contents.push(format!("logs/: {} that the run kept", text::count(count, "file")));

    let script = script::write(&failure, &mut warnings);
    archive.add_text("run.sh", &script, 0o755)?;
    contents.push("run.sh: runs the job again".into());
    contents.push("REPORT.md: a text for a bug report".into());
    warnings.extend(archive.take_warnings());
    archive.add_text("REPORT.md", &report::write(&failure, &contents, &warnings), 0o644)?;
    archive.finish()?;
    Ok(Packed { contents, warnings })
}

fn take_source(file: &SuiteFile, root: &Path, scratch: &Path) -> anyhow::Result<Snapshot> {
    // `.git` has remotes' addresses, tokens and local paths.
    let rules =
        SourceRules { root: root.into(), with_git: false, include: file.suite().include.clone() };
    Snapshot::take(&rules, scratch, &CancellationToken::new(), &mut |_| Ok(()))
        .context("cannot read --source")
}

/// The run redacted its logs, but only a value that is known can be looked for in the source.
fn unknown_secrets(jobs: &[Job], secrets: &Secrets) -> Vec<String> {
    let names = jobs.iter().flat_map(|job| job.work.secrets()).map(|(_, name)| name);
    let unknown: std::collections::BTreeSet<_> =
        names.filter(|name| secrets.names().all(|it| it != name)).collect();
    unknown
        .into_iter()
        .map(|name| format!("{name} is not set here, so the source was not searched for it"))
        .collect()
}

/// The folders of this machine that logs may name, and what stands for each in the bundle.
fn local_paths(source: &Path, stored: &Stored) -> Vec<(PathBuf, &'static str)> {
    let mut paths = vec![(source.to_owned(), "SOURCE")];
    if let Ok(root) = stored.root.canonicalize() {
        paths.push((root, "RUN"));
    }
    // A container's home is often /root too, and that names nobody.
    if let Some(home) = std::env::home_dir()
        && home != Path::new("/root")
    {
        paths.push((home, "~"));
    }
    paths
}

/// `job.json` is left out, since it names the runner's mounts.
fn add_logs(
    failure: &Failure,
    archive: &mut Archive,
    warnings: &mut Vec<String>,
) -> anyhow::Result<usize> {
    /// So that the bundle can still be attached to an issue.
    const MAX_FILE: u64 = 100 << 20;
    let jobs = [failure.stored.job(&failure.job.id), failure.setup_of(failure.job)];
    let mut count = 0;
    for (record, folder) in jobs.into_iter().flatten() {
        for name in record
            .files
            .keys()
            .filter(|name| *name != inventory::FILE && !name.ends_with("job.json"))
        {
            let path = folder.join(name);
            let packed = format!("logs/{}/{name}", record.id.name());
            if path.metadata()?.len() > MAX_FILE {
                warnings.push(format!("{packed} is left out, since it is over 100 MiB"));
            } else {
                archive.add_log(&packed, &path)?;
                count += 1;
            }
        }
    }
    Ok(count)
}
