//! Writes a bundle's `REPORT.md`, which is meant to be pasted into a bug report.

use super::failure::Failure;
use crate::inventory::{Inventory, Packages};
use crate::report::markdown::{fenced, plain};
use crate::store::{FileKind, Role};
use crate::text;

const MAX_FAILURES: usize = 10;
const MAX_MESSAGE: usize = 2000;
const MAX_PACKAGES: usize = 60;
const LOG_LINES: usize = 30;

pub fn write(failure: &Failure, contents: &[String], warnings: &[String]) -> String {
    let bullets = |lines: &[String]| {
        lines.iter().map(|line| format!("- {}\n", plain(line))).collect::<String>()
    };
    let mut report = format!("# {}\n\n## What went wrong\n\n", plain(failure.reported.to_string()));
    report += &fenced(&failures(failure));
    for (name, tail) in logs(failure) {
        report += &format!("\nThe end of {name}:\n\n{}", fenced(&tail));
    }
    report += "\n## To reproduce\n\nUnpack the attached file, and run `./run.sh`. It exits as this command does:\n\n";
    report += &fenced(&text::command(&failure.job.work.run));
    if failure.job.baseline.is_some() {
        report += "\nIt runs the baseline first, and does not compare the two. Compare what they print, \
            and the files that they leave in `baseline-work.*/` and `work.*/`.\n";
    }
    for warning in warnings {
        report += &format!("\n**Warning:** {}\n", plain(warning));
    }
    report += &format!("\n## Environment\n\n{}", bullets(&environment(failure)));
    let packages = rocm_packages(failure);
    if !packages.is_empty() {
        report += &format!("\nROCm's packages:\n\n{}", fenced(&packages));
    }
    if let Some(changes) = differences_from_baseline(failure) {
        report += &format!("\nWhat differs from the baseline:\n\n{}", fenced(&changes));
    }
    report + &format!("\n## What is attached\n\n{}", bullets(contents))
}

fn failures(failure: &Failure) -> String {
    let checks = failure.stored.run.checks.iter();
    let red: Vec<_> =
        checks.filter(|check| check.job() == failure.reported && check.is_red()).collect();
    let describe = |check: &&crate::outcome::CheckResult| {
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
fn logs(failure: &Failure) -> Vec<(&'static str, String)> {
    let Some((record, folder)) = failure.stored.job(failure.reported) else { return Vec::new() };
    let Some(step) = record.step(Role::Prepare).or(record.main()) else { return Vec::new() };
    let tail = |kind: FileKind| {
        let end = folder.end(step.file(kind)?, 8 << 10);
        let lines: Vec<_> = end.trim_end().lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_LINES)..].join("\n");
        if tail.is_empty() { None } else { Some((kind.file_name(), tail)) }
    };
    [FileKind::Stdout, FileKind::Stderr].into_iter().filter_map(tail).collect()
}

fn environment(failure: &Failure) -> Vec<String> {
    let Some(record) = failure.record else { return Vec::new() };
    let image = record.target.image.as_ref();
    let gpus = text::list(record.runner.gpus.iter().map(|gpu| &gpu.arch));
    let firmware = record.runner.firmware.iter().map(|(name, version)| format!("{name} {version}"));
    let facts = [
        ("Image", image.and_then(|image| image.digest.clone())),
        ("Image id", image.map(|image| image.id.clone())),
        ("ROCm", record.target.rocm.clone()),
        ("rocprofv3", record.target.profiler.clone()),
        ("GPUs", Some(if failure.job.work.emulated { "emulated".into() } else { gpus })),
        ("Kernel", record.runner.kernel.clone()),
        ("amdgpu driver", record.runner.driver.clone()),
        ("Firmware", Some(firmware.collect::<Vec<_>>().join(", "))),
        ("Commit", failure.stored.run.git.as_ref().map(ToString::to_string)),
        ("Started", Some(failure.stored.run.started.clone())),
    ];
    let known = facts
        .into_iter()
        .filter_map(|(name, value)| Some((name, value.filter(|it| !it.is_empty())?)));
    known.map(|(name, value)| format!("{name}: {value}")).collect()
}

fn packages(failure: &Failure, job: &crate::suite::Job) -> Option<Packages> {
    let (_, folder) = failure.setup_of(job)?;
    Some(Inventory::read(&folder.0)?.all())
}

fn rocm_packages(failure: &Failure) -> String {
    let all = Packages::default().changes_to(&packages(failure, failure.job).unwrap_or_default());
    let rocms =
        all.into_iter().filter(|it| it.is_of_rocm() && it.kind != crate::inventory::Kind::Library);
    let lines =
        rocms.take(MAX_PACKAGES).map(|it| format!("{} {}", it.name, it.after.unwrap_or_default()));
    lines.collect::<Vec<_>>().join("\n")
}

fn differences_from_baseline(failure: &Failure) -> Option<String> {
    let before = packages(failure, failure.job.baseline_job()?)?;
    let changes = before.changes_to(&packages(failure, failure.job)?);
    let lines: Vec<_> = changes.iter().take(MAX_PACKAGES).map(ToString::to_string).collect();
    if lines.is_empty() { None } else { Some(lines.join("\n")) }
}
