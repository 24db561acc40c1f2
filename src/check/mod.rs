//! Expectation and evidence to a verdict. Each check's file holds its control too.

mod arch;
mod attach;
mod canary;
mod control;
mod counter;
mod counts;
mod diagnose;
mod evidence;
mod exit;
mod files;
mod flags;
mod header;
mod junit;
mod kernel;
mod output;
mod report;
mod scoped;
mod selection;
mod setup;
mod thread_trace;
mod trace;
mod unchanged;

pub use evidence::Evidence;
pub use junit::CASE;
pub use setup::{blocker, unmet};

use crate::evidence::Source;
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
    kernel::checks,
    report::checks,
    counter::checks,
    thread_trace::checks,
    unchanged::checks,
    canary::checks,
    junit::checks,
    header::checks,
    output::checks,
    flags::checks,
    files::checks,
];

/// A verdict, or the fault that kept the evidence from giving one.
type Judged = Result<Verdict, Fault>;

pub struct Check<'a> {
    pub name: String,
    /// A trace alone can decide it, so `--recorded` plans it.
    pub from_trace: bool,
    judge: Box<dyn Fn(&Evidence) -> Judged + 'a>,
}

impl<'a> Check<'a> {
    fn live(name: impl ToString, judge: impl Fn(&Evidence) -> Judged + 'a) -> Self {
        Self { name: name.to_string(), from_trace: false, judge: Box::new(judge) }
    }

    fn on_trace(name: impl ToString, judge: impl Fn(&Evidence) -> Judged + 'a) -> Self {
        Self { from_trace: true, ..Self::live(name, judge) }
    }
}

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    REGISTRY.iter().flat_map(|checks| checks(job)).collect()
}

/// Every planned check's result, then any that the job's own JUnit report adds.
pub fn judge(evidence: &Evidence) -> Vec<CheckResult> {
    let (job, record) = (evidence.job, evidence.record);
    let mut blocker = job.work.differs_from(&record.work).map(|what| {
        Fault::unproved(format!(
            "this evidence cannot decide it, as the job's {what} differed; run it again"
        ))
    });
    if job.setup().is_none() {
        blocker = blocker.or(record.fault.clone());
    }
    let mut verdicts = Vec::new();
    for check in checks(job).iter().filter(|c| c.from_trace || record.evidence == Source::Live) {
        let judged = blocker.clone().map_or_else(|| (check.judge)(evidence), Err);
        let verdict = judged.unwrap_or_else(Verdict::from);
        // What a job leaves on a broken runner says nothing about the workload.
        if check.name == "exit" && verdict.cause == Some(Cause::Runner) && blocker.is_none() {
            blocker = verdict.fault().map(|fault| fault.blocking("exit"));
        }
        verdicts.push((check.name.clone(), expecting(verdict, job.xfail.get(&check.name))));
    }
    for (name, verdict) in evidence.cases.take() {
        let for_all = job.xfail.get("junit").filter(|_| verdict.status == Status::Fail);
        let excuse = job.xfail.get(&name).or(for_all);
        verdicts.push((name, expecting(verdict, excuse)));
    }
    let result = |(name, verdict): (String, Verdict)| CheckResult {
        attempts: record
            .attempts
            .iter()
            .filter_map(|attempt| attempt.get(&name).cloned())
            .collect(),
        ..CheckResult::new(&job.id(), &name, verdict)
    };
    verdicts.into_iter().map(result).collect()
}

/// Applies an `xfail`. It excuses a check that does not hold, never one that was not decided.
fn expecting(verdict: Verdict, xfail: Option<&String>) -> Verdict {
    let Some(reason) = xfail else { return verdict };
    match verdict.status {
        Status::Fail => {
            let message = format!("expected to fail ({reason}): {}", verdict.message);
            Verdict { status: Status::Xfail, cause: None, message, ..verdict }
        }
        Status::Pass => Verdict {
            control: verdict.control,
            ..Verdict::fail(format!(
                "expected to fail ({reason}), but it held: {}; remove the xfail",
                verdict.message
            ))
        },
        _ => verdict,
    }
}
