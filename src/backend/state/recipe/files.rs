//! Finds the source's files that say how it is built: the build files, the scripts that run a build
//! tool, and whatever those may read, at any depth.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use wildmatch::WildMatch;

use super::{HEADERS, mentions};
use crate::backend::names::Names;
use crate::source::{Form, Snapshot, resolve};

/// A tool follows the files that these list.
const BUILD_FILES: &str = "CMakeLists.txt *.cmake *.cmake.in Makefile* makefile* GNUmakefile make.* \
    *.mk *.mak *.make meson.build meson.options meson_options.txt setup.cfg pyproject.toml MANIFEST.in";
/// Nothing follows the files that these read.
const BUILD_SCRIPTS: &str = "configure* setup.py CMake*Presets.json";
/// These hold no flags: what a compiler or `configure_file` is given, and what people read.
const NO_FLAGS: &str =
    "c cc cpp cxx cu hip cl h hh hpp hxx cuh inl ipp tpp s S f f90 F90 rs in md rst";
const PYTHON_TESTS: &str = "test_*.py *_test.py conftest.py";
/// A larger file is no script.
const MAX_SCRIPT: u64 = 1 << 20;

pub type Paths<'a> = BTreeSet<&'a Path>;

/// A file that a text may read.
#[derive(Clone, Copy, PartialEq)]
enum Mention {
    Named,
    Imported,
    /// It has the name of a module, but Python would find it only by a changed `sys.path`.
    MaybeImported,
}

pub struct Files<'a> {
    snapshot: &'a Snapshot,
    build_files: Names,
    /// Those that may hold flags, by the last word of their names.
    by_name: HashMap<&'a str, Vec<&'a Path>>,
    code: RefCell<HashMap<&'a Path, Rc<str>>>,
    runs_a_build: RefCell<HashMap<&'a Path, bool>>,
}

fn has_ending(path: &Path, endings: &str) -> bool {
    path.extension().is_some_and(|own| endings.split(' ').any(|ending| own == ending))
}

