//! Recognises a project that ruff checks, and chooses its canaries. Only ruff knows which rules and
//! folders its settings come to, so it is asked.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::project::{Project, depth, folder_of, join};
use super::ruff_scope::{HOOKS, Scope, Unknown};

/// Each canary costs one more run of the gate.
const MAX_CANARIES: usize = 4;
const CANARY: &str = "probegate_canary.py";

/// A rule, and a file that breaks it. The rules that most projects enable come first.
const BAD_FILES: [(&str, &str); 12] = [
    ("F401", "import os\n"),
    ("F821", "print(undefined)\n"),
    ("E711", "print(1 == None)\n"),
    ("E401", "import os, sys\n"),
    ("I001", "import sys\nimport os\n"),
    ("B006", "def f(x=[]): pass\n"),
    ("UP004", "class A(object): pass\n"),
    ("W291", "x = 1 \n"),
    ("N801", "class a: pass\n"),
    ("C408", "x = dict()\n"),
    ("S307", "eval(input())\n"),
    ("T201", "print()\n"),
];
/// ruff rejects this whatever its rules.
const BAD_SYNTAX: &str = "def (\n";

static HOOK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)id:\s*ruff(-check)?\s*(#|$)").unwrap());
static EXTENDS_FROM_ABOVE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?m)^extend\s*=\s*['"]\.\./"#).unwrap());
static READS_IGNORED_FILES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^respect-gitignore\s*=\s*false").unwrap());
static PIN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?:ruff-pre-commit.*\n(?:\s*#.*\n)*\s*rev:\s*['"]?v?|\bruff\s*==\s*)(\d+\.\d+\.\d+)"#,
    )
    .unwrap()
});

pub struct Ruff {
    /// What pip must install, if the `PATH` has no ruff or not the version that the project pins.
    pub requirement: Option<String>,
    /// Those that follow `ruff check .`.
    pub arguments: Vec<String>,
    /// Each one's path and text.
    pub canaries: Vec<(String, String)>,
}

impl Ruff {
    pub fn find(project: &Project) -> Result<Option<Self>, Unknown> {
        let hooks = project.text(HOOKS);
        let is_used = project.has("ruff.toml")
            || project.has(".ruff.toml")
            || project.setting("tool.ruff").is_some()
            || HOOK.is_match(&hooks);
        if !is_used {
            return Ok(None);
        }
        let settings =
            ["ruff.toml", ".ruff.toml", "pyproject.toml"].map(|it| project.text(it)).concat();
        if EXTENDS_FROM_ABOVE.is_match(&settings) {
            return Err("its settings need a file from above the project, which jobs do not get");
        }
        let scope = if HOOK.is_match(&hooks) {
            Scope::of_hook(project)?
        } else if READS_IGNORED_FILES.is_match(&settings) {
            Scope::everything()
        } else {
            Scope::of_checkout(project)?
        };
        let pins = hooks + &project.text("pyproject.toml") + &project.text("requirements-dev.txt");
        let pin = PIN.captures(&pins).map(|found| found[1].to_owned());
        let installed = ask(project, &["--version"], "");
        let requirement = match (pin, &installed) {
            (Some(pin), Some(ours)) if ours.split_whitespace().nth(1) == Some(&pin) => None,
            (Some(pin), _) => Some(format!("ruff=={pin}")),
            (None, Some(_)) => None,
            (None, None) => Some("ruff".into()),
        };
        let canaries = places(project, &scope).into_iter().filter_map(|path| {
            let text = match installed {
                Some(_) => rejected_at(project, &scope, &path)?.to_owned(),
                // With no ruff to ask, one file breaks all of these rules.
                None => BAD_FILES.map(|(_, text)| text).concat(),
            };
            Some((path, text))
        });
        let canaries: Vec<_> = canaries.take(MAX_CANARIES).collect();
        if canaries.is_empty() {
            return Err("no folder was found in which it rejects a bad file");
        }
        Ok(Some(Self { requirement, arguments: scope.arguments(), canaries }))
    }
}

/// What the ruff on the `PATH` prints, unless it cannot be run or refuses the project's settings.
fn ask(project: &Project, arguments: &[&str], input: &str) -> Option<String> {
    let mut ruff = Command::new("ruff");
    ruff.args(arguments).current_dir(&project.root);
    let mut ruff =
        ruff.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    // It may exit without reading this.
    let _ = ruff.stdin.take()?.write_all(input.as_bytes());
    let output = ruff.wait_with_output().ok()?;
    matches!(output.status.code(), Some(0 | 1))
        .then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

/// What `ruff check` prints, with the project's options.
fn check(project: &Project, scope: &Scope, arguments: &[&str], input: &str) -> Option<String> {
    let mut all = vec!["check", "--no-fix", "--no-cache"];
    all.extend(scope.options.iter().map(String::as_str));
    all.extend(arguments);
    ask(project, &all, input)
}

/// The project's Python files that the gate checks, as far as that can be known.
fn checked_files<'a>(project: &'a Project, scope: &Scope) -> Vec<&'a str> {
    let mut files = project.own_files();
    files.retain(|file| file.ends_with(".py") && scope.covers(file));
    if let Some(listed) = check(project, scope, &["--show-files"], "")
        && let Ok(root) = project.root.canonicalize()
    {
        let listed: BTreeSet<_> = listed.lines().map(Path::new).collect();
        files.retain(|file| listed.contains(root.join(file).as_path()));
    }
    files
}

/// A canary's path for each top folder that has Python, those with the most first.
fn places(project: &Project, scope: &Scope) -> Vec<String> {
    let mut folders: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for file in checked_files(project, scope) {
        let top = if depth(file) == 0 { "" } else { file.split('/').next().unwrap_or_default() };
        folders.entry(top).or_default().push(file);
    }
    folders.sort_by_key(|_, files| Reverse(files.len()));
    let paths = folders.values().map(|files| join(folder_of(files[0]), CANARY));
    paths.filter(|path| !project.has(path)).collect()
}

/// A file that ruff rejects at this path. There is none if its settings leave the path out.
fn rejected_at(project: &Project, scope: &Scope, path: &str) -> Option<&'static str> {
    let name = format!("--stdin-filename={path}");
    let arguments = ["--force-exclude", "--output-format=json", &name];
    let findings = |text| check(project, scope, &arguments, text).unwrap_or_default();
    let breaks =
        |(rule, text): &(&str, &'static str)| findings(text).contains(&format!("\"{rule}\""));
    let by_rule = BAD_FILES.into_iter().find(breaks).map(|(_, text)| text);
    by_rule.or_else(|| findings(BAD_SYNTAX).contains(CANARY).then_some(BAD_SYNTAX))
}
