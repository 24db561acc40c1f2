//! Makes the container for each step of one target.
//!
//! A container binds the step's folders, if the engine sees them and both its user and ours can
//! work in them. Otherwise `courier` takes them to the engine and back.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use async_trait::async_trait;
use bollard::container::AttachContainerResults;

use super::container::{EngineContainer, VolumeMount};
use super::courier::Courier;
use super::engine::Engine;
use super::image::ImageSettings;
use super::overlay::Overlay;
use super::sandbox::InContainer;
use super::spec::{OWN_FOLDERS, Spec, VARIABLES, WORKSPACE};
use super::standby::Standby;
use super::unpack::Unpacking;
use super::{Docker, ownership, survey};
use crate::backend::keep::copy_failed;
use crate::backend::local::fault;
use crate::backend::state::first_root;
use crate::backend::workspace::{Access, Bind, View};
use crate::backend::{Abilities, Launch, Launcher, Paths, Process, Shared, blocking};
use crate::outcome::Fault;
use crate::source::{FileTime, Owner};
use crate::suite::{Job, Work};
use crate::warning::Warning;

pub const FASTER: &str =
    "use an engine that sees $XDG_CACHE_HOME, and an image whose user is root or you";

pub struct Containers {
    pub(super) docker: Rc<Docker>,
    pub(super) engine: Engine,
    pub(super) shared: Rc<Shared>,
    work: Work,
    /// The id of the target's image, and of the one that steps start from.
    pub(super) image: String,
    start: RefCell<String>,
    /// The paths that the image declares with `VOLUME`.
    volumes: Vec<String>,
    /// `None` if the image does not know the user.
    user: Option<Owner>,
    /// The folders above mounts and caches that the image lacks. The engine would make them as root.
    missing_folders: BTreeSet<PathBuf>,
    state: OnceCell<Attached>,
    standby: RefCell<Option<Standby>>,
    /// Held while a cache is sent or brought back, so that no two steps do that at once.
    pub(super) caches_in_transit: tokio::sync::Mutex<()>,
}

struct Attached {
    folder: PathBuf,
    is_seen: bool,
    /// The image's user cannot share files with ours.
    has_other_user: bool,
}

impl Containers {
    pub async fn new(
        docker: Rc<Docker>,
        shared: Rc<Shared>,
        setup: &Job,
        image: String,
        settings: ImageSettings,
    ) -> Result<Self, Fault> {
        let work = setup.work.clone();
        let engine = docker.engine().await?;
        let name = work.container.user.clone().unwrap_or(settings.user);
        let mut user = Some(Owner::ROOT);
        let mut missing_folders = BTreeSet::new();
        // Root can write anywhere, so nothing more need be known.
        if !["", "0", "root", "0:0"].contains(&name.as_str()) {
            let mounts = work.container.mounts.iter().map(|mount| mount.place());
            let places: Vec<_> =
                mounts.chain(work.caches.values().map(|it| it.to_string().into())).collect();
            let look = async |it: &EngineContainer| {
                Ok((survey::owner(it, &name).await?, survey::missing_folders(it, &places).await?))
            };
            (user, missing_folders) = engine.with_container(&Spec::idle(&image), look).await?;
        }
        Ok(Self {
            docker,
            engine,
            shared,
            work,
            start: image.clone().into(),
            image,
            volumes: settings.volumes,
            user,
            missing_folders,
            state: OnceCell::new(),
            standby: RefCell::default(),
            caches_in_transit: Default::default(),
        })
    }

    /// The folders that the step is to see, each before those that lie in it.
    fn binds(&self, launch: &Launch, view: &View) -> Result<Vec<Bind>, Fault> {
        let mut binds = [Bind::of_sandbox(&launch.root), launch.caches.clone()].concat();
        // The engine would cover the source with a new volume there.
        for volume in self.volumes.iter().map(Path::new) {
            let source = view.find_folder(volume).map_err(fault)?;
            let is_bound = binds.iter().any(|bind| bind.place == volume);
            if !is_bound && !source.starts_with(&view.rest) {
                fs::create_dir_all(&source).map_err(fault)?;
                binds.push(Bind::new(source, volume));
            }
        }
        Ok(binds)
    }

