//! Writes the text of a suite for what was found in a project.

use super::{CMake, Dockerfile, Found, Python, Ruff};
use crate::text;

const HEADING: &str = "\
# `probegate run` runs each gate on its targets, in a copy of the files that git does not ignore.
# A gate must show that it can fail: by its test report, or by rejecting a canary, a planted bad file.
version: 1";

const GATE_TO_FILL_IN: &str = r#"  tests:
    # Put your test command here, as a list of words, and have it write a JUnit report.
    run: [sh, -c, "echo 'put your test command in probegate.yaml'; exit 1"]
    # With no report, use `output: { matches: [TEXT] }` or `files: [PATH]`.
    expect: { junit: { path: report.xml } }"#;

/// `--system-site-packages` is no use where python3 is itself in a virtual environment, as it is in
/// ROCm's images.
const MAKE_VENV: &str = r#"python3 -m venv .venv
# .venv sees python3's packages, such as PyTorch for ROCm, but its own editable install comes first.
python3 - >"$(echo .venv/lib/python*/site-packages)/~outer.pth" <<'END'
import site
print("import sys, importlib.machinery as m; sys.meta_path.remove(m.PathFinder); sys.meta_path.append(m.PathFinder)")
print(f"import site; list(map(site.addsitedir, {site.getsitepackages()}))")
END
# The outer pytest and torchrun would not see .venv.
printf '#!/bin/sh\nexec python3 -m %s "$@"\n' pytest >.venv/bin/pytest
printf '#!/bin/sh\nexec python3 -m %s "$@"\n' torch.distributed.run >.venv/bin/torchrun
chmod +x .venv/bin/pytest .venv/bin/torchrun"#;
const REFUSE_LEFTOVERS: &str = r#"# An older install of this project must not supply a package that the source has lost.
.venv/bin/python -I - <<'END'
import importlib.metadata as m, importlib.util as u, site, sys
own = {d.metadata["Name"] for d in m.distributions(path=site.getsitepackages()) if '"editable": true' in (d.read_text("direct_url.json") or "")}
for top, names in getattr(m, "packages_distributions", dict)().items():
    file = str(getattr(own & set(names) and top.isidentifier() and u.find_spec(top), "origin", ""))
    if "-packages/" in file and not file.startswith(sys.prefix): sys.exit(f"error: {top} comes from an older install, {file}; uninstall it")
END"#;
/// Tests often start `python3` or their package's own programs, so .venv must be on the `PATH`.
const USE_VENV: &str =
    r#"    wrap: [sh, -c, 'PATH=$PWD/.venv/bin:$PATH; exec "$@"', sh] # Each job uses .venv."#;
const USE_CCACHE: &str = "\
# With ccache installed, only what changed is compiled again.
if command -v ccache; then export CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_HIP_COMPILER_LAUNCHER=ccache; fi";
const REPORT: &str = "report.xml";
/// Only its author can know which files an install or a build reads.
const INPUTS: &str = r#"      inputs: ["**"] # It runs again when one of these changes, so list only what it reads."#;

/// A YAML scalar, which is quoted only where it must be.
fn word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=".contains(c))
        && serde_yaml::from_str::<serde_yaml::Value>(text).is_ok_and(|it| it.is_string());
    if is_plain { text.into() } else { serde_json::Value::from(text).to_string() }
}

fn list<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let words: Vec<_> = words.into_iter().map(|it| word(it.as_ref())).collect();
    format!("[{}]", words.join(", "))
}

/// A target's `prepare`, and the caches that it uses.
#[derive(Default)]
struct Preparation {
    script: Vec<String>,

    has_venv: bool,
    /// Each of these is `NAME: VALUE`.
    env: Vec<String>,
    caches: Vec<String>,
}

