//! Takes a probe's recording in place of running it.

use std::path::Path;

use crate::evidence::{Folder, Record, Source, TRACE, copy_tree};
use crate::outcome::Fault;
use crate::suite::{Job, Kind};

/// `base` is the suite's folder.
pub fn take(job: &Job, base: &Path, folder: &Folder) -> Record {
    let copied = match &job.kind {
        Kind::Probe(_, Some(recording)) if base.join(recording).is_dir() => {
            copy_tree(&base.join(recording), &folder.join(TRACE))
                .map_err(|error| Fault::unwritable(&folder.0, error))
        }
        Kind::Probe(_, Some(recording)) => Err(Fault::unproved(format!(
            "the recording {} is missing; copy a run's trace folder there, or say `recorded: false`",
            recording.display()
        ))),
        _ => Err(Fault::unproved(format!(
            "the target {} has no recordings; give it `recorded: FOLDER`",
            job.target
        ))),
    };
    Record { fault: copied.err(), ..Record::new(job.id(), Source::Recorded, job.work.clone()) }
}
