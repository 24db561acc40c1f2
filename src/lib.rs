//! GPU CI for ROCm: runs probes under `rocprofv3` in containers, judges the traces, writes JUnit.
//!
//! The library offers the trace reader, as [`trace`], and the whole command line, as `main`.
//! With `default-features = false` it is the reader alone, and builds far fewer crates.
//!
//! ```
//! use probegate::trace::{Region, kernel_report};
//!
//! let folder = "probes/recorded/rocm-7.2/matmul".as_ref();
//! let report = kernel_report(folder, Some(&Region::named("probe_region")), 20)?;
//! assert_eq!((report.inside, report.total), (2, 3));
//! # Ok::<(), probegate::trace::TraceError>(())
//! ```
//!
//! An error's `kind()` says what went wrong, so a program need not read its message.
//!
//! ```
//! use probegate::trace::{TraceErrorKind, kernel_report};
//!
//! let error = kernel_report("no/such/folder".as_ref(), None, 20).unwrap_err();
//! assert_eq!(error.kind(), TraceErrorKind::NotFound);
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]
// Much of what the trace reader finds is used only by the program.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
mod arrays;
#[cfg(feature = "cli")]
mod backend;
#[cfg(feature = "cli")]
mod bisect;
#[cfg(feature = "cli")]
mod bundle;
#[cfg(feature = "cli")]
mod check;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod compare;
#[cfg(feature = "cli")]
mod doctor;
#[cfg(feature = "cli")]
mod execute;
#[cfg(feature = "cli")]
mod gpu_code;
#[cfg(feature = "cli")]
mod history;
#[cfg(feature = "cli")]
mod id;
#[cfg(feature = "cli")]
mod init;
#[cfg(feature = "cli")]
mod inventory;
#[cfg(feature = "cli")]
mod machine;
mod median;
#[cfg(feature = "cli")]
mod outcome;
#[cfg(feature = "cli")]
mod plan;
#[cfg(feature = "cli")]
mod profiler;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "cli")]
mod secrets;
#[cfg(feature = "cli")]
mod source;
#[cfg(feature = "cli")]
mod store;
#[cfg(feature = "cli")]
mod suggest;
#[cfg(feature = "cli")]
mod suite;
mod text;
pub mod trace;
mod warning;

#[cfg(feature = "cli")]
pub use cli::main;
