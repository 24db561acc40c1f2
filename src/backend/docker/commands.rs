//! Writes the `docker` commands that run a job from a shell, for `repro --print`. It uses the same
//! `spec` as a real step does.

use super::build::tag;
use super::spec::{OUT, Spec, WORKSPACE, env_values};
use crate::backend::commands::secret_assignments;
use crate::backend::site::absolute;
use crate::backend::{Reproduction, Site, script};
use crate::machine::Gpu;
use crate::plan::{Step, main_step, prepare_step};
use crate::suite::{Job, Origin};
use crate::text::{command, quote};

fn image(job: &Job) -> String {
    match &job.work.origin {
        Origin::Build(build) => tag(job.id.target(), build),
        Origin::Image(image) => image.clone(),
        Origin::Host => String::new(),
    }
}

/// `docker build …`, if the job's target is built.
pub fn build_line(site: &Site, job: &Job) -> Option<String> {
    let Origin::Build(build) = &job.work.origin else { return None };
    let context = site.folder.join(&build.context);
    let mut words = ["docker", "build", "--tag", &image(job), "--file"].map(String::from).to_vec();
    words.push(absolute(&context.join(&build.dockerfile)));
    words.extend(crate::backend::build_flags(build));
    if site.pull {
        words.push("--pull".into());
    }
    words.push(absolute(&context));
    Some(command(words))
}

/// One line that is equivalent to the job, with the source mounted instead of copied.
pub fn run_line(site: &Site, job: &Job, gpus: &[Gpu]) -> String {
    let step = main_step(job, "");
    let source = format!("{}:{WORKSPACE}", absolute(&site.source.root));
    let mut verb = ["run", "--rm", "--volume", &source, "--tmpfs", "/probegate:mode=1777"]
        .map(String::from)
        .to_vec();
    let mut spec = Spec::new(site, &job.work.container, &step, &image(job), gpus, &[]);
    spec.workdir = step.workdir.as_ref().map(|folder| format!("{WORKSPACE}/{folder}"));
    for place in job.work.caches.values() {
        verb.extend(["--volume".into(), place.to_string()]);
    }
    spec.line(&verb, &script::plain(&step, OUT))
}

pub fn transcript(reproduction: &Reproduction) -> Vec<String> {
    let Reproduction { site, job, main, .. } = reproduction;
    let mut settings = job.work.container.clone();
    let mut tidying = vec![r#"docker rm --force --volumes "$job""#.to_owned()];
    // A reproduction gets empty caches, which last from `prepare` to the job.
    for (number, place) in job.work.caches.values().enumerate() {
        let volume = format!("probegate-repro-{}-{number}", std::process::id());
        tidying.push(format!("docker volume rm {volume}"));
        settings.mounts.push(place.mount(volume));
    }
    let spec = |step: &Step, image: &str| {
        let stale = script::stale_by_name(step, job);
        Spec::new(site, &settings, step, image, reproduction.gpus_of(step), &stale)
    };
    let create = |spec: Spec| format!("job=$({})", spec.line(&["create"], &spec.command));
    let trap = |tidying: &[String]| format!("trap '{{ {}; }} >/dev/null' EXIT", tidying.join("; "));
    let copy_in = format!(r#"{} | docker cp - "$job:/""#, reproduction.pack_line());

    let mut lines = Vec::from_iter(build_line(site, job));
    if let Some(prepare) = prepare_step(job) {
        // `docker exec` keeps the variables of `prepare` out of the image that is then made.
        let prepared = format!("probegate-prepared:{}", std::process::id());
        tidying.push(format!("docker rmi --no-prune {prepared}"));
        let mut idle = spec(&prepare, &image(job));
        let env = std::mem::take(&mut idle.env);
        let flags: String = env_values(&env).map(|it| format!("--env {} ", quote(&it))).collect();
        let secrets = secret_assignments(&env);
        lines.push(format!("job=$({})", idle.line(&["create", "--interactive"], &["sh".into()])));
        lines.push(trap(&tidying));
        lines.push(copy_in);
        lines.push(r#"docker start "$job" >/dev/null"#.into());
        lines.push(format!(r#"{secrets}docker exec {flags}"$job" {}"#, command(&idle.command)));
        lines.push(format!(r#"docker commit "$job" {prepared} >/dev/null"#));
        lines.push(r#"docker rm --force --volumes "$job" >/dev/null"#.into());
        lines.push(create(spec(main, &prepared)));
    } else {
        lines.push(create(spec(main, &image(job))));
        lines.push(trap(&tidying));
        lines.push(copy_in);
    }
    lines.push(r#"status=0; docker start --attach "$job" || status=$?"#.into());
    lines.push(format!(r#"docker cp "$job:{OUT}/." "$files""#));
    lines
}
