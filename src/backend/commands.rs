//! What a job does, as commands for a shell.

use std::path::Path;

use super::Site;
use super::docker::spec::{OUT, Spec, WORKSPACE, absolute, env_values, secret_assignments};
use super::docker::tag;
use super::process::mask;
use super::script::{self, Layout};
use crate::machine::{Gpu, MASKS};
use crate::plan::{Step, main_step, prepare_step};
use crate::suite::{EnvValue, Job, Origin};
use crate::text::{command, quote};

fn image(job: &Job) -> Option<String> {
    match &job.work.origin {
        Origin::Build(build) => Some(tag(job.id.target(), build)),
        Origin::Image(image) => Some(image.clone()),
        Origin::Host => None,
    }
}

/// `docker build …`, if the job's target is built.
pub fn build_line(site: &Site, job: &Job) -> Option<String> {
    let Origin::Build(build) = &job.work.origin else { return None };
    let context = site.folder.join(&build.context);
    let mut words = ["docker", "build", "--tag", &tag(job.id.target(), build), "--file"]
        .map(String::from)
        .to_vec();
    words.push(absolute(&context.join(&build.dockerfile)));
    for (name, value) in &build.args {
        words.extend(["--build-arg".into(), format!("{name}={value}")]);
    }
    words.extend(build.target.iter().flat_map(|stage| ["--target".into(), stage.clone()]));
    words.extend(site.pull.then(|| "--pull".into()));
    words.push(absolute(&context));
    Some(command(words))
}

fn host_line(step: &Step, gpus: &[Gpu], program: &[String]) -> String {
    let mut words = ["env", "-u", MASKS[1], "-u", MASKS[2]].map(String::from).to_vec();
    match step.emulated {
        true => words.extend(["-u", MASKS[0]].map(String::from)),
        false => words.push(format!("{}={}", MASKS[0], mask(gpus))),
    }
    words.extend(step.env.iter().filter_map(|(name, value)| match value {
        EnvValue::Text(text) => Some(format!("{name}={text}")),
        EnvValue::Secret(_) => None,
    }));
    secret_assignments(&step.env) + &command(words.iter().chain(program))
}

/// One line that is equivalent to the job, with the source mounted instead of copied.
pub fn run_line(site: &Site, job: &Job, gpus: &[Gpu]) -> String {
    let step = main_step(job, "");
    let Some(image) = image(job) else {
        let enter =
            step.workdir.as_ref().map(|folder| format!("cd {} && ", quote(&format!("./{folder}"))));
        return enter.unwrap_or_default()
            + &host_line(&step, gpus, &script::plain(&step, "probegate-files"));
    };
    let source = format!("{}:{WORKSPACE}", absolute(&site.source.root));
    let verb = ["run", "--rm", "--volume", &source, "--tmpfs", "/probegate:mode=1777"];
    let workdir = step.workdir.as_ref().map(|folder| format!("{WORKSPACE}/{folder}"));
    Spec { workdir, ..Spec::new(site, &site.settings_of(job), &step, &image, gpus, &[]) }
        .line(&verb, &script::plain(&step, OUT))
}

/// `probegate pack …`, where `us` is this program.
fn pack_line(site: &Site, job: &Job, us: &Path) -> String {
    let mut words = vec![us.display().to_string(), "pack".into(), absolute(&site.source.root)];
    words.extend(site.source.with_git.then(|| "--with-git".into()));
    words.extend(site.source.include.iter().map(|glob| format!("--include={glob}")));
    let mounted = job.work.container.mounted_in_workspace();
    words.extend(mounted.iter().map(|path| format!("--mounted={}", path.display())));
    command(words)
}

/// A step's own share of the GPUs that the transcript has.
fn share<'a>(step: &Step, gpus: &'a [Gpu]) -> &'a [Gpu] {
    &gpus[..step.gpu.as_ref().map_or(0, |need| need.count.min(gpus.len()))]
}

