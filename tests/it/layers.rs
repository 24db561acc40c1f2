//! Imports run one way, so that any module can be read with only those before it.

use crate::support::{lacks, repo};

const LAYERS: &[&str] = &[
    "text",
    "median",
    "id",
    "outcome",
    "warning",
    "trace",
    "gpu_code",
    "arrays",
    "suite",
    "machine",
    "profiler",
    "inventory",
    "store",
    "source",
    "secrets",
    "check",
    "plan",
    "backend",
    "report",
    "execute",
    "compare",
    "history",
    "suggest",
    "bisect",
    "bundle",
    "doctor",
    "init",
    "cli",
];

/// Each source file's path from `src`, and its text.
fn sources() -> Vec<(String, String)> {
    let files =
        walkdir::WalkDir::new(repo("src")).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: std::path::PathBuf| {
        (
            path.strip_prefix(repo("src")).unwrap().display().to_string(),
            std::fs::read_to_string(path).unwrap(),
        )
    };
    files.filter(|path| path.extension().is_some_and(|it| it == "rs")).map(read).collect()
}

/// The first name of each path that starts at `crate`.
fn modules_named_in(text: &str) -> Vec<String> {
    let first_name = |path: &str| {
        path.trim_start().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect()
    };
    let mut names = Vec::new();
    for path in text.split("crate::").skip(1) {
        if !path.starts_with('{') {
            names.push(first_name(path));
            continue;
        }
        let mut depth = 0;
        for (at, c) in path.char_indices() {
            match c {
                '{' => depth += 1,
                '}' => depth -= 1,
                _ => {}
            }
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => names.push(first_name(&path[at + 1..])),
                _ => {}
            }
        }
    }
    names
}

#[test]
fn no_module_imports_from_one_after_it() {
    for (path, text) in sources() {
        let top = path.split(['/', '.']).next().unwrap();
        let Some(own) = LAYERS.iter().position(|layer| *layer == top) else {
            assert!(["lib", "main"].contains(&top), "give {top} a place among the layers");
            continue;
        };
        for module in modules_named_in(&text) {
            assert!(!LAYERS[own + 1..].contains(&&*module), "{path} uses {module}, a later layer");
        }
    }
}

#[test]
fn every_form_of_import_is_seen() {
    let text = "use crate::a;\nuse crate::{b, c::{d, e},\n    f as g};\ncrate::h::i(j, k)";
    assert_eq!(modules_named_in(text), ["a", "b", "c", "f", "h"]);
}

#[test]
fn a_back_end_is_named_only_where_it_is_registered() {
    for backend in ["apptainer", "docker", "host"] {
        let is_outside = |path: &str| !path.starts_with(&format!("backend/{backend}/"));
        let users = sources()
            .into_iter()
            .filter(|(path, text)| is_outside(path) && text.contains(&format!("{backend}::")));
        assert_eq!(users.map(|(path, _)| path).collect::<Vec<_>>(), ["backend/mod.rs"]);
    }
}

#[test]
fn only_the_docker_back_end_knows_bollard() {
    let users = sources().into_iter().filter(|(_, text)| text.contains("bollard::"));
    users.for_each(|(path, _)| assert!(path.starts_with("backend/docker/"), "{path}"));
}

#[test]
fn no_trace_reader_imports_the_module_that_finds_its_files() {
    let readers = sources()
        .into_iter()
        .filter(|(path, _)| path.starts_with("trace/") && path != "trace/mod.rs");
    readers.for_each(|(_, text)| lacks(&text, "discover::"));
}
