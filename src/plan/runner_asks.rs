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
    /// pytest is to store what its tests print in the job's report, in case it does not find our plugin.
    pub pytest_logging: bool,
    pub pytest_plugin: bool,
    /// Each GoogleTest program is to write a report for us. A script may start ctest, which cannot
    /// then be given flags.
    pub googletest_reports: bool,
}

impl RunnerAsks {
    pub fn of(job: &Job) -> Self {
        let forbids_text = job.output().is_some_and(|output| !output.lacks.is_empty());
        let has_report = job.gate().is_some_and(|gate| gate.expect.junit.is_some());
        let runner = TestCommand::named(&job.work.run);
        let is_ctest = runner == Some(TestRunner::Ctest);
        // ctest's report has only the last of a test's repeats.
        let repeats = job.work.run.iter().any(|word| word.starts_with("--repeat"));
        let mut flags = Vec::new();
        if is_ctest && has_report {
            flags.extend(WHOLE_OUTPUT.map(String::from));
        }
        if is_ctest && forbids_text && (!has_report || repeats) {
            flags.push("--verbose".into());
        }
        Self {
            flags,
            pytest_logging: forbids_text && has_report,
            pytest_plugin: forbids_text || (job.excuses_tests() && !is_ctest),
            googletest_reports: has_report && runner.is_none(),
        }
    }

    /// Whether no runner is asked to leave files for us beside the logs.
    pub fn is_empty(&self) -> bool {
        !self.pytest_plugin && !self.googletest_reports
    }
}
