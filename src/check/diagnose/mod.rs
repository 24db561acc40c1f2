//! Explains why a job failed, for `exit` and other checks. `scan` searches the logs for the phrases
//! in `known`, and each phrase that is found adds its remedy.
//!
//! The runner is blamed only when something else confirms the phrase. A runner's fault is retried,
//! and a retry could hide a fault of the workload.

mod ending;
mod first_error;
mod known;
mod network;
mod scan;

pub use ending::{
    CUT_SHORT, abort_cause, ending_of, failed_alike, never_started, pytest_plugin_left,
    python_crash, unfinished_tests,
};
pub use first_error::{FirstError, find as first_error};
pub use known::NOT_THE_GPUS_FAULT;
use known::{Blame, GPU_FAULTS, Given, KNOWN_FAILURES, KnownFailure};
pub use network::network_trouble;
pub use scan::{Scan, says_a_test_failed, says_a_test_passed};

use super::Evidence;
use super::junit::Test;
use crate::machine::MASKS;
use crate::outcome::{Cause, Fault, Verdict};
use crate::store::{Ending, GpuHealth, JobFolder, Role, StepRecord};

pub const BROKEN_IMAGE: &str = "the health check fails in this target and passes in another on the same GPU, so this target's image is broken";

/// Who is at fault for a failure, and what to do about it.
pub struct Diagnosis {
    pub cause: Cause,
    pub advice: String,
}

/// A phrase of a known failure that the job's logs or its test report contain.
struct Match {
    failure: &'static KnownFailure,
    phrase: &'static str,
    is_part_of_failure: bool,
}

impl Match {
    fn advice(&self, evidence: &Evidence) -> String {
        let is_image_broken = health_check(evidence) == Some(BROKEN_IMAGE);
        match self.failure.given {
            _ if is_image_broken && self.failure.blame != Blame::Workload => {
                format!(
                    "known failure `{}`: the ROCm in this image cannot use the GPU; use another image",
                    self.phrase
                )
            }
            _ if self.failure.blame == Blame::Hang && gpu_was_cleared(evidence) => {
                format!("known failure `{}`: look for a kernel that never ends", self.phrase)
            }
            Given::OnlyAWarning => self.failure.remedy.into(),
            Given::VramInUse => {
                let used = evidence
                    .record
                    .runner
                    .gpus
                    .iter()
                    .filter_map(|gpu| gpu.vram_used_percent)
                    .max();
                format!(
                    "known failure `{}`: {}% of the VRAM was in use when the job began, so {}",
                    self.phrase,
                    used.unwrap_or(0),
                    self.failure.remedy
                )
            }
            _ => format!("known failure `{}`: {}", self.phrase, self.failure.remedy),
        }
    }

    fn cause(&self, evidence: &Evidence) -> Cause {
        let confirmed = match self.failure.blame {
            Blame::Workload => false,
            Blame::Gpu => {
                had_a_device(evidence) && self.is_part_of_failure && !hid_its_gpu(evidence)
            }
            Blame::Hang => {
                had_a_device(evidence) && self.is_part_of_failure && !gpu_was_cleared(evidence)
            }
            Blame::Vram => began_on_used_gpu(evidence) && self.is_part_of_failure,
            Blame::Disk => match evidence.step().and_then(|step| step.disk_full) {
                Some(is_full) => is_full,
                // Older runs did not measure it.
                None => evidence.record.predates_controls() && self.is_part_of_failure,
            },
        };
        if confirmed { Cause::Runner } else { Cause::Workload }
    }
}

fn had_a_device(evidence: &Evidence) -> bool {
    evidence.gpu().is_some() && !evidence.job.work.emulated
}

/// The GPU works for others, so the image or the job's own mask is what kept it from the job.
fn hid_its_gpu(evidence: &Evidence) -> bool {
    let work = &evidence.job.work;
    let has_own_mask = MASKS.iter().any(|mask| work.env.get(*mask) != work.target_env.get(*mask));
    match evidence.step().and_then(|step| step.gpu_health) {
        Some(GpuHealth::BrokenImage) => true,
        Some(GpuHealth::Passed) => has_own_mask,
        _ => false,
    }
}

fn gpu_was_cleared(evidence: &Evidence) -> bool {
    health_check(evidence).is_some()
}

