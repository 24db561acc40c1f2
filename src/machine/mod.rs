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

use crate::suite::{EnvValue, Map};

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

/// Adds to a step's variables the masks that show it these GPUs alone.
///
/// ROCr's mask does that. HIP's counts within it and hides no more, but Ray refuses to start without
/// it, and PyTorch reads ROCr's `-1` as one GPU. A mask that the suite sets stays in force.
pub fn add_masks(env: &mut Map<EnvValue>, indexes: &[usize]) {
    let mask = |indexes: Vec<usize>| {
        let indexes: Vec<_> = indexes.iter().map(usize::to_string).collect();
        EnvValue::Text(if indexes.is_empty() { "-1".into() } else { indexes.join(",") })
    };
    let [rocr, hip, cuda] = MASKS;
    env.insert(rocr.into(), mask(indexes.to_vec()));
    let within = env.get(cuda).cloned().unwrap_or_else(|| mask((0..indexes.len()).collect()));
    env.entry(hip.into()).or_insert(within);
}
