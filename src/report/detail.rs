//! What reports show of one job's evidence. It is taken while the trace is in memory, and is
//! small whatever the trace's size.

use serde::Serialize;

use super::html::{SamplePlot, Timeline};
use crate::check::Evidence;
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
}

impl Detail {
    pub fn of(evidence: &Evidence) -> Self {
        let record = evidence.record;
        let steps = record.step(Role::Prepare).into_iter().chain(record.main());
        let own = steps
            .flat_map(|step| [FileKind::Stdout, FileKind::Stderr].map(|log| step.file(log)))
            .flatten();
        let mut files: Vec<_> = record.files.keys().cloned().collect();
        files.sort_by_key(|name| {
            (
                !name.ends_with(".log") || name.starts_with(FileKind::Outputs.file_name()),
                name.contains('/'),
            )
        });
        files.truncate(MAX_FILES);
        let logs = [BUILD_LOG]
            .into_iter()
            .chain(own)
            .map(|name| (name.to_owned(), evidence.tail(name, LOG_LINES)));
        let logs = logs.filter(|log| !log.1.is_empty()).collect();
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
        }
    }
}