/// What a health check showed, if it showed that the job's GPUs were not at fault.
pub fn health_check(evidence: &Evidence) -> Option<&'static str> {
    match evidence.step()?.gpu_health? {
        GpuHealth::Passed => Some("its GPUs then passed a health check"),
        GpuHealth::BrokenByTheJob => Some(
            "its GPUs passed a health check just before it and failed one after it, so the job is what hangs them",
        ),
        GpuHealth::BrokenImage => Some(BROKEN_IMAGE),
        GpuHealth::Failed | GpuHealth::Unconfirmed | GpuHealth::Unknown => None,
    }
}

/// What the logs of a step that has just ended say that calls for a health check.
pub fn gpu_symptom(role: Role, folder: &JobFolder, has_failed: bool) -> Option<&'static str> {
    let mut step = StepRecord::new(role);
    step.find_files(folder);
    let scan = Scan::of(&step, folder);
    if has_failed && GPU_FAULTS.into_iter().flatten().any(|phrase| scan.found.contains_key(phrase))
    {
        return Some("met a GPU fault");
    }
    scan.test_timed_out.then_some("had a test time out")
}

fn began_on_used_gpu(evidence: &Evidence) -> bool {
    evidence.record.runner.gpus.iter().any(|gpu| gpu.is_in_use())
}

fn applies(given: Given, evidence: &Evidence) -> bool {
    match given {
        Given::Anything | Given::OnlyAWarning => true,
        Given::NoGpu => evidence.gpu().is_none(),
        Given::WorksUnprofiled => {
            evidence.unprofiled().is_some_and(|step| step.ending == Some(Ending::SUCCESS))
        }
        Given::VramInUse => began_on_used_gpu(evidence),
    }
}

/// Each known failure that the logs or the gate's own report show, with no phrase taken twice.
fn matches(evidence: &Evidence) -> Vec<Match> {
    // A report says exactly which tests failed, and with what words. Later failures may be effects.
    let tests = evidence.tests().and_then(Result::ok);
    let first_failure =
        tests.and_then(|tests| tests.failures().min_by_key(|it| it.excuse.is_some()));
    let first_failure = first_failure.map(Test::words_of_failure);
    let skips_for = |phrase| tests.is_some_and(|tests| tests.skips_all_for(phrase));
    let mut matches: Vec<Match> = Vec::new();
    for failure in KNOWN_FAILURES.iter().filter(|failure| applies(failure.given, evidence)) {
        let found = failure.phrases.iter().filter_map(|&phrase| {
            let in_logs = if skips_for(phrase) {
                Some(true)
            } else {
                evidence.scan().found.get(phrase).copied()
            };
            let in_report = first_failure.as_ref().map(|message| message.contains(phrase));
            let is_part_of_failure = in_report.or(in_logs)?;
            if !is_part_of_failure && in_logs.is_none() {
                return None;
            }
            Some(Match { failure, phrase, is_part_of_failure })
        });
        let best = found.min_by_key(|found| !found.is_part_of_failure);
        let overlaps = |a: &str, b: &str| a.contains(b) || b.contains(a);
        let is_new =
            |found: &Match| !matches.iter().any(|earlier| overlaps(earlier.phrase, found.phrase));
        if let Some(best) = best.filter(is_new) {
            matches.push(best);
        }
    }
    matches
}

/// The match that best explains a failure.
fn likeliest(evidence: &Evidence) -> Option<Match> {
    let causes = matches(evidence).into_iter().filter(|it| it.failure.given != Given::OnlyAWarning);
    let best = causes.min_by_key(|found| !found.is_part_of_failure)?;
    // Where a test is known to have crashed, what an earlier one printed explains nothing.
    let has_crashed_test = || match evidence.tests() {
        Some(Ok(tests)) => tests.failures().any(|test| test.unfinished.is_some()),
        _ => !evidence.progress().running.is_empty(),
    };
    (best.is_part_of_failure || !has_crashed_test()).then_some(best)
}

