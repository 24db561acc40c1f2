//! The checks of a target's `setup` job: its GPUs, image, `prepare`, ROCm release and profiler are
//! as the suite declares. `execute/setup.rs` also asks here which jobs a red check blocks.

use super::applies::NO_VERSION;
use super::{Check, Evidence, Judged, exit, prepare};
use crate::id::{Blocker, CheckKind};
use crate::outcome::{Cause, CheckResult, Fault, Status, Verdict};
use crate::store::Record;
use crate::suite::{Job, Need};
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(setup) = job.setup() else { return Vec::new() };
    let mut checks = Vec::new();
    if !setup.gpus.is_empty() {
        checks.push(Check::live(CheckKind::Gpu, |evidence| gpu(evidence.record, &setup.gpus)));
    }
    if job.work.origin.has_image() {
        checks.push(Check::live(CheckKind::Image, image));
    }
    if let Some(declared) = &job.work.prepare {
        checks.push(Check::live(CheckKind::Prepare, |evidence| prepare::judge(evidence, declared)));
    }
    if let Some(declared) = &setup.rocm {
        checks.push(Check::live(CheckKind::Rocm, |evidence| rocm(evidence, declared)));
    }
    if setup.profiler {
        checks.push(Check::live(CheckKind::Profiler, profiler));
    }
    checks
}

/// Why the GPUs in a `setup` record do not meet `need`.
pub fn unmet(record: &Record, need: &Need) -> Option<Fault> {
    let gpus = &record.runner.gpus;
    let found = gpus.iter().filter(|gpu| gpu.arch == need.arch).count();
    if found >= need.count {
        return None;
    }
    let why = record.runner.no_gpus.clone().unwrap_or_else(|| {
        let assigned = text::list(gpus.iter().map(|gpu| format!("{} ({})", gpu.render, gpu.arch)));
        format!("this run may use only {assigned}; use a runner that has them")
    });
    Some(Fault::runner(format!("expected {need}, found {found}: {why}")))
}

/// What keeps `job` from running, given its target's `setup` record and results.
pub fn blocker(record: &Record, results: &[CheckResult], job: &Job) -> Option<Fault> {
    if let Some(fault) = job.work.needs().find_map(|need| unmet(record, &need)) {
        return Some(fault.blocking(Blocker::SetupCheck(CheckKind::Gpu)));
    }
    let needed = |check: &&CheckResult| match check.kind() {
        CheckKind::Gpu => false,
        CheckKind::Profiler => job.probe().is_some(),
        _ => true,
    };
    let blocking = |check: &CheckResult| {
        Some(check.verdict.fault()?.blocking(Blocker::SetupCheck(check.kind())))
    };
    results.iter().filter(needed).find_map(blocking)
}

fn gpu(record: &Record, needs: &[Need]) -> Judged {
    if let Some(fault) = needs.iter().find_map(|need| unmet(record, need)) {
        return Err(fault);
    }
    Ok(Verdict::pass(format!(
        "assigned: {}",
        text::list(record.runner.gpus.iter().map(|gpu| &gpu.render))
    )))
}

fn image(evidence: &Evidence) -> Judged {
    match (&evidence.record.target.image, &evidence.record.fault) {
        (Some(image), _) if image.declared => Ok(Verdict::pass(format!(
            "this machine was declared to be {}, which was not verified",
            image.name
        ))),
        (Some(image), _) => Ok(Verdict::pass(format!("{} is {}", image.name, image.id))),
        (None, fault) => {
            Err(fault.clone().unwrap_or(Fault::unproved("not run: no image is on record")))
        }
    }
}

/// Fails if nothing was run in the target.
fn inspected(evidence: &Evidence) -> Result<(), Fault> {
    evidence.require_image()?;
    if let Some(declared) = &evidence.job.work.prepare
        && let Some(fault) =
            prepare::judge(evidence, declared).unwrap_or_else(Verdict::from).fault()
    {
        return Err(fault.blocking(Blocker::SetupCheck(CheckKind::Prepare)));
    }
    if let Some(fault) = &evidence.record.fault {
        return Err(fault.clone());
    }
    evidence.ended()?;
    Ok(())
}

fn rocm(evidence: &Evidence, declared: &str) -> Judged {
    inspected(evidence)?;
    Ok(match &evidence.record.target.rocm {
        Some(found) if is_version(found, declared) => Verdict::pass(format!("ROCm {found}")),
        Some(found) => Verdict::fail(format!("expected ROCm {declared}, found {found}")),
        None => Verdict::fail(format!("expected ROCm {declared}, found {NO_VERSION}")),
    })
}

/// 6.4 is the version of 6.4.1-83, and not of 6.40.
fn is_version(found: &str, declared: &str) -> bool {
    found.strip_prefix(declared).is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn profiler(evidence: &Evidence) -> Judged {
    if let Some(fault) = evidence.job.work.device().and_then(|need| unmet(evidence.record, need)) {
        return Err(fault.blocking(Blocker::SetupCheck(CheckKind::Gpu)));
    }
    inspected(evidence)?;
    if evidence.record.inputs.work.gpu.is_null() {
        return Err(Fault::unproved("not run: that run did not try rocprofv3"));
    }
    let verdict = exit::judge(evidence).or_else(|fault| match fault.cause {
        Cause::Workload => Ok(Verdict::fail(fault.message)),
        _ => Err(fault),
    })?;
    Ok(match (verdict.status, &evidence.record.target.profiler) {
        (Status::Pass, Some(version)) => Verdict::pass(format!("rocprofv3 {version} starts")),
        (Status::Pass, None) => Verdict::pass("rocprofv3 starts"),
        _ => Verdict::fail(format!("rocprofv3 could not profile `true`: {}", verdict.message)),
    })
}

#[cfg(test)]
mod tests {
    use super::is_version;

    #[test]
    fn a_version_matches_by_whole_parts() {
        assert!(
            is_version("6.4.1-83", "6.4")
                && is_version("6.4", "6.4")
                && is_version("7.10.0", "7.10")
        );
        assert!(
            !is_version("6.40.0", "6.4")
                && !is_version("7.10.0", "7.1")
                && !is_version("16.4", "6.4")
        );
    }
}
