//! Finds all that says what a target builds, and how. Build tools follow an edit of a source file,
//! but CMake remembers an option that is no longer given, and make never looks at its flags.

mod files;
mod mentions;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use files::{Files, Paths};
use serde::{Deserialize, Serialize};

use super::Inputs;
use super::prepared::{Fingerprints, first_difference};
use super::times::content_of;
use crate::backend::names::Names;
use crate::backend::workspace::tree::hash_of;
use crate::source::Snapshot;
use crate::suite::{EnvValue, Job, Map};

/// Compilers and build tools read these by themselves.
const BUILD_VARIABLES: &str = "CC CXX FC HIPCXX *FLAGS* CMAKE_* CPATH *_INCLUDE_PATH LIBRARY_PATH \
    PKG_CONFIG_PATH ROCM_PATH HIP_PATH GPU_ARCHS GPU_TARGETS AMDGPU_TARGETS PYTORCH_ROCM_ARCH";
pub const HEADERS: &str = "*.h *.hh *.hpp *.hxx *.cuh *.inl";

/// How the caches are filled.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// Of the command of `prepare`, its files and variables, and the build files among its inputs.
    of_prepare: Fingerprints,
    /// Of the other build files.
    of_all_jobs: Fingerprints,
    of_each_job: BTreeMap<String, OfJob>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct OfJob {
    /// Of its command and its files. It is empty if those run no build tool.
    build: Fingerprints,
    variables: Fingerprints,
}

/// The jobs of a matrix all ask the same, so it keeps its answers.
struct Reader<'a> {
    files: Files<'a>,
    of_any_build: Paths<'a>,
    build_variables: Names,
    commands: HashMap<&'a [String], Option<Paths<'a>>>,
    /// Whether those files name each variable.
    is_named: HashMap<&'a String, bool>,
}

fn of_variable(name: impl std::fmt::Display, value: impl std::hash::Hash) -> (String, String) {
    (format!("the variable {name}"), hash_of(value).to_string())
}

impl<'a> Reader<'a> {
    fn of_files(&self, paths: impl IntoIterator<Item = &'a Path>) -> Fingerprints {
        let content = |path| format!("{:?}", self.files.form(path).map(content_of));
        paths.into_iter().map(|path| (path.display().to_string(), content(path))).collect()
    }

    /// `whose` names the command in messages.
    fn of_step(&mut self, whose: &str, command: &'a [String], env: &'a Map<EnvValue>) -> OfJob {
        let files = &self.files;
        let own = self.commands.entry(command).or_insert_with(|| files.of_command(command)).clone();
        let mut build = self.of_files(own.iter().flatten().copied());
        if own.is_some() {
            build.insert(format!("the command of {whose}"), hash_of(command).to_string());
        }
        let mut variables = Fingerprints::new();
        for (name, value) in env {
            let names_it = |paths: &Paths<'a>| paths.iter().any(|it| files.code(it).contains(name));
            let counts = self.build_variables.has(name)
                || *self.is_named.entry(name).or_insert_with(|| names_it(&self.of_any_build))
                || own.as_ref().is_some_and(names_it);
            if let (EnvValue::Text(text), true) = (value, counts) {
                variables.extend([of_variable(name, text)]);
            }
        }
        OfJob { build, variables }
    }
}

impl Recipe {
    /// Steps that have no container also get this process's variables. It blocks.
    pub fn of(
        setup: &Job,
        jobs: &[Job],
        has_container: bool,
        snapshot: &Snapshot,
        inputs: &Inputs,
    ) -> Self {
        let files = Files::new(snapshot);
        let mut reader = Reader {
            of_any_build: files.of_any_build(),
            files,
            build_variables: Names::new(BUILD_VARIABLES),
            commands: HashMap::new(),
            is_named: HashMap::new(),
        };
        let (input_files, other_files): (Vec<_>, Vec<_>) =
            reader.of_any_build.iter().copied().partition(|path| inputs.contains(path));
        let mut recipe = Self {
            of_prepare: reader.of_files(input_files),
            of_all_jobs: reader.of_files(other_files),
            of_each_job: BTreeMap::new(),
        };
        for (name, value) in std::env::vars_os().filter(|_| !has_container) {
            if reader.build_variables.has(&name) {
                recipe.of_prepare.extend([of_variable(name.display(), value)]);
            }
        }
        if let Some(prepare) = &setup.work.prepare {
            let OfJob { build, variables } =
                reader.of_step("`prepare`", &prepare.run, &prepare.env);
            recipe.of_prepare.extend(build.into_iter().chain(variables));
            // Whatever it runs, such as `pip install`, may start a build tool.
            let command = hash_of(&prepare.run).to_string();
            recipe.of_prepare.insert("the command of `prepare`".into(), command);
        }
        for Job { id, work, .. } in jobs {
            let id = id.to_string();
            recipe.of_each_job.insert(id.clone(), reader.of_step(&id, &work.run, &work.env));
        }
        recipe
    }

    /// The name of something that has changed for `prepare`.
    pub fn change_for_prepare(&self, earlier: &Self) -> Option<String> {
        first_difference(&earlier.of_prepare, &self.of_prepare)
    }

    pub fn change_for_a_job(&self, earlier: &Self) -> Option<String> {
        let builders = || self.of_each_job.values().filter(|job| !job.build.is_empty());
        let change = |(id, then): (&String, &OfJob)| {
            let of_variables = |now: &OfJob| first_difference(&then.variables, &now.variables);
            match self.of_each_job.get(id) {
                Some(now) => {
                    first_difference(&then.build, &now.build).or_else(|| of_variables(now))
                }
                None if then.build.is_empty() => None,
                // As when another shard has built another leg of a matrix in this folder.
                None => builders().find_map(of_variables),
            }
        };
        first_difference(&earlier.of_all_jobs, &self.of_all_jobs)
            .or_else(|| earlier.of_each_job.iter().find_map(change))
    }

    /// Adds the jobs that this run did not select, if what they built is still there.
    pub fn with_other_jobs_of(mut self, earlier: &Self) -> Self {
        if self.change_for_a_job(earlier).is_some() {
            return self;
        }
        for (id, job) in &earlier.of_each_job {
            self.of_each_job.entry(id.clone()).or_insert_with(|| job.clone());
        }
        self
    }
}
