//! Runs a container on the user's own checkout, for `probegate shell`. It chooses the container's
//! mounts and user, and afterwards gives the checkout's owner the files that root wrote.

use std::io::{self, IsTerminal};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::container::{EngineContainer, VolumeMount};
use super::download::Entries;
use super::engine::Engine;
use super::spec::{Bind, Spec, Stdin, WORKSPACE};
use crate::backend::checkout::{Addition, Checkout};
use crate::backend::{Say, Shared, blocking, keep};
use crate::outcome::Fault;
use crate::source::Owner;
use crate::suite::Job;

/// So that one command line stays short.
const PATHS_AT_ONCE: usize = 500;
/// The clock that Linux stamps files by may be this far behind.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

/// Copies these parts of a container's workspace into `folder`.
pub async fn export(
    from: &EngineContainer,
    additions: &[Addition],
    folder: &Path,
) -> Result<(), Fault> {
    let tar = from.download(&format!("{WORKSPACE}/"));
    let wanted: std::collections::HashSet<_> = additions.iter().map(|it| it.path.clone()).collect();
    let folder = folder.to_owned();
    let unpack = move || {
        Entries::new(tar).for_each(|path, first_name, entry| {
            if path.ancestors().any(|above| wanted.contains(above)) {
                let copy = folder.join(path);
                std::fs::create_dir_all(copy.parent().unwrap_or(&folder))?;
                match first_name {
                    Some(name) => std::fs::hard_link(folder.join(name), copy)?,
                    None => {
                        entry.unpack(copy)?;
                    }
                }
            }
            Ok(true)
        })
    };
    blocking(unpack).await?.map_err(keep::copy_failed)
}

pub struct OnCheckout<'a> {
    pub engine: Engine,
    pub shared: &'a Shared,
    pub setup: &'a Job,
    /// The image's user, if it is known.
    pub user: Option<Owner>,
    /// Holds a copy of each of `additions`.
    pub exported: PathBuf,
    pub additions: Vec<Addition>,
}

impl OnCheckout<'_> {
    pub async fn run(
        &self,
        mut spec: Spec,
        caches: &[VolumeMount],
        say: Say<'_>,
    ) -> Result<i64, Fault> {
        let mut checkout = Checkout::open(self.shared)?;
        spec.binds = self.binds(&mut checkout, say)?;
        let has_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
        spec.stdin = if has_terminal { Stdin::Terminal } else { Stdin::Pipe };

        let metadata = checkout.root.metadata().map_err(Fault::runner)?;
        let owner = format!("{}:{}", metadata.uid(), metadata.gid());
        let is_rootless = self.engine.description.is_rootless;
        // Root stays root, since images keep tools in its home. No other user of the image's could
        // write the checkout. In a rootless engine, root is the user who runs the engine.
        let is_root = self.user.is_some_and(|user| user.uid == 0);
        if !is_root {
            spec.container.user = Some(if is_rootless { "0:0".into() } else { owner.clone() });
        }

        let began = SystemTime::now() - CLOCK_SLACK;
        let container =
            EngineContainer::create(&self.engine, &spec, caches, &self.shared.secrets).await?;
        let shell = async {
            container.upload_to("/", |tar| tar.add_own_folders()).await?;
            container.shell(spec.stdin).await
        };
        let status = self.shared.unless_interrupted(shell).await;
        container.remove().await?;
        if is_root && !is_rootless && metadata.uid() != 0 {
            for folder in [&checkout.root, &self.exported] {
                self.restore_owner(&spec.image, folder, &owner, began).await?;
            }
        }
        status
    }

    /// The engine would make a missing place to mount on itself, as root, and leave it there.
    fn binds(&self, checkout: &mut Checkout, say: Say) -> Result<Vec<Bind>, Fault> {
        let mut binds = vec![Bind { source: checkout.root.clone(), target: WORKSPACE.into() }];
        for path in checkout.make_room(&self.additions, &self.exported, say)? {
            let target = Path::new(WORKSPACE).join(&path);
            binds.push(Bind { source: self.exported.join(path), target });
        }
        checkout.make_room_for_mounts(self.shared, self.setup)?;
        Ok(binds)
    }

    /// Gives `owner` what root wrote in `folder`. Only root can, so this takes another container.
    async fn restore_owner(
        &self,
        image: &str,
        folder: &Path,
        owner: &str,
        since: SystemTime,
    ) -> Result<(), Fault> {
        for paths in written_by_root(folder, since).chunks(PATHS_AT_ONCE) {
            let mut spec = Spec::idle(image, Some("0".into()));
            spec.binds = vec![Bind { source: folder.into(), target: WORKSPACE.into() }];
            spec.command = ["chown", "-hR", owner].map(String::from).into();
            spec.command.extend(paths.iter().map(|path| format!("./{}", path.display())));
            let helper =
                EngineContainer::create(&self.engine, &spec, &[], &self.shared.secrets).await?;
            let chown = async {
                helper.start(false).await?;
                self.engine.answer("change the files' owner", helper.wait()).await?
            };
            let status = chown.await;
            helper.remove().await?;
            if status != Ok(0) {
                return Err(Fault::runner(format!(
                    "the image's chown failed, so root still owns files that the shell wrote; run `sudo chown -R {owner} {}`",
                    folder.display()
                )));
            }
        }
        Ok(())
    }
}

/// The paths in `folder` that root owns and that changed since then, less those beneath one of them.
fn written_by_root(folder: &Path, since: SystemTime) -> Vec<PathBuf> {
    let since = since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
    let mut found = Vec::new();
    let mut walk = walkdir::WalkDir::new(folder).min_depth(1).same_file_system(true).into_iter();
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        if entry.path().symlink_metadata().is_ok_and(|it| it.uid() == 0 && it.ctime() >= since) {
            if let Ok(path) = entry.path().strip_prefix(folder) {
                found.push(path.to_owned());
            }
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
        }
    }
    found
}
