//! What a job does, as commands for a shell.

use std::path::Path;

use super::Site;
use super::docker::spec::{OUT, Spec, WORKSPACE, absolute, secret_assignments};
use super::docker::tag;
use super::process::mask;
use super::script::{self, Layout};
use crate::machine::{Gpu, MASKS};
use crate::plan::{Step, main_step};
use crate::suite::{EnvValue, Job, Origin};
use crate::text::command;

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
    words.push(absolute(&context));
    Some(command(words))
}

fn host_line(step: &Step, gpus: &[Gpu], program: &[String]) -> String {
    let mut words = ["env", "-u", MASKS[1], "-u", MASKS[2]].map(String::from).to_vec();
    words.push(format!("{}={}", MASKS[0], mask(gpus)));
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
        return host_line(&step, gpus, &script::plain(&step, "probegate-files"));
    };
    let source = format!("{}:{WORKSPACE}", absolute(&site.source.root));
    let verb = ["run", "--rm", "--volume", &source, "--tmpfs", "/probegate:mode=1777"];
    Spec::new(site, &job.work.container, &step, &image, gpus, &[])
        .line(&verb, &script::plain(&step, OUT))
}

/// `probegate pack …`, where `us` is this program.
fn pack_line(site: &Site, job: &Job, us: &Path) -> String {
    let mut words = vec![us.display().to_string(), "pack".into(), absolute(&site.source.root)];
    words.extend(site.source.with_git.then(|| "--with-git".into()));
    let mounted = job.work.container.mounted_in_workspace();
    words.extend(mounted.iter().map(|path| format!("--mounted={}", path.display())));
    command(words)
}

/// Commands that run the job just as we do, and leave its files in a new folder. `profiler_help`
/// is the target's, if that is on record.
pub fn transcript(site: &Site, job: &Job, gpus: &[Gpu], us: &Path, profiler_help: &str) -> String {
    let (step, pack) = (main_step(job, profiler_help), pack_line(site, job, us));
    let mut lines: Vec<_> = ["(".into(), "set -e".into(), "files=$(mktemp -d)".into()].into();
    lines.extend(build_line(site, job));
    match image(job) {
        Some(image) => {
            let settings = &job.work.container;
            let spec =
                Spec::new(site, settings, &step, &image, gpus, &settings.mounted_in_workspace());
            lines.extend([
                format!("job=$({})", spec.line(&["create"], &spec.command)),
                r#"trap 'docker rm --force --volumes "$job" >/dev/null' EXIT"#.into(),
                format!(r#"{pack} | docker cp - "$job:/""#),
                r#"status=0; docker start --attach "$job" || status=$?"#.into(),
                format!(r#"docker cp "$job:{OUT}/." "$files""#),
            ]);
        }
        None => {
            let layout = Layout { root: "..", in_container: false, mounted: &[] };
            let job = host_line(&step, gpus, &script::command_line(&step, &layout));
            lines.extend([
                format!(r#"{pack} | tar -x -C "$files""#),
                format!(r#"cd "$files"{WORKSPACE}"#),
                format!(r#"status=0; HOME="$files/probegate/home" {job} || status=$?"#),
            ]);
        }
    }
    lines.extend(
        [r#"echo "exit $status; the job's files are in $files""#, r#"exit "$status""#, ")"]
            .map(String::from),
    );
    lines.join("\n")
}
