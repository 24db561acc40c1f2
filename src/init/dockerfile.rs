//! Recognises a Dockerfile that starts from a ROCm image, and that builds with no arguments.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::project::{Project, depth, folder_of, join, name_of};
use crate::suite::Glob;

/// As deep as `docker/rocm/Dockerfile`.
const MAX_DEPTH: usize = 2;

pub struct Dockerfile {
    pub path: String,
    /// The folder that it copies from, which is empty for the top.
    pub context: String,
    /// The last stage that has ROCm, if that is not the last of all.
    pub stage: Option<String>,
}

struct Stage {
    name: Option<String>,
    has_rocm: bool,
}

impl Dockerfile {
    pub fn find(project: &Project) -> Option<Self> {
        let is_dockerfile = |file: &&str| {
            let name = name_of(file).to_lowercase();
            let has_part = |wanted| name.split(['.', '-', '_']).any(|part| part == wanted);
            (has_part("dockerfile") || has_part("containerfile"))
                && !["dockerignore", "py", "md", "in", "j2"].into_iter().any(has_part)
        };
        let near = project.own_files().into_iter().filter(|file| depth(file) <= MAX_DEPTH);
        let mut files: Vec<_> = near.filter(is_dockerfile).collect();
        // `Dockerfile.rocm` comes before `Dockerfile.rocm_base`.
        files.sort_by_key(|file| (depth(file), file.len()));
        files.into_iter().find_map(|file| Self::read(project, file))
    }

    fn read(project: &Project, path: &str) -> Option<Self> {
        let text = project.text(path).replace("\\\r\n", " ").replace("\\\n", " ");
        let mut defaults = HashMap::new();
        let mut stages: Vec<Stage> = Vec::new();
        let mut copied = Vec::new();
        for line in text.lines() {
            let mut words = line.split_whitespace();
            let instruction = words.next().unwrap_or_default().to_uppercase();
            let words: Vec<_> = words.filter(|word| !word.starts_with("--")).collect();
            match (&*instruction, &words[..]) {
                ("ARG", [setting, ..]) if stages.is_empty() => {
                    if let Some((name, value)) = setting.split_once('=') {
                        let value = expand(value.trim_matches(['"', '\'']), &defaults);
                        defaults.extend(value.map(|value| (name, value)));
                    }
                }
                // Python's `from x import y` can begin a line of a heredoc.
                ("FROM", [_, "import", ..]) => {}
                ("FROM", [base, rest @ ..]) => {
                    let base = expand(base, &defaults)?.to_lowercase();
                    let earlier = stages.iter().find(|it| it.name.as_ref() == Some(&base));
                    let has_rocm = earlier.map_or(base.contains("rocm"), |it| it.has_rocm);
                    stages.push(Stage { name: rest.get(1).map(|it| it.to_lowercase()), has_rocm });
                }
                ("COPY" | "ADD", [source, ..]) if !line.contains("--from") => copied.push(*source),
                _ => {}
            }
        }
        let last = stages.iter().rposition(|stage| stage.has_rocm)?;
        let stage = if last + 1 == stages.len() { None } else { Some(stages[last].name.clone()?) };
        Some(Self { path: path.into(), context: context(project, path, &copied), stage })
    }
}

/// `None` if the text needs an argument that has no default.
fn expand(text: &str, defaults: &HashMap<&str, String>) -> Option<String> {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{?(\w+)(?::-([^}]*))?\}?").unwrap());
    let mut is_complete = true;
    let expanded = VARIABLE.replace_all(text, |found: &Captures| {
        let value = defaults.get(&found[1]).map(String::as_str);
        let value = value.or(found.get(2).map(|it| it.as_str()));
        is_complete &= value.is_some();
        value.unwrap_or_default().to_owned()
    });
    is_complete.then(|| expanded.into_owned())
}

/// The Dockerfile's own folder if that has all that it copies, and otherwise the top.
fn context(project: &Project, path: &str, copied: &[&str]) -> String {
    let folder = folder_of(path);
    let is_beside = |source: &&str| {
        let source = source.trim_matches(['[', '"', ',']).trim_start_matches("./");
        let source = source.trim_end_matches('/');
        let needs_no_file = source.starts_with("<<") || source.contains("://");
        let path = join(folder, source);
        let matches = |glob: Glob| project.own_files().iter().any(|it| glob.matches(it.as_ref()));
        needs_no_file
            || project.has_file_or_folder(&path)
            || (Glob::is_pattern(source) && path.parse().is_ok_and(matches))
    };
    if copied.iter().all(is_beside) { folder.into() } else { String::new() }
}
