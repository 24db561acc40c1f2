//! GPU CI for ROCm: runs probes under `rocprofv3` in containers, judges the traces, writes JUnit.
//!
//! The library offers the trace reader, as [`trace`], and the whole command line, as [`main`].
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

mod arrays;
mod backend;
mod bisect;
mod bundle;
mod check;
mod cli;
mod compare;
mod doctor;
mod execute;
mod gpu_code;
mod history;
mod id;
mod init;
mod inventory;
mod machine;
mod median;
mod outcome;
mod plan;
mod profiler;
mod report;
mod secrets;
mod source;
mod store;
mod suggest;
mod suite;
mod text;
pub mod trace;
mod warning;

pub use cli::main;
