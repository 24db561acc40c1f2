//! Reads the logs that lie beside a trace, and adds what they show to it. The profiler's log shows
//! files that were written twice and timestamps that were repaired. `hip_log` reads HIP's own logs.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use memchr::memmem::Finder;

use super::hip_log::{HipLog, hip_log_pid};
use super::model::Trace;
use crate::warning::Warning;

const MAX_LINE: u64 = 16 << 10;

pub fn read(logs: &[PathBuf], trace: &mut Trace) {
    for log in logs {
        if let Some(pid) = hip_log_pid(log) {
            trace.hip_logs.insert(pid, HipLog::read(log));
        } else {
            trace.repaired_times += read_profiler_log(log, &mut trace.rewritten);
        }
    }
    if trace.repaired_times > 0 {
        trace.warnings.push(Warning::RepairedTimes);
    }
}

/// Notes the files that the profiler opened twice. Returns how often it swapped the timestamps of a
/// skewed dispatch, which it says nowhere else.
fn read_profiler_log(log: &Path, rewritten: &mut BTreeSet<String>) -> usize {
    let Ok(file) = File::open(log) else { return 0 };
    let opening = Finder::new("Opened result file: ");
    let repairs = ["start time is after end time", "Swapping the values"].map(Finder::new);
    let mut reader = BufReader::new(file);
    let mut line = Vec::new();
    let mut opened = HashSet::new();
    let mut repaired = 0;
    while let Ok(1..) = reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line) {
        repaired += usize::from(repairs.iter().any(|repair| repair.find(&line).is_some()));
        if let Some(at) = opening.find(&line) {
            let path = String::from_utf8_lossy(&line[at + opening.needle().len()..]);
            let path = path.trim();
            let was_opened_before = !opened.insert(path.to_owned());
            // The list of GPUs is the same each time, so writing it again loses nothing.
            if was_opened_before && !path.ends_with("agent_info.csv") {
                let name = path.rsplit('/').next().unwrap_or(path);
                rewritten.insert(name.to_owned());
            }
        }
        line.clear();
    }
    repaired
}
