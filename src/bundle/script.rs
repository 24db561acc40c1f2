//! Writes a bundle's `run.sh`, which runs the job with a plain `docker run`. It is kept short, so
//! that its reader can check it before running it.

use std::path::{Component, Path, PathBuf};

use super::failure::Failure;
use crate::backend::plain_command;
use crate::plan::main_step;
use crate::store::FileKind;
use crate::suite::{Build, Container, EnvValue, Job, Map, Origin, WORKSPACE};
use crate::text::{self, command, quote};

/// Where a probe's trace goes, from the top of the job's copy of the source.
const TRACE: &str = "trace";

pub fn write(failure: &Failure, warnings: &mut Vec<String>) -> String {
    let mut lines = vec![
        "#!/bin/sh".to_owned(),
        format!(
            "# Runs {} again, in a new copy of source/. REPORT.md says what went wrong.",
            text::line(&failure.job.id.to_string())
        ),
        "set -e".into(),
        r#"cd "$(dirname "$0")""#.into(),
    ];
    if let Some(baseline) = failure.job.baseline_job() {
        lines.push(format!("\n# First the baseline, {}, for comparison.", baseline.id.target()));
        lines.extend(run_lines(failure, baseline, "baseline-", warnings));
        if let Some(run) = lines.last_mut() {
            *run += r#" || echo "the baseline exited with status $?" >&2"#;
        }
        lines.push("\n# Then the job that failed.".into());
    }
    lines.extend(run_lines(failure, failure.job, "", warnings));
    lines.join("\n") + "\n"
}

/// `prefix` tells a baseline's names from the job's.
fn run_lines(
    failure: &Failure,
    job: &Job,
    prefix: &str,
    warnings: &mut Vec<String>,
) -> Vec<String> {
    let mut lines = vec![
        format!(r#"work=$(mktemp -d "$PWD/{prefix}work.XXXXXX")"#),
        r#"cp -Rp source/. "$work" && chmod -R a+rwX "$work""#.into(),
    ];
    for (_, name) in job.work.secrets() {
        lines.push(format!(r#": "${{{name}:?set this to a secret of your own}}""#));
    }
    let script = quote(&steps(failure, job));
    let variable = format!("{}IMAGE", prefix.to_uppercase().replace('-', "_"));
    match &job.work.origin {
        Origin::Host => {
            let env = env_words(&job.work.env).join(" ");
            lines.push(format!(r#"(cd "$work" && env {env} sh -ec {script})"#));
            return lines;
        }
        Origin::Build(build) => {
            lines.push(format!(
                r#"image=${{{variable}:-$({})}}"#,
                build_line(failure, build, prefix)
            ));
        }
        Origin::Image(name) => {
            let ran = failure.setup_of(job).and_then(|(setup, _)| setup.target.image.clone());
            let digest = ran.and_then(|image| image.digest);
            let is_file = name.starts_with(['/', '.']) || crate::suite::is_image_file(name);
            let shown = if is_file { name.rsplit(['/', ':']).next().unwrap_or(name) } else { name };
            if digest.is_none() {
                warnings.push(format!("no registry's digest is known for {shown}, so send that image too, or say how to get it"));
            }
            lines.push(format!(
                "image=${{{variable}:-{}}}",
                quote(digest.as_deref().unwrap_or(shown))
            ));
        }
    }
    let mut words = vec![format!(
        r#"docker run --rm --init --volume "$work:{WORKSPACE}" --workdir {WORKSPACE}"#
    )];
    if job.work.needs().next().is_some() {
        words.push(
            r#"--device /dev/kfd --device /dev/dri --group-add "$(stat -c %g /dev/kfd)""#.into(),
        );
    }
    words.extend(settings(&job.work.container));
    words.extend(env_words(&job.work.env).iter().map(|word| format!("--env {word}")));
    words.push(format!(r#"--entrypoint sh "$image" -ec {script}"#));
    lines.push(words.join(" \\\n    "));
    lines
}

/// `prepare`, and then the job.
fn steps(failure: &Failure, job: &Job) -> String {
    let mut steps = Vec::new();
    if let Some(prepare) = &job.work.prepare {
        let mut own = prepare.env.clone();
        own.retain(|name, value| job.work.env.get(name) != Some(value));
        let mut words = env_words(&own);
        words.push(command(&prepare.run));
        steps.push(words.join(" "));
    }
    if let Some(folder) = &job.work.workdir {
        steps.push(format!("cd {}", quote(&format!("./{folder}"))));
    }
    let help = failure
        .setup_of(job)
        .and_then(|(setup, folder)| folder.text(setup.file(FileKind::ProfilerHelp)?).ok());
    let mut step = main_step(job, &help.unwrap_or_default());
    if let Some(need) = &step.gpu {
        let mask = crate::machine::mask(&Vec::from_iter(0..need.count));
        steps.push(format!("export ROCR_VISIBLE_DEVICES={mask}"));
    }
    if let Some(passes) = step.profiler.as_mut().and_then(|profiler| profiler.passes_file()) {
        let path = crate::profiler::passes_path(TRACE);
        steps.push(format!("mkdir -p {TRACE} && printf %s {} >{}", quote(&passes), quote(&path)));
    }
    steps.push(format!("exec {}", command(plain_command(&step, TRACE))));
    steps.join("; ")
}

/// `NAME=VALUE` for a shell. A secret comes from the reader's own environment.
fn env_words(env: &Map<EnvValue>) -> Vec<String> {
    let word = |(name, value): (&String, &EnvValue)| match value {
        EnvValue::Text(text) => format!("{name}={}", quote(text)),
        EnvValue::Secret(secret) => format!(r#"{name}="${}""#, secret.from_env),
    };
    env.iter().map(word).collect()
}

fn build_line(failure: &Failure, build: &Build, prefix: &str) -> String {
    let mut context = PathBuf::from("source");
    for part in Path::new(&failure.stored.run.suite_folder).join(&build.context).components() {
        match part {
            Component::ParentDir => {
                context.pop();
            }
            Component::Normal(name) => context.push(name),
            _ => {}
        }
    }
    let mut words = vec![
        "docker".into(),
        "build".into(),
        "--quiet".into(),
        "--file".into(),
        format!("{prefix}Dockerfile"),
    ];
    words.extend(crate::backend::build_flags(build));
    words.push(context.display().to_string());
    command(words)
}

/// The reader says what to mount, since the runner's own folders mean nothing there.
fn settings(container: &Container) -> Vec<String> {
    let flags = command(crate::backend::container_flags(&Container {
        mounts: Vec::new(),
        ..container.clone()
    }));
    let mut words = Vec::new();
    if !flags.is_empty() {
        words.push(flags);
    }
    for (number, mount) in (1..).zip(&container.mounts) {
        let place =
            quote(&format!("{}{}", mount.target, if mount.is_read_only() { ":ro" } else { "" }));
        words.push(format!(
            r#"--volume "${{MOUNT_{number}:?set this to the folder to mount}}":{place}"#
        ));
    }
    words
}
