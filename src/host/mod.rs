//! This machine: its GPUs, which of them are ours, and leases on them.

mod assign;
mod lease;
mod owner;
mod topology;

pub use assign::{MASKS, Selector, assign};
pub use lease::{Lease, Pool};
pub use owner::Owner;
pub use topology::{Gpu, Machine};
