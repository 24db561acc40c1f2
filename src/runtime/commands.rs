//! What a job does, as commands for a shell.

use std::path::Path;

use super::docker::tag;
use super::host::mask;
use super::script::{self, Step};
use super::spec::{OUT, Site, Spec, WORKSPACE, absolute, secret_assignments};
use crate::host::{Gpu, MASKS};
use crate::suite::{EnvValue, Job, Origin, Work};
use crate::text::{command, quote};

fn image(job: &Job) -> Option<String> {
    match &job.work.origin {
        Origin::Build(build) => Some(tag(&job.target, build)),
        Origin::Image(image) => Some(image.clone()),
        Origin::Host => None,
    }
}

/// `docker build …`, if the job's target is built.
pub fn build_line(site: &Site, job: &Job) -> Option<String> {
    let Origin::Build(build) = &job.work.origin else { return None };
    let context = site.folder.join(&build.context);
    let mut words =
        ["docker", "build", "--tag", &tag(&job.target, build), "--file"].map(String::from).to_vec();
    words.push(absolute(&context.join(&build.dockerfile)));
    words.extend(
        build
            .args
            .iter()
            .flat_map(|(name, value)| ["--build-arg".into(), format!("{name}={value}")]),
    );
    words.push(absolute(&context));
    Some(command(words))
}

fn host_line(work: &Work, gpus: &[Gpu], program: &[String]) -> String {
    let mut words = ["env", "-u", MASKS[1], "-u", MASKS[2]].map(String::from).to_vec();
    words.push(format!("{}={}", MASKS[0], mask(gpus)));
    words.extend(work.env.iter().filter_map(|(name, value)| match value {
        EnvValue::Text(text) => Some(format!("{name}={text}")),
        _ => None,
    }));
    secret_assignments(&work.env) + &command(words.iter().chain(program))
}

/// One line that is equivalent to the job, with the source mounted instead of copied.
pub fn run_line(site: &Site, job: &Job, gpus: &[Gpu]) -> String {
    let Some(image) = image(job) else {
        return host_line(&job.work, gpus, &script::plain(&job.work, "probegate-files"));
    };
    let source = format!("{}:{WORKSPACE}", absolute(&site.source));
    let spec = Spec::new(site, &job.work, Step::Main, &image, gpus);
    spec.line(
        &["run", "--rm", "--volume", &source, "--tmpfs", "/probegate:mode=1777"],
        &script::plain(&job.work, OUT),
    )
}

/// Commands that run the job just as we do, and leave its files in a new folder. `us` is this
/// program, which packs the source.
pub fn transcript(site: &Site, job: &Job, gpus: &[Gpu], us: &Path) -> String {
    let mut pack = vec![us.display().to_string(), "pack".into(), absolute(&site.source)];
    pack.extend(site.with_git.then(|| "--with-git".into()));
    let sh = |arguments: Vec<String>| [vec!["sh".to_owned()], arguments].concat();
    let mut lines: Vec<_> = ["(".into(), "set -e".into(), "files=$(mktemp -d)".into()].into();
    lines.extend(build_line(site, job));
    match image(job) {
        Some(image) => {
            let spec = Spec::new(site, &job.work, Step::Main, &image, gpus);
            lines.extend([
                format!("job=$({})", spec.line(&["create"], &sh(spec.arguments.clone()))),
                r#"trap 'docker rm --force --volumes "$job" >/dev/null' EXIT"#.into(),
                format!(r#"{} | docker cp - "$job:/""#, command(pack)),
                r#"status=0; docker start --attach "$job" || status=$?"#.into(),
                format!(r#"docker cp "$job:{OUT}/." "$files""#),
            ]);
        }
        None => {
            let job = host_line(
                &job.work,
                gpus,
                &sh(script::arguments(&job.work, Step::Main, "../probegate/out")),
            );
            lines.extend([
                format!(r#"{} | tar -x -C "$files""#, command(pack)),
                format!(r#"cd "$files"/{}"#, quote(&WORKSPACE[1..])),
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