    /// The suite's own mounts may be on another machine, so what is needed of them is fetched.
    fn view(&self, launch: &Launch) -> Result<View, Fault> {
        let mut view = View::of_container(&launch.root, launch.own.join("fetched"));
        let mut binds = launch.caches.clone();
        for mount in &self.work.container.mounts {
            let place = view.follow(&mount.place()).map_err(fault)?;
            binds.push(Bind::new(view.rest.join(place.strip_prefix("/").unwrap_or(&place)), place));
        }
        binds.sort_by(|a, b| a.place.cmp(&b.place));
        binds.into_iter().try_for_each(|bind| view.add(bind)).map_err(fault)?;
        Ok(view)
    }

    /// Adds the step's folders to `spec`, and to `step` what must be undone afterwards.
    async fn mount(
        &self,
        launch: &Launch,
        is_bound: bool,
        spec: &mut Spec,
        step: &mut Extras,
    ) -> Result<(), Fault> {
        let binds = self.binds(launch, &step.view)?;
        if !is_bound {
            let courier = step
                .courier
                .insert(Courier::new(&self.engine, &self.image, launch, self.user).await?);
            spec.binds = courier.send_workspace(binds).await?;
            return Ok(());
        }
        for bind in binds.into_iter().chain(launch.checkout.clone()) {
            if bind.access != Access::Overlay {
                spec.binds.push(bind);
                continue;
            }
            let overlay = Overlay::create(&self.engine, &bind.source).await?;
            spec.volumes
                .push(VolumeMount { volume: overlay.merged.name.clone(), place: bind.place });
            step.overlays.push(overlay);
        }
        if step.runner.is_some() {
            // Seen from there, they have none of the suite's mounts in them.
            let caches = launch.caches.iter().filter(|cache| cache.access == Access::ReadWrite);
            step.own_folders =
                [&launch.root].into_iter().chain(caches.map(|it| &it.source)).cloned().collect();
            for (number, folder) in step.own_folders.iter().enumerate() {
                spec.binds.push(Bind::new(folder, format!("{OWN_FOLDERS}/{number}")));
            }
        }
        Ok(())
    }

    async fn spec(&self, launch: &Launch, step: &mut Extras) -> Result<Spec, Fault> {
        let state = self.state.get().ok_or_else(|| Fault::internal("no state is attached"))?;
        let is_shell = launch.checkout.is_some();
        let is_bound = state.is_seen && (is_shell || !state.has_other_user);
        let runner = ownership::runner(&self.engine);
        let stale = launch.start.stale_files(&launch.step);
        let Shared { site, secrets, .. } = &*self.shared;
        let image = self.start.borrow().clone();
        let mut own_step = launch.step.clone();
        let gpus = if self.engine.description.is_rootless && !self.work.container.privileged {
            crate::backend::container_rules::gpus_to_pass(site, &mut own_step, &launch.gpus)
        } else {
            launch.gpus.clone()
        };
        let mut spec = Spec::new(site, &self.work.container, &own_step, &image, &gpus, &stale);
        spec.state = Some(state.folder.clone());
        let mut user = self.user;
        if is_bound && state.has_other_user {
            spec.container.user = Some(runner.to_string());
            user = Some(runner);
        }
        step.is_root = user.is_some_and(|user| user.uid == 0);
        if is_bound && step.is_root && !rustix::process::geteuid().is_root() {
            step.runner = Some(runner);
        }

        let variables = spec.take_variables(&launch.step, secrets);
        let file = launch.root.join(&VARIABLES[1..]);
        if is_shell {
            let for_anyone = fs::Permissions::from_mode(0o666);
            let written = fs::write(&file, spec.attend(&variables, step.runner));
            written.and_then(|()| fs::set_permissions(&file, for_anyone)).map_err(fault)?;
        } else {
            let places = launch.caches.iter().map(|cache| cache.place.clone());
            let places = places.chain(self.volumes.iter().map(PathBuf::from)).collect();
            step.variables =
                spec.supervise(&launch.step, &launch.start, places, &variables, step.runner);
        }
        self.mount(launch, is_bound, &mut spec, step).await?;
        if is_shell && !is_bound {
            fs::write(&file, "").map_err(fault)?;
        }
        Ok(spec)
    }

