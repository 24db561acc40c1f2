//! Finds the source that a stored run had, and makes sure that a bundle's images can be built from
//! it. A run folder keeps only the source's digest, so the files come from the checkout.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use globset::GlobBuilder;
use tokio_util::sync::CancellationToken;

use super::archive::is_bundle;
use crate::backend::workspace::copy_source;
use crate::execute::repro::what_to_check_out;
use crate::source::{Manifest, Snapshot};
use crate::store::Stored;
use crate::suite::{Build, SourceRules};
use crate::text;

pub struct Source {
    /// The checkout's folder that jobs got.
    pub root: PathBuf,
    /// A copy of its files.
    pub copy: PathBuf,
    manifest: Manifest,
}

impl Source {
    /// Copies the run's source into `scratch`. `given` is either that folder or the suite's.
    pub fn find(stored: &Stored, given: &Path, scratch: &Path) -> anyhow::Result<Self> {
        let given =
            given.canonicalize().with_context(|| format!("--source {}", given.display()))?;
        let file = stored.suite()?;
        let mut roots = Vec::from_iter(given.join(&file.suite().source).canonicalize().ok());
        roots.push(given.clone());
        roots.dedup();
        for (number, root) in roots.into_iter().enumerate() {
            // `.git` has remotes' addresses, tokens and local paths.
            let rules =
                SourceRules { root, with_git: false, include: file.suite().include.clone() };
            let folder = scratch.join(number.to_string());
            let cancel = CancellationToken::new();
            let snapshot = Snapshot::take(&rules, &folder.join("store"), &cancel, &mut |_| Ok(()))
                .context("cannot read --source")?;
            let copy = copy_source(&snapshot, &folder.join("copy"))?;
            let has_same_modes = stored
                .run
                .executables_digest
                .as_ref()
                .is_none_or(|it| *it == snapshot.executables_digest());
            let mut source = Self { root: rules.root, copy, manifest: snapshot.manifest };
            let is_the_runs = |it: &Self| stored.run.source_digest == Some(it.manifest.digest());
            if !is_the_runs(&source) {
                source.remove_bundles()?;
            }
            if is_the_runs(&source) && has_same_modes {
                return Ok(source);
            }
        }
        let remedy = match &stored.run.git {
            Some(then) => what_to_check_out(then, &given),
            None => "undo your edits".into(),
        };
        bail!(
            "{} does not hold that run's source, and a bundle has only files that the job got: {remedy}; \
             or name the checkout with --source DIR, or run the job again and pack that run",
            given.display()
        )
    }

    /// An earlier bundle that was written into the checkout is no edit.
    fn remove_bundles(&mut self) -> std::io::Result<()> {
        let copy = &self.copy;
        for (path, _) in self.manifest.0.extract_if(.., |path, _| is_bundle(&copy.join(path))) {
            std::fs::remove_file(copy.join(path))?;
        }
        Ok(())
    }

    /// Refuses a build that needs a file which jobs do not get, such as one that git ignores. It
    /// returns the files that the build may have used, and can perhaps do without.
    pub fn check_build(&self, build: &Build, folder: &Path) -> anyhow::Result<Vec<String>> {
        let context = folder.join(&build.context).canonicalize()?;
        let dockerfile =
            context.join(&build.dockerfile).canonicalize().context("its Dockerfile")?;
        let remedy = "or push its image and run with --image";
        ensure!(
            dockerfile.starts_with(&self.root) && context.starts_with(&self.root),
            "it is built from files outside the source, which are not packed; move them, {remedy}"
        );
        let walk = walkdir::WalkDir::new(&context).into_iter();
        let entries = walk
            .filter_entry(|it| it.file_name() != ".git" && !crate::store::holds_results(it.path()));
        let files = entries.flatten().filter(|entry| !entry.file_type().is_dir());
        let files: Vec<_> =
            files.map(|entry| entry.into_path()).filter(|it| !is_bundle(it)).collect();

        let mut doubtful = indexmap::IndexSet::new();
        for pattern in copied_by(&text::decode(&std::fs::read(dockerfile)?)) {
            let Ok(glob) = GlobBuilder::new(&pattern).literal_separator(true).build() else {
                continue;
            };
            let glob = glob.compile_matcher();
            let is_copied = |file: &&PathBuf| {
                file.strip_prefix(&context)
                    .is_ok_and(|it| it.ancestors().any(|it| glob.is_match(it)))
            };
            let copied =
                files.iter().filter(is_copied).filter_map(|it| it.strip_prefix(&self.root).ok());
            let (packed, missing): (Vec<_>, Vec<_>) =
                copied.partition(|file| self.manifest.0.contains_key(*file));
            ensure!(
                missing.is_empty() || !packed.is_empty(),
                "its Dockerfile copies {pattern}, which jobs do not get and so is not packed; add that to the suite's `include` and run again, {remedy}"
            );
            doubtful.extend(missing.iter().map(|file| file.display().to_string()));
        }
        Ok(doubtful.into_iter().collect())
    }
}

/// The patterns that a Dockerfile's COPY and ADD take from its context. The whole context is empty.
fn copied_by(dockerfile: &str) -> Vec<String> {
    let mut patterns = Vec::new();
    for line in dockerfile.replace("\\\r\n", " ").replace("\\\n", " ").lines() {
        let words = line.split(|c: char| c.is_whitespace() || c == ',');
        let words = words.map(|word| word.trim_matches(['[', ']', '"']));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        if let [verb, sources @ .., _] = &words[..]
            && ["COPY", "ADD"].contains(&&*verb.to_uppercase())
            && !sources.iter().any(|word| word.starts_with("--from"))
        {
            for source in sources.iter().filter(|word| !word.starts_with("--")) {
                let parts: Vec<_> =
                    source.split('/').filter(|it| !matches!(*it, "" | ".")).collect();
                patterns.push(parts.join("/"));
            }
        }
    }
    patterns
}
