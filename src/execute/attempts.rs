//! Decides whether a job that failed gets another attempt, and keeps what the earlier ones showed.
//!
//! `scheduler` asks it after each attempt. Only a failure that is the runner's alone is retried:
//! once if the job's GPU was withdrawn, and otherwise as often as `--retries` allows.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::context::{Attempt, GpuTrust};
use crate::backend::Progress;
use crate::outcome::{Cause, CheckResult};
use crate::store::{JobFolder, Record};

/// Gives a temporary fault time to clear.
const PAUSE: Duration = Duration::from_secs(1);

/// How an attempt went.
pub struct Failure<'a> {
    /// `None` if it did not fail.
    pub cause: Option<Cause>,
    pub checks: &'a [CheckResult],
}

pub struct Attempts<'a> {
    retries_left: u32,
    cancel: &'a CancellationToken,
    /// For each attempt that failed, its red checks' messages by name.
    failed: Vec<BTreeMap<String, String>>,
    /// The GPUs that were withdrawn in any attempt.
    withdrawn: Vec<String>,
    gpu_trust: GpuTrust,
}

impl<'a> Attempts<'a> {
    pub fn new(retries: u32, cancel: &'a CancellationToken) -> Self {
        Self {
            retries_left: retries,
            cancel,
            failed: Vec::new(),
            withdrawn: Vec::new(),
            gpu_trust: GpuTrust::Assumed,
        }
    }

    /// For the next attempt.
    pub fn gpu_trust(&self) -> GpuTrust {
        self.gpu_trust
    }

    /// Adds the earlier attempts to the record of the one that has just ended.
    pub fn add_to(&mut self, mut record: Record) -> Record {
        self.withdrawn.append(&mut record.runner.withdrawn);
        record.runner.withdrawn.clone_from(&self.withdrawn);
        record.attempts.clone_from(&self.failed);
        record
    }

    /// Gets ready for another attempt, if there is to be one.
    pub async fn retry(&mut self, failure: Failure<'_>, attempt: Attempt<'_>) -> bool {
        if failure.cause != Some(Cause::Runner) {
            return false;
        }
        if !self.withdrawn.is_empty() && self.gpu_trust == GpuTrust::Assumed {
            self.gpu_trust = GpuTrust::CheckedFirst;
        } else if self.retries_left > 0 {
            self.retries_left -= 1;
        } else {
            return false;
        }
        let number = self.failed.len() + 1;
        let paused = self.cancel.run_until_cancelled(tokio::time::sleep(PAUSE)).await;
        if paused.is_none() || set_aside(&attempt.to.folder, number).is_err() {
            return false;
        }
        let red: Vec<_> = failure.checks.iter().filter(|check| check.is_red()).collect();
        let why = match red.first() {
            Some(check) => check.verdict.message.as_str(),
            None => "the control of `exit` could not run",
        };
        (attempt.say)(Progress::Notice(format!(
            "attempt {number} failed, so it is retried: {why}"
        )));
        let messages = red.iter().map(|it| (it.name().to_owned(), it.verdict.message.clone()));
        self.failed.push(messages.collect());
        true
    }
}

/// Keeps a failed attempt's evidence, apart from the next one's.
fn set_aside(folder: &JobFolder, attempt: usize) -> std::io::Result<()> {
    let aside = folder.join(format!("attempt-{attempt}"));
    std::fs::create_dir_all(&aside)?;
    for entry in folder.0.read_dir()? {
        let name = entry?.file_name();
        if !name.as_encoded_bytes().starts_with(b"attempt-") {
            std::fs::rename(folder.join(&name), aside.join(&name))?;
        }
    }
    Ok(())
}
