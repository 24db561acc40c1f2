//! Lists what weakens a job's results without failing a check. `execute/results.rs` stores the list
//! with the verdicts, and the reports show it.

use indexmap::IndexMap;

use super::junit::Quarantine;
use super::{Evidence, diagnose, output, resources};
use crate::outcome::Status;
use crate::store::FileKind;
use crate::suite::Glob;
use crate::text;
use crate::trace::FlawKind;

pub fn warnings(evidence: &Evidence) -> Vec<String> {
    let job = evidence.job;
    let record = evidence.record;
    let mut warnings = record.warnings.clone();
    for step in &record.steps {
        for log in step.partial_logs.iter().filter_map(|&log| step.file(log)) {
            warnings.push(format!("{log} passed its cap (limits.log) or was cut off by a kill, so part of it is left out"));
        }
    }
    // A redacted log needs no warning, since its reader sees the ***.
    let is_log = |file: &&String| {
        [FileKind::Stdout, FileKind::Stderr].iter().any(|log| file.ends_with(log.file_name()))
    };
    let altered = text::list(record.redaction.files.iter().filter(|file| !is_log(file)));
    if !altered.is_empty() {
        warnings.push(format!(
            "a secret was redacted from {altered}, so that is not as the job wrote it; if the value is no secret, take it from `vars`"
        ));
    }
    if let Some(word) =
        job.work.run.iter().find(|word| ["&&", "||", "|", ">"].contains(&word.as_str()))
    {
        warnings.push(format!(
            "`{word}` is passed as an argument, since no shell reads the command; use [sh, -c, ...]"
        ));
    }
    let mounted = job.work.mounted_in_workspace();
    let is_mounted =
        |glob: &&Glob| mounted.iter().any(|mount| glob.fixed_start().starts_with(mount));
    for glob in job.work.artifacts.iter().filter(is_mounted) {
        warnings.push(format!(
            "{glob} lies in a mount or a cache, from which nothing is kept; copy it elsewhere"
        ));
    }
    if job.work.env.contains_key("HSA_OVERRIDE_GFX_VERSION") {
        warnings.push("HSA_OVERRIDE_GFX_VERSION is set, so the GPU may not be what it says".into());
    }
    if record.fault.is_none() && record.skipped.is_none() {
        warnings.extend(about_the_trace(evidence));
    }
    if let Some(warning) = output::warning(evidence) {
        warnings.push(warning);
    }
    warnings.extend(flaky_tests(evidence));
    warnings.extend(diagnose::remedies(evidence));
    warnings
}

fn about_the_trace(evidence: &Evidence) -> Vec<String> {
    let Some(probe) = evidence.job.probe() else { return Vec::new() };
    let Ok(scoped) = evidence.any_trace() else { return Vec::new() };
    let mut warnings = scoped.warnings.clone();
    for flaw in evidence.flaws().unwrap_or_default() {
        match (flaw.kind, &probe.accept_lost) {
            (FlawKind::PossiblyLostProcess, _) => warnings.push(flaw.message.clone()),
            (FlawKind::LostProcess, Some(reason)) => {
                warnings.push(format!("{}; that is accepted: {reason}", flaw.summary));
            }
            _ => {}
        }
    }
    if evidence.job.bounds_lds() && resources::has_static_lds(scoped) {
        warnings.push(
            "`lds` was judged on static LDS alone, since this CSV trace leaves out what a launch adds; set `trace_format: rocpd`".into(),
        );
    }
    warnings
}

/// Lists the tests that `flaky` takes out of the verdict, by reason and result.
fn flaky_tests(evidence: &Evidence) -> Vec<String> {
    let quarantine = Quarantine::of(evidence);
    let Some(Ok(report)) = evidence.tests() else { return Vec::new() };
    let mut groups: IndexMap<String, Vec<&str>> = IndexMap::new();
    for test in &report.tests {
        if let Some(reason) = quarantine.reason_for(test) {
            let result = if test.status == Status::Fail { "failed" } else { "passed" };
            let title = format!("known to be flaky ({reason}), and {result}");
            groups.entry(title).or_default().push(&test.name);
        }
    }
    groups.into_iter().map(|(title, names)| format!("{title}: {}", text::list(names))).collect()
}
