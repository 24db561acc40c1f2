//! Runs and stops processes of this machine, for the back ends that have no daemon, and removes the
//! folders that steps have used.

pub mod process;
mod remove;
mod step_processes;

pub use remove::{remove_tree, unmount_all};
pub use step_processes::{MARK, stop_orphans};

use crate::outcome::Fault;

pub fn fault(error: std::io::Error) -> Fault {
    Fault::runner(format!("cannot run on this machine: {error}"))
}
