//! Finds all that says what a target builds, and how. Build tools follow an edit of a source file,
//! but CMake remembers an option that is no longer given, and make never looks at its flags.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Inputs;
use crate::backend::names::Names;
use crate::backend::workspace::tree::hash_of;
use crate::source::{Form, Snapshot};
use crate::suite::{EnvValue, Job, Map};

const BUILD_FILES: &str = "CMakeLists.txt *.cmake *.cmake.in CMake*Presets.json Makefile* makefile* \
    GNUmakefile make.* *.mk *.mak *.make meson.build meson.options meson_options.txt configure* \
    setup.py setup.cfg pyproject.toml MANIFEST.in";
/// Compilers and build tools read these by themselves.
const BUILD_VARIABLES: &str = "CC CXX FC HIPCXX *FLAGS* CMAKE_* CPATH *_INCLUDE_PATH LIBRARY_PATH \
    PKG_CONFIG_PATH ROCM_PATH HIP_PATH GPU_ARCHS GPU_TARGETS AMDGPU_TARGETS PYTORCH_ROCM_ARCH";
pub const HEADERS: &str = "*.h *.hh *.hpp *.hxx *.cuh *.inl";
/// A larger file is no script.
const MAX_SCRIPT: u64 = 1 << 20;

/// Outside comments, which often say "make sure".
fn names_a_build_tool(text: &str) -> bool {
    static TOOL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^([^#\n]|\S#)*?(?-u:\b)(c?make|meson|ninja|configure|setup\.py)(?-u:\b)")
            .unwrap()
    });
    TOOL.is_match(text)
}

/// The files that a script reads with `.` or `source`, or a Makefile with `include`.
fn sourced_by(code: &str) -> impl Iterator<Item = &Path> {
    static SOURCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)(?:^|[;&|]|then)[ \t]*(?:\.|source|-?include) +(?:"?\$\(.*\))?["']?([^\s;&"']+)"#)
            .unwrap()
    });
    SOURCE.captures_iter(code).filter_map(|found| Some(Path::new(found.get(1)?.as_str())))
}