/// Runs `prepare` with `docker exec`, whose variables stay out of the image that is then made.
fn prepare_lines(mut spec: Spec, pack: &str, prepared: &str) -> Vec<String> {
    let env = std::mem::take(&mut spec.env);
    let flags: String = env_values(&env).map(|value| format!("--env {} ", quote(&value))).collect();
    vec![
        format!("job=$({})", spec.line(&["create", "--interactive"], &["sh".into()])),
        format!(
            r#"trap 'docker rm --force --volumes "$job" >/dev/null; docker rmi --no-prune {prepared} >/dev/null' EXIT"#
        ),
        format!(r#"{pack} | docker cp - "$job:/""#),
        r#"docker start "$job" >/dev/null"#.into(),
        format!(
            r#"{}docker exec {flags}"$job" {}"#,
            secret_assignments(&env),
            command(&spec.command)
        ),
        format!(r#"docker commit "$job" {prepared} >/dev/null"#),
        r#"docker rm --force --volumes "$job" >/dev/null"#.into(),
    ]
}

fn container_lines(
    site: &Site,
    job: &Job,
    step: &Step,
    gpus: &[Gpu],
    image: &str,
    pack: &str,
) -> Vec<String> {
    let (settings, mounted) = (&job.work.container, job.work.container.mounted_in_workspace());
    let spec = |step: &Step, image: &str| {
        Spec::new(site, settings, step, image, share(step, gpus), &mounted)
    };
    let create = |spec: Spec| format!("job=$({})", spec.line(&["create"], &spec.command));
    let mut lines = match prepare_step(job) {
        Some(prepare) => {
            let prepared = format!("probegate-prepared:{}", std::process::id());
            [
                prepare_lines(spec(&prepare, image), pack, &prepared),
                vec![create(spec(step, &prepared))],
            ]
            .concat()
        }
        None => vec![
            create(spec(step, image)),
            r#"trap 'docker rm --force --volumes "$job" >/dev/null' EXIT"#.into(),
            format!(r#"{pack} | docker cp - "$job:/""#),
        ],
    };
    lines.extend([
        r#"status=0; docker start --attach "$job" || status=$?"#.into(),
        format!(r#"docker cp "$job:{OUT}/." "$files""#),
    ]);
    lines
}

fn host_lines(job: &Job, step: &Step, gpus: &[Gpu], pack: &str) -> Vec<String> {
    let line = |step: &Step| {
        let root =
            vec![".."; 1 + step.workdir.iter().flat_map(|folder| folder.0.split('/')).count()]
                .join("/");
        let words =
            script::command_line(step, &Layout { root: &root, in_container: false, mounted: &[] });
        format!(r#"HOME="$files/probegate/home" {}"#, host_line(step, share(step, gpus), &words))
    };
    let mut lines =
        vec![format!(r#"{pack} | tar -x -C "$files""#), format!(r#"cd "$files"{WORKSPACE}"#)];
    lines.extend(prepare_step(job).as_ref().map(line));
    lines.push(format!("status=0; {} || status=$?", line(step)));
    lines
}

/// Commands that run the job just as we do, and leave its files in a new folder. `profiler_help`
/// is the target's, if that is on record.
pub fn transcript(site: &Site, job: &Job, gpus: &[Gpu], us: &Path, profiler_help: &str) -> String {
    let (step, pack) = (main_step(job, profiler_help), pack_line(site, job, us));
    let mut lines: Vec<_> = ["(".into(), "set -e".into(), "files=$(mktemp -d)".into()].into();
    lines.extend(build_line(site, job));
    lines.extend(match image(job) {
        Some(image) => container_lines(site, job, &step, gpus, &image, &pack),
        None => host_lines(job, &step, gpus, &pack),
    });
    lines.extend(
        [r#"echo "exit $status; the job's files are in $files""#, r#"exit "$status""#, ")"]
            .map(String::from),
    );
    lines.join("\n")
}
