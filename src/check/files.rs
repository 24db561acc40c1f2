//! The `files` check: the gate wrote each of these files, and none is empty. `files_written` finds
//! them.

use super::broken_copy::BrokenCopy;
use super::control::{Control, Finding, prove};
use super::files_written::{WrittenFile, not_written, written_at};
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

fn test(evidence: &Evidence, paths: &[WorkPath], sizes: &Sizes) -> Finding {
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
            return Err(format!("expected {path}, but {}", not_written(evidence, path)));
        }
    }
    Ok(format!("the job wrote {}", text::list(sizes.iter().flatten().map(|(name, _)| name))))
}

fn read(evidence: &Evidence, paths: &[WorkPath]) -> Result<Sizes, Fault> {
    let size = |WrittenFile { name, copy }| (name, copy.metadata().map_or(0, |file| file.len()));
    paths
        .iter()
        .map(|path| Ok(written_at(evidence, path)?.into_iter().map(size).collect()))
        .collect()
}

fn judge(evidence: &Evidence, paths: &[WorkPath]) -> Judged {
    let emptied = paths.iter().map(|path| {
        let spoil = move |broken: &mut BrokenCopy| {
            let files = written_at(evidence, path).map_err(std::io::Error::other)?;
            files
                .iter()
                .take(1)
                .try_for_each(|file| broken.write(file.in_folder(evidence), |_| Ok(())))
        };
        Control::stored(format!("{path} emptied"), evidence, spoil, |broken| read(broken, paths))
    });
    let verdict = prove(&read(evidence, paths)?, |sizes| test(evidence, paths, sizes), emptied);
    diagnose::unless_the_runners(evidence, verdict)
}
