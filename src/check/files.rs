//! `files`: this job wrote these files, and none is empty.

use std::path::PathBuf;

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged};
use crate::evidence::OUTPUTS;
use crate::outcome::Fault;
use crate::suite::{Job, WorkPath};
use crate::text;

pub const NOT_WRITTEN: &str =
    "this job did not write it as a plain file (a stale copy is removed before the job starts)";

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(paths) = job.gate().and_then(|gate| gate.expect.files.as_ref()) else {
        return Vec::new();
    };
    vec![Check::live("files", |evidence| judge(evidence, paths))]
}

/// Where the job's copy of `path` is, if it wrote one.
pub fn kept(evidence: &Evidence, path: &WorkPath) -> Result<PathBuf, Fault> {
    match evidence.record.work.outputs.contains(path) {
        true => Ok(evidence.folder.join(OUTPUTS).join(&path.0)),
        false => Err(Fault::unproved(format!(
            "this evidence cannot decide it, as that run did not keep {path}"
        ))),
    }
}

fn judge(evidence: &Evidence, paths: &[WorkPath]) -> Judged {
    let size =
        |path| Ok(kept(evidence, path)?.metadata().ok().filter(|m| m.is_file()).map(|m| m.len()));
    let sizes = &paths.iter().map(size).collect::<Result<Vec<_>, Fault>>()?;
    let test = |sizes: &Vec<Option<u64>>| -> Finding {
        match paths.iter().zip(sizes).find(|(_, size)| size.unwrap_or(0) == 0) {
            Some((path, Some(_))) => {
                Err(format!("expected {path} to hold something, but it is empty"))
            }
            Some((path, None)) => Err(format!("expected {path}, but {NOT_WRITTEN}")),
            None => Ok(format!("the job wrote {}", text::list(paths))),
        }
    };
    let removed = paths.iter().enumerate().map(|(at, path)| {
        Control::new(format!("{path} removed"), move || {
            let mut sizes = sizes.clone();
            sizes[at] = None;
            Ok(sizes)
        })
    });
    Ok(prove(sizes, test, removed))
}
