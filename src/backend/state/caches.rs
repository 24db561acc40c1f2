//! Keeps a target's caches, which are folders of its state, and takes out of them what could give a
//! later run a wrong answer.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::backend::local::remove_tree;
use crate::backend::names::Names;
use crate::backend::workspace::layout::{HOME, WORKSPACE};
use crate::backend::workspace::open_folder;
use crate::backend::workspace::tree::walk;
use crate::secrets::Secrets;
use crate::source::FileTime;
use crate::suite::{CachePlace, Work};
use crate::text;

pub const FOLDER: &str = "caches";

#[derive(Clone)]
pub struct Cache {
    /// Of its folder, and of its private copies.
    pub name: String,
    pub folder: PathBuf,
    pub place: CachePlace,
}

/// A cache's path from the root of a sandbox, which in a container is `/`.
pub fn path_of(place: &CachePlace) -> PathBuf {
    match place {
        CachePlace::Workspace(path) => Path::new(WORKSPACE).join(&path.0),
        CachePlace::Home(path) => Path::new(HOME).join(&path.0),
        CachePlace::Elsewhere(path) => path.0.clone().into(),
    }
}

impl Cache {
    /// With no container, a cache outside the sandbox is just the machine's own folder.
    pub fn all_of(work: &Work, state: &Path, in_container: bool) -> Vec<Self> {
        let mut all = Vec::new();
        for (name, place) in &work.caches {
            // Its files may name their place, so a cache that has moved is another.
            let digest = text::sha256(format!("{name}\0{place}"));
            let readable = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
            let name = format!("{readable}-{digest:.8}");
            if in_container || !matches!(place, CachePlace::Elsewhere(_)) {
                all.push(Self {
                    folder: state.join(FOLDER).join(&name),
                    name,
                    place: place.clone(),
                });
            }
        }
        all
    }
}

pub type Choice<'a> = &'a mut dyn FnMut(&Path, &Metadata) -> io::Result<bool>;

/// Removes from a folder each file that is unwanted, and each such folder that is then empty.
pub fn prune(folder: &Path, is_unwanted: Choice) -> io::Result<()> {
    let Ok(metadata) = folder.symlink_metadata() else { return Ok(()) };
    open_folder(folder, &metadata)?;
    for entry in folder.read_dir()?.collect::<io::Result<Vec<_>>>()? {
        let path = entry.path();
        let metadata = entry.metadata()?;
        if metadata.is_dir() {
            prune(&path, is_unwanted)?;
        }
        let holds_files = metadata.is_dir() && path.read_dir()?.next().is_some();
        if !holds_files && is_unwanted(&path, &metadata)? {
            remove_tree(&path)?;
        }
    }
    fs::set_permissions(folder, metadata.permissions())
}

fn each_cache(state: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = state.join(FOLDER).read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir())
}

/// Removes all that was written since a step began that did not end by itself. Such a step may have
/// left a lock that nobody will release, or half an object file that make would take for a whole one.
pub fn roll_back(state: &Path, since: FileTime) -> io::Result<()> {
    let is_new = |metadata: &Metadata| {
        let made = metadata.created().ok().filter(|_| metadata.is_dir()).map(FileTime::of);
        made.unwrap_or(FileTime::changed(metadata)).is_since(since)
    };
    for cache in each_cache(state) {
        if is_build_folder(&cache) && walk(&cache).any(|(_, it)| it.is_file() && is_new(&it)) {
            fs::write(mark_of_gaps(&cache), "")?;
        }
        prune(&cache, &mut |_, metadata| Ok(is_new(metadata)))?;
    }
    Ok(())
}

/// The other caches, such as ccache's and pip's, go by contents, and any part of one is right.
pub fn is_build_folder(cache: &Path) -> bool {
    let products = Names::new("CMakeCache.txt build.ninja *.o");
    walk(cache).any(|(path, metadata)| metadata.is_file() && products.has(&path))
}

/// A build folder has this file beside it if it has lost files that its tool takes for granted.
pub fn mark_of_gaps(cache: &Path) -> PathBuf {
    cache.with_added_extension("has-gaps")
}

/// Removes each file that was written since then and holds a secret.
pub fn remove_secrets(state: &Path, since: FileTime, secrets: &Secrets) -> io::Result<()> {
    let mut holds_one = |path: &Path, metadata: &Metadata| {
        if !FileTime::changed(metadata).is_since(since) {
            return Ok(false);
        }
        let mut content: Box<dyn Read> = Box::new(io::empty());
        if metadata.is_file() {
            let Ok(file) = File::open(path) else { return Ok(true) };
            content = Box::new(file);
        }
        let within = path.strip_prefix(state).unwrap_or(path);
        holds_secret(secrets, within, path.read_link().ok(), &mut content)
    };
    each_cache(state).try_for_each(|cache| prune(&cache, &mut holds_one))
}

/// A secret may be in a file's name, or in where a link leads.
pub fn holds_secret(
    secrets: &Secrets,
    path: &Path,
    target: Option<PathBuf>,
    content: &mut dyn Read,
) -> io::Result<bool> {
    let target = target.unwrap_or_default();
    let names = [path.as_os_str().as_bytes(), b"\n", target.as_os_str().as_bytes(), b"\n"].concat();
    secrets.redact_stream(&mut Read::chain(&names[..], content), io::sink())
}