/// The cause of a failure that we know, and a line that says what to do about it.
pub fn known_failure(evidence: &Evidence) -> Option<Diagnosis> {
    let is_offline_by_choice = evidence.job.work.container.network.as_deref() == Some("none");
    if evidence.role() == Role::Prepare
        && !is_offline_by_choice
        && let Some(phrase) = network::behind_first_error(evidence)
    {
        let advice = format!("it said `{phrase}`, so look at this runner's network and proxy");
        return Some(Diagnosis { cause: Cause::Runner, advice });
    }
    let found = likeliest(evidence)?;
    Some(Diagnosis { cause: found.cause(evidence), advice: found.advice(evidence) })
}

/// The words by which that failure was known.
pub fn known_phrase(evidence: &Evidence) -> Option<&'static str> {
    Some(likeliest(evidence)?.phrase)
}

/// The line in which a test met that failure, which its runner may have kept out of the log.
pub fn known_words(evidence: &Evidence) -> Option<String> {
    let phrase = known_phrase(evidence)?;
    let mut lines = evidence.tests()?.ok()?.failures().flat_map(|test| test.message.lines());
    Some(lines.find(|line| line.contains(phrase))?.trim().into())
}

/// Fails if a gate that succeeded says that it had no working GPU. It may have fallen back to the CPU,
/// or lost a status. A probe's trace shows whether it used one.
pub fn require_a_working_gpu(evidence: &Evidence) -> Result<(), Fault> {
    if evidence.job.gate().is_none() || !had_a_device(evidence) {
        return Ok(());
    }
    let expected = evidence.job.output().into_iter().flat_map(|output| &output.matches);
    let is_expected = |phrase: &str| expected.clone().any(|text| text.written().contains(phrase));
    let about_the_gpu = KNOWN_FAILURES.iter().flat_map(|failure| {
        let is_fatal = |phrase| {
            matches!(failure.blame, Blame::Gpu | Blame::Hang)
                || phrase == known::MEMORY_ACCESS_FAULT
        };
        failure
            .phrases
            .iter()
            .filter(move |&&phrase| failure.given == Given::Anything && is_fatal(phrase))
            .map(move |phrase| (failure, *phrase))
    });
    for (failure, phrase) in about_the_gpu {
        let Some(&is_last_word) = evidence.scan().found.get(phrase) else { continue };
        if failure.phrases.iter().any(|phrase| is_expected(phrase)) {
            continue;
        }
        let is_runners = is_last_word && failure.blame != Blame::Workload;
        return Err(Fault::new(
            if is_runners { Cause::Runner } else { Cause::Unproved },
            format!(
                "it succeeded, but its log says `{phrase}`, so it may not have used its GPU; {}\nif a test means to cause that, list the words under `expect.output.matches`",
                failure.remedy
            ),
        ));
    }
    Ok(())
}

/// What the profiler's doubts about its own counters come to, if it has any.
pub fn inaccurate_counters(evidence: &Evidence) -> Option<&'static str> {
    let found = &evidence.scan().found;
    known::UNLOCKED.iter().any(|phrase| found.contains_key(phrase)).then_some(known::LOCK_THE_GPU)
}

/// Adds what we know to a fault of a job that may itself have exited 0.
pub fn explain(evidence: &Evidence, fault: Fault) -> Fault {
    match known_failure(evidence) {
        Some(Diagnosis { cause, advice }) => {
            Fault::new(cause, format!("{}; {advice}", fault.message))
        }
        None => fault,
    }
}

/// Turns a failure into the runner's fault, if the logs show that it is. This is for checks that find
/// something missing, since a job that finds no GPU often skips its work and exits 0.
pub fn unless_the_runners(evidence: &Evidence, verdict: Verdict) -> Result<Verdict, Fault> {
    if verdict.cause != Some(Cause::Workload) {
        return Ok(verdict);
    }
    match known_failure(evidence) {
        Some(Diagnosis { cause: Cause::Runner, advice }) => {
            Err(Fault::runner(format!("{}; {advice}", verdict.message)))
        }
        _ => Ok(verdict),
    }
}

/// The advice for every phrase but the one that `exit` gives as the cause.
pub fn remedies(evidence: &Evidence) -> Vec<String> {
    let failed = evidence.ended().is_ok_and(|ended| ended.ending != Ending::SUCCESS);
    let given = likeliest(evidence).filter(|_| failed).map(|found| found.phrase);
    matches(evidence)
        .iter()
        .filter(|found| Some(found.phrase) != given)
        .map(|found| found.advice(evidence))
        .collect()
}
