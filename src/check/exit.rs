//! The `exit` check: the job's command exits 0 within its timeout. When it does not, `diagnose`
//! says why, and who is at fault. Its control is a failing command that the target's `setup` job
//! runs.

use super::diagnose::{self, Diagnosis, ending_of};
use super::excuses::{self, Explanation};
use super::{Check, Evidence, Judged};
use crate::id::{Blocker, CheckKind};
use crate::outcome::{Cause, Fault, Verdict};
use crate::store::{Ending, ExitControl};
use crate::suite::Job;
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    if job.setup().is_some() {
        return Vec::new();
    }
    vec![Check::live(CheckKind::Exit, |evidence| {
        let verdict = judge(evidence)?;
        if verdict.status.is_red() {
            return Ok(verdict);
        }
        diagnose::require_a_working_gpu(evidence)?;
        Ok(controlled(evidence, verdict))
    })]
}

/// Keeps a pass only if `setup` saw a failing command fail on this target. A sandbox, a wrapper or a
/// profiler that lost every status would pass any job.
fn controlled(evidence: &Evidence, passed: Verdict) -> Verdict {
    let through =
        if evidence.job.probe().is_some() { "the sandbox and the profiler" } else { "the sandbox" };
    // The control runs `exit 42`. A wrapper that cannot start fails too, so through a wrapper the
    // status must be exactly 42.
    let came_through = |code| {
        if evidence.job.work.wrap.is_empty() { (1..=125).contains(&code) } else { code == 42 }
    };
    let (ending, when) = match &evidence.record.target.exit_control {
        None if evidence.record.predates_controls() => return passed,
        None => {
            let problem = "not shown able to fail: no failing command was tried on this target";
            return Fault::unproved(problem).into();
        }
        Some(ExitControl::NotRun(fault)) => return fault.blocking(Blocker::ExitControl).into(),
        Some(ExitControl::Ended(ending)) => (*ending, String::new()),
        Some(ExitControl::EndedEarlier { ending, time }) => {
            (*ending, format!(" on this image and engine at {time}"))
        }
    };
    if matches!(ending, Ending::Code(code) if came_through(code)) {
        return passed.with_control(format!(
            "failed, as it must, with a failing command run through {through}{when}: {ending}"
        ));
    }
    let problem = format!(
        "not shown able to fail: `exit 42`, run through {through}, ended in {ending}; look for a wrapper that loses the status, or that cannot start at the top of the source"
    );
    Verdict::from(Fault::unproved(problem)).with_control(format!("a failing command gave {ending}"))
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
    let explanation =
        if never_started { Explanation::None } else { excuses::explain(evidence, ending) };
    let unexplained = match explanation {
        Explanation::Complete => {
            let message = format!("{ending}, and only tests that the suite lets fail have failed");
            // A suite that lists `exit` too expects to see it fail.
            let is_listed = evidence.job.xfail.contains_key("exit");
            return Ok(if is_listed { Verdict::fail(message) } else { Verdict::pass(message) });
        }
        Explanation::Incomplete(why) => {
            Some(format!("only tests that the suite lets fail have failed, but {why}"))
        }
        Explanation::None => None,
    };
    let Diagnosis { cause, advice } = diagnose::known_failure(evidence)
        .unwrap_or_else(|| advise(evidence, ending, never_started));
    let mut message = match ending {
        Ending::Timeout => format!("expected exit 0 within {limit}, saw {ending}"),
        _ => format!("expected exit 0, saw {ending}"),
    };
    if let running @ [_, ..] = &evidence.progress().running[..]
        && evidence
            .tests()
            .and_then(Result::ok)
            .is_none_or(|it| it.failures().any(|test| test.address.was_running))
    {
        let verb = if running.len() == 1 { "was" } else { "were" };
        message += &format!(
            ", while {} {verb} running",
            text::list(running.iter().map(|it| text::code(it)))
        );
    }
    if !advice.is_empty() {
        message += &format!("; {advice}");
    }
    if let Some(why) = unexplained {
        message += if advice.is_empty() { "; " } else { "\n" };
        message += &why;
    }
    let crash =
        diagnose::abort_cause(evidence, main).or_else(|| diagnose::python_crash(evidence, main));
    // Each failed test gives its own words.
    let has_failed_test =
        evidence.tests().is_some_and(|it| it.is_ok_and(|it| it.failures().next().is_some()));
    let first_error = || {
        let error = evidence.first_error().filter(|it| !it.is_a_guess && !has_failed_test)?;
        Some(format!("its first error: {}", error.quote().join("\n  ")))
    };
    let first_error = if crash.is_none() { first_error() } else { None };
    let more = [
        diagnose::health_check(evidence).map(str::to_owned),
        crash,
        if never_started { None } else { without_the_profiler(evidence) },
        first_error,
    ];
    for line in more.into_iter().flatten() {
        message += &format!("\n{line}");
    }
    // A program that never started has not failed, so no `xfail` may excuse it.
    if cause == Cause::Runner || never_started {
        return Err(Fault::new(cause, message));
    }
    Ok(Verdict { inexcusable: excuses::beyond_excuse(evidence, ending), ..Verdict::fail(message) })
}

/// Whether the step exited 0, or failed only for tests that the suite lets fail.
pub fn has_succeeded(evidence: &Evidence) -> bool {
    evidence.ended().is_ok_and(|ended| {
        ended.ending == Ending::SUCCESS
            || matches!(excuses::explain(evidence, ended.ending), Explanation::Complete)
    })
}

/// As [`has_succeeded`], or the suite lists `exit` too, for a script whose listed tests failed.
pub fn can_be_compared(evidence: &Evidence) -> bool {
    let is_listed = |ending| {
        evidence.job.xfail.contains_key("exit")
            && matches!(excuses::explain(evidence, ending), Explanation::Incomplete(_))
            && excuses::beyond_excuse(evidence, ending).is_none()
    };
    has_succeeded(evidence) || evidence.ended().is_ok_and(|ended| is_listed(ended.ending))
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

/// Advice from how the job ended, for when its logs show no known failure.
fn advise(evidence: &Evidence, ending: Ending, never_started: bool) -> Diagnosis {
    let advice = match (ending, evidence.job.work.container.memory) {
        (Ending::OutOfMemory, None) => {
            let advice = "the runner itself ran out; lower --parallel".into();
            return Diagnosis { cause: Cause::Runner, advice };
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
    Diagnosis { cause: Cause::Workload, advice: advice.into() }
}
