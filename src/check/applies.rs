//! `since` and `optional`: whether a job applies, by what its target and its runner turn out to be.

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
        let Some((version, release)) = version.zip(version.and_then(Release::of_version)) else {
            let found = version.map_or(NO_VERSION.into(), |version| format!("`{version}`"));
            return Err(Fault::unproved(format!(
                "`since: {since}` needs the target's ROCm version, and we found {found}; set ROCM_PATH in its `env`"
            )));
        };
        if release.is_before(since) {
            return Ok(Some(since.skip_reason(version)));
        }
    }
    let need = job.work.gpu.as_ref().filter(|_| job.work.gpu_is_optional);
    let shortage =
        need.zip(record.runner.gpus_available).filter(|(need, found)| *found < need.count);
    Ok(shortage.map(|(need, found)| {
        let has =
            if job.work.emulated { "the emulated target's `gpu.count` is" } else { "this run has" };
        format!("it needs {} {} GPUs, and {has} {found}", need.count, need.arch)
    }))
}
