//! `files`: this job wrote these files, and none is empty.

use std::path::PathBuf;

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged};
use crate::outcome::Fault;
use crate::store::FileKind;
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
pub fn kept(evidence: &Evidence, path: &WorkPath) -> Result<Option<PathBuf>, Fault> {
    if !evidence.record.work.outputs.contains(&path.0) {
        return Err(Fault::undecidable(format!("that run did not keep {path}")));
    }
    let copy = evidence
        .record
        .file(FileKind::Outputs)
        .map(|folder| evidence.folder.join(folder).join(&path.0));
    Ok(copy.filter(|copy| copy.is_file()))
}

fn judge(evidence: &Evidence, paths: &[WorkPath]) -> Judged {
    let size = |path| Ok(kept(evidence, path)?.and_then(|copy| Some(copy.metadata().ok()?.len())));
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
