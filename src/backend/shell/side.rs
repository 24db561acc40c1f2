//! Reads and writes one path on one side of a `mirror`: in the checkout, or in the shell's copy.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use crate::source::{FileTime, Owner, Stamp, copy_file};
use crate::store::digest::Hashing;

#[derive(Clone, PartialEq)]
pub enum Content {
    Folder,
    File { digest: String, is_executable: bool },
    Link(PathBuf),
}

impl Content {
    pub fn digest(&self) -> Option<&str> {
        if let Self::File { digest, .. } = self { Some(digest) } else { None }
    }
}

/// What one side had at a path when it was last looked at.
#[derive(Clone, Default)]
pub struct Side {
    pub content: Option<Content>,
    /// While the file has this stamp, it need not be read again.
    pub stamp: Option<Stamp>,
}

fn is_behind_a_link(top: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|above| above != "" && top.join(above).is_symlink())
}

impl Side {
    pub fn with(content: Option<Content>) -> Self {
        Self { content, stamp: None }
    }

    /// What is at `path` beneath `top` now.
    pub fn look_again(&self, top: &Path, path: &Path) -> io::Result<Self> {
        let whole = top.join(path);
        let began = FileTime::now();
        let metadata = match whole.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
            Err(_) => return Ok(Self::default()),
            Ok(metadata) => metadata,
        };
        let stamp = Stamp::of(&metadata);
        if self.stamp == Some(stamp) {
            return Ok(self.clone());
        }
        let content = match metadata.file_type() {
            _ if is_behind_a_link(top, path) => return Ok(Self::default()),
            kind if kind.is_dir() => Content::Folder,
            kind if kind.is_symlink() => Content::Link(whole.read_link()?),
            kind if kind.is_file() => Content::File {
                digest: Hashing::new(File::open(&whole)?).finish()?,
                is_executable: metadata.mode() & 0o100 != 0,
            },
            _ => return Ok(Self::default()),
        };
        Ok(Self { content: Some(content), stamp: Some(stamp).filter(|it| it.is_settled_at(began)) })
    }

    /// Replaces what this side has at `path` beneath `top` by `content`, which `from` holds. It
    /// fails if either side has changed since it was looked at.
    pub fn replace(
        &self,
        top: &Path,
        path: &Path,
        content: &Content,
        from: &Path,
    ) -> io::Result<()> {
        let whole = top.join(path);
        let folder = make_folder(top, path.parent().unwrap_or(path))?;
        if *content == Content::Folder {
            if self.content.is_some() {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            return keep_as_private(&make_folder(top, path)?, from);
        }
        let old = whole.symlink_metadata().ok().filter(|it| it.is_file());
        let make = |draft: &Path| match content {
            Content::Link(target) => std::os::unix::fs::symlink(target, draft),
            _ => copy_file(from, draft, &CancellationToken::new()),
        };
        let draft = tempfile::Builder::new().make_in(&folder, make)?.into_temp_path();
        Owner::of(&old.clone().map_or_else(|| folder.metadata(), Ok)?).give(&draft);
        if let Content::File { is_executable, .. } = content {
            let mode = old.map_or_else(|| from.metadata(), Ok)?.mode() & 0o666;
            let executable = if *is_executable { mode >> 2 & 0o111 } else { 0 };
            fs::set_permissions(&draft, Permissions::from_mode(mode | executable))?;
        }
        let copied = Self::default()
            .look_again(&folder, Path::new(draft.file_name().unwrap_or_default()))?;
        if copied.content.as_ref() != Some(content)
            || self.look_again(top, path)?.content != self.content
        {
            return Err(io::ErrorKind::Interrupted.into());
        }
        Ok(draft.persist(whole)?)
    }
}

/// Takes from `copy` each permission that the group or others lack on `original`.
pub fn keep_as_private(copy: &Path, original: &Path) -> io::Result<()> {
    let metadata = copy.symlink_metadata()?;
    let lacking = !original.symlink_metadata()?.mode() & 0o077;
    if metadata.is_symlink() || metadata.mode() & lacking == 0 {
        return Ok(());
    }
    fs::set_permissions(copy, Permissions::from_mode(metadata.mode() & !lacking))
}

/// Makes the missing folders of `path`, each with the owner of the one above it. It follows no link.
pub fn make_folder(top: &Path, path: &Path) -> io::Result<PathBuf> {
    let mut folder = top.to_owned();
    for name in path {
        let above = folder.metadata()?;
        folder.push(name);
        if !folder.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            fs::create_dir(&folder)?;
            Owner::of(&above).give(&folder);
        }
    }
    Ok(folder)
}
