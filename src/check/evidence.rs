//! Gives the checks one step of a job: its record from `store/`, its logs and its files.
//!
//! Each large file is read once, however many checks and controls use it. The methods that read
//! those files are in `evidence_trace.rs`, `junit/read.rs`, `code.rs` and `speed/mod.rs`.

use std::cell::OnceCell;

use super::applies::skip_reason;
use super::diagnose::{FirstError, Scan};
use super::junit::{Progress, TestReport};
use super::speed::Timings;
use crate::id::{Blocker, CheckKind};
use crate::outcome::Fault;
use crate::profiler;
use crate::store::{Ending, FileKind, JobFolder, Record, Role, StepRecord};
use crate::suite::{Job, Need, Preparation, Time};
use crate::text;
use crate::trace::{Flaw, Scoped};

/// How much of a log's end is searched for its last lines. An abort's stack frames can be many.
const TAIL_BYTES: u64 = 256 << 10;

/// One step of a job, as the checks see it.
pub struct Evidence<'a> {
    pub job: &'a Job,
    pub record: &'a Record,
    pub folder: &'a JobFolder,
    /// The step that is judged.
    role: Role,
    // Each of these is filled in on first use, by the module that knows how to read it.
    pub(super) trace: OnceCell<Result<Scoped, Fault>>,
    pub(super) flaws: OnceCell<Vec<Flaw>>,
    scan: OnceCell<Scan>,
    pub(super) timings: OnceCell<Result<Timings, Fault>>,
    pub(super) code: OnceCell<Result<super::code::Code, Fault>>,
    pub(super) tests: OnceCell<Result<TestReport, Fault>>,
    pub(super) progress: OnceCell<Progress>,
    pub(super) first_error: OnceCell<Option<FirstError>>,
}

/// A step that came to an end.
pub struct Ended<'a> {
    pub step: &'a StepRecord,
    pub ending: Ending,
}

impl<'a> Evidence<'a> {
    /// The evidence of the job's own command.
    pub fn new(job: &'a Job, record: &'a Record, folder: &'a JobFolder) -> Self {
        Self::of_step(job, record, folder, record.main_role())
    }

    /// The evidence of one step. For a baseline's round, `job` is the baseline.
    pub fn of_step(job: &'a Job, record: &'a Record, folder: &'a JobFolder, role: Role) -> Self {
        Self {
            job,
            record,
            folder,
            role,
            trace: OnceCell::new(),
            flaws: OnceCell::new(),
            scan: OnceCell::new(),
            timings: OnceCell::new(),
            code: OnceCell::new(),
            tests: OnceCell::new(),
            progress: OnceCell::new(),
            first_error: OnceCell::new(),
        }
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn step(&self) -> Option<&'a StepRecord> {
        self.record.step(self.role)
    }

