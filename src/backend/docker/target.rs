//! Readies a target's image, caches and source in the engine, and makes a container for each step.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;

use super::cache::CacheVolume;
use super::checkout::{self, OnCheckout};
use super::container::{EngineContainer, VolumeMount};
use super::contents::Contents;
use super::engine::Engine;
use super::image::ImageSettings;
use super::overlay::{CHANGES, Overlay, UNCHANGED, Volume};
use super::sandbox::{Base, InContainer, Workspace};
use super::spec::{Spec, WORKSPACE};
use super::survey::{self, OwnWorkspace};
use super::{Docker, build, saved};
use crate::backend::checkout::additions;
use crate::backend::saved::SavedName;
use crate::backend::workspace::{Prepared, Start};
use crate::backend::{Destination, Sandbox, Sandboxes, Say, Shared, blocking};
use crate::machine::Gpu;
use crate::outcome::Fault;
use crate::plan::{CacheUse, Step};
use crate::source::Owner;
use crate::store::{Image, Role};
use crate::suite::{Job, Origin};
use crate::text;

/// Up to this, copying the source in and out for each step is as quick as an overlay.
const SMALL_FILES: usize = 50;
const SMALL_BYTES: u64 = 2 << 20;

const ODD_WORKSPACE: &str = "the image has a link or a VOLUME in its /workspace";
pub const FASTER: &str =
    "use a Docker that runs as root, or keep large files in a mount or a cache";

pub struct Containers {
    docker: Rc<Docker>,
    shared: Rc<Shared>,
    setup: Job,
    base: Rc<RefCell<Base>>,
    fixtures: RefCell<Fixtures>,
}

/// What every container of a target is given, whatever its step.
#[derive(Clone, Default)]
struct Fixtures {
    owner: Option<Owner>,
    caches: Vec<CacheVolume>,
    /// The paths that the image declares with `VOLUME`.
    image_volumes: Vec<String>,
    image_labels: Vec<(String, String)>,
    /// The folders that caches are mounted at, which any user may write.
    cache_folders: Vec<PathBuf>,
    why_no_overlay: Option<String>,
    /// The image has a link or a `VOLUME` in its `/workspace`.
    has_odd_workspace: bool,
}

impl Containers {
    pub fn new(docker: Rc<Docker>, shared: Rc<Shared>, setup: Job) -> Self {
        let start = Start::of_source(&shared.snapshot, &shared.site, &setup).into();
        let base = RefCell::new(Base { start, ..Base::default() }).into();
        Self { docker, shared, setup, base, fixtures: RefCell::default() }
    }

    async fn engine(&self) -> Result<Engine, Fault> {
        self.shared.unless_interrupted(self.docker.engine()).await
    }

    /// A container that is never started, and has none of the user's mounts.
    async fn with_idle_container<T>(
        &self,
        volumes: &[VolumeMount],
        work: impl AsyncFnOnce(&EngineContainer) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let spec = Spec::idle(&self.base.borrow().image, self.setup.work.container.user.clone());
        let container =
            EngineContainer::create(&self.engine().await?, &spec, volumes, &self.shared.secrets)
                .await?;
        let result = self.shared.unless_interrupted(work(&container)).await;
        // If this fails, the run's last sweep tries again.
        let _ = container.remove().await;
        result
    }

    /// Finds the image's user, makes the caches, and finds which folders they need.
    async fn make_fixtures(&self, engine: &Engine, config: ImageSettings) -> Result<(), Fault> {
        let mut fixtures = Fixtures {
            owner: Some(Owner::ROOT),
            image_volumes: config.volumes,
            image_labels: config.labels,
            why_no_overlay: engine.description.why_no_overlay().map(str::to_owned),
            ..Fixtures::default()
        };
        for cache in self.shared.site.caches_of(&self.setup) {
            fixtures.caches.push(engine.open_cache(&cache, !self.shared.site.no_cache).await?);
        }
        let user = self.setup.work.container.user.clone().unwrap_or(config.user);
        let is_root = ["", "0", "root", "0:0"].contains(&user.as_str());
        // Root can write anywhere, so nothing more need be known.
        if !is_root {
            let look = async |image: &EngineContainer| {
                fixtures.owner = survey::owner(image, &user).await?;
                self.find_folders(image, &mut fixtures).await
            };
            self.with_idle_container(&[], look).await?;
        }
        self.fixtures.replace(fixtures);
        Ok(())
    }

