//! Judges a job's stored evidence, and gives a verdict for each of its checks. Nothing here runs a
//! command, so `execute/` gets the same verdicts in a live run and in a replay.
//!
//! Each kind of check has its own file, with a `checks` function that is listed in [`REGISTRY`]. A
//! check reads [`Evidence`], and most pass their test and their controls to `control::prove`.

mod applies;
mod arch;
mod attach;
mod audit;
pub mod baseline;
mod broken_copy;
mod canary;
mod code;
mod control;
mod counter;
mod counts;
mod definition;
mod diagnose;
mod evidence;
mod evidence_trace;
mod excuses;
mod exit;
mod files;
mod files_written;
mod flags;
mod gpus;
mod header;
mod junit;
mod kernel;
mod measure;
mod metric;
mod output;
mod prepare;
mod resources;
mod scoped;
mod selection;
mod setup;
pub mod speed;
mod suite_key;
mod test_command;
mod thread_trace;
mod trace;
mod trace_controls;
mod unchanged;
mod vgpr;
mod warnings;

pub use applies::skip_reason;
pub use definition::Check;
use definition::{Judged, Needs};
pub use diagnose::{
    FirstError, NOT_THE_GPUS_FAULT, first_error, gpu_symptom, known_phrase, known_words,
    network_trouble,
};
pub use evidence::Evidence;
pub use excuses::NOT_COVERED;
pub use exit::can_be_compared;
pub use gpus::count_gpus;
pub use measure::{REGION_TIME, measurements};
pub use resources::has_static_lds;
pub use setup::{blocker, unmet};
pub use suite_key::suite_key;
pub use test_command::{TestCommand, TestRunner};
pub use warnings::warnings;

use crate::id::{Blocker, CheckKind, CheckName};
use crate::outcome::{Cause, CheckResult, Fault, Status, Verdict};
use crate::suite::Job;

/// Each gives the checks of its kind that a job has. Reports keep this order.
const REGISTRY: &[fn(&Job) -> Vec<Check>] = &[
    setup::checks,
    exit::checks,
    attach::checks,
    trace::checks,
    arch::checks,
    scoped::checks,
    counts::checks,
    gpus::checks,
    kernel::checks,
    speed::checks,
    audit::checks,
    counter::checks,
    thread_trace::checks,
    unchanged::checks,
    canary::checks,
    junit::checks,
    header::checks,
    output::checks,
    flags::checks,
    files::checks,
    metric::checks,
    code::checks,
    baseline::metric::checks,
    baseline::array::checks,
];

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    REGISTRY.iter().flat_map(|checks| checks(job)).collect()
}

/// Every planned check's result, then those of the cases in the job's own JUnit report.
pub fn judge(evidence: &Evidence) -> Vec<CheckResult> {
    let job = evidence.job;
    let record = evidence.record;
    let mut results = Vec::new();
    for (name, verdict) in verdicts(evidence) {
        let verdict = excuses::apply_to_check(job, &name, verdict);
        let attempts = record.attempts.iter().filter_map(|attempt| attempt.get(name.as_str()));
        let attempts = attempts.cloned().collect();
        results.push(CheckResult { attempts, ..CheckResult::new(&job.id, name, verdict) });
    }
    results.extend(junit::case_results(evidence, &results));
    results
}

/// The names of the planned checks that are red before any `xfail` is applied.
pub fn failing(evidence: &Evidence) -> Vec<String> {
    let all = verdicts(evidence).into_iter();
    all.filter(|(_, verdict)| verdict.status.is_red()).map(|(name, _)| name.to_string()).collect()
}

fn verdicts(evidence: &Evidence) -> Vec<(CheckName, Verdict)> {
    let job = evidence.job;
    let record = evidence.record;
    let mut blocker = evidence.blocker();
    let skip_reason = evidence.skip_reason();
    let mut verdicts = Vec::new();
    for check in checks(job) {
        if check.why_left_out(job, record.inputs.evidence).is_some() {
            continue;
        }
        let verdict = if let Some(fault) = &blocker {
            Verdict::from(fault.clone())
        } else if let Some(reason) = &skip_reason {
            Verdict::skip(reason)
        } else {
            judge_one(&check, evidence).unwrap_or_else(Verdict::from)
        };
        let verdict = allow_for_redaction(evidence, &check.name, verdict);
        // What a job leaves on a broken runner says nothing about the workload.
        let runner_broke =
            check.name.kind() == CheckKind::Exit && verdict.cause == Some(Cause::Runner);
        if runner_broke && blocker.is_none() {
            blocker = verdict.fault().map(|fault| fault.blocking(Blocker::Check(CheckKind::Exit)));
        }
        verdicts.push((check.name, verdict));
    }
    verdicts
}

/// A dispatch that was placed by when it ran may be on the wrong side of the region's edge. A count
/// that passes with all of those inside, and with all outside, passes wherever they belong.
fn judge_one(check: &Check, evidence: &Evidence) -> Judged {
    let verdict = (check.judge)(evidence)?;
    if verdict.status != Status::Pass || check.needs != Needs::Trace {
        return Ok(verdict);
    }
    for settled in evidence.with_doubts_settled() {
        if let Ok(Verdict { status: Status::Fail, message, .. }) = (check.judge)(&settled) {
            return Err(Fault::unproved(format!(
                "it depends on dispatches that have no launch on record, and were placed by when they ran; \
                 trace HIP's calls, or allow for them in the bounds\nit could be that: {message}"
            )));
        }
    }
    Ok(verdict)
}

/// Stored evidence has its secrets redacted, which can change a verdict. The run also judged the
/// evidence before redacting it, and a check whose two verdicts disagree is red.
fn allow_for_redaction(evidence: &Evidence, check: &CheckName, verdict: Verdict) -> Verdict {
    match evidence.failed_unmasked(check) {
        Some(true) if verdict.status == Status::Pass => Verdict::fail(
            "it fails on what the job really wrote; a secret was redacted from that (***), which hides why",
        ),
        Some(false) if verdict.cause == Some(Cause::Workload) => {
            Verdict::from(Fault::unproved(format!(
                "it passes on what the job really wrote, but not once a secret is redacted from that; if the value is no secret, take it from `vars`\n{}",
                verdict.message
            )))
        }
        _ => verdict,
    }
}
