//! The kinds of entry in a workspace.

use std::fs::Metadata;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Kind {
    File,
    Folder,
    Link,
    /// A device, a socket or a pipe.
    Other,
}

impl Kind {
    pub fn of(metadata: &Metadata) -> Self {
        match metadata.file_type() {
            kind if kind.is_file() => Self::File,
            kind if kind.is_dir() => Self::Folder,
            kind if kind.is_symlink() => Self::Link,
            _ => Self::Other,
        }
    }
}
