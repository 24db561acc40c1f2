//! Says what a job's test runner must be asked for, so that its checks see all the evidence. pytest
//! and ctest both hide what a passing test prints.

use crate::check::{TestCommand, TestRunner};
use crate::suite::Job;

/// ctest keeps 1,024 bytes of a passing test's output unless it is given this.
const WHOLE_OUTPUT: [&str; 4] =
    ["--test-output-size-passed", "67108864", "--test-output-size-failed", "67108864"];

#[derive(Clone, Debug, Default)]
pub struct RunnerAsks {
    /// Added to a command that is the runner itself.
    pub flags: Vec<String>,
    pub pytest_output: Option<PytestOutput>,
}

/// Where pytest is to store what its tests print.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum PytestOutput {
    JobsReport,
    OurReport,
}

impl RunnerAsks {
    pub fn of(job: &Job) -> Self {
        if job.output().is_none_or(|output| output.lacks.is_empty()) {
            return Self::default();
        }
        let has_report = job.gate().is_some_and(|gate| gate.expect.junit.is_some());
        let flags = match TestCommand::named(&job.work.run) {
            Some(TestRunner::Ctest) if has_report => &WHOLE_OUTPUT[..],
            Some(TestRunner::Ctest) => &["--verbose"],
            _ => &[],
        };
        // pytest writes one report, and its settings may name one that the job keeps.
        let kept = job.work.outputs.iter().map(ToString::to_string);
        let mut kept = kept.chain(job.work.artifacts.iter().map(ToString::to_string));
        let may_keep_one = has_report || kept.any(|path| path.ends_with(".xml"));
        Self {
            flags: flags.iter().map(|&flag| flag.into()).collect(),
            pytest_output: Some(if may_keep_one {
                PytestOutput::JobsReport
            } else {
                PytestOutput::OurReport
            }),
        }
    }

    /// Whether the step's script has no variable to set.
    pub fn is_empty(&self) -> bool {
        self.pytest_output.is_none()
    }

    /// Whether the runner may leave files for us beside the logs.
    pub fn writes_files(&self) -> bool {
        self.pytest_output == Some(PytestOutput::OurReport)
    }
}
