//! Reads what `prepare` wrote in its container outside the folders that were bound there, and
//! tells whether that is anything. If it is not, no image need be committed.
//!
//! The engine's own list of changes compares the whole image, which takes seconds. So where the
//! container's layer is a folder of the engine's, that folder is read instead.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use tokio::runtime::Handle;

use super::commit::Change;
use super::container::{EngineContainer, Upload};
use super::download::{Entries, is_nameable, read_each};
use super::spec::{Spec, WORKSPACE};
use crate::backend::workspace::{Access, Bind, Found, Kind, Visit};
use crate::outcome::Fault;

/// Where a helper has the container's layer.
const LAYER: &str = "/probegate-layer";
/// The engine makes these in every container, to mount its own files on.
const ENGINES_OWN: &str = "/dev /proc /sys /etc/hosts /etc/hostname /etc/resolv.conf /etc/mtab \
    /sbin/docker-init /usr/sbin/docker-init /run/podman-init /run/.containerenv /run/secrets";
/// Compilers leave these as they found them, apart from their times.
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];
/// It is quicker to read a whole folder than to ask for more than this many of its files.
const MAX_REQUESTS: usize = 20;

/// The folders that starting a container puts among its changes, given the places of its mounts.
/// `supervise.sh` reports whether their modes or owners changed.
pub fn folders_above(places: &[PathBuf]) -> BTreeSet<&Path> {
    let points =
        places.iter().map(PathBuf::as_path).chain(ENGINES_OWN.split_whitespace().map(Path::new));
    let above = points.flat_map(|point| point.ancestors().skip(1)).chain(TEMPORARY.map(Path::new));
    above.filter(|it| *it != "/" && !it.starts_with(WORKSPACE)).collect()
}

/// Sorts a container's changes into those that starting it made, and its command's own.
struct Sorter<'a> {
    container: &'a EngineContainer,
    has_own: bool,
}

impl Sorter<'_> {
    fn is_own(&mut self, path: &Path, is_folder: bool) -> bool {
        let ours = self.container.mount_points.iter().map(PathBuf::as_path);
        let mut points = ours.chain(ENGINES_OWN.split_whitespace().map(Path::new));
        // fuse-overlayfs marks each new folder with such a file.
        let is_mark =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".wh.."));
        let folder = if is_mark { path.parent().unwrap_or(path) } else { path };
        let leads_to = |point: &Path| (is_folder || is_mark) && point.starts_with(folder);
        let is_temporary = is_folder && TEMPORARY.iter().any(|it| path == *it);
        if path == "/" || is_temporary || points.any(|it| path.starts_with(it) || leads_to(it)) {
            return false;
        }
        if !self.has_own {
            tracing::debug!("`prepare` changed {}", path.display());
        }
        self.has_own = true;
        true
    }
}

/// `image` is the one that the container started from. The helper has the container's layer, if
/// that is a folder, and is never started.
pub async fn helper_for(
    container: &EngineContainer,
    image: &str,
) -> Result<Option<EngineContainer>, Fault> {
    let Some(layer) = container.layer().await? else { return Ok(None) };
    let binds = vec![Bind { access: Access::ReadOnly, ..Bind::new(layer, LAYER) }];
    EngineContainer::create(&container.engine, &Spec { binds, ..Spec::idle(image) }).await.map(Some)
}

/// Once the step is over. It blocks.
pub fn read(
    container: &EngineContainer,
    helper: Option<EngineContainer>,
    visit: Visit,
) -> Result<bool, Fault> {
    let mut sorter = Sorter { container, has_own: false };
    if let Some(helper) = helper {
        read_each(helper.download(&format!("{LAYER}/")), Path::new(""), &mut |found| {
            let is_own =
                sorter.is_own(&Path::new("/").join(found.path), found.kind == Kind::Folder);
            if is_own { visit(found) } else { Ok(()) }
        })?;
    } else {
        let runtime = Handle::current();
        runtime.block_on(container.wait_until_readable())?;
        read_changes(runtime.block_on(container.changes())?, &mut sorter, visit)?;
    }
    Ok(sorter.has_own)
}

/// A commit that compares sizes and times misses an edit that kept both. So of the layer's files that
/// have `old` times, this gives each that the engine does not see a time one second later.
pub async fn show_hidden_edits(
    container: &EngineContainer,
    helper: &EngineContainer,
    mut old: BTreeSet<PathBuf>,
) -> Result<(), Fault> {
    if container.engine.description.has_native_diff || old.is_empty() {
        return Ok(());
    }
    let seen = container.changes().await?;
    old.retain(|path| is_nameable(path) && !seen.contains_key(&Path::new("/").join(path)));
    if old.is_empty() {
        return Ok(());
    }
    let layer = Entries::new(helper.download(&format!("{LAYER}/")));
    let send_again = move |tar: &mut Upload| {
        layer.for_each(|path, _, entry| {
            if old.contains(path) {
                let mut header = entry.header().clone();
                header.set_mtime(header.mtime()? + 1);
                tar.add_entry(header, path, entry)?;
            }
            Ok(true)
        })
    };
    container.upload_to("/", None, send_again).await
}

/// An engine gives one path for each request, as a tar of all that is beneath it.
fn read_changes(
    changes: BTreeMap<PathBuf, Change>,
    sorter: &mut Sorter,
    visit: Visit,
) -> Result<(), Fault> {
    let folders: BTreeSet<_> = changes.keys().filter_map(|path| path.parent()).collect();
    let mut by_folder: BTreeMap<&Path, Vec<&Path>> = BTreeMap::new();
    for (path, &change) in &changes {
        let is_folder = folders.contains(path.as_path());
        let may_be_folder = is_folder || change == Change::Modified;
        let is_own = sorter.is_own(path, may_be_folder);
        if is_own && change == Change::Deleted {
            // As the layer itself would have it.
            visit(Found {
                path: path.strip_prefix("/").unwrap_or(path),
                kind: Kind::Other,
                mode: 0,
                size: 0,
                modified: std::time::UNIX_EPOCH,
                target: None,
                content: &mut std::io::empty(),
            })?;
        }
        if is_own && (change == Change::Added || (change == Change::Modified && !is_folder)) {
            by_folder.entry(path.parent().unwrap_or(path)).or_default().push(path);
        }
    }
    let mut requests = BTreeSet::new();
    for (folder, paths) in by_folder {
        if (paths.len() > MAX_REQUESTS && folder != "/") || !paths.iter().all(|it| is_nameable(it))
        {
            requests.extend(folder.ancestors().find(|above| is_nameable(above)));
        } else {
            requests.extend(paths);
        }
    }
    for path in
        requests.iter().filter(|it| !it.ancestors().skip(1).any(|above| requests.contains(above)))
    {
        let tar = sorter.container.download(&path.to_string_lossy());
        read_each(tar, path.strip_prefix("/").unwrap_or(path), &mut |found| {
            let shown = Path::new("/").join(&*found.path.to_string_lossy());
            if changes.contains_key(&shown) { visit(found) } else { Ok(()) }
        })?;
    }
    Ok(())
}
