//! Writes a bundle's `REPORT.md`, which is meant to be pasted into a bug report.

use super::Packed;
use super::checks::Checks;
use super::failure::{Failure, Side};
use super::{launch, script};
use crate::compare::{ComparedRun, causes_in, compare};
use crate::inventory::{Inventory, Kind, Packages};
use crate::outcome::CheckResult;
use crate::report::markdown::{fenced, plain};
use crate::secrets::Secrets;
use crate::store::{BUILD_LOG, FileKind, Role};
use crate::suite::Origin;
use crate::text;

const MAX_FAILURES: usize = 5;
const MAX_MESSAGE: usize = 2000;
const MAX_PACKAGES: usize = 60;
const MAX_SUSPECTS: usize = 25;
const LOG_LINES: usize = 30;

/// A list of the facts that are known.
fn facts<const N: usize>(all: [(&str, Option<String>); N]) -> String {
    let known =
        all.into_iter().filter_map(|(name, it)| Some((name, it.filter(|it| !it.is_empty())?)));
    known.map(|(name, value)| format!("- {name}: {}\n", plain(value))).collect()
}

pub fn write(
    failure: &Failure,
    checks: &Checks,
    packed: &Packed,
    secrets: &Secrets,
) -> anyhow::Result<String> {
    let own: Vec<_> = failure.checks().into_iter().cloned().collect();
    let cause = causes_in(failure.bad.stored, &own)?.into_iter().next();
    // A title starts with whom we blame, which means nothing to the reader.
    let error = cause.map(|it| {
        let title = it.title.split_once(": ").map_or(&*it.title, |(_, rest)| rest);
        // A bare exit status says less than the command's own words.
        let is_bare = title.contains("expected exit 0");
        // Once it is clipped and escaped, a secret could no longer be found.
        secrets.redact(it.seen.first().filter(|_| is_bare).map_or(title, |seen| seen))
    });
    let title = match &error {
        Some(error) => format!("{}: {}", failure.reported, text::clip(error, 120)),
        None => failure.reported.to_string(),
    };
    let mut report = format!("# {}\n\n{}", plain(title), summary(failure));

    report += &format!("\n## What went wrong\n\n{}", fenced(&failures(failure)));
    for (name, tail) in logs(failure) {
        report += &format!("\nThe end of {name}:\n\n{}", fenced(&tail));
    }
    let others =
        [("the last good run", failure.good.clone()), ("the baseline", failure.bad.baseline())];
    for (what, side) in others {
        if let Some(suspects) = side.and_then(|side| suspects(&side, &failure.bad)) {
            report += &format!("\n## What differs from {what}\n\n{suspects}");
        }
    }
    report += &format!("\n## To reproduce\n\n{}", instructions(failure, checks));
    for warning in &packed.warnings {
        report += &format!("\n**Warning:** {}\n", plain(warning.to_string()));
    }
    report += &format!("\n## Environment\n\n{}", environment(&failure.bad));
    let packages = rocm_packages(&failure.bad);
    if !packages.is_empty() {
        report += &format!("\nROCm's packages:\n\n{}", fenced(&packages));
    }
    report += "\n## What is attached\n\n";
    report.extend(packed.contents.iter().map(|line| format!("- {}\n", plain(line))));
    Ok(report)
}

fn rocm(side: &Side) -> Option<String> {
    side.record()?.target.rocm.clone()
}

/// What a side ran on: its image, and the variables in which it differs from the other side.
fn identity(side: &Side, other: Option<&Side>) -> String {
    let mut parts = Vec::new();
    if let Origin::Image(name) = &side.job.work.origin {
        parts.push(launch::public_name(name).to_owned());
    }
    if let Some(image) = side.image()
        && other.is_some_and(|it| side.has_namesake(it))
    {
        parts.push(format!("id {:.12}", image.id.trim_start_matches("sha256:")));
    }
    for (name, value) in &side.stored.run.selection.vars {
        if other.is_some_and(|it| it.stored.run.selection.vars.get(name) != Some(value)) {
            parts.push(format!("{name}={}", crate::text::hide_credentials(name, value)));
        }
    }
    if other.is_some() {
        if parts.is_empty() {
            parts.push(format!("{} on {}", side.job.id.target(), side.stored.run.started));
        }
        parts.extend(rocm(side).map(|version| format!("ROCm {version}")));
    }
    parts.join(", ")
}

/// What someone who sorts bug reports looks for first.
fn summary(failure: &Failure) -> String {
    let bad = &failure.bad;
    let gpus = bad.record().map(|it| text::list(it.runner.gpus.iter().map(|gpu| &gpu.arch)));
    let gpus = if bad.job.work.emulated { Some("emulated".into()) } else { gpus };
    let how_often = script::intermittent(failure)
        .map(|it| format!("in {} of {} runs, from the first bad one on", it.failed, it.total()));
    let good = failure.good.as_ref();
    facts([
        ("GPU", Some(gpus.filter(|it| !it.is_empty()).unwrap_or("the job used none".into()))),
        ("ROCm", Some(rocm(bad).unwrap_or("no version was found".into()))),
        ("Last good", good.map(|good| identity(good, Some(bad)))),
        (if good.is_some() { "First bad" } else { "Image" }, Some(identity(bad, good))),
        ("It fails", how_often),
    ])
}

