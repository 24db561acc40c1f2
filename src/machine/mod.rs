//! Describes this machine: its GPUs, which of them this run may use, and leases on them. It reads
//! the kernel driver's files, and coordinates with other runs through a folder of locks. `execute`,
//! `backend` and `doctor` use it.

mod assign;
mod driver;
mod locks;
mod pool;
mod process_id;
mod topology;
mod withdrawals;

pub use assign::{MASKS, Selector, assign};
pub use driver::DriverWindow;
pub use locks::{Access, Holder, Locks};
pub use pool::{Lease, LeaseAttempt, Pool};
pub use process_id::ProcessId;
pub use topology::{Gpu, Machine};

/// A disk counts as full with under 1% of its bytes free, and under a GiB.
pub fn counts_as_full(size: u64, free: u64) -> bool {
    free.saturating_mul(100) < size && free < 1 << 30
}

pub fn is_disk_full(path: &std::path::Path) -> bool {
    rustix::fs::statvfs(path).is_ok_and(|disk| {
        let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        counts_as_full(bytes(disk.f_blocks), bytes(disk.f_bavail))
    })
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Tells this machine from others, and stays the same when it restarts.
pub fn identity() -> String {
    let id = std::fs::read_to_string("/etc/machine-id").unwrap_or_default();
    let name = host_name();
    format!("{:.32}", crate::text::sha256(format!("probegate {name} {id}")))
}

/// The value of `ROCR_VISIBLE_DEVICES` that shows these GPUs alone.
pub fn mask(indexes: &[usize]) -> String {
    let indexes: Vec<_> = indexes.iter().map(usize::to_string).collect();
    if indexes.is_empty() { "-1".into() } else { indexes.join(",") }
}
