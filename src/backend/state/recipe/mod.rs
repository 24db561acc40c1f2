//! Finds all that says what a target builds, and how. Build tools follow an edit of a source file,
//! but CMake remembers an option that is no longer given, and make never looks at its flags.

mod files;
mod index;
mod mentions;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use files::{Build, Files, Paths};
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
    BASH_ENV MAKEFILES CONFIG_SITE \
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
    build_variables: Names,
    inherited: &'a BTreeMap<String, String>,
    /// The words of the files that count for any build.
    words: HashSet<String>,
    commands: HashMap<Vec<String>, Rc<(Fingerprints, HashSet<String>)>>,
}

impl<'a> Reader<'a> {
    fn of_files(&self, paths: impl IntoIterator<Item = &'a Path>) -> Fingerprints {
        let content = |path| format!("{:?}", self.files.index.form(path).map(content_of));
        paths.into_iter().map(|path| (path.display().to_string(), content(path))).collect()
    }

    /// Those that could be the names of variables.
    fn words_of(&self, paths: &Paths<'a>, more: &[String]) -> HashSet<String> {
        let texts = self.files.code_among(paths);
        let texts = texts.iter().map(|text| &**text).chain(more.iter().map(String::as_str));
        let distinct: HashSet<_> = texts.flat_map(mentions::names).collect();
        distinct.into_iter().map(Into::into).collect()
    }

    fn of_step(&mut self, command: Vec<String>, env: &Map<EnvValue>) -> OfJob {
        let known = self.commands.get(&command).cloned().unwrap_or_else(|| {
            let Some(Build { words, files }) = self.files.of_command(&command) else {
                return Rc::default();
            };
            let mut build = self.of_files(files.iter().copied());
            build.insert("a command".into(), hash_of(&words).to_string());
            Rc::new((build, self.words_of(&files, &words)))
        });
        self.commands.insert(command, known.clone());
        let (build, words) = &*known;

        let given = env.iter().filter_map(|(name, value)| match value {
            EnvValue::Text(text) => Some((name, text)),
            EnvValue::Secret(_) => None,
        });
        let inherited = self.inherited.iter().filter(|(name, _)| !env.contains_key(*name));
        let mut variables = Fingerprints::new();
        for (name, value) in given.chain(inherited) {
            if self.words.contains(name) || words.contains(name) || self.build_variables.has(name) {
                variables.insert(format!("the variable {name}"), hash_of(value).to_string());
                // As in `CC=ci/cc.sh`. A list of folders names no file.
                if !name.ends_with("PATH") {
                    variables.extend(self.of_files(self.files.named_in(value)));
                }
            }
        }
        OfJob { build: build.clone(), variables }
    }
}

impl Recipe {
    /// `inherited` has the variables that steps get from this process. It blocks.
    pub fn of(
        setup: &Job,
        jobs: &[Job],
        inherited: &BTreeMap<String, String>,
        snapshot: &Snapshot,
        inputs: &Inputs,
    ) -> Self {
        let mut reader = Reader {
            files: Files::new(snapshot),
            build_variables: Names::new(BUILD_VARIABLES),
            inherited,
            words: HashSet::new(),
            commands: HashMap::new(),
        };
        let of_any_build = reader.files.of_any_build();
        reader.words = reader.words_of(&of_any_build, &[]);
        let (input_files, other_files): (Vec<_>, Vec<_>) =
            of_any_build.into_iter().partition(|path| inputs.contains(path));
        let mut recipe = Self {
            of_prepare: reader.of_files(input_files),
            of_all_jobs: reader.of_files(other_files),
            of_each_job: BTreeMap::new(),
        };
        if let Some(prepare) = &setup.work.prepare {
            let OfJob { build, variables } = reader.of_step(prepare.run.clone(), &prepare.env);
            recipe.of_prepare.extend(build.into_iter().chain(variables));
            // Whatever it runs, such as `pip install`, may start a build tool.
            recipe.of_prepare.insert("a command".into(), hash_of(&prepare.run).to_string());
        }
        for Job { id, work, .. } in jobs {
            let command = [&work.wrap[..], &work.run].concat();
            recipe.of_each_job.insert(id.to_string(), reader.of_step(command, &work.env));
        }
        // So that a job that runs for the first time does not get what was built with others.
        if setup.work.prepare.is_none() {
            recipe.of_all_jobs.extend(reader.of_step(Vec::new(), &Map::new()).variables);
        }
        recipe
    }

    /// The name of something that has changed for `prepare`.
    pub fn change_for_prepare(&self, earlier: &Self) -> Option<String> {
        first_difference(&earlier.of_prepare, &self.of_prepare)
    }

    /// `in_suite` has the ids of the suite's jobs, whether or not this run has them.
    pub fn change_for_a_job(&self, earlier: &Self, in_suite: &BTreeSet<String>) -> Option<String> {
        let builders = || self.of_each_job.values().filter(|job| !job.build.is_empty());
        let change = |(id, then): (&String, &OfJob)| {
            let of_variables = |now: &OfJob| first_difference(&then.variables, &now.variables);
            match self.of_each_job.get(id) {
                Some(now) => {
                    first_difference(&then.build, &now.build).or_else(|| of_variables(now))
                }
                None if then.build.is_empty() => None,
                None if !in_suite.is_empty() && !in_suite.contains(id) => {
                    Some(format!("the job {id}"))
                }
                // As when another shard has built another leg of a matrix in this folder.
                None => builders().find_map(of_variables),
            }
        };
        first_difference(&earlier.of_all_jobs, &self.of_all_jobs)
            .or_else(|| earlier.of_each_job.iter().find_map(change))
    }

    /// Adds the jobs that this run did not select, if what they built is still there.
    pub fn with_other_jobs_of(mut self, earlier: &Self, in_suite: &BTreeSet<String>) -> Self {
        if self.change_for_a_job(earlier, in_suite).is_some() {
            return self;
        }
        for (id, job) in &earlier.of_each_job {
            self.of_each_job.entry(id.clone()).or_insert_with(|| job.clone());
        }
        self
    }
}
