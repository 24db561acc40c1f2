//! Lists and copies the source, which is the files of the user's checkout that jobs get. `execute`
//! takes one [`Snapshot`] for a run, and each back end makes its workspaces from that.

mod archive;
mod copy;
mod git;
mod links;
mod list;
mod listing;
mod manifest;
mod own_folders;
mod snapshot;

pub use archive::{Archive, Owner, append_link};
pub use copy::{copy_file, copy_time, data_ranges};
pub use git::checkout;
pub use links::locate;
pub use list::paths;
pub use listing::{Entry, Listing};
pub use manifest::{Content, Manifest};
pub use own_folders::{SCRATCH_PREFIX, scratch_owner};
pub use snapshot::Snapshot;
