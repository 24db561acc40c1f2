//! Finds how the compiled kernels differ in the files that both sides of `compare` kept. These
//! differences are information, and never affect its exit code.

use std::path::Path;

use serde::Serialize;

use super::ComparedRun;
use crate::gpu_code::{self, Change};
use crate::store::FileKind;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct BinaryChange {
    /// The job that kept the file.
    pub job: String,
    #[serde(flatten)]
    #[cfg_attr(test, schemars(skip))]
    pub change: Change,
}

/// The worst of each job come first.
pub fn changes(a: &ComparedRun, b: &ComparedRun) -> Vec<BinaryChange> {
    let before: std::collections::HashMap<_, _> = a
        .stored
        .jobs()
        .filter_map(|(entry, record, folder)| Some((a.key(&entry.id)?, (record, folder))))
        .collect();
    let mut all = Vec::new();
    for (entry, record, folder) in b.stored.jobs() {
        let Some(job) = b.key(&entry.id) else { continue };
        let Some((old_record, old_folder)) = before.get(&job) else { continue };
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for (name, digest) in &record.files {
            let has_changed = old_record.files.get(name).is_some_and(|then| then != digest);
            // Most files that a job keeps are not binaries, so one that cannot be read is no error.
            if has_changed
                && let Ok(shown) = Path::new(name).strip_prefix(FileKind::Outputs.file_name())
                && let Ok(then) = gpu_code::read(&old_folder.join(name), shown)
                && let Ok(now) = gpu_code::read(&folder.join(name), shown)
            {
                old.extend(then);
                new.extend(now);
            }
        }
        let changes = gpu_code::changes(&old, &new).into_iter();
        all.extend(changes.map(|change| BinaryChange { job: job.clone(), change }));
    }
    all.sort_by_key(|it| !it.change.worse);
    all
}
