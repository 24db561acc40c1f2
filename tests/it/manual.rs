//! Runs the manual's examples, and compares what they print with what the manual shows. Each page's
//! examples run in order, in an empty folder, on a made-up host with the stand-in profiler.
//!
//! - A block whose opening line has `title="FILE"` is written to that file.
//! - In a `console` block, a line that starts with `$ ` is a command, and a line of `...` stands for
//!   any lines of its output. Times are not compared.
//! - `tests/manual/PAGE.sh` makes whatever else the examples of `PAGE.md` need.
//!
//! Write a command with no output, and `UPDATE_EXPECTED=1` fills it in.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::support::{BIN, Project, images, repo, sh, utf8};

/// In an example's output, this line stands for any number of lines.
const ELLIPSIS: &str = "...";

/// What differs from one run to the next, and what the manual shows in its place.
static VARYING: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let patterns = [
        (r"(?m)^(note: sysroot: .*|.* running|.*still going: .*|.*its sandboxes took .*)\n", ""),
        (r" \+ \d+\.\ds overhead", ""),
        (r", under the sysroot \S+", ""),
        (r" --sysroot \S+", ""),
        (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", "2026-01-31T09:00:00Z"),
        (r"sha256:[0-9a-f]{12,64}", "sha256:…"),
        (r"\([0-9a-f]{12}\)", "(…)"),
        (r"(?m) +$", ""),
    ];
    patterns.into_iter().map(|(pattern, shown)| (Regex::new(pattern).unwrap(), shown)).collect()
});

/// Times are shown as they were measured, and are not compared. A very quick job has none.
fn without_times(line: &str) -> String {
    static TIME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r" \(\d+\.\d+s\)").unwrap());
    TIME.replace_all(line, "").into_owned()
}

fn matches(shown: &[&str], printed: &[&str]) -> bool {
    match shown.split_first() {
        None => printed.is_empty(),
        Some((&ELLIPSIS, rest)) => (0..=printed.len()).any(|skip| matches(rest, &printed[skip..])),
        Some((line, rest)) => printed.split_first().is_some_and(|(first, others)| {
            without_times(line) == without_times(first) && matches(rest, others)
        }),
    }
}

/// The printed lines. If the page leaves some out, as many are kept at each end as it shows.
fn abridged<'a>(shown: &[&str], printed: &[&'a str]) -> Vec<&'a str> {
    let Some(head) = shown.iter().position(|line| *line == ELLIPSIS) else {
        return printed.to_vec();
    };
    let tail = shown.iter().rev().take_while(|line| **line != ELLIPSIS).count();
    if head + tail >= printed.len() {
        return printed.to_vec();
    }
    [&printed[..head], &[ELLIPSIS], &printed[printed.len() - tail..]].concat()
}

/// A folder in which one page's examples run, one after another, on a made-up MI300X host.
/// A run starts one job at a time there, so that a target's results come in the suite's order.
struct Reader(Project);

