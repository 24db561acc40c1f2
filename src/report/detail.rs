//! What reports show of one job's evidence. It is taken while the trace is in memory, and is
//! small whatever the trace's size.

use serde::Serialize;

use super::html::Timeline;
use crate::check::Evidence;
use crate::store::{BUILD_LOG, FileKind};
use crate::text;
use crate::trace::{KernelReport, axes, known};

const KERNEL_ROWS: usize = 20;
const LOG_LINES: usize = 30;

#[derive(Default, Serialize)]
pub struct Detail {
    /// The kernel report's first line.
    pub header: Option<String>,
    /// Its rows, as the columns of a table.
    pub kernels: Vec<[String; 9]>,
    /// How many dispatches the table leaves out.
    pub unlisted: usize,
    pub timelines: Vec<Timeline>,
    /// How many processes have no timeline.
    pub undrawn: usize,
    /// Each log that is not empty: its name and its last lines.
    pub logs: Vec<(String, String)>,
}

impl Detail {
    pub fn of(evidence: &Evidence) -> Self {
        let own = [FileKind::Stdout, FileKind::Stderr]
            .into_iter()
            .filter_map(|log| evidence.record.file(log));
        let logs = [BUILD_LOG]
            .into_iter()
            .chain(own)
            .map(|name| (name.to_owned(), evidence.tail(name, LOG_LINES)));
        let logs = logs.filter(|log| !log.1.is_empty()).collect();
        let Some(scoped) = evidence.job.probe().and_then(|_| evidence.any_trace().ok()) else {
            return Self { logs, ..Self::default() };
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
            timelines,
            logs,
        }
    }
}
