//! Lists and copies the source, which is the files of the user's checkout that jobs get. `execute`
//! takes one [`Snapshot`] for a run, and `backend` makes every workspace from that.

mod archive;
mod copy;
mod git;
mod links;
mod list;
mod listing;
mod manifest;
mod own_folders;
mod snapshot;
mod stamp;

pub use archive::{Archive, Owner};
pub use copy::{copy_file, copy_tree};
pub use git::checkout;
pub use links::{locate, resolve};
pub use list::paths;
pub use listing::{Entry, Listing};
pub use manifest::{Content, Manifest};
pub use own_folders::{SCRATCH_PREFIX, cache_home, scratch_owner};
pub use snapshot::{Form, Snapshot};
pub use stamp::{FileTime, Stamp};
