//! Records the GPUs that failed a health check. Each has a file among the `locks`, which every run
//! reads before it takes a GPU. The file counts until it is emptied or the machine restarts.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;
use std::time::SystemTime;

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::{Gpu, Locks, ProcessId};

const MAX_SIZE: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
pub struct Withdrawal {
    /// The run that withdrew the GPU.
    by: String,
    pub time: String,
    pub reason: String,
}

impl Locks {
    fn withdrawal_path(&self, gpu: &Gpu) -> PathBuf {
        self.path_of(gpu, "withdrawn")
    }

    /// Any user can write in the folder, so a link or a pipe may be there.
    fn open_withdrawal(&self, gpu: &Gpu, for_writing: bool) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(for_writing).truncate(for_writing);
        options.custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32);
        options.open(self.withdrawal_path(gpu))
    }

    pub fn withdrawal(&self, gpu: &Gpu) -> Option<Withdrawal> {
        let file = self.open_withdrawal(gpu, false).ok()?;
        let withdrawal: Withdrawal = serde_json::from_reader(file.take(MAX_SIZE)).ok()?;
        let by = ProcessId::parse(&withdrawal.by)?;
        if by.is_of_this_boot() { Some(withdrawal) } else { None }
    }

    /// The caller must hold the GPU.
    pub(super) fn withdraw(&self, gpu: &Gpu, reason: &str) -> io::Result<()> {
        // Another user's run must be able to restore the GPU, and it cannot remove our file.
        if let Ok(file) = File::create_new(self.withdrawal_path(gpu)) {
            file.set_permissions(Permissions::from_mode(0o666))?;
        }
        let withdrawal = Withdrawal {
            by: ProcessId::current().to_string(),
            time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            reason: reason.into(),
        };
        self.open_withdrawal(gpu, true)?.write_all(&serde_json::to_vec(&withdrawal)?)
    }

    /// Remembers that a health check has passed. If that fails, a later run withdraws less readily.
    pub fn note_passed_check(&self, check: &str) {
        let _ = File::create_new(self.path_named(&format!("{check}.passed")));
    }

    pub fn has_passed_check(&self, check: &str) -> bool {
        self.path_named(&format!("{check}.passed")).is_file()
    }

    /// The caller must hold the GPU.
    pub fn restore(&self, gpu: &Gpu) -> io::Result<()> {
        self.open_withdrawal(gpu, true).map(drop)
    }
}
