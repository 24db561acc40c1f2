//! Makes the controls that break a probe's trace files. That takes a second reading of the trace, and
//! a format that can be edited, so a large trace or a database is broken in memory.

use std::io;
use std::path::{Path, PathBuf};

use super::Evidence;
use super::broken_copy::BrokenCopy;
use super::control::{Broken, Control};
use crate::store::FileKind;
use crate::trace::{Scoped, Trace};

const MAX_BYTES: u64 = 16 << 20;

/// `spoil` gets the paths of the trace's files, from the job's folder. `change` does the same in memory.
pub fn on_trace_files<'a>(
    what: impl ToString,
    evidence: &'a Evidence,
    spoil: impl FnOnce(&mut BrokenCopy, &[PathBuf]) -> io::Result<()> + 'a,
    change: impl FnOnce(&mut Trace) + 'a,
) -> Control<'a, Scoped> {
    Control::either(what, || {
        let scoped = evidence.any_trace().map_err(|fault| fault.message)?;
        match small_csv_files(evidence).filter(|_| scoped.trace.passes.is_none()) {
            Some(files) => evidence
                .read_broken(|copy| spoil(copy, &files), |broken| broken.any_trace().cloned())
                .map(Broken::Stored),
            None => scoped.altered(change).map(Broken::InMemory),
        }
    })
}

/// `None` unless the trace is small, and is all as rocprofv3 names and writes its CSV files.
fn small_csv_files(evidence: &Evidence) -> Option<Vec<PathBuf>> {
    const KINDS: [(&str, &str); 5] = [
        (KERNELS, "\"Kind\",\"Agent_Id\","),
        (MARKERS, "\"Domain\","),
        (AGENTS, "\"Node_Id\","),
        ("_hip_api_trace.csv", "\"Domain\","),
        ("_counter_collection.csv", "\"Correlation_Id\","),
    ];
    let root = &evidence.folder.0;
    let mut files = Vec::new();
    let mut bytes = 0;
    for entry in
        walkdir::WalkDir::new(root.join(evidence.file(FileKind::Trace)?)).follow_links(true)
    {
        let entry = entry.ok()?;
        if entry.file_type().is_dir() {
            continue;
        }
        let (_, start) = KINDS.iter().find(|(ending, _)| is_kind(entry.path(), ending))?;
        bytes += entry.metadata().ok()?.len();
        let mut header = vec![0; start.len()];
        io::Read::read_exact(&mut std::fs::File::open(entry.path()).ok()?, &mut header).ok()?;
        if bytes > MAX_BYTES || header != start.as_bytes() {
            return None;
        }
        files.push(entry.path().strip_prefix(root).ok()?.to_owned());
    }
    files.iter().any(|file| is_kind(file, KERNELS)).then_some(files)
}

pub const KERNELS: &str = "_kernel_trace.csv";
pub const MARKERS: &str = "_marker_api_trace.csv";
pub const AGENTS: &str = "_agent_info.csv";

fn is_kind(file: &Path, ending: &str) -> bool {
    file.to_string_lossy().ends_with(ending)
}

pub fn of_kind<'a>(files: &'a [PathBuf], ending: &'a str) -> impl Iterator<Item = &'a PathBuf> {
    files.iter().filter(move |file| is_kind(file, ending))
}

/// A kernel trace without the row of this dispatch. The columns before its id are never quoted text
/// with commas.
pub fn without_dispatch(csv: &str, id: u64) -> String {
    let header = csv.lines().next().unwrap_or_default();
    let column = header.split(',').position(|name| name == "\"Dispatch_Id\"");
    let id = id.to_string();
    let mut is_dropped = false;
    let is_kept = |line: &&str| {
        // A kernel's name may have line ends in it.
        if line.starts_with("\"KERNEL_DISPATCH\",") {
            is_dropped = column.and_then(|at| line.split(',').nth(at)) == Some(&id);
        }
        !is_dropped
    };
    csv.split_inclusive('\n').filter(is_kept).collect()
}
