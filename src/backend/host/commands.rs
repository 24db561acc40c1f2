//! Writes the shell commands that run a job on this machine itself, for `repro --print`.

use super::Host;
use crate::backend::Reproduction;
use crate::backend::commands::secret_assignments;
use crate::backend::script::{self, Layout};
use crate::backend::state::path_of;
use crate::backend::workspace::layout::{HOME, WORKSPACE};
use crate::machine::{Gpu, MASKS};
use crate::plan::{Step, main_step, prepare_step};
use crate::suite::{CachePlace, EnvValue, Job};
use crate::text::{command, quote};

/// The value of ROCr's mask for these GPUs. The other masks would count within it, so they are unset.
pub fn mask(gpus: &[Gpu]) -> String {
    crate::machine::mask(&gpus.iter().map(|gpu| gpu.index).collect::<Vec<_>>())
}

/// `env … PROGRAM`. It names secrets but holds none.
fn with_environment(step: &Step, gpus: &[Gpu], program: &[String]) -> String {
    let mut words = ["env", "-u", MASKS[1], "-u", MASKS[2]].map(String::from).to_vec();
    if step.emulated {
        words.extend(["-u", MASKS[0]].map(String::from));
    } else {
        words.push(format!("{}={}", MASKS[0], mask(gpus)));
    }
    for (name, value) in &step.env {
        if let EnvValue::Text(text) = value {
            words.push(format!("{name}={text}"));
        }
    }
    secret_assignments(&step.env) + &command(words.iter().chain(program))
}

pub fn run_line(job: &Job, gpus: &[Gpu]) -> String {
    let step = main_step(job, "");
    let line = with_environment(&step, gpus, &script::plain(&step, "probegate-files"));
    match &step.workdir {
        Some(folder) => format!("cd {} && {line}", quote(&format!("./{folder}"))),
        None => line,
    }
}

pub fn transcript(host: Host, reproduction: &Reproduction) -> Vec<String> {
    let job = reproduction.job;
    let line = |step: &Step| {
        let depth = 1 + step.workdir.iter().flat_map(|folder| folder.0.split('/')).count();
        let layout = Layout {
            root: &vec![".."; depth].join("/"),
            in_container: false,
            stale: &script::stale_by_name(step, job),
            with_git: reproduction.site.source.with_git,
        };
        let words = script::command_line(step, &layout);
        let line = with_environment(step, reproduction.gpus_of(step), &words);
        match host {
            Host::ForHostTargets => format!(r#"HOME="$files/{HOME}" {line}"#),
            Host::AsTheImage => line,
        }
    };
    let mut lines = vec![format!(r#"{} | tar -x -C "$files""#, reproduction.pack_line())];
    for place in job.work.caches.values().filter(|it| !matches!(it, CachePlace::Elsewhere(_))) {
        lines.push(format!(r#"mkdir -p "$files"/{}"#, quote(&path_of(place).to_string_lossy())));
    }
    lines.push(format!(r#"cd "$files"/{WORKSPACE}"#));
    if let Some(prepare) = prepare_step(job) {
        lines.push(line(&prepare));
    }
    lines.push(format!("status=0; {} || status=$?", line(&reproduction.main)));
    lines
}
