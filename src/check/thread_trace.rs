//! The `thread-trace` check: the profiler decoded a thread trace for exactly the selected
//! dispatches. `selection` says which dispatches those are.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged, selection};
use crate::id::CheckKind;
use crate::outcome::{Fault, Verdict};
use crate::store::FileKind;
use crate::suite::{Iterations, Job, Pattern};
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(wanted) = job.probe().and_then(|probe| probe.thread_trace.as_ref()) else {
        return Vec::new();
    };
    vec![Check::on_trace(CheckKind::ThreadTrace, |evidence| {
        judge(evidence, wanted.kernels.as_ref(), &wanted.launches())
    })]
}

/// A decoder that found no wave still writes its stats file, with a header alone.
fn has_rows(stats: &Path) -> bool {
    File::open(stats)
        .is_ok_and(|file| BufReader::new(file).lines().nth(1).is_some_and(|row| row.is_ok()))
}

/// The dispatch ids of the `ui_output_agent_A_dispatch_N` folders, in order.
fn decoded(trace: &Path) -> Result<Vec<u64>, String> {
    let mut ids = Vec::new();
    for entry in walkdir::WalkDir::new(trace).sort_by_file_name().into_iter().flatten() {
        let name = entry.file_name().to_string_lossy();
        let Some(rest) = name.strip_prefix("ui_output_") else { continue };
        let id = rest.rsplit_once("_dispatch_").and_then(|(_, id)| id.parse::<u64>().ok());
        ids.push(id.ok_or(format!("{name} is not named as this release of probegate expects"))?);
        let stats = entry.path().with_file_name(format!("stats_{name}.csv"));
        let has_code = entry.path().join("code.json").metadata().is_ok_and(|code| code.len() > 0);
        if !has_code || !has_rows(&stats) {
            return Err(format!(
                "{name} lacks its code.json or the rows of its stats file, so nothing was decoded"
            ));
        }
    }
    ids.sort_unstable();
    Ok(ids)
}

fn judge(evidence: &Evidence, kernels: Option<&Pattern>, launches: &Iterations) -> Judged {
    let scoped = evidence.trace()?;
    let mut wanted: Vec<_> = match selection::select(scoped, kernels, Some(launches)) {
        Ok(selected) => selected.iter().map(|dispatch| dispatch.id).collect(),
        Err(seen) => return Ok(Verdict::fail(seen)),
    };
    wanted.sort_unstable();
    let trace = evidence.folder.join(evidence.file(FileKind::Trace).unwrap_or_default());
    let found = decoded(&trace).map_err(Fault::workload)?;
    let expected = format!("decoded output for exactly the dispatches {}", text::list(&wanted));
    let test = |found: &Vec<u64>| -> Finding {
        match found {
            found if *found == wanted => Ok(expected.clone()),
            found if found.is_empty() => Err(format!(
                "expected {expected}, saw none; is librocprof-trace-decoder.so in the image?"
            )),
            found => Err(format!(
                "expected {expected}, saw it for {}",
                text::list(BTreeSet::from_iter(found))
            )),
        }
    };
    let removed = Control::new("one dispatch's output removed", || {
        Ok(found.iter().skip(1).copied().collect())
    });
    Ok(prove(&found, test, [removed]))
}
