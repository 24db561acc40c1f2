//! Gives this user the files that root made in a container. Only root can, so that takes another
//! container. A step that ends by itself has done it in `supervise.sh`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::container::EngineContainer;
use super::engine::Engine;
use super::spec::{OWN_FOLDERS, Spec};
use crate::backend::blocking;
use crate::backend::workspace::Bind;
use crate::backend::workspace::tree::walk;
use crate::outcome::Fault;
use crate::source::{FileTime, Owner};

/// So that one command line stays short.
const PATHS_AT_ONCE: usize = 500;

/// This user, as a container knows it. In a rootless engine, root is the user who runs the engine.
pub fn runner(engine: &Engine) -> Owner {
    let us = Owner {
        uid: rustix::process::geteuid().as_raw(),
        gid: rustix::process::getegid().as_raw(),
    };
    if engine.description.is_rootless { Owner::ROOT } else { us }
}

/// Whether one of probegate's folders has a file that this user may not be able to read or remove.
pub async fn has_others_files(folder: &Path) -> Result<bool, Fault> {
    let us = rustix::process::geteuid();
    let folder = folder.to_owned();
    blocking(move || !us.is_root() && walk(&folder).any(|(_, it)| it.uid() != us.as_raw())).await
}

impl Engine {
    /// `folder` is one of probegate's own.
    pub async fn give_back(&self, image: &str, folder: &Path) -> Result<(), Fault> {
        let us = runner(self);
        let words = format!("find {OWN_FOLDERS} ! -user {} -exec chown -h {us} {{}} +", us.uid);
        self.change_owner(image, folder, words.split(' ').map(String::from).collect()).await
    }

    /// Gives the checkout's owner what root has made there since a shell began.
    pub async fn give_back_checkout(
        &self,
        image: &str,
        checkout: &Path,
        since: FileTime,
    ) -> Result<(), Fault> {
        let owner = Owner::of(&checkout.metadata().map_err(Fault::runner)?);
        if owner.uid == 0 || self.description.is_rootless {
            return Ok(());
        }
        let top = checkout.to_owned();
        for paths in blocking(move || made_by_root(&top, since)).await?.chunks(PATHS_AT_ONCE) {
            let command = [&["chown".into(), "-hR".into(), owner.to_string()], paths].concat();
            self.change_owner(image, checkout, command).await?;
        }
        Ok(())
    }

    async fn change_owner(
        &self,
        image: &str,
        folder: &Path,
        command: Vec<String>,
    ) -> Result<(), Fault> {
        let mut spec =
            Spec { command, binds: vec![Bind::new(folder, OWN_FOLDERS)], ..Spec::idle(image) };
        spec.container.user = Some("0".into());
        spec.container.network = Some("none".into());
        let run = async |helper: &EngineContainer| {
            helper.start(false).await?;
            self.answer("change the files' owner", helper.wait()).await?
        };
        let why = match self.with_container(&spec, run).await {
            Ok(0) => return Ok(()),
            Ok(status) => format!("the image's {} exited {status}", spec.command[0]),
            Err(fault) => fault.message,
        };
        Err(Fault::runner(format!(
            "root still owns files that a container wrote in {}, since {why}; give them to yourself with `sudo chown`",
            folder.display()
        )))
    }
}

/// What root has made in `folder` since then, less what lies in a new folder, as a helper sees it.
fn made_by_root(folder: &Path, since: FileTime) -> Vec<String> {
    let mut found = Vec::new();
    let mut walk = walkdir::WalkDir::new(folder).min_depth(1).same_file_system(true).into_iter();
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        let is_new = |it: std::fs::Metadata| {
            it.uid() == 0 && it.created().is_ok_and(|made| FileTime::of(made).is_since(since))
        };
        if entry.path().symlink_metadata().is_ok_and(is_new) {
            let within = entry.path().strip_prefix(folder).ok().and_then(Path::to_str);
            found.extend(within.map(|path| format!("{OWN_FOLDERS}/{path}")));
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
        }
    }
    found
}
