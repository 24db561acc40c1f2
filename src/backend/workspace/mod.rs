//! The rules of the sandbox contract that concern files. They are the same on every back end.
//!
//! A back end only has to list and read a sandbox's files, through [`Files`]. This module decides
//! what a step starts with (`start`), what it changed (`changes`), which files it wrote
//! (`written`), which steps may use a shared folder at once (`sharing`), and what is kept
//! (`collect`).

mod changes;
mod collect;
mod files;
mod kind;
mod leftovers;
mod near_miss;
mod prepared;
mod shared_folder;
mod sharing;
mod start;
mod written;

pub use collect::{Collected, collect};
pub use files::{Changes, Files, Found, Visit, Wanted};
pub use kind::Kind;
pub use leftovers::refuse_secrets;
pub use prepared::{Fingerprints, Prepared, Source};
pub use sharing::FolderLocks;
pub use start::{Canary, Start};
pub use written::Before;
