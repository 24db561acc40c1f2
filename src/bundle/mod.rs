//! Does the work of `probegate bundle`, which packs one failure of a stored run for someone who has
//! neither the checkout nor probegate. `source` finds the files, and `checks` decides how the
//! failure can be shown. `script` writes `run.sh`, `report` the text, and `archive` the file itself.

mod archive;
mod checks;
mod failure;
mod launch;
mod report;
mod script;
mod source;

use std::path::{Path, PathBuf};

use anyhow::Context;
use archive::Archive;
use checks::Checks;
use failure::{Failure, Side};
use source::Source;

use crate::compare::ComparedRun;
use crate::id::JobId;
use crate::inventory::Inventory;
use crate::secrets::Secrets;
use crate::store::{Runtime, Stored};
use crate::suite::{Job, Origin};
use crate::warning::Warning;
use crate::{inventory, text};

pub struct Bundle<'a> {
    pub run: &'a Stored,
    pub job: &'a JobId,
    /// A run in which the job passed.
    pub good: Option<&'a ComparedRun>,
    pub source: &'a Path,
    pub out: &'a Path,
}

/// What was packed, and what a reader of the bundle should know.
#[derive(Default)]
pub struct Packed {
    pub contents: Vec<String>,
    pub warnings: Vec<Warning>,
}

impl Bundle<'_> {
    pub fn pack(&self) -> anyhow::Result<Packed> {
        let mut failure = Failure::new(self.run, self.job)?;
        if let Some(good) = self.good {
            failure.add_good(&good.stored, good.target.as_deref())?;
        }
        let scratch = tempfile::tempdir()?;
        // Before the archive is begun, since that may be in the checkout.
        let source = Source::find(self.run, self.source, scratch.path())?;

        let file = self.run.suite()?;
        let mut all = file.every_job();
        all.extend(failure.good.iter().map(|good| good.job.clone()));
        let secrets = Secrets::from_env(std::iter::empty(), all.iter().map(|job| &job.work))?;
        let mut packed = Packed { warnings: unknown_secrets(&all, &secrets), ..Packed::default() };
        let secrets = secrets.and(failure.credentials())?;
        let mut archive =
            Archive::create(self.out, secrets.clone(), local_paths(&source.root, &failure))?;
        let count = archive.add_source("source", &source.copy)?;
        packed.contents.push(format!("source/: {}", text::count(count, "file")));
        if failure.bad.stored.run.selection.runtime == Runtime::Host
            || failure.bad.job.work.origin == Origin::Host
        {
            packed.warnings.push(Warning::RunnerNotBundled);
        }
        if file.suite().with_git {
            packed.warnings.push(Warning::GitNotBundled);
        }
        if failure
            .good
            .as_ref()
            .is_some_and(|it| it.stored.run.source_digest != self.run.run.source_digest)
        {
            packed.warnings.push(Warning::GoodSourceNotBundled);
        }
        for (prefix, side) in failure.sides() {
            add_target(&side, prefix, &source, &mut archive, &mut packed)
                .with_context(|| side.job.id.target().to_owned())?;
        }
        let count = add_logs(&failure.bad, &mut archive, &mut packed.warnings)?;
        packed.contents.push(format!("logs/: {} that the run kept", text::count(count, "file")));

        let checks = Checks::of(&failure, scratch.path())?;
        packed.warnings.extend(checks.warning());
        if !checks.fail_when_good.is_empty() {
            packed
                .warnings
                .push(Warning::GoodRunFailsToo { checks: text::list(&checks.fail_when_good) });
        }
        if !checks.for_script.is_empty() {
            let entries = serde_json::to_string_pretty(&checks.for_script)?;
            archive.add_program("checks.json", entries.as_bytes(), 0o644)?;
            archive.add_program("check.py", checks::SCRIPT.as_bytes(), 0o644)?;
            packed.contents.push("check.py, checks.json: judge what the job leaves".into());
        }
        if let Some(entries) = &checks.for_good_side {
            archive.add_program("good-checks.json", &serde_json::to_vec_pretty(entries)?, 0o644)?;
            packed.contents.push("good-checks.json: what the good run expects".into());
        }
        let script = script::write(&failure, &checks, &mut packed.warnings)?;
        if secrets.redact(&script) != script {
            packed.warnings.push(Warning::CredentialInCommand);
        }
        archive.add_program("run.sh", script.as_bytes(), 0o755)?;
        packed.contents.push(match &checks.shown[..] {
            [] => "run.sh: runs the job again".into(),
            shown => format!("run.sh: runs the job again, and fails if {} does", text::list(shown)),
        });
        packed.contents.push("REPORT.md: a text for a bug report".into());
        packed.warnings.extend(archive.take_warnings());
        archive.add_text(
            "REPORT.md",
            report::write(&failure, &checks, &packed, &secrets)?.as_bytes(),
        )?;
        archive.finish()?;
        Ok(packed)
    }
}

/// Adds the Dockerfile and the inventory of one side's target.
fn add_target(
    side: &Side,
    prefix: &str,
    source: &Source,
    archive: &mut Archive,
    packed: &mut Packed,
) -> anyhow::Result<()> {
    let target = side.job.id.target();
    if let Origin::Build(build) = &side.job.work.origin {
        let folder = source.root.join(&side.stored.run.suite_folder);
        let missing = text::list(source.check_build(build, &folder)?);
        if !missing.is_empty() {
            packed
                .warnings
                .push(Warning::BuildFilesNotBundled { target: target.into(), files: missing });
        }
        let name = format!("{prefix}Dockerfile");
        let dockerfile = std::fs::read(folder.join(&build.context).join(&build.dockerfile))?;
        archive.add_program(&name, &dockerfile, 0o644)?;
        packed.contents.push(format!("{name}: builds the image of {target}"));
    }
    if let Some(packages) = side.setup().and_then(|(_, folder)| Inventory::read(&folder.0)) {
        let name = format!("{prefix}{}", inventory::FILE);
        archive.add_text(&name, &serde_json::to_vec_pretty(&packages)?)?;
        packed.contents.push(format!("{name}: the packages of {target}"));
    }
    Ok(())
}

/// The run redacted its logs, but only a value that is known can be looked for in the source.
fn unknown_secrets(jobs: &[Job], secrets: &Secrets) -> Vec<Warning> {
    let names = jobs.iter().flat_map(|job| job.work.secrets()).map(|(_, name)| name);
    let unknown: std::collections::BTreeSet<_> =
        names.filter(|name| secrets.names().all(|it| it != name)).collect();
    unknown.into_iter().map(|name| Warning::SecretNotSearchedFor { name: name.into() }).collect()
}

/// The folders of this machine that logs may name, and what stands for each in the bundle.
fn local_paths(source: &Path, failure: &Failure) -> Vec<(PathBuf, &'static str)> {
    let mut paths = vec![(source.to_owned(), "SOURCE")];
    let runs = failure.sides().into_iter().filter_map(|(_, it)| it.stored.root.canonicalize().ok());
    paths.extend(runs.map(|root| (root, "RUN")));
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
    side: &Side,
    archive: &mut Archive,
    warnings: &mut Vec<Warning>,
) -> anyhow::Result<usize> {
    /// So that the bundle can still be attached to an issue.
    const MAX_FILE: u64 = 100 << 20;
    let jobs = [side.stored.job(&side.job.id), side.setup()];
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
                warnings.push(Warning::TooLargeToBundle { file: packed });
            } else {
                archive.add_log(&packed, &path)?;
                count += 1;
            }
        }
    }
    Ok(count)
}
