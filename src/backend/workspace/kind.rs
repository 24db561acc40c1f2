//! The kinds of entry in a workspace. `start` records them, and the back ends report them through
//! `files`.

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    File,
    Folder,
    Link,
    /// A device, a socket or a pipe.
    Other,
}