    /// It comes with its input and output if it has been started already.
    async fn container(
        &self,
        launch: &Launch,
        step: &mut Extras,
    ) -> Result<(EngineContainer, Option<AttachContainerResults>), Fault> {
        let spec = self.spec(launch, step).await?;
        let is_a_jobs = launch.step.role.runs_the_users_command();
        let is_first = self.state.get().is_some_and(|it| first_root(&it.folder) == launch.root);
        let standby = self.standby.borrow_mut().take_if(|_| is_a_jobs && is_first);
        if let Some(standby) = standby {
            if standby.will_do_for(&spec).await {
                tracing::debug!("its container has been waiting");
                return Ok((standby.container, Some(standby.attached)));
            }
            self.docker.remove_meanwhile(standby.container);
        }
        let mut container = EngineContainer::create(&self.engine, &spec).await?;
        container.mount_points.extend(self.volumes.iter().map(PathBuf::from));
        self.add_folders(&container, launch).await?;
        Ok((container, None))
    }

    /// Starts the container of the step that is to follow `prepare` in its folders.
    pub(super) async fn start_standby(&self, prepare: &Launch) -> Result<(), Fault> {
        let Some((step, gpus)) = prepare.next.clone() else { return Ok(()) };
        let is_bound = self.state.get().is_some_and(|it| it.is_seen && !it.has_other_user);
        let mounts = &self.work.container.mounts;
        // The engine follows links to those places, and `prepare` may be changing them.
        let mut places =
            mounts.iter().map(|it| it.place()).chain(self.volumes.iter().map(Into::into));
        if !is_bound
            || places.any(|it: PathBuf| it.parent().is_some_and(|it| it.starts_with(WORKSPACE)))
        {
            return Ok(());
        }
        let launch = Launch { step, gpus, ..prepare.clone() };
        let spec = self.spec(&launch, &mut Extras::new(self.view(&launch)?)).await?;
        let workspace = launch.root.join(&WORKSPACE[1..]);
        let points = launch.start.mounted.iter().map(|point| workspace.join(point));
        let mounted = mounts.iter().filter_map(|mount| mount.host_path(&self.shared.site.folder));
        let folders =
            spec.binds.iter().map(|bind| bind.source.clone()).chain(points).chain(mounted);
        let folders = folders.collect();
        let fill = async |container: &EngineContainer| self.add_folders(container, &launch).await;
        self.standby.replace(Some(Standby::start(&self.engine, spec, folders, fill).await?));
        Ok(())
    }

    /// Gives the step's user the folders that the engine would make as root.
    async fn add_folders(&self, container: &EngineContainer, launch: &Launch) -> Result<(), Fault> {
        let overlays = launch.caches.iter().filter(|cache| cache.access == Access::Overlay);
        let mut folders: Vec<_> = overlays.map(|cache| cache.place.clone()).collect();
        if *self.start.borrow() == self.image {
            folders.extend(self.missing_folders.clone());
        }
        if folders.is_empty() || self.user == Some(Owner::ROOT) {
            return Ok(());
        }
        let add = move |tar: &mut super::container::Upload| {
            folders.iter().try_for_each(|it| tar.add_folder(it.strip_prefix("/").unwrap_or(it)))
        };
        container.upload_to("/", self.user, add).await
    }
}

/// What a step has beside its container.
pub struct Extras {
    pub view: View,
    pub courier: Option<Courier>,
    pub overlays: Vec<Overlay>,
    /// What the step reads from stdin as it starts.
    pub variables: Option<String>,
    pub is_root: bool,
    /// Our user as the container knows it, if the step's files must be given back to it.
    pub runner: Option<Owner>,
    pub own_folders: Vec<PathBuf>,
}

