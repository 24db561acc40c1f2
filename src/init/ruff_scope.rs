//! Works out the arguments that make `ruff check .` in a job check what the project itself checks,
//! through its pre-commit hook or in its checkout.

use std::collections::BTreeSet;
use std::process::Command;

use regex::Regex;
use serde::Deserialize;

use super::project::Project;

pub const HOOKS: &str = ".pre-commit-config.yaml";
const MAX_EXCLUDED: usize = 20;
/// These do not change what is found, and a gate must neither fix nor forgive it.
const NOT_FOR_A_GATE: [&str; 10] = [
    "--diff",
    "--exit-non-zero-on-fix",
    "--exit-zero",
    "--fix",
    "--fix-only",
    "--force-exclude",
    "--no-cache",
    "--no-fix",
    "--show-fixes",
    "--unsafe-fixes",
];

/// Why `init` cannot write a gate that it knows to be right.
pub type Unknown = &'static str;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    repos: Vec<Repo>,
    files: Option<String>,
    exclude: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Repo {
    hooks: Vec<Hook>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook {
    id: String,
    entry: Option<String>,
    args: Vec<String>,
    files: Option<String>,
    exclude: Option<String>,
}

pub struct Scope {
    /// The hook's own.
    pub options: Vec<String>,
    /// Files and folders, from the top.
    excluded: BTreeSet<String>,
}

impl Scope {
    pub fn of_hook(project: &Project) -> Result<Self, Unknown> {
        let config: Config = serde_yaml::from_str(&project.text(HOOKS))
            .map_err(|_| "pre-commit's settings cannot be read")?;
        let mut hooks: Vec<_> = config.repos.iter().flat_map(|repo| &repo.hooks).collect();
        hooks.retain(|hook| ["ruff", "ruff-check"].contains(&hook.id.as_str()));
        let [hook] = hooks[..] else { return Err("it has several pre-commit hooks") };
        let wanted = patterns([&config.files, &hook.files])?;
        let unwanted = patterns([&config.exclude, &hook.exclude])?;
        let is_skipped = |file: &str| {
            !wanted.iter().all(|it| it.is_match(file))
                || unwanted.iter().any(|it| it.is_match(file))
        };
        let (skipped, checked): (Vec<_>, Vec<_>) =
            project.files().filter(|file| is_python(file)).partition(|file| is_skipped(file));
        // Name a whole folder only if the hook would skip a new file there too.
        let is_wholly_skipped = |folder: &&str| {
            is_skipped(&format!("{folder}/new.py")) && !checked.iter().any(|it| is_in(it, folder))
        };
        let excluded = skipped.into_iter().map(|file| {
            let mut folders = file.match_indices('/').map(|(end, _)| &file[..end]);
            folders.find(is_wholly_skipped).unwrap_or(file).to_owned()
        });
        Self::new(hook.options()?, excluded.collect())
    }

    /// ruff skips a tracked file that `.gitignore` names, but only in a repository, which a job's
    /// copy is not.
    pub fn of_checkout(project: &Project) -> Result<Self, Unknown> {
        let mut git = Command::new("git");
        git.args(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]);
        let listed =
            git.current_dir(&project.root).output().map(|it| it.stdout).unwrap_or_default();
        let listed = String::from_utf8_lossy(&listed);
        Self::new(
            Vec::new(),
            listed.split('\0').filter(|it| is_python(it)).map(Into::into).collect(),
        )
    }

    pub fn everything() -> Self {
        Self { options: Vec::new(), excluded: BTreeSet::new() }
    }

    fn new(options: Vec<String>, excluded: BTreeSet<String>) -> Result<Self, Unknown> {
        // ruff would read these as part of a list of globs.
        let is_odd = |path: &String| path.contains([',', '*', '?', '[', ']', '{', '}', '\\', '$']);
        if excluded.len() > MAX_EXCLUDED || excluded.iter().any(is_odd) {
            return Err("the files that it skips make no short list");
        }
        Ok(Self { options, excluded })
    }

    pub fn covers(&self, file: &str) -> bool {
        !self.excluded.iter().any(|path| path == file || is_in(file, path))
    }

    pub fn arguments(&self) -> Vec<String> {
        // Without `./`, a name would match in every folder.
        let excluded = self.excluded.iter().map(|path| format!("--extend-exclude=./{path}"));
        self.options.iter().cloned().chain(excluded).collect()
    }
}

impl Hook {
    fn options(&self) -> Result<Vec<String>, Unknown> {
        let entry = self.entry.as_deref().unwrap_or("ruff check");
        let (_, rest) = entry
            .split_once("ruff check")
            .filter(|_| !entry.contains(['\'', '"']))
            .ok_or("its pre-commit hook has a command of its own")?;
        let words = rest.split_whitespace().chain(self.args.iter().map(String::as_str));
        let is_kept =
            |word: &&str| !NOT_FOR_A_GATE.contains(word) && !word.starts_with("--output-format=");
        Ok(words.filter(is_kept).map(Into::into).collect())
    }
}

fn patterns(texts: [&Option<String>; 2]) -> Result<Vec<Regex>, Unknown> {
    let compiled: Result<_, _> = texts.into_iter().flatten().map(|text| Regex::new(text)).collect();
    compiled.map_err(|_| "a pattern of its pre-commit hook cannot be read")
}

fn is_python(file: &str) -> bool {
    [".py", ".pyi", ".ipynb"].iter().any(|ending| file.ends_with(ending))
}

fn is_in(file: &str, folder: &str) -> bool {
    file.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}
