//! The source: the files of the user's checkout that jobs get, as git would give them.

mod archive;
mod copy;
mod git;
mod links;
mod list;
mod manifest;
mod snapshot;

pub use archive::{Archive, Owner, append_link};
pub use copy::{copy_file, copy_time, data_ranges};
pub use git::checkout;
pub use links::locate;
pub use list::{Entry, Listing, SCRATCH_PREFIX, paths, scratch_owner};
pub use manifest::{Content, Manifest};
pub use snapshot::Snapshot;
