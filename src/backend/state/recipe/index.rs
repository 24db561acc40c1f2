//! Finds the files of the source that a text names.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use wildmatch::WildMatch;

use super::mentions;
use crate::backend::names::Names;
use crate::source::{Form, Snapshot, resolve};

/// A compiler says which of these it has read.
const COMPILED: &str = "c cc cpp cxx cu hip cl h hh hpp hxx cuh inl ipp tpp s S f f90 F90 rs";
/// Templates, tests, and what people read.
const NO_FLAGS: &str = "*.in test_*.py *_test.py *.md *.rst README* LICEN?E* NOTICE* CHANGE* .git*";
/// A larger file is no script.
const MAX_SCRIPT: u64 = 1 << 20;

/// A file that a text may read.
pub struct Mention<'a> {
    pub path: &'a Path,
    /// The text names it in full, and could reach its folder. Only such a file is read in turn.
    pub is_likely: bool,
}

pub struct Index<'a> {
    pub snapshot: &'a Snapshot,
    /// The files that may hold flags, by the last word of their names.
    by_name: HashMap<&'a str, Vec<&'a Path>>,
    /// Those that a compiler is given, by their names.
    compiled: HashMap<&'a str, Vec<&'a Path>>,
    matching: RefCell<HashMap<String, Rc<[&'a Path]>>>,
}

pub fn has_ending(path: &Path, endings: &str) -> bool {
    path.extension().is_some_and(|own| endings.split(' ').any(|ending| own == ending))
}

impl<'a> Index<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let no_flags = Names::new(NO_FLAGS);
        let [mut by_name, mut compiled] = <[HashMap<_, Vec<_>>; 2]>::default();
        for path in snapshot.manifest.0.keys() {
            let Some(name) = path.file_name().and_then(|name| name.to_str()) else { continue };
            if has_ending(path, COMPILED) {
                compiled.entry(name).or_default().push(path.as_path());
            } else if !no_flags.has(name) {
                by_name.entry(mentions::last_word(name)).or_default().push(path.as_path());
            }
        }
        Self { snapshot, by_name, compiled, matching: RefCell::default() }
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

    pub fn text(&self, path: &Path) -> String {
        match self.form(path) {
            Some(Form::File { digest, size, .. }) if *size <= MAX_SCRIPT => {
                crate::text::decode(&std::fs::read(self.snapshot.file(digest)).unwrap_or_default())
            }
            _ => String::new(),
        }
    }

    pub fn is_shell(&self, path: &Path) -> bool {
        let by_first_line = || {
            let text = self.text(path);
            text.lines().next().is_some_and(|it| !it.starts_with("#!") || it.contains("sh"))
        };
        has_ending(path, "sh bash") || (path.extension().is_none() && by_first_line())
    }

    pub fn compiled_files_in(&self, code: &str) -> Vec<&'a Path> {
        let mut all = Vec::new();
        for word in mentions::paths(code) {
            let (folder, name) = folder_and_name(&word);
            let alike = self.compiled.get(name).into_iter().flatten();
            // A generated `build/config.h` is not the source's own.
            all.extend(alike.filter(|path| {
                folder.is_none() || folder_of(path).is_none_or(|it| folder == Some(it))
            }));
        }
        all
    }

    /// Only a script can resolve the paths that it gives, so every file of such a name counts.
    pub fn mentioned_in(&self, code: &str, own: &Path) -> Vec<Mention<'a>> {
        let called = |name: &str| self.by_name.get(name).into_iter().flatten().copied();
        let words = mentions::paths(code);
        let modules: BTreeSet<_> = mentions::imports(code).collect();
        let mut named = Vec::new();
        let mut others = Vec::new();
        for word in &words {
            let (folder, name) = folder_and_name(word);
            let is_in_it = |path: &&Path| folder.is_none_or(|it| folder_of(path) == Some(it));
            named.extend(called(name));
            others.extend(self.matching(folder.is_some(), name).iter().copied().filter(is_in_it));
        }
        named.extend(modules.iter().flat_map(|name| called(&format!("{name}.py"))));
        let is_of_a_module = |path: &&Path| folder_of(path).is_some_and(|it| modules.contains(&it));
        named.extend(called("__main__.py").filter(is_of_a_module));
        named.extend(called("__init__.py").filter(is_of_a_module));

        let folders: HashSet<_> =
            words.iter().flat_map(|word| word.split('/')).chain(modules.iter().copied()).collect();
        let is_likely = |path: &Path| {
            path.parent().is_some_and(|folder| own.starts_with(folder))
                || folder_of(path).is_some_and(|name| folders.contains(name))
        };
        // A large project has many modules of one name, and a package imports all of its own.
        named.retain(|path| is_likely(path) || !has_ending(path, "py"));
        let is_read = |path: &Path| is_likely(path) && !path.ends_with("__init__.py");
        let named = named.into_iter().map(|path| Mention { path, is_likely: is_read(path) });
        named.chain(others.into_iter().map(|path| Mention { path, is_likely: false })).collect()
    }

    /// The files that a name such as `$ARCH.json` or `arch + ".json"` may be, or `$ARCH` in a folder.
    fn matching(&self, has_folder: bool, name: &str) -> Rc<[&'a Path]> {
        let name = if name.starts_with('.') { format!("*{name}") } else { name.into() };
        let is_telling = has_folder || name.chars().filter(|it| it.is_alphanumeric()).count() >= 3;
        if !name.contains('*') || !is_telling {
            return Rc::new([]);
        }
        let search = |name: &String| {
            let pattern = WildMatch::new(name);
            // A pattern for Python's files is there to copy or to test them.
            let alike =
                self.by_name.iter().filter(|(it, _)| !it.ends_with(".py") && pattern.matches(it));
            alike.flat_map(|(_, paths)| paths).copied().collect()
        };
        self.matching.borrow_mut().entry(name).or_insert_with_key(search).clone()
    }
}

fn folder_of(path: &Path) -> Option<&str> {
    path.parent()?.file_name()?.to_str()
}

/// The folder is given only if the word spells it out.
fn folder_and_name(word: &str) -> (Option<&str>, &str) {
    let mut parts = word.rsplit('/');
    let name = parts.next().unwrap_or_default();
    (parts.next().filter(|it| !it.contains('*') && !it.ends_with('.')), name)
}