impl Preparation {
    fn install(&mut self, python: &Python, in_image: bool) {
        let arguments = text::command(python.install.iter().map(String::as_str).chain(["pytest"]));
        if in_image {
            self.script.push(format!("python3 -m pip install {arguments}"));
            self.env.push(r#"PIP_CACHE_DIR: /pip-cache, PIP_BREAK_SYSTEM_PACKAGES: "1""#.into());
            self.caches.push("pip: /pip-cache".into());
        } else {
            self.script.extend(MAKE_VENV.lines().map(String::from));
            self.script.push(format!(".venv/bin/python -m pip install {arguments}"));
            self.script.extend(REFUSE_LEFTOVERS.lines().map(String::from));
            self.caches.push("pip: ~/.cache/pip".into());
            self.has_venv = true;
        }
    }

    /// The build folder is no cache, since it would keep old options, old programs and what tests wrote.
    fn build(&mut self, cmake: &CMake, has_arch: bool, in_image: bool) {
        let folder = cmake.build_folder;
        self.script.extend(USE_CCACHE.lines().map(String::from));
        let mut configure = format!("cmake -B {folder}");
        if !cmake.enables_tests_at_top {
            let file = format!("{folder}/testing.cmake");
            self.script.push(format!(
                "mkdir {folder}; echo 'enable_testing()' >{file} # ctest then finds every folder's tests."
            ));
            configure += &format!(" -DCMAKE_PROJECT_INCLUDE=\"$PWD/{file}\"");
        }
        for setting in &cmake.settings {
            configure += &format!(" -D{setting}");
        }
        for variable in cmake.arch_variables.iter().filter(|_| has_arch) {
            configure += &format!(" -D{variable}=${{{{ gpu.arch }}}}");
        }
        self.script.extend([configure, format!("cmake --build {folder} --parallel \"$(nproc)\"")]);

        let cache = if in_image { "/ccache" } else { "~/.cache/ccache" };
        self.caches.push(format!("ccache: {cache}"));
        if in_image {
            self.env.push(format!("CCACHE_DIR: {cache}"));
        }
    }

    fn write(&self, lines: &mut Vec<String>) {
        if self.script.is_empty() {
            return;
        }
        lines.push("    prepare: # It runs once, and each job starts from what it left.".into());
        lines.push("      run:\n        - sh\n        - -ec\n        - |".into());
        lines.extend(self.script.iter().map(|line| format!("          {line}")));
        lines.push(INPUTS.into());
        if !self.env.is_empty() {
            lines.push(format!("      env: {{ {} }}", self.env.join(", ")));
        }
        lines.push(format!("    caches: {{ {} }}", self.caches.join(", ")));
        if self.has_venv {
            lines.push(USE_VENV.into());
        }
    }
}

fn build_key(dockerfile: &Dockerfile) -> String {
    let Dockerfile { path, context, stage } = dockerfile;
    let within = path.strip_prefix(&format!("{context}/")).unwrap_or(path);
    let context = if context.is_empty() { "." } else { context };
    let stage = stage.as_ref().map(|name| format!(", target: {}", word(name))).unwrap_or_default();
    format!("    build: {{ context: {}, dockerfile: {}{stage} }}", word(context), word(within))
}

fn lint_target(ruff: &Ruff, lines: &mut Vec<String>) {
    lines.push(
        "  lint: # It does not wait for a build, or see what one generates.\n    host: true".into(),
    );
    if let Some(requirement) = &ruff.requirement {
        let script = format!("python3 -m venv .venv && .venv/bin/pip install {requirement}");
        lines.push(format!(
            "    prepare: {{ run: {}, inputs: [probegate.yaml] }}",
            list(["sh", "-ec", &script])
        ));
    }
}

impl Found {
    pub fn suite(&self) -> String {
        let preparation = self.preparation();
        let main = if self.has_image() { "rocm" } else { "local" };
        let needs_main = self.has_tests() || self.has_image() || self.ruff.is_none();
        let is_plain = preparation.script.is_empty() && !self.has_image();
        let apart = self.ruff.as_ref().filter(|it| !is_plain || it.requirement.is_some());
        let only_on = |target| (apart.is_some() && needs_main).then_some(target);

        let mut lines = vec![HEADING.to_owned()];
        lines.extend(self.arch.iter().map(|arch| format!("gpu: {{ arch: {arch} }}")));
        if self.python.as_ref().is_some_and(|python| python.needs_git)
            || self.cmake.as_ref().is_some_and(|cmake| cmake.needs_git)
        {
            lines.push("with_git: true # The build asks git for its version.".into());
        }
        lines.push("\ntargets:".into());
        if needs_main || apart.is_none() {
            lines.push(format!("  {main}:"));
            match &self.dockerfile {
                Some(file) => lines.extend([build_key(file), "    container: { shm: 16g }".into()]),
                None => lines
                    .push("    host: true # To run in a container, write `image: NAME`.".into()),
            }
            preparation.write(&mut lines);
        }
        if let Some(ruff) = apart {
            lint_target(ruff, &mut lines);
        }

        lines.push("\ngates:".into());
        if self.python.is_some() {
            let run = ["python3", "-m", "pytest", "--junitxml", REPORT];
            self.test_gate("pytest", &run, only_on(main), &mut lines);
        }
        if let Some(CMake { build_folder, .. }) = &self.cmake {
            // The path starts from that folder.
            let report = format!("../{REPORT}");
            let run = [
                "ctest",
                "--test-dir",
                build_folder,
                "--output-on-failure",
                "--output-junit",
                &report,
            ];
            self.test_gate("ctest", &run, only_on(main), &mut lines);
        }
        if let Some(ruff) = &self.ruff {
            ruff_gate(ruff, only_on("lint"), &mut lines);
        }
        if !self.has_gates() {
            lines.push(GATE_TO_FILL_IN.into());
        }
        lines.join("\n") + "\n"
    }

    fn preparation(&self) -> Preparation {
        let mut preparation = Preparation::default();
        if let Some(python) =
            self.python.as_ref().filter(|it| self.has_image() || !it.install.is_empty())
        {
            preparation.install(python, self.has_image());
        }
        if let Some(cmake) = &self.cmake {
            preparation.build(cmake, self.arch.is_some(), self.has_image());
        }
        preparation
    }

    fn test_gate(&self, name: &str, run: &[&str], target: Option<&str>, lines: &mut Vec<String>) {
        start_gate(name, run, target, lines);
        lines.push(match self.arch {
            Some(_) => "    gpu: { count: 1 }".into(),
            None => {
                "    # gpu: { arch: gfx942, count: 1 } # A gate gets no GPU unless it asks.".into()
            }
        });
        lines.push("    timeout: 30m".into());
        lines.push(
            "    # Add `min_passed` and `max_skipped`, to notice when tests stop running.".into(),
        );
        lines.push(format!("    expect: {{ junit: {{ path: {REPORT} }} }}"));
    }
}

fn start_gate(name: &str, run: &[&str], target: Option<&str>, lines: &mut Vec<String>) {
    lines.push(format!("  {name}:"));
    lines.extend(target.map(|target| format!("    targets: [{target}]")));
    lines.push(format!("    run: {}", list(run)));
}

fn ruff_gate(ruff: &Ruff, target: Option<&str>, lines: &mut Vec<String>) {
    let program = if ruff.requirement.is_some() { ".venv/bin/ruff" } else { "ruff" };
    let mut run = vec![program, "check", ".", "--no-fix"];
    run.extend(ruff.arguments.iter().map(String::as_str));
    start_gate("ruff", &run, target, lines);
    lines.push("    canaries:".into());
    lines.extend(
        ruff.canaries.iter().map(|(path, text)| format!("      {}: {}", word(path), word(text))),
    );
}
