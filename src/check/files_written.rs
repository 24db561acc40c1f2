//! Finds the stored copies of the files that a job wrote. The checks `files`, `junit` and
//! `array.NAME` use it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::evidence::Evidence;
use crate::outcome::Fault;
use crate::store::{FileKind, NearMiss};
use crate::suite::WorkPath;
use crate::text;

const NOT_WRITTEN: &str = "this job did not write it as a plain file";

pub struct WrittenFile {
    /// Its path, as a message shows it.
    pub name: String,
    /// Our copy of it, in the job's folder.
    pub copy: PathBuf,
}

impl WrittenFile {
    /// Our copy's path from the job's folder.
    pub fn in_folder(&self, evidence: &Evidence) -> &Path {
        self.copy.strip_prefix(&evidence.folder.0).unwrap_or(&self.copy)
    }
}

/// The file that the job wrote at `path`. If there is none, `path` is tried as a glob.
pub fn written_at(evidence: &Evidence, path: &WorkPath) -> Result<Vec<WrittenFile>, Fault> {
    let work = &evidence.job.work;
    let from_top = work.in_workdir(path).0;
    if !evidence.record.inputs.work.outputs.contains(&from_top) {
        return Err(Fault::undecidable(format!("that run did not keep {path}")));
    }
    let Some(outputs) = evidence.file(FileKind::Outputs) else { return Ok(Vec::new()) };
    let folder = evidence.folder.join(outputs);
    let copy = folder.join(from_top);
    if copy.is_file() {
        return Ok(vec![WrittenFile { name: path.0.clone(), copy }]);
    }

    let globs = work.other_places(path);
    let inherited: HashSet<_> = evidence.ended()?.step.workspace.inherited.iter().collect();
    let mut written = Vec::new();
    for entry in WalkDir::new(&folder).follow_links(true).sort_by_file_name().into_iter().flatten()
    {
        let Ok(relative) = entry.path().strip_prefix(&folder) else { continue };
        let matches = globs.iter().any(|glob| glob.matches(relative));
        let name = relative.to_string_lossy().into_owned();
        if entry.file_type().is_file() && matches && !inherited.contains(&name) {
            written.push(WrittenFile { name, copy: entry.into_path() });
        }
    }
    Ok(written)
}

/// Why there is no file at `path`.
pub fn not_written(evidence: &Evidence, path: &WorkPath) -> String {
    let from_top = evidence.job.work.in_workdir(path).0;
    match evidence.step().and_then(|step| step.workspace.near_misses.get(&from_top)) {
        Some(NearMiss::BehindALink(link)) => format!(
            "{NOT_WRITTEN}, and {} is a link; copy what is behind it into the workspace, as with `cp -rL`",
            text::code(link)
        ),
        Some(NearMiss::Elsewhere(other)) => {
            format!("{NOT_WRITTEN}; it wrote {}, so name that", text::code(other))
        }
        None => NOT_WRITTEN.into(),
    }
}
