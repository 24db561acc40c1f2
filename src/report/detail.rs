//! Takes what the reports show of one job's evidence: its kernels, its plots and the ends of its
//! logs. `execute` takes it while the trace is in memory, and it is small whatever the trace's
//! size.

use serde::Serialize;

use super::html::{SamplePlot, Timeline};
use super::place::{FailedLogs, Place};
use super::rerun::Selector;
use crate::check::{self, Evidence, FirstError};
use crate::outcome::CheckResult;
use crate::store::{BUILD_LOG, FileKind, Role};
use crate::text;
use crate::trace::{KernelReport, axes, known};

const KERNEL_ROWS: usize = 20;
const LOG_LINES: usize = 30;
const MAX_FILES: usize = 100;

#[derive(Default, Serialize)]
pub struct Detail {
    /// The kernel report's first line.
    pub header: Option<String>,
    /// Its rows, as the columns of a table.
    pub kernels: Vec<[String; 9]>,
    /// How many dispatches the table leaves out.
    pub unlisted: usize,
    pub samples: Vec<SamplePlot>,
    pub timelines: Vec<Timeline>,
    /// How many processes have no timeline.
    pub undrawn: usize,
    /// Each log that is not empty: its name and its last lines.
    pub logs: Vec<(String, String)>,
    /// The files in its folder, with the logs first.
    #[serde(skip)]
    pub files: Vec<String>,
    /// Why its command failed, in that command's words.
    #[serde(skip)]
    pub first_error: Vec<String>,
    /// The words by which `exit` knew the failure.
    #[serde(skip)]
    pub known_phrase: Option<&'static str>,
    /// Its command crashed or was stopped in the middle of a test.
    #[serde(skip)]
    pub died_in_a_test: bool,
    pub places: Vec<Place>,
    #[serde(skip)]
    pub selector: Selector,
}

impl Detail {
    pub fn of(evidence: &Evidence, checks: &[CheckResult]) -> Self {
        let detail = Self { selector: Selector::of(evidence.job), ..Self::of_files(evidence) };
        let Some(logs) = FailedLogs::of(evidence, checks) else { return detail };
        let died_in_a_test =
            checks.iter().any(|it| it.address.as_ref().is_some_and(|it| it.was_running));
        // A runner's progress would only name that test again.
        let first_error =
            logs.first_error.iter().filter(|it| !(it.is_a_guess && died_in_a_test && it.log == 0));
        Self {
            first_error: check::known_words(evidence).map_or_else(
                || first_error.flat_map(FirstError::quote).collect(),
                |line| vec![line],
            ),
            known_phrase: check::known_phrase(evidence),
            died_in_a_test,
            places: logs.places(checks),
            ..detail
        }
    }

    fn of_files(evidence: &Evidence) -> Self {
        let record = evidence.record;
        let mut files: Vec<_> = record.files.keys().cloned().collect();
        files.sort_by_key(|name| {
            let is_log = name.ends_with(".log") && !name.starts_with(FileKind::Outputs.file_name());
            (!is_log, name.contains('/'))
        });
        files.truncate(MAX_FILES);
        let logs = log_tails(evidence);
        let Some(scoped) = evidence.job.probe().and_then(|_| evidence.any_trace().ok()) else {
            return Self { logs, files, ..Self::default() };
        };
        let report = KernelReport::new(scoped, KERNEL_ROWS);
        let kernels = report.dispatches.iter().map(|row| {
            [
                text::line(&text::clip(&row.name, 160)),
                row.micros(),
                axes(row.items),
                axes(row.workgroup),
                known(row.vgpr),
                known(row.sgpr),
                known(row.lds),
                known(row.scratch),
                text::clip(&row.counter_list(), 300),
            ]
        });
        let timelines = Timeline::all(scoped);
        Self {
            kernels: kernels.collect(),
            unlisted: report.unlisted(),
            header: Some(report.header),
            undrawn: scoped.trace.dispatching().len() - timelines.len(),
            samples: SamplePlot::all(evidence),
            timelines,
            logs,
            files,
            ..Self::default()
        }
    }
}

/// The name and the last lines of each log that is not empty.
fn log_tails(evidence: &Evidence) -> Vec<(String, String)> {
    let record = evidence.record;
    let mut names = vec![BUILD_LOG];
    for step in [record.step(Role::Prepare), record.main()].into_iter().flatten() {
        for log in [FileKind::Stdout, FileKind::Stderr] {
            if let Some(name) = step.file(log) {
                names.push(name);
            }
        }
    }
    let tails = names.into_iter().map(|name| (name.to_owned(), evidence.tail(name, LOG_LINES)));
    tails.filter(|(_, tail)| !tail.is_empty()).collect()
}
