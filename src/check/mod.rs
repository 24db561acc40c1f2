//! Expectation and evidence to a verdict. Each check's file holds its control too.

mod applies;
mod arch;
mod attach;
mod audit;
pub mod baseline;
mod canary;
mod code;
mod control;
mod counter;
mod counts;
mod definition;
mod diagnose;
mod evidence;
mod evidence_trace;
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
mod thread_trace;
mod trace;
mod unchanged;
mod vgpr;
mod warnings;
mod xfail;

pub use applies::skip_reason;
pub use definition::Check;
use definition::{Judged, Needs};
pub use diagnose::shows_gpu_fault;
pub use evidence::Evidence;
pub use gpus::count_gpus;
pub use measure::{REGION_TIME, measurements};
pub use resources::has_static_lds;
pub use setup::{blocker, unmet};
pub use suite_key::suite_key;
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
    let result = |(name, verdict): (CheckName, Verdict)| {
        let attempts =
            record.attempts.iter().filter_map(|attempt| attempt.get(name.as_str()).cloned());
        // With extra arguments, the test that is known to fail may not have run.
        let is_due = !(job.has_extra_arguments && verdict.status == Status::Pass);
        let verdict = xfail::apply(verdict, job.xfail.get(name.as_str()).filter(|_| is_due));
        CheckResult { attempts: attempts.collect(), ..CheckResult::new(&job.id, name, verdict) }
    };
    let mut results: Vec<_> = verdicts(evidence).into_iter().map(result).collect();
    results.extend(junit::case_results(evidence, &results));
    results
}

/// The names of the planned checks that do not hold, excused or not.
pub fn failing(evidence: &Evidence) -> Vec<String> {
    let all = verdicts(evidence).into_iter();
    all.filter(|(_, verdict)| verdict.status.is_red()).map(|(name, _)| name.to_string()).collect()
}

fn verdicts(evidence: &Evidence) -> Vec<(CheckName, Verdict)> {
    let job = evidence.job;
    let record = evidence.record;
    let mut blocker = evidence.blocker();
    let skip = evidence.skip_reason().map(|reason| Ok(Verdict::skip(reason)));
    let mut verdicts = Vec::new();
    for check in
        checks(job).into_iter().filter(|it| it.why_left_out(job, record.inputs.evidence).is_none())
    {
        let judged =
            blocker.clone().map(Err).or(skip.clone()).unwrap_or_else(|| (check.judge)(evidence));
        let mut verdict = judged.unwrap_or_else(Verdict::from);
        match evidence.failed_unmasked(&check.name) {
            Some(true) if verdict.status == Status::Pass => {
                verdict = Verdict::fail(
                    "it fails on what the job really wrote; a secret was redacted from that (***), which hides why",
                );
            }
            Some(false) if verdict.cause == Some(Cause::Workload) => {
                verdict = Verdict::from(Fault::unproved(format!(
                    "it passes on what the job really wrote, but not once a secret is redacted from that; if the value is no secret, take it from `vars`\n{}",
                    verdict.message
                )));
            }
            _ => {}
        }
        // What a job leaves on a broken runner says nothing about the workload.
        if check.name.kind() == CheckKind::Exit
            && verdict.cause == Some(Cause::Runner)
            && blocker.is_none()
        {
            blocker =
                verdict.fault().map(|fault: Fault| fault.blocking(Blocker::Check(CheckKind::Exit)));
        }
        verdicts.push((check.name, verdict));
    }
    verdicts
}
