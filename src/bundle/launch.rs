//! Wraps one side's [`Transcript`] in the two shell functions that `script` calls.
//!
//! The first takes a new folder for the sandbox, and the image. It leaves the workspace that jobs
//! start with as `FOLDER.start`, if a check needs that. The second takes the same folder, and another
//! in which it leaves the job's trace, and its workspace as `files`.

use std::path::{Component, Path, PathBuf};

use super::checks::Checks;
use super::failure::{Failure, Side};
use crate::backend::{Backends, Reader, Reproduction, Transcript};
use crate::execute::Request;
use crate::machine::Machine;
use crate::plan::main_step;
use crate::store::{Ending, FileKind, Runtime, Selection};
use crate::suite::{Build, Origin, WORKSPACE};
use crate::text::{command, quote};
use crate::warning::Warning;

/// The bodies of the two functions.
#[derive(PartialEq)]
pub struct Launch {
    pub prepare: Vec<String>,
    pub run: Vec<String>,
}

fn transcript(side: &Side, has_timed_out: bool) -> anyhow::Result<Transcript> {
    let help = side
        .setup()
        .and_then(|(setup, folder)| folder.text(setup.file(FileKind::ProfilerHelp)?).ok());
    let request = Request::new(side.stored.suite()?, Selection::default());
    let reproduction = Reproduction {
        site: &request.site(&Machine::default()),
        job: &side.job,
        main: main_step(&side.job, &help.unwrap_or_default()),
        reader: Reader::Elsewhere { has_timed_out },
    };
    // Whatever ran it here, its reader is likeliest to have Docker.
    Ok(Backends::new(Runtime::default()).of(&side.job).transcript(&reproduction))
}

/// Whether any step of this side's job or of its `setup` ran out of time.
pub fn has_timed_out(side: &Side) -> bool {
    let records = [side.stored.job(&side.job.id), side.setup()];
    let mut steps = records.into_iter().flatten().flat_map(|(record, _)| &record.steps);
    steps.any(|step| matches!(step.ending, Some(Ending::Timeout | Ending::HungAfterAbort)))
}

impl Launch {
    /// Unless a check needs it, a container's workspace stays in it if a mount could make that huge.
    pub fn of(side: &Side, has_timed_out: bool, checks: &Checks) -> anyhow::Result<Self> {
        let needs_files = !checks.for_script.is_empty() || !checks.unchanged.is_empty();
        let lines = transcript(side, has_timed_out)?;
        let name = "name=probegate-bundle-$$-${1##*/}";
        let mut prepare = vec![format!("root=$1 image=$2 {name}")];
        let mut run = vec![format!("root=$1 files=$2 {name}")];
        if side.job.work.origin.has_image() {
            let tidy = quote(&lines.tidy.join("; "));
            prepare.push(format!(r#"tidy="$tidy; name=$name; "{tidy}"#));
            prepare.push(open_source(side));
            prepare.extend(lines.prepare);
            prepare.push(r#"echo "$image" >"$root.image""#.into());
            if side.job.work.prepare.is_none() {
                prepare.push(r#"ln -s "$root.source/workspace" "$root.start""#.into());
            } else if !checks.unchanged.is_empty() {
                prepare.extend([
                    r#"docker create --name "$name" "$image" true >/dev/null"#.into(),
                    format!(r#"docker cp "$name:{WORKSPACE}" "$root.start""#),
                    r#"docker rm --volumes "$name" >/dev/null"#.into(),
                ]);
            }
            run.push(r#"image=$(cat "$root.image")"#.into());
            run.extend(lines.run);
            if needs_files || side.job.work.mounted_in_workspace().is_empty() {
                run.push(format!(r#"docker cp "$name:{WORKSPACE}" "$files/files""#));
            }
            run.push(r#"docker rm --force --volumes "$name" >/dev/null"#.into());
        } else {
            // Each try starts afresh, at the paths that `prepare` saw.
            prepare.extend(lines.prepare);
            prepare.push(r#"mv "$root" "$root.prepared""#.into());
            prepare.push(r#"ln -s "$root.prepared/workspace" "$root.start""#.into());
            run.push(r#"cp -Rp "$root.prepared" "$root" || exit 125"#.into());
            run.extend(lines.run);
            run.push(r#"mv "$root/workspace" "$files/files"; mv "$root" "$files/sandbox""#.into());
        }
        run.push(r#"return "$status""#.into());
        Ok(Self { prepare, run })
    }
}

/// A line that lets a container's user write the source, which that user does not own. Root needs no
/// such help, and some tools refuse a file that anyone may write.
fn open_source(side: &Side) -> String {
    let user = side.job.work.container.user.iter().map(|it| format!("--user {} ", quote(it)));
    let user: String = user.collect();
    format!(
        r#"[ "$(docker run --rm {user}--entrypoint id "$image" -u)" = 0 ] || chmod -R a+rwX "$root.source""#
    )
}

/// An image's name, less the folder of one that is a file.
pub fn public_name(image: &str) -> &str {
    let is_file = image.starts_with(['/', '.']) || crate::suite::is_image_file(image);
    if is_file { image.rsplit(['/', ':']).next().unwrap_or(image) } else { image }
}

/// A shell word that gives the side's image. `prefix` tells its Dockerfile from the others.
pub fn image(
    failure: &Failure,
    side: &Side,
    prefix: &str,
    warnings: &mut Vec<Warning>,
) -> Option<String> {
    match &side.job.work.origin {
        Origin::Host => None,
        Origin::Build(build) => Some(format!("$({})", build_line(side, build, prefix))),
        Origin::Image(name) => {
            let digest = side.image().and_then(|image| image.digest.as_deref());
            let shown = public_name(name);
            if digest.is_none() {
                warnings.push(Warning::ImageHasNoDigest { image: shown.to_string() });
            }
            let id = side.image().map(|image| &image.id).filter(|id| id.starts_with("sha256:"));
            // A tag may have moved since the run, so the id is used wherever the engine knows it.
            Some(match (digest, id.map(|id| quote(id))) {
                (Some(digest), _) => quote(digest),
                (None, Some(id)) if failure.has_moved_tag(side) => id,
                (None, Some(id)) => format!(
                    "$(docker image inspect {id} >/dev/null 2>&1 && echo {id} || printf %s {})",
                    quote(shown)
                ),
                (None, None) => quote(shown),
            })
        }
    }
}

fn build_line(side: &Side, build: &Build, prefix: &str) -> String {
    let mut context = PathBuf::from("source");
    for part in Path::new(&side.stored.run.suite_folder).join(&build.context).components() {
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
