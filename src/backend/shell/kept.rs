//! Holds the files of a shell that have no place in the checkout, and those that it deleted there.
//! probegate never removes this folder.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use crate::backend::state::Slot;
use crate::backend::workspace::files::allow_reading;
use crate::backend::workspace::layout::{HOME, WORKSPACE};
use crate::backend::workspace::{Replica, open_folder};
use crate::secrets::Secrets;
use crate::source::{cache_home, copy_file};

const PREFIX: &str = "probegate-kept-";

/// Those of all this user's shells.
pub fn kept_folders() -> Vec<PathBuf> {
    let entries = cache_home().read_dir().into_iter().flatten().flatten();
    let kept = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
    kept.map(|entry| entry.path()).collect()
}

/// It has no folder until it has a file.
#[derive(Default)]
pub struct Kept {
    folder: Option<PathBuf>,
    secrets: Secrets,
}

/// Tools write these by themselves, in every shell.
fn is_noise(path: &Path) -> bool {
    let in_home = path.strip_prefix(HOME).unwrap_or(Path::new(""));
    let is_history =
        in_home.to_str().is_some_and(|it| it.starts_with('.') && it.ends_with("history"));
    is_history
        || [".lesshst", ".viminfo", ".cache/pip"].iter().any(|name| in_home.starts_with(name))
        || path.iter().any(|name| name == "__pycache__")
        || path.ends_with(".git/index")
}

impl Kept {
    pub fn new(secrets: Secrets) -> Self {
        Self { folder: None, secrets }
    }

    fn folder(&mut self) -> io::Result<&Path> {
        let make_in = |home: PathBuf| {
            tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(PermissionsExt::from_mode(0o700))
                .tempdir_in(home)
        };
        Ok(match &mut self.folder {
            Some(folder) => folder,
            none => none
                .insert(make_in(cache_home()).or_else(|_| make_in(std::env::temp_dir()))?.keep()),
        })
    }

    /// Moves a file or a link here, as `name` if that is free. Returns its new path.
    pub fn take(&mut self, from: &Path, name: &Path) -> io::Result<PathBuf> {
        let mut to = self.folder()?.join(name);
        while to.symlink_metadata().is_ok() {
            to.add_extension("again");
        }
        fs::create_dir_all(to.parent().unwrap_or(&to))?;
        if fs::rename(from, &to).is_err() {
            match from.read_link() {
                Ok(target) => std::os::unix::fs::symlink(target, &to)?,
                Err(_) => {
                    copy_file(from, &to, &CancellationToken::new())?;
                    fs::set_permissions(&to, from.metadata()?.permissions())?;
                }
            }
            fs::remove_file(from).inspect_err(|_| drop(fs::remove_file(&to)))?;
        }
        Ok(to)
    }

    /// Takes each file that was written in a slot or in its copies of these caches. `is_safe` is
    /// asked of those in the workspace.
    pub fn take_changes(
        &mut self,
        slot: &Slot,
        caches: &[String],
        is_safe: impl Fn(&Path, &Metadata) -> bool,
    ) -> io::Result<()> {
        self.take_from(&slot.root, |path, metadata| match path.strip_prefix(WORKSPACE) {
            Ok(within) if is_safe(within, metadata) => None,
            Ok(_) => Some(path.to_owned()),
            Err(_) => Some(Path::new("home").join(path.strip_prefix(HOME).ok()?)),
        })?;
        for (name, copy) in slot.caches.iter().filter(|(name, _)| caches.contains(name)) {
            self.take_from(copy, |path, _| Some(Path::new("caches").join(name).join(path)))?;
        }
        Ok(())
    }

    fn take_from(
        &mut self,
        copy: &Replica,
        name_of: impl Fn(&Path, &Metadata) -> Option<PathBuf>,
    ) -> io::Result<()> {
        for (path, metadata) in copy.differences(&[])?.touched {
            let whole = copy.folder.join(&path);
            if metadata.is_dir() {
                open_folder(&whole, &metadata)?;
            } else if (metadata.is_file() || metadata.is_symlink())
                && !is_noise(&path)
                && let Some(name) = name_of(&path, &metadata)
            {
                allow_reading(&whole, &metadata, &copy.folder)?;
                let kept = self.take(&whole, &self.redacted(&name))?;
                self.redact(&kept)?;
            }
        }
        Ok(())
    }

    fn redacted(&self, path: &Path) -> PathBuf {
        let text = path.to_string_lossy();
        let redacted = self.secrets.redact(&text);
        if redacted == text { path.to_owned() } else { redacted.into() }
    }

    /// A login in the shell leaves its token in a file.
    fn redact(&self, file: &Path) -> io::Result<()> {
        if let Ok(target) = file.read_link() {
            fs::remove_file(file)?;
            return std::os::unix::fs::symlink(self.redacted(&target), file);
        }
        if self.secrets.is_empty()
            || !self.secrets.redact_stream(&mut File::open(file)?, io::sink())?
        {
            return Ok(());
        }
        let mut original = File::open(file)?;
        fs::remove_file(file)?;
        self.secrets.redact_stream(&mut original, io::BufWriter::new(File::create(file)?)).map(drop)
    }

    /// Its folder, if that holds any file.
    pub fn finish(&mut self) -> Option<PathBuf> {
        let folder = self.folder.take()?;
        for entry in walkdir::WalkDir::new(&folder).contents_first(true).into_iter().flatten() {
            let _ = fs::remove_dir(entry.path());
        }
        Some(folder).filter(|folder| folder.exists())
    }
}
