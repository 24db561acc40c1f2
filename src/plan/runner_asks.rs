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
    pub pytest_plugin: bool,
    /// Each GoogleTest program is to write a report for us. A script may start ctest, which cannot
    /// then be given flags.
    pub googletest_reports: bool,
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
        let forbids_text = job.output().is_some_and(|output| !output.lacks.is_empty());
        let has_report = job.gate().is_some_and(|gate| gate.expect.junit.is_some());
        let runner = TestCommand::named(&job.work.run);
        let flags = match runner {
            Some(TestRunner::Ctest) if has_report => &WHOLE_OUTPUT[..],
            Some(TestRunner::Ctest) if forbids_text => &["--verbose"],
            _ => &[],
        };
        // pytest writes one report, and its settings may name one that the job keeps.
        let kept = job.work.outputs.iter().map(ToString::to_string);
        let mut kept = kept.chain(job.work.artifacts.iter().map(ToString::to_string));
        let may_keep_one = has_report || kept.any(|path| path.ends_with(".xml"));
        let place = if may_keep_one { PytestOutput::JobsReport } else { PytestOutput::OurReport };
        Self {
            flags: flags.iter().map(|&flag| flag.into()).collect(),
            pytest_output: forbids_text.then_some(place),
            pytest_plugin: forbids_text || (job.excuses_tests() && runner.is_none()),
            googletest_reports: has_report && runner.is_none(),
        }
    }

    /// Whether no runner is asked to leave files for us beside the logs.
    pub fn is_empty(&self) -> bool {
        !self.pytest_plugin && !self.googletest_reports
    }
}