/// Each name in Python's `import` statements, any of which may be a module.
fn imported_by(code: &str) -> impl Iterator<Item = &str> {
    static IMPORT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^[ \t]*(from \S+ )?import (\([^)]*|[^;#\n]*)").unwrap());
    let statements = IMPORT.find_iter(code).map(|found| found.as_str());
    statements.flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_'))
}

/// Hashes of how the caches are filled.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// Of the command of `prepare`, its build variables, and the build files among its inputs.
    of_prepare: u64,
    /// Of the other build files.
    of_all_jobs: u64,
    of_each_job: BTreeMap<String, OfJob>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct OfJob {
    /// Of its command and its scripts; `None` if those run no build tool.
    build: Option<u64>,
    variables: u64,
}

struct Reader<'a> {
    snapshot: &'a Snapshot,
    /// The text of each build file, and of each shell script that runs a build tool.
    files: BTreeMap<&'a PathBuf, String>,
    build_variables: Names,
    /// Whether those files name each variable. The jobs of a matrix all ask the same.
    is_named: RefCell<HashMap<String, bool>>,
}

impl<'a> Reader<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let mut reader = Self {
            snapshot,
            files: BTreeMap::new(),
            build_variables: Names::new(BUILD_VARIABLES),
            is_named: RefCell::default(),
        };
        let build_files = Names::new(BUILD_FILES);
        for path in snapshot.manifest.0.keys() {
            let is_script =
                path.extension().is_some_and(|ending| ending == "sh" || ending == "bash");
            if build_files.has(path) {
                reader.files.insert(path, reader.text_of(path));
            } else if is_script && let Some(text) = reader.build_script(path) {
                reader.files.insert(path, text);
            }
        }
        reader.add_sourced_files();
        reader.add_headers_of_extensions();
        reader
    }

    fn add_sourced_files(&mut self) {
        for path in self.files_read_by(self.files.values()) {
            self.files.insert(path, self.text_of(path));
        }
    }

    /// A build script often takes its flags from another file, by a path that only it can resolve.
    /// So every file of that name counts.
    fn files_read_by<'t>(&self, texts: impl IntoIterator<Item = &'t String>) -> Vec<&'a PathBuf> {
        let mut names: HashSet<OsString> = HashSet::new();
        for text in texts {
            names.extend(sourced_by(text).filter_map(Path::file_name).map(Into::into));
            names.extend(imported_by(text).map(|module| format!("{module}.py").into()));
        }
        if names.is_empty() {
            return Vec::new();
        }
        let paths = self.snapshot.manifest.0.keys();
        paths.filter(|path| path.file_name().is_some_and(|it| names.contains(it))).collect()
    }

    /// setuptools does not compile an extension again when only a header has changed.
    fn add_headers_of_extensions(&mut self) {
        let compiles = |(path, text): (&&PathBuf, &String)| {
            path.ends_with("setup.py") && text.contains("Extension") && !text.contains("cmake")
        };
        if self.files.iter().any(compiles) {
            let headers = Names::new(HEADERS);
            let all = self.snapshot.manifest.0.iter().filter(|(path, _)| headers.has(path));
            self.files.extend(all.map(|(path, content)| (path, content.to_string())));
        }
    }

    /// For a large file, its digest stands in.
    fn text_of(&self, path: &Path) -> String {
        match self.snapshot.items.get(path).map(|item| &item.form) {
            Some(Form::File { digest, size, .. }) if *size > MAX_SCRIPT => digest.clone(),
            Some(Form::File { digest, .. }) => {
                crate::text::decode(&std::fs::read(self.snapshot.file(digest)).unwrap_or_default())
            }
            _ => String::new(),
        }
    }

    fn build_script(&self, path: &Path) -> Option<String> {
        Some(self.text_of(path)).filter(|text| names_a_build_tool(text))
    }

    /// The build scripts that a command names, in whatever language, and the files that they read.
    fn scripts_of(&self, command: &[String]) -> Vec<String> {
        let from_the_top = |path: &Path| path.strip_prefix(".").unwrap_or(path).to_owned();
        let mut scripts = Vec::new();
        for word in command.iter().flat_map(|word| word.split([' ', '\n', ';', '&'])) {
            let as_module = PathBuf::from(word.replace('.', "/") + ".py");
            let paths = [from_the_top(word.as_ref()), as_module];
            scripts.extend(paths.iter().filter_map(|path| self.build_script(path)));
        }
        let inline = command.iter().filter(|word| names_a_build_tool(word));
        let read = self.files_read_by(inline.chain(&scripts));
        scripts.extend(read.into_iter().map(|path| self.text_of(path)));
        scripts
    }

    /// Those of the suite's variables that a build tool reads, or that a build file names.
    fn variables_of<'v>(&self, env: &'v Map<EnvValue>) -> Vec<(&'v String, &'v String)> {
        let mut variables = Vec::new();
        for (name, value) in env {
            let search = || self.files.values().any(|text| text.contains(name));
            let is_named = *self.is_named.borrow_mut().entry(name.clone()).or_insert_with(search);
            if let EnvValue::Text(text) = value
                && (self.build_variables.has(name) || is_named)
            {
                variables.push((name, text));
            }
        }
        variables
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
        let reader = Reader::new(snapshot);
        let mut inherited: BTreeMap<_, _> = std::env::vars_os().collect();
        inherited.retain(|name, _| !has_container && reader.build_variables.has(name));
        let (input_files, other_files): (Vec<_>, Vec<_>) =
            reader.files.iter().partition(|(path, _)| inputs.contains(path));
        let prepare = setup.work.prepare.as_ref().map(|prepare| {
            (&prepare.run, reader.scripts_of(&prepare.run), reader.variables_of(&prepare.env))
        });

        let mut of_each_job = BTreeMap::new();
        for Job { id, work, .. } in jobs {
            let command = Some(&work.run).filter(|words| names_a_build_tool(&words.join(" ")));
            let scripts = reader.scripts_of(&work.run);
            let builds = command.is_some() || !scripts.is_empty();
            let build = if builds { Some(hash_of((command, scripts))) } else { None };
            let variables = hash_of(reader.variables_of(&work.env));
            of_each_job.insert(id.to_string(), OfJob { build, variables });
        }
        Self {
            of_prepare: hash_of((prepare, inherited, input_files)),
            of_all_jobs: hash_of(other_files),
            of_each_job,
        }
    }

    pub fn changes_prepare(&self, earlier: &Self) -> bool {
        self.of_prepare != earlier.of_prepare
    }

    pub fn changes_a_job(&self, earlier: &Self) -> bool {
        let builders = || self.of_each_job.values().filter(|job| job.build.is_some());
        let has_changed = |(id, then): (&String, &OfJob)| match self.of_each_job.get(id) {
            Some(now) => now != then,
            // As when another shard has built another leg of a matrix in this folder.
            None => then.build.is_some() && builders().any(|now| now.variables != then.variables),
        };
        self.of_all_jobs != earlier.of_all_jobs || earlier.of_each_job.iter().any(has_changed)
    }

    /// Adds the jobs that this run did not select, if what they built is still there.
    pub fn with_other_jobs_of(mut self, earlier: &Self) -> Self {
        if self.changes_a_job(earlier) {
            return self;
        }
        for (id, hash) in &earlier.of_each_job {
            self.of_each_job.entry(id.clone()).or_insert(*hash);
        }
        self
    }
}
