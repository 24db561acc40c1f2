//! Does the work of `run --recorded`. It copies each probe's recording into the job's folder in
//! place of running the probe, has `results` judge it, and sends the outcome to the `reporter`.

use std::path::Path;

use futures_util::{StreamExt, stream};

use super::reporter::{Event, Events};
use super::results::JobResults;
use super::{Options, Request, Signals};
use crate::backend::Destination;
use crate::outcome::Fault;
use crate::plan::{Plan, Planned};
use crate::secrets::Originals;
use crate::source::{Snapshot, copy_tree};
use crate::store::{FileKind, JobFolder, Provenance, Record, Role, StepRecord};
use crate::suite::{Job, Kind};

const AT_ONCE: usize = 4;

pub async fn judge_all(
    request: &Request,
    plan: &Plan,
    options: &Options,
    signals: &Signals,
    events: &Events,
) -> Result<(), Fault> {
    // Only `merge` needs it, to tell that shards came from one checkout.
    if request.selection.is_part() {
        let manifest = Snapshot::manifest_at(&request.source_rules()).map_err(Fault::runner)?;
        events.send(Event::SourceDigest(manifest.digest()));
    }
    let judge = async |(index, planned): (usize, &Planned)| {
        let folder = JobFolder(options.out.join(planned.job.id.to_string()));
        let record = take(&planned.job, &request.file.folder, &folder);
        let to = Destination {
            folder,
            originals: Originals::new(&options.out),
            secrets: Default::default(),
            limits: Default::default(),
            follow: None,
        };
        Event::Judged(index, JobResults::of_new(planned, record, &to).await)
    };
    let jobs = stream::iter(plan.jobs.iter().enumerate().filter(|(_, planned)| planned.runs()));
    let all = jobs.map(judge).buffered(AT_ONCE).for_each(async |event| events.send(event));
    signals.cancel.run_until_cancelled(all).await;
    Ok(())
}

/// `base` is the suite's folder.
fn take(job: &Job, base: &Path, folder: &JobFolder) -> Record {
    let copied = match &job.kind {
        Kind::Probe(_, Some(recording)) if base.join(recording).is_dir() => {
            let trace = folder.join(FileKind::Trace.file_name());
            copy_tree(&base.join(recording), &trace)
                .map_err(|error| Fault::unwritable(&folder.0, error))
        }
        Kind::Probe(_, Some(recording)) => Err(Fault::unproved(format!(
            "the recording {} is missing; copy a run's trace folder there, or say `recorded: false`",
            recording.display()
        ))),
        _ => Err(Fault::unproved(format!(
            "the target {} has no recordings; give it `recorded: FOLDER`",
            job.id.target()
        ))),
    };
    let mut step = StepRecord::new(Role::Main);
    step.find_files(folder);
    Record { fault: copied.err(), steps: vec![step], ..Record::new(job, Provenance::Recorded) }
}
