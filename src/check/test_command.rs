//! Tells from a job's command whether that is a test runner itself, whose exit status speaks of its
//! tests alone. `excuses` asks, and `plan/` asks what the runner should be told.

use std::sync::LazyLock;

use regex::Regex;

use crate::store::Ending;
use crate::text::{program_name, shell_script};

/// `node --test` is not among them, since its report leaves out a hook that failed and a file that crashed.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum TestRunner {
    Pytest,
    Ctest,
    GoogleTest,
    Catch2,
}

impl TestRunner {
    pub fn means_failed_tests(self, ending: Ending) -> bool {
        match self {
            Self::Pytest | Self::GoogleTest => ending == Ending::Code(1),
            Self::Ctest => ending == Ending::Code(8),
            // It is the number of failed assertions, or 42 in later releases.
            Self::Catch2 => matches!(ending, Ending::Code(1..124)),
        }
    }

    /// Whether the command has a flag whose effect the runner's output may not show.
    pub fn may_stop_early(self, run: &[String]) -> bool {
        let flags: &[&str] = match self {
            Self::Ctest => &["--stop-on-failure"],
            Self::Catch2 => &["-a", "--abort", "-x", "--abortx"],
            Self::Pytest | Self::GoogleTest => &[],
        };
        run.iter().flat_map(|word| word.split([' ', '='])).any(|word| flags.contains(&word))
    }
}

#[derive(Debug, PartialEq)]
pub enum TestCommand {
    Runner(TestRunner),
    /// One program, which is a runner only if it was compiled from tests.
    Program(String),
    /// It may run several things.
    Script,
}

impl TestCommand {
    pub fn of(run: &[String]) -> Self {
        let words = without_launchers(run);
        let Some(program) = words.first() else { return Self::Script };
        if let Some(script) = shell_script(words).filter(|script| script.shell == 0) {
            return Self::of_script(&words[script.at]);
        }
        let name = program_name(program);
        let is_script = ["sh", "bash", "make", "cmake", "ninja", "tox"].contains(&name)
            || name.starts_with("python")
            || name.ends_with(".sh")
            || name.ends_with(".py");
        match Self::named(run) {
            Some(runner) => Self::Runner(runner),
            None if is_script => Self::Script,
            None => Self::Program(program.clone()),
        }
    }

    /// The runner that the command starts by name, with no shell between. More flags may follow it.
    pub fn named(run: &[String]) -> Option<TestRunner> {
        let (program, arguments) = without_launchers(run).split_first()?;
        match program_name(program) {
            "pytest" | "py.test" | "pytest-3" => Some(TestRunner::Pytest),
            "ctest" => Some(TestRunner::Ctest),

            name if name.starts_with("python") || name == "coverage" => {
                let module = arguments.iter().position(|word| {
                    word.starts_with('-') && !word.starts_with("--") && word.ends_with('m')
                })?;
                let runs_a_file =
                    arguments[..module].iter().any(|it| it == "-c" || it.ends_with(".py"));
                (!runs_a_file && arguments.get(module + 1)? == "pytest")
                    .then_some(TestRunner::Pytest)
            }
            _ => None,
        }
    }

    /// A shell that only expands the words of one command, perhaps after a `cd`, adds nothing.
    fn of_script(script: &str) -> Self {
        static CD: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(?:cd +(\S+) *&& *)?((?s).*)").unwrap());
        static HARMLESS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"'[^']*'|"[^"]*"|\$\([^()]*\)|\\\n|2>&1"#).unwrap());
        let Some(parts) = CD.captures(script.trim()) else { return Self::Script };
        if HARMLESS.replace_all(&parts[2], "").contains([';', '&', '|', '<', '>', '(', '`', '\n']) {
            return Self::Script;
        }
        match (shlex::split(&parts[2]).map(|words| Self::of(&words)), parts.get(1)) {
            (Some(Self::Program(path)), Some(folder))
                if path.contains('/') && !path.starts_with('/') =>
            {
                Self::Program(format!("{}/{path}", folder.as_str()))
            }
            (command, _) => command.unwrap_or(Self::Script),
        }
    }
}

/// Skips the words that only start the next program, and pass on its status.
fn without_launchers(mut words: &[String]) -> &[String] {
    loop {
        let skipped = match words {
            [first, ..] if ["env", "exec"].contains(&program_name(first)) => {
                1 + options(&words[1..])
            }
            [first, ..] if first.contains('=') && !first.starts_with(['-', '/', '.']) => 1,
            [first, ..] if first == "timeout" => 2 + options(&words[1..]),
            [first, second, ..] if first == "uv" && second == "run" => 2,
            _ => return words,
        };
        words = words.get(skipped..).unwrap_or_default();
    }
}

/// How many of these words are options of `env` or `timeout`, and their values.
fn options(words: &[String]) -> usize {
    match words.first().map(String::as_str) {
        Some("-u" | "-C" | "-k" | "-s") => 2 + options(words.get(2..).unwrap_or_default()),
        Some(word) if word.starts_with('-') => 1 + options(&words[1..]),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(line: &str) -> TestCommand {
        TestCommand::of(&shlex::split(line).unwrap())
    }

    #[test]
    fn only_one_command_is_the_runner_itself() {
        for line in [
            "/venv/bin/pytest -q",
            "env -u X timeout -k 5 60 python3 -um pytest",
            "env A=1 timeout 9 python3.12 -u -m pytest",
            "env -i -v timeout -k 5 -s INT --foreground 60 pytest",
            "uv run pytest",
            r#"bash -euo pipefail -c "cd t && pytest -k 'a or (b)' -n \$(nproc) 2>&1""#,
        ] {
            assert_eq!(of(line), TestCommand::Runner(TestRunner::Pytest), "{line}");
        }
        for line in [
            "make test",
            "make run pytest",
            "./ci.py",
            "python3 ci.py -m pytest",
            "sh ci.sh pytest",
            "sh -c 'pytest && ./more'",
            "sh -c 'pytest | tee log'",
            "sh -c 'pytest a\npytest b'",
        ] {
            assert_eq!(of(line), TestCommand::Script, "{line}");
        }
        assert_eq!(of("sh -c 'cd b && ./t'"), TestCommand::Program("b/./t".into()));
        assert_eq!(of("sh -c 'cd b && /t'"), TestCommand::Program("/t".into()));
        assert_eq!(of("./ci -m pytest"), TestCommand::Program("./ci".into()));
    }
}