    /// Finds the folders, at and above mounts and caches, that the image's user must be given.
    async fn find_folders(
        &self,
        image: &EngineContainer,
        fixtures: &mut Fixtures,
    ) -> Result<(), Fault> {
        let start = self.base.borrow().start.clone();
        let mut places: Vec<_> =
            self.setup.work.container.mounts.iter().map(|it| it.place()).collect();
        for cache in &fixtures.caches {
            let place = PathBuf::from(&cache.place);
            let real = match place.strip_prefix(WORKSPACE) {
                Ok(within) => start.follow(within).map(|real| Path::new(WORKSPACE).join(real)),
                // Giving a link the mode of a folder would replace it.
                Err(_) if image.look_at(&place).await?.is_some_and(|found| found.is_link) => None,
                Err(_) => Some(place.clone()),
            };
            fixtures.cache_folders.extend(real);
            places.push(place);
        }
        let is_in_a_mount =
            |place: &PathBuf| places.iter().any(|it| it != place && place.starts_with(it));
        let outermost: Vec<_> = (places.iter())
            .filter(|place| !place.starts_with(WORKSPACE) && !is_in_a_mount(place))
            .cloned()
            .collect();
        self.base.borrow_mut().missing_folders = survey::missing_folders(image, &outermost).await?;
        Ok(())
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
    fn warnings(&self, own: &OwnWorkspace) -> Vec<String> {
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

    fn is_small(&self) -> bool {
        let snapshot = &self.shared.snapshot;
        snapshot.listing.entries.len() <= SMALL_FILES && snapshot.bytes() <= SMALL_BYTES
    }

    /// The files that every step's upload begins with.
    fn contents(&self, with_source: bool) -> Contents {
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

    /// Sends the source into a volume, and tries an overlay of it. The inner error is an engine's
    /// refusal to mount one.
    async fn send_once(&self, from_image: bool) -> Result<Result<Volume, Fault>, Fault> {
        let engine = self.engine().await?;
        let volume = Volume::create(&engine, &[]).await?;
        let mount = VolumeMount { from_image, ..volume.at(WORKSPACE) };
        let source = Contents { cache_folders: Vec::new(), ..self.contents(true) };
        self.with_idle_container(&[mount], async |it: &EngineContainer| {
            source.upload(it, &[]).await
        })
        .await?;
        let trial = async {
            let overlay = Overlay::create(&engine, std::slice::from_ref(&volume)).await?;
            let mount =
                async |it: &EngineContainer| it.upload_to("/", |tar| tar.add_job_folders()).await;
            let mounted = self.with_idle_container(&[overlay.merged.at(WORKSPACE)], mount).await;
            mounted.and(overlay.remove(&engine).await)
        };
        Ok(trial.await.map(|()| volume))
    }

    /// Gives a step its workspace. `sandbox` removes the volumes that this makes.
    async fn mount_workspace(
        &self,
        step: &Step,
        engine: &Engine,
        mounts: &mut Mounts,
    ) -> Result<(), Fault> {
        let workspace = self.base.borrow().workspace.clone();
        match workspace {
            Workspace::Overlay { layers, unchanged } => {
                let overlay = Overlay::create(engine, &layers).await?;
                mounts.volumes.push(overlay.merged.at(WORKSPACE));
                if step.outputs.reads_workspace() {
                    mounts.volumes.push(overlay.upper.read_only_at(CHANGES));
                    mounts.volumes.push(unchanged.read_only_at(UNCHANGED));
                }
                mounts.workspace = Some(overlay);
            }
            // What `prepare` writes in a volume would not be in the image that is made from it.
            Workspace::Upload { in_volume } if !in_volume || step.role == Role::Prepare => {}
            Workspace::Upload { .. } | Workspace::InImage => {
                mounts.volumes.push(VolumeMount::fresh(WORKSPACE));
            }
            Workspace::Saved(_) => {
                let own = Volume::create(engine, &[]).await?;
                self.copy_prepared(&own, None).await?;
                mounts.volumes.push(own.at(WORKSPACE));
                mounts.own_workspace = Some(own);
            }
        }
        Ok(())
    }

    async fn mount_caches(
        &self,
        step: &Step,
        engine: &Engine,
        mounts: &mut Mounts,
    ) -> Result<(), Fault> {
        let Fixtures { caches, why_no_overlay, .. } = self.fixtures.borrow().clone();
        for cache in caches {
            match step.inputs.caches {
                CacheUse::Shared => mounts.volumes.push(cache.mount()),
                CacheUse::Empty => mounts.volumes.push(VolumeMount::fresh(&cache.place)),
                CacheUse::Private if why_no_overlay.is_some() => {
                    let fresh = VolumeMount::fresh(&cache.place);
                    mounts.volumes.push(VolumeMount { from_image: false, ..fresh });
                    mounts.caches_to_copy.push(cache);
                }
                CacheUse::Private => {
                    let overlay =
                        Overlay::create(engine, std::slice::from_ref(&cache.volume)).await?;
                    mounts.volumes.push(overlay.merged.at(&cache.place));
                    mounts.caches.push(overlay);
                }
            }
        }
        Ok(())
    }

    async fn fill(
        &self,
        container: &EngineContainer,
        step: &Step,
        mounts: &Mounts,
    ) -> Result<(), Fault> {
        let is_uploaded =
            matches!(self.base.borrow().workspace, Workspace::Upload { .. } | Workspace::Saved(_));
        let mut contents = self.contents(step.inputs.source && is_uploaded);
        contents.canary = contents.start.canary(step)?;
        let mut volumes = self.fixtures.borrow().image_volumes.clone();
        volumes.extend(mounts.volumes.iter().map(|mount| mount.target.clone()));
        volumes.retain(|path| Path::new(path).starts_with(WORKSPACE));
        contents.upload(container, &volumes).await?;
        for cache in &mounts.caches_to_copy {
            let copy = async |holder: &EngineContainer| {
                cache.copy(holder, container, contents.owner).await
            };
            self.with_idle_container(&[cache.mount()], copy).await?;
        }
        Ok(())
    }

    /// Copies to a new volume the workspace that `prepare` left, or `only` a part of it.
    async fn copy_prepared(&self, volume: &Volume, only: Option<Prepared>) -> Result<(), Fault> {
        let copy = async |from: &EngineContainer| {
            let fill = async |to: &EngineContainer| saved::copy_workspace(from, to, only).await;
            self.with_idle_container(&[volume.at(saved::FILLING)], fill).await
        };
        self.with_prepared(copy).await
    }

    /// A container that is never started, whose workspace has all that `prepare` left.
    async fn with_prepared<T>(
        &self,
        work: impl AsyncFnOnce(&EngineContainer) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mounts = match &self.base.borrow().workspace {
            Workspace::Overlay { unchanged: volume, .. } | Workspace::Saved(volume) => {
                vec![volume.read_only_at(WORKSPACE)]
            }
            Workspace::Upload { .. } | Workspace::InImage => Vec::new(),
        };
        self.with_idle_container(&mounts, work).await
    }
}

/// The volumes of one step.
#[derive(Default)]
struct Mounts {
    volumes: Vec<VolumeMount>,
    workspace: Option<Overlay>,
    caches: Vec<Overlay>,
    caches_to_copy: Vec<CacheVolume>,
    own_workspace: Option<Volume>,
}

#[async_trait(?Send)]
impl Sandboxes for Containers {
    async fn fetch_image(&self, log: &Destination, say: Say<'_>) -> Result<Option<Image>, Fault> {
        let engine = self.engine().await?;
        let site = &self.shared.site;
        let mut image = match &self.setup.work.origin {
            Origin::Host => return Ok(None),
            Origin::Image(name) => {
                Image::new(name, &engine.pull_and_hold(name, site.pull, say).await?)
            }
            Origin::Build(build) => {
                let name = build::tag(self.setup.id.target(), build);
                Image::new(&name, &engine.build(&name, build, site, log, say).await?)
            }
        };
        self.base.borrow_mut().image.clone_from(&image.id);
        let config = engine.settings_of(&image.id).await?;
        if matches!(self.setup.work.origin, Origin::Image(_)) {
            image.digest = config.digest_for(&image.name);
        }
        self.make_fixtures(&engine, config).await?;
        Ok(Some(image))
    }

    fn labels(&self) -> Vec<(String, String)> {
        self.fixtures.borrow().image_labels.clone()
    }

    async fn send_source(&self) -> Result<Vec<String>, Fault> {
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
            match self.send_once(true).await? {
                Ok(volume) => {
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
        Ok(self.warnings(&own))
    }

    async fn save(&self, name: &SavedName, prepared: &Prepared) -> Result<(), Fault> {
        if self.fixtures.borrow().has_odd_workspace {
            return Err(Fault::runner(ODD_WORKSPACE));
        }
        let engine = self.engine().await?;
        let volume = engine.create_saved_volume(name).await?;
        self.copy_prepared(&volume, Some(prepared.clone())).await?;
        let image = self.base.borrow().image.clone();
        engine.add_name(&image, &saved::image_name(name)).await
    }

    async fn start_from_saved(
        &self,
        name: &SavedName,
        prepared: &Prepared,
        start: Start,
    ) -> Result<bool, Fault> {
        let engine = self.engine().await?;
        let Fixtures { caches, why_no_overlay, .. } = self.fixtures.borrow().clone();
        let image = engine.image_id(&saved::image_name(name)).await?;
        let volume = Volume::find(&engine, &name.to_string()).await?;
        let (Some(image), Some(volume)) = (image, volume) else { return Ok(false) };
        if caches.iter().any(|cache| cache.is_new) {
            return Ok(false);
        }
        self.base.replace(Base {
            image,
            workspace: Workspace::Saved(volume.clone()),
            start: start.into(),
            replaced: prepared.replaced(),
            ..Base::default()
        });
        if why_no_overlay.is_none() {
            match self.send_once(false).await? {
                Ok(source) => {
                    let layers = vec![volume, source];
                    let unchanged = Volume::stack(&engine, &layers).await?;
                    self.base.borrow_mut().workspace = Workspace::Overlay { layers, unchanged };
                }
                Err(refusal) => self.fixtures.borrow_mut().why_no_overlay = Some(refusal.message),
            }
        }
        Ok(true)
    }

    async fn run_on_checkout(&self, step: &Step, gpus: &[Gpu], say: Say<'_>) -> Result<i64, Fault> {
        if !Engine::is_local() {
            return Err(Fault::runner(
                "the engine is on another machine, so it cannot mount your checkout; use `probegate repro --shell`",
            ));
        }
        let Base { image, start, .. } = self.base.borrow().clone();
        let shell = OnCheckout {
            engine: self.engine().await?,
            shared: &self.shared,
            setup: &self.setup,
            user: self.fixtures.borrow().owner,
            exported: self.shared.scratch.join("prepared"),
            additions: additions(&self.shared, &self.setup, &start),
        };
        if !shell.additions.is_empty() {
            let export = async |it: &EngineContainer| {
                checkout::export(it, &shell.additions, &shell.exported).await
            };
            self.with_prepared(export).await?;
        }
        let caches: Vec<_> = self.fixtures.borrow().caches.iter().map(CacheVolume::mount).collect();
        let settings = &self.setup.work.container;
        shell
            .run(Spec::new(&self.shared.site, settings, step, &image, gpus, &[]), &caches, say)
            .await
    }

    fn is_worth_making_early(&self) -> bool {
        true
    }

    fn why_slow(&self) -> Option<String> {
        let why = self.fixtures.borrow().why_no_overlay.clone()?;
        let may_be_large = !self.is_small() || self.setup.work.prepare.is_some();
        may_be_large.then(|| format!("the workspace is copied, since {why}; {FASTER}"))
    }

    async fn sandbox(&self, step: &Step, gpus: &[Gpu]) -> Result<Box<dyn Sandbox>, Fault> {
        let engine = self.engine().await?;
        let mut mounts = Mounts::default();
        if step.inputs.source {
            self.mount_workspace(step, &engine, &mut mounts).await?;
        }
        self.mount_caches(step, &engine, &mut mounts).await?;
        let Base { image, start, .. } = self.base.borrow().clone();
        let Shared { site, secrets, .. } = &*self.shared;
        let settings = &self.setup.work.container;
        let mut spec = Spec::new(site, settings, step, &image, gpus, &start.stale_files(step));
        let mut variables = None;
        if step.role != Role::Shell {
            variables = spec.take_variables(step, secrets);
            spec.supervise(step, &start, mounts.workspace.is_some());
        }
        let mut container =
            EngineContainer::create(&engine, &spec, &mounts.volumes, secrets).await?;
        let of_image = self.fixtures.borrow().image_volumes.clone();
        container.mount_points.extend(of_image.into_iter().map(PathBuf::from));
        let filled = self.shared.unless_interrupted(self.fill(&container, step, &mounts)).await;
        let sandbox = Box::new(InContainer {
            docker: self.docker.clone(),
            container,
            start,
            workspace: mounts.workspace,
            own_workspace: mounts.own_workspace,
            caches: mounts.caches,
            variables,
            trailer: Arc::default(),
            later_steps: self.base.clone(),
        });
        match filled {
            Ok(()) => Ok(sandbox),
            Err(fault) => {
                let _ = sandbox.remove().await;
                Err(fault)
            }
        }
    }
}
