//! Provides sandboxes that are folders of this machine, for the back ends that have no daemon.
//!
//! A `pool` lends each step a folder, called a slot, with `workspace/` and `probegate/` in it. The
//! folder is an `overlay` where one can be mounted, and otherwise a `copy` that is restored for
//! each step. `process` runs the step's command, and `files` reads what it left.

mod caches;
mod copy;
mod files;
mod layers;
mod layout;
mod overlay;
mod pool;
pub mod process;
mod relocate;
mod remove;
mod saved;
mod step_processes;
mod workspaces;

pub use caches::{adopt_folder, cache_for_step, cache_home, inventory_path, lasting_caches};
pub use files::{LocalFiles, kind_of};
pub use layout::{HOME, OUT, WORKSPACE, fault};
pub use overlay::examine_overlay;
pub use pool::{Paths, Slot};
pub use remove::remove_tree;
pub use step_processes::{MARK, stop_orphans};
pub use workspaces::{Borrowed, Workspaces};
