//! Decides whether a job is skipped because of its `since` or its `gpu.optional`. That depends on
//! the ROCm release and the GPUs that were found. `execute/` asks before it runs the job, and
//! `evidence` asks again when the job is judged.

use crate::outcome::Fault;
use crate::store::{Provenance, Record};
use crate::suite::{Job, Release};

/// Where `inspect.sh` looks.
pub const NO_VERSION: &str =
    "no .info/version under $ROCM_PATH, /opt/rocm, their core folders or pip's _rocm_sdk_core";

/// Why the job is skipped here, if it is. An unknown release is no reason to skip.
pub fn skip_reason(job: &Job, record: &Record) -> Result<Option<String>, Fault> {
    if record.inputs.evidence == Provenance::Recorded {
        return Ok(None);
    }
    if let Some(since) = &job.since {
        let version = record.target.rocm.as_deref();
        let (Some(version), Some(release)) = (version, version.and_then(Release::of_version))
        else {
            let found = version.map_or(NO_VERSION.into(), |version| format!("`{version}`"));
            return Err(Fault::unproved(format!(
                "`since: {since}` needs the target's ROCm version, and we found {found}; set ROCM_PATH in its `env`"
            )));
        };
        if release.is_before(since) {
            return Ok(Some(since.skip_reason(version)));
        }
    }
    if job.work.gpu_is_optional
        && let Some(need) = &job.work.gpu
        && let Some(found) = record.runner.gpus_available
        && found < need.count
    {
        let has =
            if job.work.emulated { "the emulated target's `gpu.count` is" } else { "this run has" };
        return Ok(Some(format!("it needs {} {} GPUs, and {has} {found}", need.count, need.arch)));
    }
    Ok(None)
}
