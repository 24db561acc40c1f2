//! Why a job failed. A known phrase in its logs always earns its remedy, but moves the blame to
//! the runner only when something confirms it, since a retry could hide the workload's own fault.

mod ending;
mod known;
mod scan;

pub use ending::{
    abort_cause, ending_of, failed_alike, never_started, python_crash, unfinished_tests,
};
use known::{Blame, GPU_FAULTS, Given, KNOWN_FAILURES, KnownFailure};
pub use scan::{Scan, says_a_test_failed, says_a_test_passed};

use super::Evidence;
use crate::outcome::{Cause, Fault, Verdict};
use crate::store::{Ending, GpuHealth, JobFolder, Role, StepRecord};

struct Match {
    family: &'static KnownFailure,
    phrase: &'static str,
    is_part_of_failure: bool,
}

impl Match {
    fn advice(&self, evidence: &Evidence) -> String {
        match self.family.given {
            _ if self.family.blame == Blame::Hang && gpu_was_cleared(evidence) => {
                format!("known failure `{}`: look for a kernel that never ends", self.phrase)
            }
            Given::OnlyAWarning => self.family.remedy.into(),
            _ => format!("known failure `{}`: {}", self.phrase, self.family.remedy),
        }
    }

    fn cause(&self, evidence: &Evidence) -> Cause {
        let confirmed = match self.family.blame {
            Blame::Workload => false,
            Blame::Gpu => had_a_device(evidence) && self.is_part_of_failure,
            Blame::Hang => {
                had_a_device(evidence) && self.is_part_of_failure && !gpu_was_cleared(evidence)
            }
            Blame::Vram => began_on_used_gpu(evidence) && self.is_part_of_failure,
            // Older runs did not measure it.
            Blame::Disk => (evidence.step().and_then(|step| step.disk_full))
                .unwrap_or(evidence.record.predates_controls() && self.is_part_of_failure),
        };
        if confirmed { Cause::Runner } else { Cause::Workload }
    }
}

fn had_a_device(evidence: &Evidence) -> bool {
    evidence.gpu().is_some() && !evidence.job.work.emulated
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
        GpuHealth::Failed | GpuHealth::Unknown => None,
    }
}

/// Whether the logs of a step that has just ended say that something went wrong on a GPU.
pub fn shows_gpu_fault(role: Role, folder: &JobFolder) -> bool {
    let mut step = StepRecord::new(role);
    step.find_files(folder);
    let found = Scan::of(&step, folder).found;
    GPU_FAULTS.into_iter().flatten().any(|phrase| found.contains_key(phrase))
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

/// Each family that the logs or the gate's own report show, with no phrase taken twice.
fn matches(evidence: &Evidence) -> Vec<Match> {
    // A report says exactly which tests failed, and with what words. Later failures may be effects.
    let tests = evidence.tests().and_then(Result::ok);
    let first_failure = tests.and_then(|tests| tests.first_failure());
    let skips_for = |phrase| tests.is_some_and(|tests| tests.skips_all_for(phrase));
    let mut matches: Vec<Match> = Vec::new();
    for family in KNOWN_FAILURES.iter().filter(|family| applies(family.given, evidence)) {
        let found = family.phrases.iter().filter_map(|&phrase| {
            let in_logs = if skips_for(phrase) {
                Some(true)
            } else {
                evidence.scan().found.get(phrase).copied()
            };
            let in_report = first_failure.map(|failure| failure.contains(phrase));
            let is_part_of_failure = in_report.or(in_logs)?;
            (is_part_of_failure || in_logs.is_some()).then_some(Match {
                family,
                phrase,
                is_part_of_failure,
            })
        });
        let best = found.min_by_key(|found| !found.is_part_of_failure);
        let overlaps = |a: &str, b: &str| a.contains(b) || b.contains(a);
        let is_new =
            |found: &Match| !matches.iter().any(|earlier| overlaps(earlier.phrase, found.phrase));
        matches.extend(best.filter(is_new));
    }
    matches
}

/// The match that best explains a failure.
fn likeliest(evidence: &Evidence) -> Option<Match> {
    let causes = matches(evidence).into_iter().filter(|it| it.family.given != Given::OnlyAWarning);
    causes.min_by_key(|found| !found.is_part_of_failure)
}

/// The cause of a failure that we know, and a line that says what to do about it.
pub fn known_failure(evidence: &Evidence) -> Option<(Cause, String)> {
    likeliest(evidence).map(|found| (found.cause(evidence), found.advice(evidence)))
}

/// Adds what we know to a fault of a job that may itself have exited 0.
pub fn explain(evidence: &Evidence, fault: Fault) -> Fault {
    match known_failure(evidence) {
        Some((cause, advice)) => Fault::new(cause, format!("{}; {advice}", fault.message)),
        None => fault,
    }
}

/// For a check that failed because the job left something out. A job that finds no GPU often skips
/// its work and exits 0, and then the runner is at fault.
pub fn unless_the_runners(evidence: &Evidence, verdict: Verdict) -> Result<Verdict, Fault> {
    if verdict.cause != Some(Cause::Workload) {
        return Ok(verdict);
    }
    match known_failure(evidence) {
        Some((Cause::Runner, advice)) => {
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