    /// The path of one of the step's files, from the job's folder.
    pub fn file(&self, kind: FileKind) -> Option<&'a str> {
        self.step()?.file(kind)
    }

    fn preparation(&self) -> Option<&'a Preparation> {
        self.job.work.prepare.as_ref().filter(|_| self.role == Role::Prepare)
    }

    /// The time that the suite allows the step.
    pub(super) fn time_limit(&self) -> Time {
        self.preparation().map_or(self.job.work.timeout, |prepare| prepare.timeout)
    }

    /// The limit that the step ran with, which under `replay --suite` may be another.
    pub(super) fn time_limit_in_run(&self) -> Time {
        let stored = self.record.inputs.work.timeout().filter(|_| self.role == Role::Main);
        stored.unwrap_or(self.time_limit())
    }

    /// The GPUs that the suite gives the step, real or emulated.
    pub(super) fn gpu(&self) -> Option<&'a Need> {
        self.preparation().map_or(self.job.work.gpu.as_ref(), |prepare| prepare.gpu.as_ref())
    }

    /// The same command with no profiler, which is run after the job's own has failed.
    pub(super) fn unprofiled(&self) -> Option<&'a StepRecord> {
        self.record.step(Role::Unprofiled).filter(|_| self.role == Role::Main)
    }

    /// How the search for the job's program ended, which follows a failure through a `wrap`.
    pub(super) fn search_for_program(&self) -> Option<Ending> {
        self.record.ending(Role::FindProgram).filter(|_| self.role == Role::Main)
    }

    /// Fails if the target has no image to run in.
    pub(super) fn require_image(&self) -> Result<(), Fault> {
        let lacks_image = self.record.target.image.is_none() && self.job.work.origin.has_image();
        match &self.record.fault {
            Some(fault) if lacks_image => {
                Err(fault.blocking(Blocker::SetupCheck(CheckKind::Image)))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_same_suite(&self) -> bool {
        self.record.inputs.suite_digest.as_deref() == Some(&self.job.suite_digest)
    }

    /// What keeps this evidence from deciding any of the job's checks.
    pub(super) fn blocker(&self) -> Option<Fault> {
        let ran = &self.record.inputs.work;
        if let Some(what) = ran.difference_from(&self.job.work, self.is_same_suite()) {
            return Some(Fault::undecidable(format!("the job's {what} differed; run it again")));
        }
        // The checks of `setup` each decide for themselves what a fault means.
        if self.job.setup().is_none()
            && let Some(fault) = &self.record.fault
        {
            return Some(fault.clone());
        }
        match (skip_reason(self.job, self.record), &self.record.skipped) {
            (Err(fault), _) => Some(fault),
            (Ok(None), Some(reason)) => {
                Some(Fault::undecidable(format!("that run skipped the job: {reason}")))
            }
            (Ok(_), _) => None,
        }
    }

    pub(super) fn skip_reason(&self) -> Option<String> {
        skip_reason(self.job, self.record).ok().flatten()
    }

    pub(super) fn ended(&self) -> Result<Ended<'a>, Fault> {
        let ended = self.step().and_then(|step| Some(Ended { step, ending: step.ending? }));
        ended.ok_or_else(|| Fault::unproved("not run: the job has no exit status"))
    }

    /// One of a step's files, whole, as text.
    pub(super) fn text_of(&self, step: &StepRecord, kind: FileKind) -> Result<String, Fault> {
        let missing = || {
            Fault::workload(format!("the job left no {}{}", step.role.folder(), kind.file_name()))
        };
        self.folder.text(step.file(kind).ok_or_else(missing)?)
    }

    /// One of the judged step's files.
    pub(super) fn text(&self, kind: FileKind) -> Result<String, Fault> {
        self.text_of(self.ended()?.step, kind)
    }

    /// A step's stdout, then its stderr.
    pub(super) fn output_of(&self, step: &StepRecord) -> Result<String, Fault> {
        Ok(self.text_of(step, FileKind::Stdout)? + "\n" + &self.text_of(step, FileKind::Stderr)?)
    }

    /// What the job itself printed.
    pub(super) fn output(&self) -> Result<String, Fault> {
        let mut output = self.output_of(self.ended()?.step)?;
        for log in self.hip_logs_as_output() {
            output += &self.folder.text(&log)?;
        }
        if self.job.probe().is_some() {
            return Ok(profiler::log::without_the_command(&output).into_owned());
        }
        Ok(output)
    }

    /// A probe that sets `AMD_LOG_LEVEL` expects HIP's lines in its output, and we send them to files.
    pub(super) fn hip_logs_as_output(&self) -> Vec<String> {
        let env = &self.job.work.env;
        let expects_them =
            env.contains_key("AMD_LOG_LEVEL") && !env.contains_key("AMD_LOG_LEVEL_FILE");
        let Some(folder) = self.file(FileKind::HipLogs).filter(|_| expects_them) else {
            return Vec::new();
        };
        let logs = self.folder.join(folder).read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> =
            logs.map(|log| format!("{folder}/{}", log.file_name().display())).collect();
        names.sort();
        names
    }

    /// The end of one of a step's logs; empty if it has none.
    pub(super) fn end_of(&self, step: &StepRecord, kind: FileKind) -> String {
        step.file(kind).map(|name| self.folder.end(name, TAIL_BYTES)).unwrap_or_default()
    }

    /// The last lines of a log that say anything, short and safe to show.
    pub fn tail(&self, name: &str, lines: usize) -> String {
        let end = self.folder.end(name, TAIL_BYTES);
        let telling = end.trim_end().lines().rev().filter(|line| !profiler::log::is_routine(line));
        let last: Vec<_> =
            telling.take(lines).map(|line| text::block(&text::clip(line, 300))).collect();
        last.into_iter().rev().collect::<Vec<_>>().join("\n")
    }

    /// Fails if part of the output is gone, so that nothing can be said to be absent from it.
    pub(super) fn require_whole_output(&self) -> Result<(), Fault> {
        let step = self.ended()?.step;
        if let Some(log) = step.partial_logs.first() {
            return Err(Fault::unproved(format!(
                "{} passed its cap or was cut off, so part of it is unread; raise limits.log",
                log.file_name()
            )));
        }
        [FileKind::Stdout, FileKind::Stderr]
            .into_iter()
            .try_for_each(|log| self.require_unredacted(log))
    }

    /// Fails if a secret was redacted from this file, and the suite is not the one that ran. Only
    /// that suite's checks saw the file before it was redacted.
    pub(super) fn require_unredacted(&self, kind: FileKind) -> Result<(), Fault> {
        let unmasked = self.record.redaction.unmasked.as_ref();
        let is_other_suite = unmasked.is_some_and(|it| *it.suite_digest != *self.job.suite_digest);
        let name = self.role.folder() + kind.file_name();
        match self.record.redaction.files.iter().find(|file| file.starts_with(&name)) {
            Some(file) if is_other_suite => {
                Err(Fault::undecidable(format!("a secret was redacted from {file}; run it again")))
            }
            _ => Ok(()),
        }
    }

    /// Whether the check failed before secrets were redacted; `None` if it was not judged so.
    pub(super) fn failed_unmasked(&self, check: &str) -> Option<bool> {
        let unmasked = self.record.redaction.unmasked.as_ref()?;
        if *unmasked.suite_digest != *self.job.suite_digest {
            return None;
        }
        Some(unmasked.failed.iter().any(|failed| failed == check))
    }

    /// Whether a secret was redacted from the step's trace.
    pub(super) fn is_trace_redacted(&self) -> bool {
        let name = self.role.folder() + FileKind::Trace.file_name();
        self.record.redaction.files.iter().any(|file| file.starts_with(&name))
    }

    pub(super) fn scan(&self) -> &Scan {
        self.scan
            .get_or_init(|| self.step().map(|step| Scan::of(step, self.folder)).unwrap_or_default())
    }
}
