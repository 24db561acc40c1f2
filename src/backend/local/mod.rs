//! Sandboxes that are folders of this machine, for any back end that has no daemon.
//!
//! A `pool` hands each step a folder with `workspace/` and `probegate/` in it. The folder is an
//! `overlay` where one can be mounted, and otherwise a `copy` that is put right for each step.
//! `process` runs the step's command, and `files` reads what it left.

mod caches;
mod copy;
mod family;
mod files;
mod layers;
mod overlay;
mod pool;
pub mod process;
mod relocate;
mod remove;
mod saved;

pub use caches::{adopt_folder, cache_for_step, cache_home, inventory_path, lasting_caches};
pub use family::{MARK, stop_orphans};
pub use layers::Layers;
pub use overlay::try_overlay;
pub use pool::{Pool, Slot};
pub use remove::remove_tree;

use crate::outcome::Fault;

/// The folders of a sandbox, from its root.
pub const WORKSPACE: &str = "workspace";
pub const HOME: &str = "probegate/home";
pub const OUT: &str = "probegate/out";

pub fn fault(error: std::io::Error) -> Fault {
    Fault::runner(format!("cannot run on this machine: {error}"))
}
