//! The source: the files of the user's checkout that jobs get, as git would give them.

mod archive;
mod copy;
mod git;
mod links;
mod list;
mod manifest;
mod snapshot;

pub use archive::{Archive, append_link};
pub use copy::{copy_file, copy_folder};
pub use git::checkout;
pub use list::{Listing, paths};
pub use manifest::{Content, Manifest};
pub use snapshot::Snapshot;

/// How the names of our temporary folders begin. They are never part of the source.
pub const SCRATCH_PREFIX: &str = ".probegate-";
