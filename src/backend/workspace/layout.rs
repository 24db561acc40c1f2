//! Names the folders of a sandbox, from its root. In a container, that root is `/`.

pub const WORKSPACE: &str = "workspace";
/// Holds the other two, and whatever else probegate gives a step.
pub const OWN: &str = "probegate";
pub const HOME: &str = "probegate/home";
pub const OUT: &str = "probegate/out";
