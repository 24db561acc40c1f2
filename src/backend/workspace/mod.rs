//! Owns a step's files, which are a folder of this machine on every back end.
//!
//! `start` says what a step starts with, as a `tree`, and a `replica` makes a folder hold that.
//! `view` knows where the step's paths lead, and `files` reads them. The rest are the contract's
//! rules: what a step changed (`changes`), which files it wrote (`written`), which steps may use a
//! shared folder at once (`sharing`), and what is kept (`collect`).

mod changes;
mod collect;
pub mod files;
mod kind;
pub mod layout;
mod near_miss;
mod replica;
mod shared_folder;
mod sharing;
mod start;
pub mod tree;
mod view;
mod written;

pub use collect::collect;
pub use files::{Files, Found, Visit, Wanted};
pub use kind::Kind;
pub use replica::{Differences, Replica, open_folder};
pub use shared_folder::SharedFolder;
pub use sharing::FolderLocks;
pub use start::{MountPoint, SourceFile, Start, copy_source, source_tree};
pub use view::{Access, Bind, View};
pub use written::{Before, expected_in_shared_folders};