impl<'a> Files<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let tests = Names::new(PYTHON_TESTS);
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for path in snapshot.manifest.0.keys().filter(|it| !has_ending(it, NO_FLAGS)) {
            if let Some(name) = path.file_name().and_then(|name| name.to_str())
                && !tests.has(name)
            {
                by_name.entry(mentions::last_word(name)).or_default().push(path.as_path());
            }
        }
        Self {
            snapshot,
            build_files: Names::new(BUILD_FILES),
            by_name,
            code: RefCell::default(),
            runs_a_build: RefCell::default(),
        }
    }

    /// What is at a path, or at the end of its link.
    pub fn form(&self, path: &Path) -> Option<&'a Form> {
        let form = |path: &Path| Some(&self.snapshot.items.get(path)?.form);
        let target_of = |path: &Path| match form(path)? {
            Form::Link(target) => Some(target.as_path()),
            _ => None,
        };
        form(&resolve(path, target_of)?)
    }

    /// A file's text, less its comments.
    pub fn code(&self, path: &'a Path) -> Rc<str> {
        let read = || match self.form(path) {
            Some(Form::File { digest, size, .. }) if *size <= MAX_SCRIPT => {
                let bytes = std::fs::read(self.snapshot.file(digest)).unwrap_or_default();
                mentions::without_comments(&crate::text::decode(&bytes)).into()
            }
            _ => "".into(),
        };
        self.code.borrow_mut().entry(path).or_insert_with(read).clone()
    }

    /// Those that count whichever commands run, since a build file may call any script.
    pub fn of_any_build(&self) -> Paths<'a> {
        let scripts = Names::new(BUILD_SCRIPTS);
        let all = || self.snapshot.manifest.0.keys().map(|path| path.as_path());
        let is_for_building = |path: &&'a Path| {
            self.build_files.has(path)
                || scripts.has(path)
                || (has_ending(path, "sh bash") && mentions::names_a_build_tool(&self.code(path)))
        };
        let first = all().filter(is_for_building).map(|path| (path, Mention::Named));
        let mut paths = self.with_all_that_they_read(first.collect());
        // setuptools does not compile an extension again when only a header has changed.
        let compiles = |code: Rc<str>| code.contains("Extension") && !code.contains("cmake");
        if paths.iter().any(|path| path.ends_with("setup.py") && compiles(self.code(path))) {
            let headers = Names::new(HEADERS);
            paths.extend(all().filter(|path| headers.has(path)));
        }
        paths
    }

    /// The files that a command may read for its build; `None` if it builds nothing.
    pub fn of_command(&self, command: &[String]) -> Option<Paths<'a>> {
        let mut builds = false;
        let mut code = String::new();
        for (number, word) in command.iter().enumerate() {
            let is_module = number > 0 && command[number - 1] == "-m";
            let word =
                if is_module { format!("import {word}") } else { word.replace(" -m ", ";import ") };
            let word = mentions::without_comments(&word).replace("&&", ";");
            let mut parts: Vec<_> = word.split_inclusive([';', '\n']).collect();
            if let Some(last) = parts.iter().rposition(|part| self.starts_a_build(part, None)) {
                builds = true;
                // What a plain list of commands reads after its last build is for its tests.
                if !word.contains(['(', '`', '<']) {
                    parts.truncate(last + 1);
                }
            }
            code += &(parts.concat() + "\n");
        }
        builds.then(|| self.with_all_that_they_read(self.mentioned_in(&code, None)))
    }

    /// Whether this code runs a build tool, by itself or through other scripts.
    fn starts_a_build(&self, code: &str, own: Option<&Path>) -> bool {
        let leads_to_one = |(path, mention): (&'a Path, Mention)| match mention {
            Mention::Named => self.runs_a_build(path),
            _ => mentions::quotes_a_build_tool(&self.code(path)),
        };
        mentions::names_a_build_tool(code)
            || self.mentioned_in(code, own).into_iter().any(leads_to_one)
    }

    fn runs_a_build(&self, path: &'a Path) -> bool {
        // The first answer ends the search if two scripts name each other.
        if let Some(&known) = self.runs_a_build.borrow().get(path) {
            return known;
        }
        self.runs_a_build.borrow_mut().insert(path, false);
        let runs = self.starts_a_build(&self.code(path), Some(path));
        self.runs_a_build.borrow_mut().insert(path, runs);
        runs
    }

    fn with_all_that_they_read(&self, mut waiting: Vec<(&'a Path, Mention)>) -> Paths<'a> {
        // Whether each has been read.
        let mut found = BTreeMap::new();
        while let Some((path, mention)) = waiting.pop() {
            let is_read = found.entry(path).or_insert(false);
            if *is_read || mention == Mention::MaybeImported {
                continue;
            }
            *is_read = true;
            let mut code = self.code(path);
            if self.build_files.has(path) {
                code = mentions::reading_statements(&code).into();
            }
            waiting.extend(self.mentioned_in(&code, Some(path)));
        }
        found.into_keys().collect()
    }

    /// Only a script can resolve the paths that it gives, so every file of such a name counts.
    fn mentioned_in(&self, code: &str, own: Option<&Path>) -> Vec<(&'a Path, Mention)> {
        let called = |name: &str| self.by_name.get(name).into_iter().flatten().copied();
        let mut all = Vec::new();
        for word in mentions::paths(code) {
            let mut parts = word.rsplit('/');
            let name = parts.next().unwrap_or_default();
            let folder = parts.next().filter(|it| !it.contains('*') && !it.ends_with('.'));
            let named = called(name).chain(self.matching(folder, name));
            all.extend(named.map(|path| (path, Mention::Named)));
        }
        for names in mentions::imports(code) {
            let is_importable = |folder: &Path| {
                own.unwrap_or(Path::new("")).starts_with(folder)
                    || names.iter().any(|name| folder.ends_with(name) && !name.is_empty())
            };
            for path in names.iter().flat_map(|name| called(&format!("{name}.py"))) {
                let is_sure = path.parent().is_some_and(is_importable);
                all.push((path, if is_sure { Mention::Imported } else { Mention::MaybeImported }));
            }
        }
        all
    }

    /// The files that a path such as `flags/$ARCH`, `$ARCH.json` or `arch + ".json"` may lead to.
    fn matching(&self, folder: Option<&str>, name: &str) -> Vec<&'a Path> {
        let name = if name.starts_with('.') { format!("*{name}") } else { name.into() };
        if !name.contains('*') || (folder.is_none() && !name.contains(char::is_alphanumeric)) {
            return Vec::new();
        }
        let pattern = WildMatch::new(&name);
        // A pattern for Python's files is there to copy or to test them.
        let alike =
            self.by_name.iter().filter(|(it, _)| !it.ends_with(".py") && pattern.matches(it));
        let is_in_it = |path: &&Path| {
            folder.is_none_or(|it| path.parent().is_some_and(|own| own.ends_with(it)))
        };
        alike.flat_map(|(_, paths)| paths).copied().filter(is_in_it).collect()
    }
}
