//! Names the folders within a local sandbox, and words the error for one that cannot be used. The
//! rest of `local` and the back ends that are built on it share these.

use crate::outcome::Fault;

/// The folders of a sandbox, from its root.
pub const WORKSPACE: &str = "workspace";
pub const HOME: &str = "probegate/home";
pub const OUT: &str = "probegate/out";

pub fn fault(error: std::io::Error) -> Fault {
    Fault::runner(format!("cannot run on this machine: {error}"))
}
