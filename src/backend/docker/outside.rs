//! Reads what `prepare` wrote in its container outside the folders that were bound there, and
//! tells whether that is anything. If it is not, no image need be committed.
//!
//! The engine's own list of changes compares the whole image, which takes seconds. So where the
//! container's layer is a folder of the engine's, that folder is read instead.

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

/// What can be made ready while `prepare` still runs.
pub struct Watch {
    /// A container of the image, which is never started.
    pub helper: EngineContainer,
    /// The helper has the layer at [`LAYER`].
    has_layer: bool,
    /// The image's modes of the folders that count as changed only if their modes did.
    modes: BTreeMap<PathBuf, Option<u32>>,
}

/// Sorts a container's changes into those that starting it made, and its command's own.
struct Sorter<'a> {
    container: &'a EngineContainer,
    /// Those of [`Watch::modes`] that are among the changes, and their modes if the changes have them.
    doubtful: BTreeMap<PathBuf, Option<u32>>,
    has_own: bool,
}

impl Sorter<'_> {
    fn is_own(&mut self, path: &Path, is_folder: bool, mode: Option<u32>) -> bool {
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
            self.doubtful.entry(folder.to_owned()).or_insert(mode.filter(|_| !is_mark));
            return false;
        }
        if !self.has_own {
            tracing::debug!("`prepare` changed {}", path.display());
        }
        self.has_own = true;
        true
    }

    async fn has_changed_a_mode(&self, watch: &Watch) -> Result<bool, Fault> {
        for (folder, &known) in &self.doubtful {
            let then = watch.modes.get(folder).copied().flatten();
            let now = if known.is_some() { known } else { self.container.mode_of(folder).await? };
            let was_made_by_engine =
                then.is_none() && !TEMPORARY.iter().any(|it| *folder == Path::new(it));
            if then != now && !was_made_by_engine {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Watch {
    /// `image` is the one that the container started from.
    pub async fn new(container: &EngineContainer, image: &str) -> Result<Self, Fault> {
        let layer = container.layer().await?;
        let bind = |layer| Bind { access: Access::ReadOnly, ..Bind::new(layer, LAYER) };
        let spec = Spec { binds: layer.iter().map(bind).collect(), ..Spec::idle(image) };
        let helper = EngineContainer::create(&container.engine, &spec).await?;
        let above = container.mount_points.iter().flat_map(|point| point.ancestors().skip(1));
        let folders = above.filter(|it| *it != "/").chain(TEMPORARY.map(Path::new));
        let is_in_a_mount =
            |it: &Path| container.mount_points.iter().any(|own| it.starts_with(own));
        let mut modes = BTreeMap::new();
        for folder in BTreeSet::from_iter(folders.filter(|it| !is_in_a_mount(it))) {
            modes.insert(folder.to_owned(), helper.mode_of(folder).await?);
        }
        Ok(Self { helper, has_layer: layer.is_some(), modes })
    }

    /// Once the step is over. It blocks.
    pub fn read(&self, container: &EngineContainer, visit: Visit) -> Result<bool, Fault> {
        let runtime = Handle::current();
        let mut sorter = Sorter { container, doubtful: BTreeMap::new(), has_own: false };
        if self.has_layer {
            read_each(self.helper.download(&format!("{LAYER}/")), Path::new(""), &mut |found| {
                let path = Path::new("/").join(found.path);
                let mode = Some(found.mode & 0o7777);
                if sorter.is_own(&path, found.kind == Kind::Folder, mode) {
                    visit(found)
                } else {
                    Ok(())
                }
            })?;
        } else {
            runtime.block_on(container.wait_until_readable())?;
            read_changes(runtime.block_on(container.changes())?, &mut sorter, visit)?;
        }
        Ok(sorter.has_own || runtime.block_on(sorter.has_changed_a_mode(self))?)
    }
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
        let is_own = sorter.is_own(path, may_be_folder, None);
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
