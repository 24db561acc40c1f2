//! Describes a job as shell commands. Each back end writes a [`Transcript`], from the settings and
//! the command line that a real step gets. `plan`, `repro --print` and a bundle's `run.sh` all
//! print that.

use std::path::Path;

use super::site::absolute;
use super::{Backend, Site, script};
use crate::machine::Gpu;
use crate::plan::Step;
use crate::suite::{EnvValue, Job, Map};
use crate::text::{command, quote};

/// Lines for a shell in which these variables are set:
///
/// - `root`, an empty folder for the job's sandbox;
/// - `files`, the folder that is to get the job's trace, if the sandbox is not `root` itself;
/// - `name`, which no other container has;
/// - `image`, for Docker.
///
/// They exit with 125 if the job cannot be started.
#[derive(Default, PartialEq)]
pub struct Transcript {
    /// Sends the source and runs `prepare`, under `set -e`. It may change `image`.
    pub prepare: Vec<String>,
    /// Runs the job, and leaves its exit status in `status`.
    pub run: Vec<String>,
    /// Removes what the others made outside those folders.
    pub tidy: Vec<String>,
}

pub struct Reproduction<'a> {
    pub site: &'a Site,
    pub job: &'a Job,
    pub main: Step,
    pub reader: Reader<'a>,
}

/// Who will run the commands.
#[derive(Clone, Copy)]
pub enum Reader<'a> {
    /// Someone on this machine. `probegate` is this program, whose `pack` gives the source.
    Here { gpus: &'a [Gpu], probegate: &'a Path },
    /// Someone with other GPUs and folders, who has the source in `$root.source`. The steps get
    /// their time limits if the failure is a timeout.
    Elsewhere { has_timed_out: bool },
}

/// The script of `repro --print`, which leaves the job's files in a new folder.
pub fn transcript(backend: &dyn Backend, job: &Reproduction) -> String {
    let Transcript { prepare, run, tidy } = backend.transcript(job);
    // A `setup` job has no command of its own.
    let run = if job.job.setup().is_some() { vec!["status=0".into()] } else { run };
    let mut lines: Vec<String> = vec!["(".into(), "set -e".into()];
    lines.push("files=$(mktemp -d); root=$files".into());
    if !tidy.is_empty() {
        lines.push("name=probegate-repro-$$".into());
        lines.push(format!("trap '(set +e; {}) >/dev/null 2>&1 || :' EXIT", tidy.join("; ")));
    }
    lines.extend(prepare.into_iter().chain(run));
    lines.push(r#"echo "exit $status; the job's files are in $files""#.into());
    lines.push(r#"exit "$status""#.into());
    lines.push(")".into());
    lines.join("\n")
}

/// The job's own share of that script, to be read and not run. A `setup` job has the lines that all
/// jobs of its target begin with.
pub fn outline(backend: &dyn Backend, job: &Reproduction) -> Vec<String> {
    let Transcript { prepare, run, .. } = backend.transcript(job);
    let lines = if job.job.setup().is_some() { prepare } else { run };
    lines.iter().map(|line| script::abridge(line)).collect()
}

impl Reproduction<'_> {
    /// A command that writes the job's source as a tar.
    pub(super) fn pack_line(&self) -> String {
        let mounted = self.job.work.mounted_in_workspace();
        let Reader::Here { probegate, .. } = self.reader else {
            let exclude = |path: &Path| quote(&format!("--exclude=workspace/{}", path.display()));
            let excluded: String = mounted.iter().map(|path| exclude(path) + " ").collect();
            return format!(r#"tar -c -C "$root.source" {excluded}workspace probegate"#);
        };
        let source = &self.site.source;
        let mut words =
            vec![probegate.display().to_string(), "pack".into(), absolute(&source.root)];
        if source.with_git {
            words.push("--with-git".into());
        }
        words.extend(source.include.iter().map(|glob| format!("--include={glob}")));
        words.extend(mounted.iter().map(|path| format!("--mounted={}", path.display())));
        command(words)
    }

    /// One step's share of the job's GPUs. Elsewhere, those are the reader's first.
    pub(super) fn gpus_of(&self, step: &Step) -> Vec<Gpu> {
        match (&step.gpu, self.reader) {
            (None, _) => Vec::new(),
            (Some(need), Reader::Here { gpus, .. }) => {
                gpus.iter().take(need.count).cloned().collect()
            }
            (Some(need), Reader::Elsewhere { .. }) => Gpu::numbered(&vec![&*need.arch; need.count]),
        }
    }

    /// What to put before the command that waits for a step.
    pub(super) fn time_limit(&self, step: &Step) -> String {
        match self.reader {
            Reader::Elsewhere { has_timed_out: true } => {
                format!("timeout --kill-after 10 {} ", step.timeout.0.as_secs_f64())
            }
            _ => String::new(),
        }
    }
}

/// `NAME="$FROM" ` for each secret. The suite's names are checked to be plain words.
pub(super) fn secret_assignments(env: &Map<EnvValue>) -> String {
    let assignment = |(name, value): (&String, &EnvValue)| match value {
        EnvValue::Secret(secret) => Some(format!("{name}=\"${}\" ", secret.from_env)),
        EnvValue::Text(_) => None,
    };
    env.iter().filter_map(assignment).collect()
}
