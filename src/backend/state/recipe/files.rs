//! Finds the source's files that say how it is built: the build files, the scripts that run a build
//! tool, and whatever those may read.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use super::index::{Index, Mention, has_ending};
use super::{HEADERS, mentions};
use crate::backend::names::Names;
use crate::source::Snapshot;

/// A tool follows the files that these list.
const BUILD_FILES: &str = "CMakeLists.txt *.cmake *.cmake.in Makefile* makefile* GNUmakefile make.* \
    *.mk *.mak *.make meson.build meson.options meson_options.txt setup.cfg pyproject.toml MANIFEST.in";
/// Nothing follows the files that these read.
const BUILD_SCRIPTS: &str =
    "configure configure.ac configure.in configure.py setup.py CMake*Presets.json";
/// A runner such as pytest or tox may start any of these without a command's naming it.
const SCRIPTS: &str = "*.sh *.bash *.py tox.ini justfile Justfile";
pub type Paths<'a> = BTreeSet<&'a Path>;

/// Which of the files that a text names count. With no limit, one import leads to a whole project.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Reach {
    /// The likely ones. It is for a script that no command is known to run.
    Likely,
    /// All of them. It is for a helper of a build script.
    All,
    /// All of them, and what those name.
    Further,
}

/// What of a command decides its build.
pub struct Build<'a> {
    pub words: Vec<String>,
    pub files: Paths<'a>,
}

type Memo<K, V> = RefCell<HashMap<K, V>>;

pub struct Files<'a> {
    pub index: Index<'a>,
    build_files: Names,
    headers: Names,
    code: Memo<&'a Path, Rc<str>>,
    building_code: Memo<&'a Path, Rc<str>>,
    runs_a_build: Memo<&'a Path, bool>,
}

