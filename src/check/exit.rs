//! `exit`: the command exits 0 within its time.

use super::diagnose::{self, ending_of};
use super::junit::Quarantine;
use super::{Check, Evidence, Judged};
use crate::id::{Blocker, CheckKind};
use crate::outcome::{Cause, Fault, Verdict};
use crate::store::{Ending, ExitControl};
use crate::suite::Job;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let check = |evidence: &Evidence| match judge(evidence)? {
        verdict if verdict.status.is_red() => Ok(verdict),
        verdict => Ok(controlled(evidence, verdict)),
    };
    job.setup().is_none().then(|| Check::live(CheckKind::Exit, check)).into_iter().collect()
}

/// A sandbox, a wrapper or a profiler that lost every status would pass any job.
fn controlled(evidence: &Evidence, held: Verdict) -> Verdict {
    let through =
        if evidence.job.probe().is_some() { "the sandbox and the profiler" } else { "the sandbox" };
    // A wrapper that cannot start fails too, so through one only the very status will do.
    let came_through = |code| {
        if evidence.job.work.wrap.is_empty() { (1..=125).contains(&code) } else { code == 42 }
    };
    match &evidence.record.target.exit_control {
        None if evidence.record.predates_controls() => held,
        None => {
            Fault::unproved("not shown able to fail: no failing command was tried on this target")
                .into()
        }
        Some(ExitControl::NotRun(fault)) => fault.blocking(Blocker::ExitControl).into(),
        Some(ExitControl::Ended(ending @ Ending::Code(code))) if came_through(*code) => held
            .with_control(format!(
                "failed, as it must, with a failing command run through {through}: {ending}"
            )),
        Some(ExitControl::Ended(ending)) => {
            let problem = format!(
                "not shown able to fail: `exit 42`, run through {through}, ended in {ending}; look for a wrapper that loses the status, or that cannot start at the top of the source"
            );
            Verdict::from(Fault::unproved(problem))
                .with_control(format!("a failing command gave {ending}"))
        }
    }
}

pub fn judge(evidence: &Evidence) -> Judged {
    let main = evidence.ended()?.step;
    let ending = ending_of(evidence, main);
    let limit = evidence.time_limit();
    let ran_with = evidence.time_limit_in_run();
    match ending {
        Ending::Timeout if limit > ran_with => {
            return Err(Fault::unproved(format!(
                "the job was stopped at {ran_with}, so it cannot decide {limit}"
            )));
        }
        Ending::SUCCESS if limit < ran_with && main.seconds > limit.0.as_secs_f64() => {
            return Ok(Verdict::fail(format!(
                "expected exit 0 within {limit}, but it took {:.1}s",
                main.seconds
            )));
        }
        Ending::SUCCESS => return Ok(Verdict::pass("exit 0")),
        _ => {}
    }
    let never_started = diagnose::never_started(evidence, main);
    if !never_started && failed_only_flaky_tests(evidence, ending) {
        return Ok(Verdict::pass(format!(
            "{ending}, and only tests that are known to be flaky failed"
        )));
    }
    let (cause, advice) = diagnose::known_failure(evidence)
        .unwrap_or_else(|| advise(evidence, ending, never_started));
    let mut message = format!("expected exit 0 within {limit}, saw {ending}");
    if !advice.is_empty() {
        message += &format!("; {advice}");
    }
    let more = [
        diagnose::health_check(evidence).map(str::to_owned),
        diagnose::abort_cause(evidence, main),
        diagnose::python_crash(evidence, main),
        without_the_profiler(evidence).filter(|_| !never_started),
    ];
    message.extend(more.into_iter().flatten().map(|line| format!("\n{line}")));
    // A program that never started has not failed, so no `xfail` may excuse it.
    if cause == Cause::Runner || never_started {
        return Err(Fault::new(cause, message));
    }
    Ok(Verdict { inexcusable: diagnose::unfinished_tests(evidence), ..Verdict::fail(message) })
}

/// Whether the test runner ran to its end, and its report explains its status by `flaky` tests alone.
fn failed_only_flaky_tests(evidence: &Evidence, ending: Ending) -> bool {
    let (Some(Ok(report)), Some(main)) = (evidence.tests(), evidence.step()) else { return false };
    // `timeout` exits 124, and a shell gives a signal as a status above that.
    matches!(ending, Ending::Code(1..124))
        && Quarantine::of(evidence).covers_every_failure(report)
        && diagnose::unfinished_tests(evidence).is_none()
        && diagnose::python_crash(evidence, main).is_none()
        && !matches!(diagnose::known_failure(evidence), Some((Cause::Runner, _)))
}

/// What the rerun shows about the profiler's part in the failure.
fn without_the_profiler(evidence: &Evidence) -> Option<String> {
    let main = evidence.step()?;
    let rerun = evidence.unprofiled()?;
    Some(match rerun.ending? {
        Ending::SUCCESS => "it exits 0 without the profiler, so the profiler is to blame".into(),
        alone if diagnose::failed_alike(evidence, main, rerun) => {
            format!("it also fails without the profiler ({alone}), so the profiler is not to blame")
        }
        alone => format!(
            "without the profiler it fails in another way ({alone}), which shows nothing; see {}",
            rerun.role.folder()
        ),
    })
}

fn advise(evidence: &Evidence, ending: Ending, never_started: bool) -> (Cause, String) {
    let advice = match (ending, evidence.job.work.container.memory) {
        (Ending::OutOfMemory, None) => {
            return (Cause::Runner, "the runner itself ran out; lower --parallel".into());
        }
        (Ending::OutOfMemory, Some(limit)) => {
            &format!("it passed container.memory ({limit}); raise that, or use less")
        }
        (Ending::Timeout, _) if evidence.scan().aborted => "it had aborted, and then hung",
        (Ending::Timeout, _) if evidence.job.probe().is_some() => {
            "raise `timeout`, or stop the workload's children, which rocprofv3 waits for"
        }
        (Ending::Timeout, _) => "raise `timeout` if it is slow rather than stuck",
        _ if never_started && !evidence.job.work.wrap.is_empty() => {
            "it never started; does `wrap` work, and is the program on the job's PATH, and executable?"
        }
        _ if never_started => "it never started; is the program on the job's PATH, and executable?",
        _ => "",
    };
    (Cause::Workload, advice.into())
}
