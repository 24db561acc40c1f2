//! Reads what `prepare` wrote in its container outside the folders that were bound there, and
//! tells whether that is anything. If it is not, no image need be committed.
//!
//! The engine's own list of changes compares the whole image, which takes seconds. So where the
//! container's layer is a folder of the engine's, that folder is read instead. Every function blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use tokio::runtime::Handle;

use super::commit::Change;
use super::container::EngineContainer;
use super::download::{is_nameable, read_each};
use super::spec::Spec;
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

/// Sorts a container's changes into those that starting it made, and its command's own.
struct Sorter<'a> {
    container: &'a EngineContainer,
    /// The folders that count as changed only if their modes did.
    doubtful: Vec<PathBuf>,
    has_own: bool,
}

impl Sorter<'_> {
    fn is_own(&mut self, path: &Path, is_folder: bool) -> bool {
        let ours = self.container.mount_points.iter().map(PathBuf::as_path);
        let engines = || ENGINES_OWN.split_whitespace().map(Path::new);
        let mut points = ours.clone().chain(engines());
        // fuse-overlayfs marks each new folder with such a file.
        let is_mark =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".wh.."));
        let folder = if is_mark { path.parent().unwrap_or(path) } else { path };
        let leads_to = |point: &Path| (is_folder || is_mark) && point.starts_with(folder);
        if path == "/" || points.any(|point| path.starts_with(point)) || engines().any(leads_to) {
            return false;
        } else if ours.into_iter().any(leads_to)
            || (is_folder && TEMPORARY.iter().any(|it| path == *it))
        {
            self.doubtful.push(folder.to_owned());
            return false;
        }
        if !self.has_own {
            tracing::debug!("`prepare` changed {}", path.display());
        }
        self.has_own = true;
        true
    }

    /// `image` is a container that has not run.
    async fn has_changed_a_mode(&self, image: &EngineContainer) -> Result<bool, Fault> {
        for folder in BTreeSet::from_iter(&self.doubtful) {
            let (then, now) =
                tokio::try_join!(image.mode_of(folder), self.container.mode_of(folder))?;
            let was_made_by_engine =
                then.is_none() && !TEMPORARY.iter().any(|it| *folder == Path::new(it));
            if then != now && !was_made_by_engine {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// `image` is the one that the container started from.
pub fn read(container: &EngineContainer, image: &str, visit: Visit) -> Result<bool, Fault> {
    let runtime = Handle::current();
    let helper = async |layer: Option<PathBuf>| {
        let bind = |layer| Bind { access: Access::ReadOnly, ..Bind::new(layer, LAYER) };
        let spec = Spec { binds: layer.map(bind).into_iter().collect(), ..Spec::idle(image) };
        EngineContainer::create(&container.engine, &spec, &Default::default()).await
    };
    let layer = runtime.block_on(container.layer())?;
    let helper = runtime.block_on(helper(layer.clone()))?;
    let mut sorter = Sorter { container, doubtful: Vec::new(), has_own: false };
    let read = match layer {
        Some(_) => read_each(helper.download(&format!("{LAYER}/")), Path::new(""), &mut |found| {
            let is_own =
                sorter.is_own(&Path::new("/").join(found.path), found.kind == Kind::Folder);
            if is_own { visit(found) } else { Ok(()) }
        }),
        None => runtime
            .block_on(container.changes())
            .and_then(|it| read_changes(it, &mut sorter, visit)),
    };
    let has_changed = read
        .and_then(|()| Ok(sorter.has_own || runtime.block_on(sorter.has_changed_a_mode(&helper))?));
    // If this fails or has no time to finish, the run's last sweep removes it.
    runtime.spawn(async move { helper.remove().await });
    has_changed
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
