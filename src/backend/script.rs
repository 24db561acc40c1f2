//! Puts together the `sh` script that starts a step, from the files in `scripts/`. The job's own
//! words are its arguments, or are quoted, so the shell never interprets them.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::machine::MASKS;
use crate::plan::Step;
use crate::store::{FileKind, Role};
use crate::suite::Job;
use crate::text::{self, command, quote};

const ENTER: &str = include_str!("scripts/enter.sh");
const INSPECT: &str = include_str!("scripts/inspect.sh");
const PROFILE: &str = include_str!("scripts/profile.sh");
const TEST_RUNNERS: &str = include_str!("scripts/test_runners.sh");
const PYTEST_PLUGIN: &str = include_str!("scripts/pytest_output.py");
const SHELL: &str = include_str!("scripts/shell.sh");
pub const ATTEND: &str = include_str!("scripts/attend.sh");
pub const SUPERVISE: &str = include_str!("scripts/supervise.sh");
const RUN: &str = r#"exec "$@""#;

/// Where a step finds things in its sandbox.
pub struct Layout<'a> {
    /// The folder above `workspace` and `probegate`; empty in a container.
    pub root: &'a str,
    pub in_container: bool,
    /// The files of the workspace to remove first.
    pub stale: &'a [String],
    /// The source has `.git`.
    pub with_git: bool,
}

/// The step's stale files, for printed commands that do not know what the workspace holds.
pub fn stale_by_name(step: &Step, job: &Job) -> Vec<String> {
    let mounted = job.work.mounted_in_workspace();
    let is_own = |path: &String| !mounted.iter().any(|mount| Path::new(path).starts_with(mount));
    step.inputs.stale.iter().map(ToString::to_string).filter(is_own).collect()
}

/// `sh -c SCRIPT probegate WORDS`, where the script sets those of `variables` that its parts use.
pub fn sh(variables: &[(String, String)], parts: &[&str], words: &[String]) -> Vec<String> {
    let lines = parts.iter().flat_map(|part| part.lines()).map(str::trim);
    let code: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let code = code.join("\n");
    let used = variables.iter().filter(|(name, _)| code.contains(&format!("$_PG_{name}")));
    let settings: String =
        used.map(|(name, value)| format!("_PG_{name}={}\n", quote(value))).collect();
    [&["sh".into(), "-c".into(), settings + &code, "probegate".into()], words].concat()
}

/// The whole command line of a step.
pub fn command_line(step: &Step, layout: &Layout) -> Vec<String> {
    let variables = variables(step, layout);
    let run = if step.profiler.is_some() { PROFILE } else { RUN };
    match step.role {
        Role::Inspect | Role::ExitControl if step.outputs.script_files => {
            sh(&variables, &[ENTER, INSPECT, run], &step.command)
        }
        Role::Shell => {
            let job = Step { role: Role::Main, ..step.clone() };
            let typed = text::line(&command(plain(step, &out(layout))));
            sh(&variables, &[ENTER, SHELL], &[command(command_line(&job, layout)), typed])
        }
        _ if step.asks.is_empty() => sh(&variables, &[ENTER, run], &step.command),
        _ => sh(&variables, &[ENTER, TEST_RUNNERS, run], &step.command),
    }
}

/// Printed commands, with `…` in place of each script of [`command_line`], which fills a screen.
pub fn abridge(commands: &str) -> String {
    static SCRIPT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s) -c '_PG_UNSET=.*?' probegate ").unwrap());
    // Apptainer's own script comes first, and has the job's variables.
    static INIT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s) -c '_PG_STARTED=.*?_PG_EXPORTS=(.*?)\n_PG_ATTENDED=.*?' probegate ")
            .unwrap()
    });
    let commands = INIT.replace_all(commands, " -c '… $1 …' probegate ");
    SCRIPT.replace_all(&commands, " -c … probegate ").into_owned()
}

/// The step's command as a person would type it, profiler and all.
fn plain(step: &Step, out: &str) -> Vec<String> {
    match &step.profiler {
        Some(profiler) if profiler.profile.attach.is_none() => {
            [profiler.command(out), vec!["--".into()], step.command.clone()].concat()
        }
        _ => step.command.clone(),
    }
}

fn out(layout: &Layout) -> String {
    format!("{}/probegate/out", layout.root)
}

fn variables(step: &Step, layout: &Layout) -> Vec<(String, String)> {
    let out = out(layout);
    let scratch = format!("{}/probegate/scratch", layout.root);
    let trace_copy = format!("{scratch}/trace");
    let is_unset = |name: &&str| layout.in_container && !step.env.contains_key(*name);
    let profiler = step.profiler.as_ref();
    let attach = profiler.and_then(|profiler| profiler.profile.attach);
    let report = step.report.iter().flatten().map(|word| word.replace("{trace}", &trace_copy));
    let workdir = match &step.workdir {
        Some(folder) if step.role != Role::Shell => folder.to_string(),
        _ => String::new(),
    };
    let settings = [
        ("UNSET", command(MASKS.into_iter().filter(is_unset))),
        ("SPARE_HOME", if is_unset(&"HOME") { "/probegate/home".into() } else { String::new() }),
        ("STALE", command(layout.stale)),
        ("WITH_GIT", if layout.with_git && step.inputs.source { "yes" } else { "" }.into()),
        ("HAS_CACHES", if step.target.has_caches { "yes" } else { "" }.into()),
        ("CANARY", step.inputs.planted.iter().map(|(path, _)| path.to_string()).collect()),
        ("IS_INSPECT", if step.role == Role::Inspect { "yes" } else { "" }.into()),
        ("WORKDIR", workdir),
        ("PROFILER", profiler.map(|profiler| command(profiler.command(&out))).unwrap_or_default()),
        ("PASSES", profiler.and_then(|profiler| profiler.passes_file()).unwrap_or_default()),
        ("PASSES_FILE", crate::profiler::passes_path(&out)),
        ("ATTACH_AFTER", attach.map(|it| it.after.0.as_secs_f64().to_string()).unwrap_or_default()),
        ("REPORT", command(report)),
        ("PYTEST_LOGGING", if step.asks.pytest_logging { "yes" } else { "" }.into()),
        ("GOOGLETEST_REPORTS", if step.asks.googletest_reports { "yes" } else { "" }.into()),
        ("PYTEST_PLUGIN", if step.asks.pytest_plugin { PYTEST_PLUGIN } else { "" }.into()),
        ("WORKSPACE", format!("{}/workspace", layout.root)),
        ("TRACE_COPY", trace_copy),
        ("SCRATCH", scratch),
        ("OUT", out.clone()),
    ];
    let files =
        FileKind::of_scripts().map(|kind| (kind.into(), format!("{out}/{}", kind.file_name())));
    settings.into_iter().chain(files).map(|(name, value)| (name.to_owned(), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_that_a_check_expects_is_written_by_a_script() {
        let scripts = [INSPECT, PROFILE, TEST_RUNNERS].concat();
        for name in FileKind::of_scripts().map(<&str>::from) {
            assert!(scripts.contains(&format!("$_PG_{name}")), "{name}");
        }
    }
}
