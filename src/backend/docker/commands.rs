//! Writes the `docker` commands that run a job from a shell. It uses the same `spec` as a real step
//! does.

use super::build::tag;
use super::spec::{OUT, Spec, env_values};
use crate::backend::commands::secret_assignments;
use crate::backend::site::absolute;
use crate::backend::{Reader, Reproduction, Site, Transcript, script};
use crate::machine;
use crate::plan::{Step, prepare_step};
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
fn build_line(site: &Site, job: &Job) -> Option<String> {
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

/// The settings of one step, and the flags that only its reader's shell can fill in.
fn spec_of(reproduction: &Reproduction, step: &Step) -> (Spec, String) {
    let Reproduction { site, job, reader, .. } = reproduction;
    let stale = script::stale_by_name(step, job);
    let gpus = reproduction.gpus_of(step);
    let mut flags = String::new();
    // A reproduction gets empty caches, which last from `prepare` to the job.
    for (number, place) in job.work.caches.values().enumerate() {
        flags += &format!(r#" --volume "$name-{number}":{}:nocopy"#, quote(&place.to_string()));
    }
    if let Reader::Here { .. } = reader {
        return (Spec::new(site, &job.work.container, step, "", &gpus, &stale), flags);
    }

    let mut step = step.clone();
    if !gpus.is_empty() {
        flags += r#" --device /dev/kfd --device /dev/dri --group-add "$(stat -c %g /dev/kfd)""#;
        machine::add_masks(&mut step.env, &Vec::from_iter(0..gpus.len()));
    }
    let mut spec = Spec::new(site, &job.work.container, &step, "", &[], &stale);
    spec.env.extend(step.env);
    for (number, mount) in (1..).zip(std::mem::take(&mut spec.container.mounts)) {
        let place = format!("{}{}", mount.target, if mount.is_read_only() { ":ro" } else { "" });
        flags += &format!(r#" --volume "$MOUNT_{number}":{}"#, quote(&place));
    }
    (spec, flags)
}

/// A line that lets any user write the caches, since a new volume belongs to root.
fn open_caches(job: &Job) -> Option<String> {
    let places = command(job.work.caches.values().map(|place| format!(".{place}")));
    let pack = format!("mkdir -p {places} && chmod 777 {places} && tar -c {places}");
    let line = format!(
        r#"(empty=$(mktemp -d) && cd "$empty" && {pack} && rm -r "$empty") | docker cp - "$name:/" || exit 125"#
    );
    (!places.is_empty()).then_some(line)
}

pub fn transcript(reproduction: &Reproduction) -> Transcript {
    let Reproduction { site, job, main, reader } = reproduction;
    let create = |spec: &Spec, flags: &str, program: &[String]| {
        let line = spec.line(&format!(r#"create --name "$name"{flags}"#), r#""$image""#, program);
        format!("{line} >/dev/null || exit 125")
    };
    let copy_in = format!(r#"{} | docker cp - "$name:/" || exit 125"#, reproduction.pack_line());
    let copy_in: Vec<_> = [copy_in].into_iter().chain(open_caches(job)).collect();
    let remove = r#"docker rm --force --volumes "$name""#;
    let mut lines = Transcript { tidy: vec![remove.into()], ..Transcript::default() };
    lines
        .tidy
        .extend((0..job.work.caches.len()).map(|it| format!(r#"docker volume rm "$name-{it}""#)));
    if let Reader::Here { .. } = reader {
        lines.prepare.extend(build_line(site, job));
        lines.prepare.push(format!("image={}", quote(&image(job))));
    }

    let (spec, flags) = spec_of(reproduction, main);
    lines.run.push(create(&spec, &flags, &spec.command));
    if let Some(prepare) = prepare_step(job) {
        // `docker exec` keeps the variables of `prepare` out of the image that is then made.
        let (mut idle, flags) = spec_of(reproduction, &prepare);
        let env = std::mem::take(&mut idle.env);
        let variables: String =
            env_values(&env).map(|it| format!("--env {} ", quote(&it))).collect();
        let before = secret_assignments(&env) + &reproduction.time_limit(&prepare);
        lines.prepare.push(create(&idle, &format!(" --interactive{flags}"), &["sh".into()]));
        lines.prepare.extend(copy_in);
        lines.prepare.extend([
            r#"docker start "$name" >/dev/null || exit 125"#.into(),
            format!(r#"{before}docker exec {variables}"$name" {}"#, command(&idle.command)),
            r#"docker commit "$name" "$name" >/dev/null && image=$name || exit 125"#.into(),
            format!("{remove} >/dev/null"),
        ]);
        lines.tidy.push(r#"docker rmi --no-prune "$name""#.into());
    } else {
        lines.run.extend(copy_in);
    }
    let limit = reproduction.time_limit(main);
    lines.run.push(format!(r#"status=0; {limit}docker start --attach "$name" || status=$?"#));
    lines.run.push(format!(r#"docker cp "$name:{OUT}/." "$files""#));
    lines
}
