//! `files`: this job wrote these files, and none is empty.

use std::collections::HashSet;
use std::path::PathBuf;

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged, diagnose};
use crate::id::CheckKind;
use crate::outcome::Fault;
use crate::store::FileKind;
use crate::suite::{Glob, Job, WorkPath};
use crate::text;
use walkdir::WalkDir;

pub const NOT_WRITTEN: &str = "this job did not write it as a plain file";

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(paths) = job.gate().and_then(|gate| gate.expect.files.as_ref()) else {
        return Vec::new();
    };
    vec![Check::live(CheckKind::Files, |evidence| judge(evidence, paths))]
}

/// What the job wrote at `path`, or else where that matches as a glob: each file's name, and our copy.
pub fn kept(evidence: &Evidence, path: &WorkPath) -> Result<Vec<(String, PathBuf)>, Fault> {
    let work = &evidence.job.work;
    let record = evidence.record;
    let own = work.in_workdir(path).0;
    if !record.inputs.work.outputs.contains(&own) {
        return Err(Fault::undecidable(format!("that run did not keep {path}")));
    }
    let Some(folder) = evidence.file(FileKind::Outputs).map(|name| evidence.folder.join(name))
    else {
        return Ok(Vec::new());
    };
    if folder.join(&own).is_file() {
        return Ok(vec![(path.0.clone(), folder.join(own))]);
    }
    let globs = work.other_places(path);
    let inherited: HashSet<_> = evidence.ended()?.step.workspace.inherited.iter().collect();
    let files = WalkDir::new(&folder).follow_links(true).sort_by_file_name().into_iter().flatten();
    let written = files.filter(|file| file.file_type().is_file()).filter_map(|file| {
        let name = file.path().strip_prefix(&folder).ok()?;
        let matches = globs.iter().any(|glob| glob.matches(name));
        let name = name.to_string_lossy().into_owned();
        (matches && !inherited.contains(&name)).then(|| (name, file.into_path()))
    });
    Ok(written.collect())
}

/// For each expected path, the names and sizes of its files.
type Sizes = Vec<Vec<(String, u64)>>;

fn test(paths: &[WorkPath], sizes: &Sizes) -> Finding {
    for (path, files) in paths.iter().zip(sizes) {
        if let Some((name, _)) = files.iter().find(|(_, size)| *size == 0) {
            return Err(format!("expected {name} to contain something, but it is empty"));
        } else if files.is_empty() && Glob::is_pattern(&path.0) {
            return Err(format!(
                "expected {path}, but this job made or changed no file that matches"
            ));
        } else if files.is_empty() {
            return Err(format!("expected {path}, but {NOT_WRITTEN}"));
        }
    }
    Ok(format!("the job wrote {}", text::list(sizes.iter().flatten().map(|(name, _)| name))))
}

fn judge(evidence: &Evidence, paths: &[WorkPath]) -> Judged {
    let size =
        |(name, copy): (String, PathBuf)| (name, copy.metadata().map_or(0, |file| file.len()));
    let sizes_at = |path| Ok(kept(evidence, path)?.into_iter().map(size).collect());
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
