//! The two uses of this back end. `Backends` has one of each, and they differ in a step's home
//! folder, its caches, and whether `prepare` can be saved.

#[derive(Clone, Copy, PartialEq)]
pub enum Host {
    ForHostTargets,
    /// The user says that this machine is the target's image, as a pod is.
    AsTheImage,
}