impl<'a> Files<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            index: Index::new(snapshot),
            build_files: Names::new(BUILD_FILES),
            headers: Names::new(HEADERS),
            code: RefCell::default(),
            building_code: RefCell::default(),
            runs_a_build: RefCell::default(),
        }
    }

    fn code(&self, path: &'a Path) -> Rc<str> {
        let read = || mentions::without_comments(&self.index.text(path)).into();
        self.code.borrow_mut().entry(path).or_insert_with(read).clone()
    }

    /// The code of those files that were read as scripts or build files, and not only named.
    pub fn code_among(&self, paths: &Paths) -> Vec<Rc<str>> {
        let read = self.building_code.borrow();
        paths.iter().filter_map(|path| read.get(path).cloned()).collect()
    }

    /// As much of a file as can affect a build.
    fn building_code(&self, path: &'a Path) -> Rc<str> {
        if let Some(known) = self.building_code.borrow().get(path) {
            return known.clone();
        }
        let mut code = self.code(path);
        if !self.build_files.has(path) && !path.ends_with("setup.py") {
            code = mentions::until_its_last_build(&code, |it| self.builds(it, path)).into();
        }
        self.building_code.borrow_mut().insert(path, code.clone());
        code
    }

    /// Those that count whichever commands run.
    pub fn of_any_build(&self) -> Paths<'a> {
        let [build_scripts, scripts] = [BUILD_SCRIPTS, SCRIPTS].map(Names::new);
        let all = || self.index.snapshot.manifest.0.keys().map(|path| path.as_path());
        // There may be thousands of Python files, so those are only searched.
        let builds = |path: &'a Path| {
            (!has_ending(path, "py") || mentions::quotes_a_build_tool(&self.index.text(path)))
                && self.runs_a_build(path)
        };
        let with_reach = |path: &'a Path| {
            if self.build_files.has(path) || build_scripts.has(path) {
                Some((path, Reach::Further))
            } else {
                (scripts.has(path) && builds(path)).then_some((path, Reach::Likely))
            }
        };
        let first: Vec<_> = all().filter_map(with_reach).collect();
        let mut paths: Paths = first.iter().map(|(path, _)| *path).collect();
        self.add_what_they_read(first, &mut paths);
        // setuptools does not compile an extension again when only a header has changed.
        let compiles = |code: Rc<str>| code.contains("Extension") && !code.contains("cmake");
        if paths.iter().any(|path| path.ends_with("setup.py") && compiles(self.code(path))) {
            paths.extend(all().filter(|path| self.headers.has(path)));
        }
        paths
    }

    /// `None` if the command builds nothing.
    pub fn of_command(&self, command: &[String]) -> Option<Build<'a>> {
        let builds = |code: &str| self.builds(code, Path::new(""));
        let mut words = Vec::new();
        // Whether later words can reach a build, once one has been found.
        let mut passes_words_on = None;
        for (number, word) in command.iter().enumerate() {
            let is_module = number > 0 && command[number - 1] == "-m";
            let word = if is_module { format!("-m {word}") } else { word.clone() };
            let code = if word.contains(' ') { mentions::without_comments(&word) } else { word };
            if builds(&code) {
                let code = mentions::until_its_last_build(&code, builds);
                let mentioned = self.index.mentioned_in(code, Path::new("")).into_iter();
                let mut scripts = mentioned.filter(|it| it.is_likely).map(|it| it.path);
                let is_tool = !code.contains(' ') && mentions::names_a_build_tool(code);
                let passes = is_tool
                    || mentions::uses_its_arguments(code)
                    || scripts.any(|it| {
                        !self.index.is_shell(it)
                            || mentions::uses_its_arguments(&self.building_code(it))
                    });
                passes_words_on = Some(passes || passes_words_on == Some(true));
                words.push(code.to_owned());
            } else if passes_words_on != Some(false) {
                words.push(code);
            }
        }
        passes_words_on.map(|_| Build { files: self.named_in(&words.join("\n")), words })
    }

    /// The files that a text names, and all that those may read.
    pub fn named_in(&self, text: &str) -> Paths<'a> {
        let mentions = self.index.mentioned_in(text, Path::new(""));
        let mut paths: Paths = mentions.iter().map(|it| it.path).collect();
        paths.extend(
            self.index.compiled_files_in(text).into_iter().filter(|it| self.headers.has(it)),
        );
        let likely = mentions.iter().filter(|it| it.is_likely);
        self.add_what_they_read(
            likely.map(|it| (it.path, self.reach_of(it.path))).collect(),
            &mut paths,
        );
        paths
    }

    /// For a file that a command or a build script names.
    fn reach_of(&self, path: &'a Path) -> Reach {
        if self.index.is_shell(path) || self.runs_a_build(path) {
            Reach::Further
        } else {
            Reach::All
        }
    }

    /// Whether this part of the file `own` runs a build tool, by itself or through other scripts.
    fn builds(&self, code: &str, own: &Path) -> bool {
        let leads_to_one = |path: &'a Path| {
            // Any test may import a library that compiles its own kernels, so only a helper counts.
            let is_near = self.index.is_shell(own) || path.starts_with(own.parent().unwrap_or(own));
            (own == "" || self.index.is_shell(path) || (has_ending(path, "py") && is_near))
                && self.runs_a_build(path)
        };
        let is_python = has_ending(own, "py");
        let by_itself =
            if is_python { mentions::quotes_a_build_tool } else { mentions::names_a_build_tool };
        by_itself(code)
            || self
                .index
                .mentioned_in(code, own)
                .iter()
                .any(|it| it.is_likely && leads_to_one(it.path))
    }

    fn runs_a_build(&self, path: &'a Path) -> bool {
        if let Some(&known) = self.runs_a_build.borrow().get(path) {
            return known;
        }
        // This answer ends the search if two scripts name each other.
        self.runs_a_build.borrow_mut().insert(path, false);
        let runs = self.builds(&self.code(path), path);
        self.runs_a_build.borrow_mut().insert(path, runs);
        runs
    }

    fn add_what_they_read(&self, mut waiting: Vec<(&'a Path, Reach)>, found: &mut Paths<'a>) {
        let mut read = BTreeSet::new();
        while let Some((own, reach)) = waiting.pop() {
            if !read.insert((own, reach)) {
                continue;
            }
            let mut code = self.building_code(own);
            if self.build_files.has(own) {
                code = mentions::reading_statements(&code).into();
            }
            // A version often comes from a header, and CMake keeps what it learns by compiling a file.
            let is_cmake = has_ending(own, "cmake") || own.ends_with("CMakeLists.txt");
            let counts =
                |path: &&Path| is_cmake || (reach > Reach::Likely && self.headers.has(path));
            found.extend(self.index.compiled_files_in(&code).into_iter().filter(counts));
            for Mention { path, is_likely } in self.index.mentioned_in(&code, own) {
                let is_run = has_ending(path, "py") && self.index.is_shell(own);
                if (is_likely && !is_run) || reach > Reach::Likely {
                    found.insert(path);
                }
                if is_likely && reach == Reach::Further {
                    waiting.push((path, self.reach_of(path)));
                }
            }
        }
    }
}
