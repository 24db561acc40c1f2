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
mod workspaces;

pub use caches::{adopt_folder, cache_for_step, cache_home, inventory_path, lasting_caches};
pub use family::{MARK, stop_orphans};
pub use files::{LocalFiles, kind_of};
use layers::Layers;
use pool::Pool;
pub use pool::{Paths, Slot};
pub use remove::remove_tree;
pub use workspaces::{Borrowed, Workspaces};

use super::{Exam, Health};
use crate::outcome::Fault;

const FASTER: &str = "run as root with TMPDIR on a local disk, or put TMPDIR on XFS or Btrfs, whose copies are quick";

/// The folders of a sandbox, from its root.
pub const WORKSPACE: &str = "workspace";
pub const HOME: &str = "probegate/home";
pub const OUT: &str = "probegate/out";

pub fn fault(error: std::io::Error) -> Fault {
    Fault::runner(format!("cannot run on this machine: {error}"))
}

/// Tells `doctor` whether steps get an overlay or a copy.
pub fn examine_overlay(id: &str, exam: &mut Exam) {
    match overlay::try_overlay() {
        Ok(()) => exam.add(id, Health::Ok, "each step gets an overlay", ""),
        Err(error) => {
            let message = format!("steps get copies, since no overlay can be mounted: {error}");
            exam.add(id, Health::Warn, message, FASTER);
        }
    }
}
