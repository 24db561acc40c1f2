//! The `files` check: the gate wrote each of these files, and none is empty. `files_written` finds
//! them.

use super::control::{Control, Finding, prove};
use super::files_written::{NOT_WRITTEN, WrittenFile, written_at};
use super::{Check, Evidence, Judged, diagnose};
use crate::id::CheckKind;
use crate::outcome::Fault;
use crate::suite::{Glob, Job, WorkPath};
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(paths) = job.gate().and_then(|gate| gate.expect.files.as_ref()) else {
        return Vec::new();
    };
    vec![Check::live(CheckKind::Files, |evidence| judge(evidence, paths))]
}

/// For each expected path, the names and sizes of its files.
type Sizes = Vec<Vec<(String, u64)>>;

fn test(paths: &[WorkPath], sizes: &Sizes) -> Finding {
    for (path, files) in paths.iter().zip(sizes) {
        if let Some((name, _)) = files.iter().find(|(_, size)| *size == 0) {
            return Err(format!("expected {name} to contain something, but it is empty"));
        }
        if files.is_empty() && Glob::is_pattern(&path.0) {
            return Err(format!(
                "expected {path}, but this job made or changed no file that matches"
            ));
        }
        if files.is_empty() {
            return Err(format!("expected {path}, but {NOT_WRITTEN}"));
        }
    }
    Ok(format!("the job wrote {}", text::list(sizes.iter().flatten().map(|(name, _)| name))))
}

fn judge(evidence: &Evidence, paths: &[WorkPath]) -> Judged {
    let size = |WrittenFile { name, copy }| (name, copy.metadata().map_or(0, |file| file.len()));
    let sizes_at = |path| Ok(written_at(evidence, path)?.into_iter().map(size).collect());
    let sizes = &paths.iter().map(sizes_at).collect::<Result<Sizes, Fault>>()?;
    let removed = paths.iter().enumerate().map(|(at, path)| {
        Control::new(format!("{path} removed"), move || {
            let mut sizes = sizes.clone();
            sizes[at].clear();
            Ok(sizes)
        })
    });
    diagnose::unless_the_runners(evidence, prove(sizes, |sizes| test(paths, sizes), removed))
}