impl Reader {
    fn of(page: &str) -> Self {
        let mut project = Project::new();
        project.machine(&[("gfx942", 1); 8]);
        let aside = project.aside.display().to_string();
        let wrapper = format!(
            r#"#!/bin/sh
command=$1; shift
case $command in run | shell | plan | doctor | repro | profile | bisect)
    set -- --sysroot '{aside}/sysroot' "$@"
esac
[ "$command" != run ] || set -- --parallel 1 "$@"
exec '{BIN}' "$command" "$@""#
        );
        project.write("../aside/bin/probegate", wrapper);
        project.sh("chmod +x ../aside/bin/probegate");
        let stand_in = utf8(&images::STAND_IN);
        let path = std::env::var("PATH").unwrap();
        project.set("PATH", &format!("{aside}/bin:{stand_in}/bin:{path}"));
        project.set("ROCM_PATH", &format!("{stand_in}/opt/rocm"));
        project.set("XDG_CACHE_HOME", &format!("{aside}/caches"));
        project.set("REPO", utf8(&repo("")));
        let reader = Self(project);
        reader.set_the_scene(page);
        reader
    }

    /// Runs the page's script in `tests/manual`, which makes what its examples take for granted.
    fn set_the_scene(&self, page: &str) {
        let name = Path::new(page).with_extension("sh");
        let script = repo("tests/manual").join(name.file_name().unwrap());
        let Ok(text) = std::fs::read_to_string(&script) else { return };
        let mut command = self.0.program("sh");
        if text.contains("ROCM_IMAGE") {
            command.env("ROCM_IMAGE", &*images::ROCM);
        }
        let output = command.arg("-e").arg(&script).output().unwrap();
        assert!(output.status.success(), "{page}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// What a command prints on both streams. It may read variables from `../aside/env`.
    fn output_of(&self, command: &str) -> String {
        let script = format!("exec 2>&1; [ ! -e ../aside/env ] || . ../aside/env\n{command}");
        let output = self.0.program("bash").args(["-c", &script]).output().unwrap();
        let top = self.0.dir.parent().unwrap().display().to_string();
        let mut text = String::from_utf8_lossy(&output.stdout).into_owned();
        text = text.replace(&format!("{top}/source"), "/src/project").replace(&top, "/src");
        let host = Regex::new(&format!(r"\b{}\b", regex::escape(&self.0.sh("uname -n")))).unwrap();
        text = host.replace_all(&text, "node7").into_owned();
        for (pattern, shown) in VARYING.iter() {
            text = pattern.replace_all(&text, *shown).into_owned();
        }
        text
    }

    /// Runs a `console` block, and returns it with each output that differs replaced by the real one.
    fn corrected(&self, block: &str) -> String {
        let mut corrected = String::new();
        for example in format!("\n{block}").split("\n$ ").skip(1) {
            let lines: Vec<_> = example.lines().collect();
            let typed = 1 + lines.iter().take_while(|line| line.ends_with('\\')).count();
            let command = lines[..typed].join("\n");
            let shown = &lines[typed..];
            let output = self.output_of(&command);
            let printed: Vec<_> = output.lines().collect();
            let right =
                if matches(shown, &printed) { shown.to_vec() } else { abridged(shown, &printed) };
            corrected += &format!("$ {command}\n");
            for line in right {
                corrected += &format!("{line}\n");
            }
        }
        corrected
    }
}

/// Runs a page's examples, and returns the page as it should be.
fn corrected_page(page: &str, text: &str) -> String {
    static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?ms)^```(?<language>\w*)( title="(?<file>[^"]+)")?\n(?<body>.*?)^```$"#)
            .unwrap()
    });
    let reader = Reader::of(page);
    let run_block = |block: &regex::Captures| {
        if let Some(file) = block.name("file") {
            reader.0.write(file.as_str(), &block["body"]);
        } else if &block["language"] == "console" {
            return format!("```console\n{}```", reader.corrected(&block["body"]));
        }
        block[0].to_owned()
    };
    BLOCK.replace_all(text, run_block).into_owned()
}

fn assert_examples_hold(page: &str) {
    let text = std::fs::read_to_string(repo(page)).unwrap();
    let corrected = corrected_page(page, &text);
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        std::fs::write(repo(page), corrected).unwrap();
    } else if corrected != text {
        let project = Project::new();
        project.write("printed", corrected);
        let difference = project.sh(&format!("diff -u '{}' printed || true", repo(page).display()));
        panic!("{page} has drifted:\n{difference}");
    }
}

/// Makes a test for each page, so that pages run side by side and each has its own time.
macro_rules! pages {
    ($($(#[$attribute:meta])* $test:ident: $page:literal,)*) => {
        const PAGES: &[&str] = &[$($page),*];
        $(
            #[test]
            $(#[$attribute])*
            fn $test() {
                assert_examples_hold($page);
            }
        )*
    };
}

pages! {
    readme: "README.md",
    #[ignore = "needs numpy"]
    baselines: "docs/baselines.md",
    ci: "docs/ci.md",
    #[ignore = "needs Docker"]
    find_a_regression: "docs/find-a-regression.md",
    #[ignore = "needs pytest"]
    fix_a_red_run: "docs/fix-a-red-run.md",
    #[ignore = "needs pytest"]
    gates: "docs/gates.md",
    #[ignore = "needs pytest and ruff"]
    getting_started: "docs/getting-started.md",
    #[ignore = "needs make"]
    gpu_code: "docs/gpu-code.md",
    matrices: "docs/matrices.md",
    #[ignore = "needs Python"]
    probes: "docs/probes.md",
    qualify_a_release: "docs/qualify-a-release.md",
    runners: "docs/runners.md",
    #[ignore = "needs make"]
    targets: "docs/targets.md",
}

#[test]
fn every_page_with_examples_has_a_test() {
    let pages = sh(&repo(""), "grep -rl '^```console' README.md docs | LC_ALL=C sort");
    assert_eq!(pages.lines().collect::<Vec<_>>(), PAGES);
}