impl Extras {
    fn new(view: View) -> Self {
        Self {
            view,
            courier: None,
            overlays: Vec::new(),
            variables: None,
            is_root: false,
            runner: None,
            own_folders: Vec::new(),
        }
    }

    /// Once the container is gone.
    pub async fn remove(&self, engine: &Engine) -> Result<(), Fault> {
        if let Some(courier) = &self.courier {
            courier.remove().await?;
        }
        for overlay in &self.overlays {
            overlay.remove(engine).await?;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Launcher for Containers {
    async fn attach(&self, state: &Path) -> Result<Abilities, Fault> {
        let sight =
            survey::sight(&self.engine, &self.image, state, !self.work.caches.is_empty()).await?;
        let runner = ownership::runner(&self.engine);
        let can_give_away =
            rustix::process::geteuid().is_root() && !self.engine.description.is_rootless;
        let can_share = |user: Owner| can_give_away || user.uid == 0 || user.uid == runner.uid;
        let has_other_user = !self.user.is_some_and(can_share);
        let why_sent = match sight.why_unseen.clone() {
            None if has_other_user => Some("the image's user is neither root nor you".to_owned()),
            why => why,
        };
        if let Some(why) = &why_sent {
            tracing::warn!("each step's files are sent to the engine, since {why}");
        }
        let is_seen = sight.why_unseen.is_none();
        self.state.get_or_init(|| Attached { folder: state.into(), is_seen, has_other_user });
        Ok(Abilities {
            paths: Paths::InContainer,
            owner: self.user.filter(|_| can_give_away && why_sent.is_none()),
            has_overlays: sight.has_overlays && why_sent.is_none(),
            has_coarse_times: why_sent.is_some(),
            has_live_shell: is_seen,
            why_slow: why_sent.map(|why| {
                format!("each step's files go to the engine and back, since {why}; {FASTER}")
            }),
        })
    }

    async fn copy_from_image(&self, place: &Path, to: &Path) -> Result<(), Fault> {
        let copy = async |image: &EngineContainer| {
            let tar = image.download(&format!("{}/", place.display()));
            let to = to.to_owned();
            let unpack = move || Unpacking::default().unpack(tar, &|path| Some(to.join(path)));
            blocking(unpack).await?.map_err(copy_failed)
        };
        self.engine.with_container(&Spec::idle(&self.image), copy).await
    }

    async fn start_from(&self, image: &str) -> Result<bool, Fault> {
        let Some(id) = self.engine.image_id(image).await? else { return Ok(false) };
        self.start.replace(id);
        Ok(true)
    }

    async fn create(self: Rc<Self>, launch: Launch) -> Result<(Box<dyn Process>, View), Fault> {
        let view = self.view(&launch)?;
        let mut extras = Extras::new(view.clone());
        // What a signal leaves half made is removed by the run's last sweep.
        let (container, attached) =
            match self.shared.unless_interrupted(self.container(&launch, &mut extras)).await {
                Ok(container) => container,
                Err(fault) => {
                    let _ = extras.remove(&self.engine).await;
                    return Err(fault);
                }
            };
        let process = InContainer {
            target: self,
            container,
            extras,
            launch,
            standby: attached.into(),
            helper: OnceCell::new(),
            has_changed_a_folder: false,
            old_files: Default::default(),
            created: FileTime::now(),
        };
        Ok((Box::new(process), view))
    }
}

/// What `prepare` writes in the image's other volumes is in no image and in no folder of ours.
pub fn lost_volumes(work: &Work, settings: &ImageSettings) -> Option<Warning> {
    let is_kept = |path: &&String| {
        let mut caches = work.caches.values().map(ToString::to_string);
        let mut mounts = work.container.mounts.iter().map(|mount| mount.place());
        Path::new(path).starts_with(WORKSPACE)
            || caches.any(|cache| Path::new(path).starts_with(cache))
            || mounts.any(|mount| mount == Path::new(path))
    };
    let lost = crate::text::list(settings.volumes.iter().filter(|path| !is_kept(path)));
    if work.prepare.is_none() || lost.is_empty() {
        return None;
    }
    Some(Warning::VolumesNotKept { volumes: lost })
}
