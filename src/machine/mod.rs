//! This machine: its GPUs, which of them are ours, and leases on them.

mod assign;
mod locks;
mod pool;
mod process_id;
mod topology;

pub use assign::{MASKS, Selector, assign};
pub use locks::{Holder, Locks};
pub use pool::{Attempt, Lease, Pool};
pub use process_id::ProcessId;
pub use topology::{Gpu, Machine};

/// A disk counts as full with under 1% of it free, and under a GiB.
pub fn is_disk_full(path: &std::path::Path) -> bool {
    rustix::fs::statvfs(path).is_ok_and(|disk| {
        disk.f_bavail.saturating_mul(100) < disk.f_blocks
            && disk.f_bavail.saturating_mul(disk.f_frsize) < 1 << 30
    })
}