fn failures(failure: &Failure) -> String {
    let red: Vec<_> = failure.red_checks().collect();
    let describe = |check: &&CheckResult| {
        format!("{}: {}", check.name(), text::clip_middle(&check.verdict.message, MAX_MESSAGE))
    };
    let mut lines: Vec<_> = red.iter().take(MAX_FAILURES).map(describe).collect();
    match red.len() {
        0 => lines.push("Every check of this job passed in that run.".into()),
        count if count > MAX_FAILURES => lines.push(format!("and {} more", count - MAX_FAILURES)),
        _ => {}
    }
    lines.join("\n")
}

/// Each log that is not empty: its name and its last lines.
fn logs(failure: &Failure) -> Vec<(String, String)> {
    let Some((record, folder)) = failure.bad.stored.job(&failure.reported) else {
        return Vec::new();
    };
    let names = match record.step(Role::Prepare).or(record.main()) {
        Some(step) => vec![step.file(FileKind::Stdout), step.file(FileKind::Stderr)],
        None => vec![Some(BUILD_LOG)],
    };
    let tail = |name: &str| {
        let end = folder.end(name, 8 << 10);
        let lines: Vec<_> = end.trim_end().lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_LINES)..].join("\n");
        if tail.is_empty() { None } else { Some((name.to_owned(), tail)) }
    };
    names.into_iter().flatten().filter_map(tail).collect()
}

/// `None` if the two cannot be compared, as when the baseline ran in another shard.
fn suspects(before: &Side, after: &Side) -> Option<String> {
    before.record()?;
    let open = |side: &Side| ComparedRun::of_target(&side.stored.root, side.job.id.target()).ok();
    let lines = compare(&open(before)?, &open(after)?, None).ok()?.suspects(MAX_SUSPECTS);
    Some(if lines.is_empty() {
        "No package or variable of the image differs.\n".into()
    } else {
        format!("The likeliest suspects come first.\n\n{}", fenced(&lines.join("\n")))
    })
}

fn instructions(failure: &Failure, checks: &Checks) -> String {
    let work = &failure.bad.job.work;
    let mut needs = vec!["a shell"];
    if work.origin.has_image() {
        needs.push("Docker");
    }
    if !checks.for_script.is_empty() {
        needs.push("Python 3");
    }
    let is_telling = !checks.shown.is_empty() && checks.fail_when_good.is_empty();
    let outcomes = if is_telling { ["fails", "passes"] } else { ["runs the job"; 2] };
    let mut commands = format!("./run.sh       # {}", outcomes[0]);
    if failure.good.is_some() {
        commands += &format!("\n./run.sh good  # {}, as the last good run had it", outcomes[1]);
    }
    let mut text = format!(
        "Unpack the attached file. It needs {}.\n\n{}",
        needs.join(" and "),
        fenced(&commands)
    );
    let tries = script::tries(failure);
    if tries > 1 {
        text += &format!(
            "\nThe failure is intermittent, so the script runs the job up to {tries} times. Set `TRIES` for more.\n"
        );
    }
    let prepare = work.prepare.as_ref().map(|prepare| text::command(&prepare.run));
    let (what, steps) = match prepare {
        Some(prepare) if failure.reported.is_setup() => {
            ("The command that prepares the job is", prepare)
        }
        Some(prepare) => {
            ("The job's commands are", format!("{prepare}\n{}", text::command(&work.run)))
        }
        None => ("The job's command is", text::command(&work.run)),
    };
    text + &format!("\n{what}:\n\n{}", fenced(&steps))
}

fn environment(side: &Side) -> String {
    let Some(record) = side.record() else { return String::new() };
    let firmware = record.runner.firmware.iter().map(|(name, version)| format!("{name} {version}"));
    facts([
        ("Image", side.image().and_then(|image| image.digest.clone())),
        ("Image id", side.image().map(|image| image.id.clone())),
        ("rocprofv3", record.target.profiler.clone()),
        ("Kernel", record.runner.kernel.clone()),
        ("amdgpu driver", record.runner.driver.clone()),
        ("Firmware", Some(firmware.collect::<Vec<_>>().join(", "))),
        ("Commit", side.stored.run.git.as_ref().map(ToString::to_string)),
        ("Started", Some(side.stored.run.started.clone())),
    ])
}

fn rocm_packages(side: &Side) -> String {
    let inventory = side.setup().and_then(|(_, folder)| Inventory::read(&folder.0));
    let all = Packages::default().changes_to(&inventory.unwrap_or_default().all());
    let rocms = all.into_iter().filter(|it| it.is_of_rocm() && it.kind != Kind::Library);
    let lines =
        rocms.take(MAX_PACKAGES).map(|it| format!("{} {}", it.name, it.after.unwrap_or_default()));
    lines.collect::<Vec<_>>().join("\n")
}
