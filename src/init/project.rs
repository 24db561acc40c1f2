//! The files of the project that `init` looks at, which are those that its jobs would get.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::source;
use crate::suite::SourceRules;

/// Folders of other people's code, or of samples, which say nothing of how the project is tested.
const NOT_ITS_OWN: [&str; 11] = [
    "3rdparty",
    "deps",
    "example",
    "examples",
    "extern",
    "external",
    "fixtures",
    "samples",
    "third-party",
    "third_party",
    "vendor",
];

pub struct Project {
    pub root: PathBuf,
    /// From the root.
    files: BTreeSet<String>,
    /// It is empty if there is no such file.
    pub pyproject: toml::Table,
}

impl Project {
    pub fn read(root: &Path) -> anyhow::Result<Self> {
        let rules = SourceRules { root: root.into(), with_git: false, include: Vec::new() };
        let paths = source::paths(&rules);
        let paths = paths.with_context(|| format!("cannot list {}", root.display()))?;
        let files = paths.into_iter().filter(|path| root.join(path).is_file());
        // A suite would read `${{` as the start of an expression.
        let files = files.filter_map(|path| path.into_os_string().into_string().ok());
        let files = files.filter(|path| !path.contains("${{")).collect();
        let mut project = Self { root: root.into(), files, pyproject: toml::Table::new() };
        project.pyproject = project.text("pyproject.toml").parse().map_err(|error| {
            let path = root.join("pyproject.toml");
            anyhow::anyhow!("{}: {error}fix that, and run init again", path.display())
        })?;
        Ok(project)
    }

    /// Only a clone's history can be given to jobs. A worktree's lies elsewhere.
    pub fn is_clone(&self) -> bool {
        self.root.join(".git").is_dir()
    }

    pub fn has(&self, file: &str) -> bool {
        self.files.contains(file)
    }

    pub fn has_file_or_folder(&self, path: &str) -> bool {
        let inside = format!("{path}/");
        self.has(path)
            || self.files.range(inside.clone()..).next().is_some_and(|it| it.starts_with(&inside))
    }

    /// A missing file has no text.
    pub fn text(&self, file: &str) -> String {
        let bytes = self.has(file).then(|| std::fs::read(self.root.join(file)).ok()).flatten();
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str)
    }

    /// Its own files, those nearest the top first.
    pub fn own_files(&self) -> Vec<&str> {
        let is_own = |file: &&str| !folder_of(file).split('/').any(|it| NOT_ITS_OWN.contains(&it));
        let mut files: Vec<_> = self.files().filter(is_own).collect();
        files.sort_by_key(|file| depth(file));
        files
    }

    /// The value at a dotted key of `pyproject.toml`, such as `tool.ruff`.
    pub fn setting(&self, key: &str) -> Option<&toml::Value> {
        let mut parts = key.split('.');
        let first = self.pyproject.get(parts.next()?)?;
        parts.try_fold(first, |value, part| value.get(part))
    }
}

/// How many folders a file is beneath the top.
pub fn depth(file: &str) -> usize {
    file.matches('/').count()
}

/// It is empty for a file at the top.
pub fn folder_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn name_of(file: &str) -> &str {
    file.rsplit('/').next().unwrap_or(file)
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}
