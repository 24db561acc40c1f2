//! Decides how a target's steps get the source. It is either sent once into a volume, of which each
//! step gets an overlay, or uploaded to each step's container.

use super::containers::{Containers, Fixtures};
use crate::backend::blocking;
use crate::backend::docker::container::{EngineContainer, VolumeMount};
use crate::backend::docker::contents::Contents;
use crate::backend::docker::overlay::{Overlay, Volume};
use crate::backend::docker::sandbox::Workspace;
use crate::backend::docker::spec::WORKSPACE;
use crate::backend::docker::survey::OwnWorkspace;
use crate::backend::workspace::Start;
use crate::outcome::Fault;
use crate::text;

/// Up to this, copying the source in and out for each step is as quick as an overlay.
const SMALL_FILES: usize = 50;
const SMALL_BYTES: u64 = 2 << 20;

pub const ODD_WORKSPACE: &str = "the image has a link or a VOLUME in its /workspace";

impl Containers {
    /// Chooses how steps get their workspace, and returns warnings.
    pub(super) async fn set_up_workspace(&self) -> Result<Vec<String>, Fault> {
        let own = self.read_own_workspace().await?;
        let work = &self.setup.work;
        let Fixtures { image_volumes, why_no_overlay, .. } = self.fixtures.borrow().clone();
        // An overlay sends nothing to a container that has the user's mounts, and reads none of them.
        let is_wanted = !self.is_small()
            || work.prepare.is_some()
            || !work.container.mounts.is_empty()
            || !work.caches.is_empty();
        let has_inner_volume =
            image_volumes.iter().any(|path| path.starts_with(&format!("{WORKSPACE}/")));
        let has_odd_workspace = own.is_no_folder || has_inner_volume;
        self.fixtures.borrow_mut().has_odd_workspace = has_odd_workspace;
        // No folder of an image's own can be renamed, until it has been copied to a volume.
        let mut workspace = Workspace::Upload { in_volume: own.has_folders };
        let refusal = if why_no_overlay.is_some() || !is_wanted {
            why_no_overlay
        } else if has_odd_workspace {
            Some(ODD_WORKSPACE.into())
        } else {
            let volume = self.fill_volume(true).await?;
            match self.try_overlay(&volume).await {
                Ok(()) => {
                    workspace =
                        Workspace::Overlay { layers: vec![volume.clone()], unchanged: volume };
                    None
                }
                Err(refusal) => Some(refusal.message),
            }
        };
        if let Some(why) = &refusal {
            tracing::warn!("no overlay: {why}");
            if work.prepare.is_some() && image_volumes.iter().any(|path| path == WORKSPACE) {
                return Err(Fault::runner(format!(
                    "this engine cannot keep what `prepare` leaves in the image's VOLUME /workspace, since {why}; remove that from the image"
                )));
            }
        }
        self.fixtures.borrow_mut().why_no_overlay = refusal;
        self.base.borrow_mut().workspace = workspace;
        Ok(self.source_warnings(&own))
    }

    /// Adds to the start what the image has in its own `/workspace`.
    async fn read_own_workspace(&self) -> Result<OwnWorkspace, Fault> {
        let look = async |image: &EngineContainer| {
            let image = image.clone();
            let mut start = Start::clone(&self.base.borrow().start);
            let read =
                blocking(move || OwnWorkspace::read(&image, &mut start).map(|own| (own, start)));
            let (own, start) = read.await??;
            self.base.borrow_mut().start = start.into();
            Ok(own)
        };
        self.with_idle_container(&[], look).await
    }

    /// What the image's own `/workspace`, its volumes and the mounts do to the source.
    fn source_warnings(&self, own: &OwnWorkspace) -> Vec<String> {
        let mut warnings = Vec::new();
        if !own.extra.is_empty() {
            warnings.push(format!(
                "the image's own /workspace adds files that the source lacks, and jobs see them: {}; \
                 build the image in another folder",
                text::list(own.extra.iter().map(|path| path.display()))
            ));
        }
        let start = &self.base.borrow().start;
        let hidden = self.shared.snapshot.manifest.0.keys().filter(|path| start.is_mounted(path));
        let hidden = text::list(hidden.map(|path| path.display()));
        if !hidden.is_empty() {
            warnings.push(format!("a mount hides these source files from jobs: {hidden}"));
        }
        let volumes = &self.fixtures.borrow().image_volumes;
        let lost = text::list(volumes.iter().filter(|path| *path != WORKSPACE));
        if self.setup.work.prepare.is_some() && !lost.is_empty() {
            warnings.push(format!(
                "jobs do not get what `prepare` writes in the image's own volumes: {lost}"
            ));
        }
        warnings
    }

    pub(super) fn is_small(&self) -> bool {
        let snapshot = &self.shared.snapshot;
        snapshot.listing.entries.len() <= SMALL_FILES && snapshot.bytes() <= SMALL_BYTES
    }

    /// The files that every step's upload begins with.
    pub(super) fn contents(&self, with_source: bool) -> Contents {
        let base = self.base.borrow();
        let fixtures = self.fixtures.borrow();
        Contents {
            owner: fixtures.owner,
            snapshot: self.shared.snapshot.clone(),
            start: base.start.clone(),
            with_source,
            replaced: base.replaced.clone(),
            missing_folders: base.missing_folders.clone(),
            cache_folders: fixtures.cache_folders.clone(),
            canary: None,
        }
    }

    /// Sends the source into a new volume, to be the lower layer of overlays.
    pub(super) async fn fill_volume(&self, from_image: bool) -> Result<Volume, Fault> {
        let volume = Volume::create(&self.engine().await?, &[]).await?;
        let mount = VolumeMount { from_image, ..volume.at(WORKSPACE) };
        let source = Contents { cache_folders: Vec::new(), ..self.contents(true) };
        self.with_idle_container(&[mount], async |it: &EngineContainer| {
            source.upload(it, &[]).await
        })
        .await?;
        Ok(volume)
    }

    /// Fails if the engine cannot mount an overlay of this volume.
    pub(super) async fn try_overlay(&self, volume: &Volume) -> Result<(), Fault> {
        let engine = self.engine().await?;
        let overlay = Overlay::create(&engine, std::slice::from_ref(volume)).await?;
        let mount =
            async |it: &EngineContainer| it.upload_to("/", |tar| tar.add_job_folders()).await;
        let mounted = self.with_idle_container(&[overlay.merged.at(WORKSPACE)], mount).await;
        mounted.and(overlay.remove(&engine).await)
    }
}
