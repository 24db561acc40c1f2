//! Does the work of `probegate init`. In a project, each of `dockerfile`, `python`, `cmake` and
//! `ruff` looks for its own signs, and `suite` writes a suite for what they found. `built_in` has
//! the suites that come with the program.

pub mod built_in;
mod cmake;
mod dockerfile;
mod project;
mod python;
mod ruff;
mod ruff_scope;
mod suite;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use cmake::CMake;
use dockerfile::Dockerfile;
use project::Project;
use python::Python;
use ruff::Ruff;

const RUN_FOLDERS: &str = "/probegate-out*";

/// What a project was seen to use.
pub struct Found {
    /// The architecture of this machine's GPUs, if it has any.
    pub arch: Option<String>,
    dockerfile: Option<Dockerfile>,
    python: Option<Python>,
    cmake: Option<CMake>,
    ruff: Option<Ruff>,
    /// What the suite lacks, for its user to add.
    pub gaps: Vec<String>,
}

impl Found {
    pub fn in_project(folder: &Path, arch: Option<String>) -> anyhow::Result<Self> {
        let project = Project::read(folder)?;
        let mut gaps = Vec::new();
        let ruff = Ruff::find(&project).unwrap_or_else(|why| {
            gaps.push(format!("ruff has no gate, since {why}; add one yourself"));
            None
        });
        let cmake = CMake::find(&project);
        if cmake.as_ref().is_some_and(|cmake| cmake.has_optional_programs) {
            gaps.push("`prepare` builds no program that is EXCLUDE_FROM_ALL; if tests run one, add `--target all NAME` to the build".into());
        }
        Ok(Self {
            arch,
            dockerfile: Dockerfile::find(&project),
            python: Python::find(&project),
            cmake,
            ruff,
            gaps,
        })
    }

    pub fn has_gates(&self) -> bool {
        self.has_tests() || self.ruff.is_some()
    }

    pub fn has_tests(&self) -> bool {
        self.python.is_some() || self.cmake.is_some()
    }

    pub fn has_image(&self) -> bool {
        self.dockerfile.is_some()
    }

    pub fn names(&self) -> Vec<&str> {
        let all = [
            self.python.as_ref().map(|_| "pytest"),
            self.cmake.as_ref().map(|_| "CMake with ctest"),
            self.ruff.as_ref().map(|_| "ruff"),
            self.dockerfile.as_ref().map(|it| it.path.as_str()),
        ];
        all.into_iter().flatten().collect()
    }
}

/// A new repository counts as empty, and so does a folder that is not there yet.
pub fn is_empty(folder: &Path) -> bool {
    folder.read_dir().into_iter().flatten().flatten().all(|entry| entry.file_name() == ".git")
}

/// Adds a line to the folder's `.gitignore`, unless it has it. The result says whether it did.
pub fn ignore_run_folders(folder: &Path) -> anyhow::Result<bool> {
    let path = folder.join(".gitignore");
    let add = || -> io::Result<bool> {
        let old = if path.exists() { fs::read(&path)? } else { Vec::new() };
        let old = String::from_utf8_lossy(&old);
        if old.lines().any(|line| line == RUN_FOLDERS || line == &RUN_FOLDERS[1..]) {
            return Ok(false);
        }
        let gap = if old.is_empty() || old.ends_with('\n') { "" } else { "\n" };
        writeln!(File::options().append(true).create(true).open(&path)?, "{gap}{RUN_FOLDERS}")?;
        Ok(true)
    };
    add().with_context(|| format!("cannot add the line {RUN_FOLDERS} to {}", path.display()))
}
