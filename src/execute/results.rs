//! Turns one job's evidence into results. It seals the job's folder, has `check` judge it, and
//! gathers what `run.json` and the reports say about the job.

use crate::backend::{Destination, blocking};
use crate::check::{self, Evidence};
use crate::outcome::{CheckResult, Fault};
use crate::plan::Planned;
use crate::report::Detail;
use crate::store::{GpuUse, JobEntry, JobFolder, Record, Unmasked};
use crate::suite::Job;

#[derive(Default)]
pub struct JobResults {
    pub checks: Vec<CheckResult>,
    /// There is one, unless several merged shards ran the job.
    pub entries: Vec<JobEntry>,
    pub detail: Option<Box<Detail>>,
}

impl JobResults {
    /// Judges evidence that lies in the run folder as `name`, whose record has this digest.
    pub fn judge(
        job: &Job,
        record: &Record,
        folder: &JobFolder,
        name: String,
        digest: String,
    ) -> Self {
        let evidence = Evidence::new(job, record, folder);
        let checks = check::judge(&evidence);
        let entry = JobEntry {
            id: job.id.clone(),
            folder: name,
            digest,
            seconds: record.seconds,
            overhead: record.overhead(),
            warnings: check::warnings(&evidence),
            image: record.target.image.clone(),
            gpus: GpuUse::all_of(record, checks.iter().any(CheckResult::is_red)),
            rocm: record.target.rocm.clone(),
            hip: evidence.hip_libraries(),
            measurements: Some(check::measurements(&evidence)),
            roll_call: evidence.looks_for_untraced(),
            skipped: record.skipped.clone(),
            served: None,
        };
        let detail = Some(Box::new(Detail::of(&evidence, &checks)));
        Self { checks, entries: vec![entry], detail }
    }

    pub fn all_red(planned: &Planned, fault: Fault) -> Self {
        Self { checks: planned.all(&fault.into()), ..Self::default() }
    }

    /// Seals and judges a job's new evidence, off the thread that serves the running jobs.
    pub async fn of_new(planned: &Planned, mut record: Record, to: &Destination) -> Self {
        let job = planned.job.clone();
        let Destination { folder, originals, .. } = to.clone();
        let judged = blocking(move || {
            // Redacting a secret may also hide what a check forbids.
            if !record.redaction.files.is_empty() {
                let view = originals.view(&folder.0);
                let view = view.map_err(|error| Fault::unwritable(&folder.0, error))?;
                let unmasked = JobFolder(view.path().to_owned());
                let failed = check::failing(&Evidence::new(&job, &record, &unmasked));
                record.redaction.unmasked =
                    Some(Unmasked { suite_digest: job.suite_digest.to_string(), failed });
            }
            let digest =
                folder.seal(&mut record).map_err(|error| Fault::unwritable(&folder.0, error))?;
            Ok(Self::judge(&job, &record, &folder, job.id.to_string(), digest))
        });
        judged.await.flatten().unwrap_or_else(|fault| Self::all_red(planned, fault))
    }
}
