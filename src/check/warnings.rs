//! Lists the warnings that follow from a job's evidence. `execute/results.rs` stores them with the
//! verdicts, and the reports show them.

use indexmap::IndexMap;

use super::{Evidence, diagnose, output, resources};
use crate::outcome::Status;
use crate::store::FileKind;
use crate::suite::Glob;
use crate::text;
use crate::trace::FlawKind;
use crate::warning::Warning;

pub fn warnings(evidence: &Evidence) -> Vec<String> {
    let job = evidence.job;
    let record = evidence.record;
    let mut warnings = Vec::new();
    for step in &record.steps {
        for log in step.partial_logs.iter().filter_map(|&log| step.file(log)) {
            warnings.push(Warning::LogCut { log: log.into() });
        }
    }
    // A redacted log needs no warning, since its reader sees the ***.
    let is_log = |file: &&String| {
        [FileKind::Stdout, FileKind::Stderr].iter().any(|log| file.ends_with(log.file_name()))
    };
    let files = text::list(record.redaction.files.iter().filter(|file| !is_log(file)));
    if !files.is_empty() {
        warnings.push(Warning::SecretRedacted { files });
    }
    let mounted = job.work.mounted_in_workspace();
    let is_mounted =
        |glob: &&Glob| mounted.iter().any(|mount| glob.fixed_start().starts_with(mount));
    for glob in job.work.artifacts.iter().filter(is_mounted) {
        warnings.push(Warning::ArtifactNotKept { glob: glob.to_string() });
    }
    if job.work.env.contains_key("HSA_OVERRIDE_GFX_VERSION") {
        warnings.push(Warning::ArchOverridden);
    }
    if record.fault.is_none() && record.skipped.is_none() {
        warnings.extend(about_the_trace(evidence));
        if !record.asked_for_full_evidence() {
            warnings.extend(not_collected(evidence).map(Warning::EvidenceNotCollected));
        }
    }
    warnings.extend(flaky_tests(evidence));
    let remedies = diagnose::remedies(evidence).into_iter();
    warnings.extend(remedies.map(|advice| Warning::KnownFailure { advice }));
    record.warnings.iter().cloned().chain(warnings.iter().map(ToString::to_string)).collect()
}

fn about_the_trace(evidence: &Evidence) -> Vec<Warning> {
    let Some(probe) = evidence.job.probe() else { return Vec::new() };
    let Ok(scoped) = evidence.any_trace() else { return Vec::new() };
    let mut warnings = scoped.warnings.clone();
    for flaw in evidence.flaws().unwrap_or_default() {
        if let Some(reason) = &probe.accept_lost
            && matches!(flaw.kind, FlawKind::LostProcess | FlawKind::PossiblyLostProcess)
        {
            warnings
                .push(Warning::AcceptedLoss { what: flaw.summary.clone(), reason: reason.clone() });
        }
    }
    warnings
}

/// What would make a check of a new run unproved.
fn not_collected(evidence: &Evidence) -> impl Iterator<Item = String> {
    let is_static = || evidence.any_trace().is_ok_and(resources::has_static_lds);
    let lds = (evidence.job.bounds_lds() && is_static()).then(|| resources::STATIC_LDS.to_owned());
    let processes = evidence.possible_losses().map(|flaw| flaw.summary.clone());
    lds.into_iter().chain(output::unseen(evidence)).chain(processes)
}

/// Lists the tests that `flaky` takes out of the verdict, by reason and result.
fn flaky_tests(evidence: &Evidence) -> Vec<Warning> {
    let Some(Ok(report)) = evidence.tests() else { return Vec::new() };
    let mut groups: IndexMap<_, Vec<&str>> = IndexMap::new();
    for test in &report.tests {
        if let Some(reason) = test.flaky_reason() {
            let result = if test.status == Status::Fail { "failed" } else { "passed" };
            groups.entry((reason, result)).or_default().push(&test.name);
        }
    }
    let warning = |((reason, result), names): ((&str, _), _)| Warning::FlakyTests {
        reason: reason.into(),
        result,
        tests: text::list(names),
    };
    groups.into_iter().map(warning).collect()
}
