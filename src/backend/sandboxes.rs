//! [`Sandboxes`] is one target, as `execute` sees it. It joins the target's back end to its stored
//! state, and makes a fresh [`Sandbox`] for each step.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::local::{fault, remove_tree};
use super::sandbox::Sandbox;
use super::state::layer::Layer;
use super::state::{Cache, Inputs, Recipe, State, claim, first_root, path_of};
use super::workspace::layout::WORKSPACE;
use super::workspace::tree::Tree;
use super::workspace::{MountPoint, SharedFolder, SourceFile, Start, source_tree};
use super::{
    Abilities, Backends, Destination, Fetched, Launcher, Paths, Progress, Say, Shared, blocking,
};
use crate::machine::Gpu;
use crate::outcome::Fault;
use crate::plan::Step;
use crate::source::{FileTime, Form};
use crate::store::Image;
use crate::suite::{CachePlace, Job};
use crate::text;
use crate::warning::Warning;

/// Copying this many bytes takes longer than starting a container and reading it afterwards.
const HEAVY: u64 = 256 << 20;

pub struct Sandboxes {
    shared: Rc<Shared>,
    backends: Backends,
    setup: Job,
    is_for_helpers: bool,
    target: OnceCell<Rc<Target>>,
}

/// A target whose image is here, and whose state this run holds.
pub(super) struct Target {
    pub shared: Rc<Shared>,
    pub backends: Backends,
    pub setup: Job,
    pub launcher: Rc<dyn Launcher>,
    pub fetched: Fetched,
    pub abilities: Abilities,
    pub state: Arc<State>,
    pub inputs: Inputs,
    /// The time that steps see each path of the source have, if not the checkout's.
    times: HashMap<OsString, FileTime>,
    /// Of the mounts in the workspace, by their places.
    mounts: Vec<MountPoint>,
    /// Of each of the state's caches. One that lies outside the sandbox has its place here.
    pub caches: Vec<MountPoint>,
    /// What steps start with. `prepare` replaces it.
    pub start: RefCell<Arc<Start>>,
    is_heavy: Cell<bool>,
    /// The back end's name for what `prepare` wrote outside the sandbox's folders.
    pub outside: RefCell<Option<String>>,
    /// The step that is expected to follow `prepare`, and its GPUs.
    pub after_prepare: RefCell<Option<(Step, Vec<Gpu>)>>,
    /// Held by the step that runs in the first slot itself.
    pub first_slot: Arc<Semaphore>,
}

impl Sandboxes {
    pub fn new(shared: Rc<Shared>, backends: Backends, setup: &Job) -> Self {
        Self {
            shared,
            backends,
            setup: setup.clone(),
            is_for_helpers: false,
            target: OnceCell::new(),
        }
    }

    /// For steps that need no source, beside the target's own set-up. They leave its state alone.
    pub fn for_helpers(shared: Rc<Shared>, backends: Backends, setup: &Job) -> Self {
        let mut bare = Self { is_for_helpers: true, ..Self::new(shared, backends, setup) };
        bare.setup.work.prepare = None;
        bare.setup.work.caches.clear();
        bare
    }

    pub(super) fn target(&self) -> Result<&Rc<Target>, Fault> {
        self.target.get().ok_or_else(|| Fault::internal("a target was not opened"))
    }

    /// Fetches the target's image, and brings its state up to date with the source and with the
    /// `jobs` that will run. Steps can then run. It returns the image, and warnings.
    pub async fn open(
        &self,
        jobs: &[&Job],
        log: &Destination,
        say: Say<'_>,
    ) -> Result<(Option<Image>, Vec<Warning>), Fault> {
        let Self { shared, backends, setup, .. } = self;
        let fetch = backends.of(setup).fetch(shared.clone(), setup, log, say);
        let (launcher, fetched) = shared.unless_interrupted(fetch).await?;
        let state =
            claim::claim(shared, backends, setup, &fetched, self.is_for_helpers, say).await?;
        let abilities = shared.unless_interrupted(launcher.attach(state.folder())).await?;
        fs::create_dir_all(first_root(state.folder())).map_err(fault)?;

        let globs = setup.work.prepare.as_ref().and_then(|prepare| prepare.inputs.as_deref());
        let mut target = Target {
            shared: shared.clone(),
            backends: backends.clone(),
            setup: setup.clone(),
            inputs: if shared.site.identity.is_of_trials {
                Inputs::Known(shared.snapshot.items.keys().cloned().collect())
            } else {
                Inputs::find(&shared.snapshot, globs)
            },
            launcher,
            fetched,
            abilities,
            state,
            times: HashMap::new(),
            mounts: Vec::new(),
            caches: Vec::new(),
            start: RefCell::default(),
            is_heavy: Cell::default(),
            outside: RefCell::default(),
            after_prepare: RefCell::default(),
            first_slot: Semaphore::new(1).into(),
        };
        if target.keeps_builds() {
            let state = target.state.clone();
            let snapshot = shared.snapshot.clone();
            let inputs = target.inputs.clone();
            let setup = setup.clone();
            // A shell's command is not among them, and has private caches.
            let in_suite = shared.site.jobs_with_caches.clone();
            let fill_caches = jobs.iter().filter(|job| in_suite.contains(&job.id.to_string()));
            let jobs: Vec<_> = fill_caches.map(|&job| job.clone()).collect();
            let inherited = target.fetched.inherited.clone();
            let follow = blocking(move || {
                let read = || Recipe::of(&setup, &jobs, &inherited, &snapshot, &inputs);
                let recipe = if state.caches.is_empty() { Recipe::default() } else { read() };
                state.follow_source(&snapshot, &inputs, recipe, &in_suite)
            });
            let (times, notices) = follow.await?.map_err(fault)?;
            target.times = times;
            notices.iter().for_each(|news| say(Progress::Notice(shared.secrets.redact(news))));
        }
        for cache in target.state.caches.iter().filter(|cache| !cache.folder.exists()) {
            let make = make_cache(cache, &*target.launcher, &target.abilities);
            shared.unless_interrupted(make).await?;
        }
        let tree = target.source_tree();
        target.find_mount_points(&tree);
        target.set_start(tree, &Layer::default(), Tree::new());
        let opened = (target.fetched.image.clone(), target.warnings());
        self.target.get_or_init(|| target.into());
        Ok(opened)
    }

    /// The labels of the target's image.
    pub fn labels(&self) -> Vec<(String, String)> {
        self.target().map(|target| target.fetched.labels.clone()).unwrap_or_default()
    }

    /// Says which step will most likely follow `prepare`, so that it can be made ready meanwhile.
    pub fn expect_after_prepare(&self, step: Step, gpus: Vec<Gpu>) {
        let Ok(target) = self.target() else { return };
        // One that wrote in the image last time will again, and jobs then start from another image.
        let makes_an_image = target.state.saved().is_some_and(|saved| saved.outside.is_some());
        if !makes_an_image && !self.shared.site.is_ad_hoc {
            target.after_prepare.replace(Some((step, gpus)));
        }
    }

    /// Whether `prepare` left so much that waiting for a sandbox beats having one more.
    pub fn are_heavy(&self) -> bool {
        self.target().is_ok_and(|target| target.is_heavy.get())
    }

    /// Whether a step that waits for its turn should make its sandbox meanwhile.
    pub fn is_worth_making_early(&self) -> bool {
        let in_container = |target: &Rc<Target>| target.abilities.paths == Paths::InContainer;
        self.target().is_ok_and(in_container) && !self.are_heavy()
    }

    /// Why steps cost more here than they need to, and how to avoid that, if they do.
    pub fn why_slow(&self) -> Option<String> {
        self.target().ok()?.abilities.why_slow.clone()
    }

    pub async fn sandbox(&self, step: &Step, gpus: &[Gpu]) -> Result<Sandbox, Fault> {
        Sandbox::new(self.target()?.clone(), step, gpus, None).await
    }
}

/// A new cache starts with what the image has at its place, as a volume of Docker's does.
async fn make_cache(
    cache: &Cache,
    launcher: &dyn Launcher,
    abilities: &Abilities,
) -> Result<(), Fault> {
    let draft = cache.folder.with_added_extension("new");
    remove_tree(&draft).and_then(|()| fs::create_dir(&draft)).map_err(fault)?;
    if let CachePlace::Elsewhere(_) = cache.place {
        launcher.copy_from_image(Path::new(&cache.place.to_string()), &draft).await?;
    }
    if let Some(owner) = abilities.owner {
        super::workspace::tree::walk(&draft).for_each(|(path, _)| owner.give(&draft.join(path)));
    }
    // A job may change its user before it writes there.
    let for_anyone = std::os::unix::fs::PermissionsExt::from_mode(0o777);
    fs::set_permissions(&draft, for_anyone).map_err(fault)?;
    fs::rename(draft, &cache.folder).map_err(fault)
}

impl Target {
    /// Whether one step's files reach another, so that they must have the same paths and right times.
    pub fn keeps_builds(&self) -> bool {
        self.setup.work.prepare.is_some() || !self.state.caches.is_empty()
    }

    pub fn source_tree(&self) -> Tree {
        let time_of = |path: &Path| self.times.get(path.as_os_str()).copied();
        source_tree(&self.shared.snapshot, self.abilities.owner, time_of)
    }

    fn find_mount_points(&mut self, tree: &Tree) {
        for mount in &self.setup.work.container.mounts {
            let is_file = mount.host_path(&self.shared.site.folder).is_some_and(|it| it.is_file());
            let place = mount.place();
            if let Some(place) = place.strip_prefix("/").ok().filter(|it| it.starts_with(WORKSPACE))
            {
                self.mounts.push(MountPoint::at(place, is_file, tree));
            }
        }
        let point_of = |cache: &Cache| MountPoint::at(&path_of(&cache.place), false, tree);
        self.caches = self.state.caches.iter().map(point_of).collect();
    }

    /// The mount points that lie in a sandbox's own folders.
    pub fn mount_points(&self) -> Vec<MountPoint> {
        let caches = self.state.caches.iter().zip(&self.caches);
        let inside = caches.filter(|(cache, _)| !matches!(cache.place, CachePlace::Elsewhere(_)));
        self.mounts.iter().chain(inside.map(|(_, point)| point)).cloned().collect()
    }

    /// Has later steps start with this layer, whose files are `files`, over the source's `tree`.
    pub fn set_start(&self, mut tree: Tree, layer: &Layer, files: Tree) {
        let snapshot = &self.shared.snapshot;
        let source_file = |(path, content): (&PathBuf, &crate::source::Content)| {
            let size =
                if let Form::File { size, .. } = snapshot.items[path].form { size } else { 0 };
            (path.clone(), SourceFile { content: content.clone(), size })
        };
        let mut source: BTreeMap<_, _> = snapshot.manifest.0.iter().map(source_file).collect();
        self.is_heavy.set(files.values().map(|node| node.size()).sum::<u64>() > HEAVY);
        layer.lay_over(files, &mut tree, &mut source, snapshot);
        let shared = SharedFolder::all_of(&self.shared.site, &self.setup, &self.state.caches);
        self.start.replace(Start::new(tree, source, &self.mount_points(), shared).into());
    }

    fn warnings(&self) -> Vec<Warning> {
        let mut warnings = self.fetched.warnings.clone();
        let is_hidden = |path: &&PathBuf| {
            self.mounts.iter().any(|it| Path::new(WORKSPACE).join(path).starts_with(&it.path))
        };
        let hidden = self.shared.snapshot.manifest.0.keys().filter(is_hidden);
        let hidden = text::list(hidden.map(|path| path.display()));
        if !hidden.is_empty() {
            warnings.push(Warning::MountHidesSource { files: hidden });
        }
        if let Some(why) = &self.shared.storage.why_temporary
            && self.keeps_builds()
            && !self.shared.site.no_cache
        {
            warnings.push(Warning::StateNotKept { why: why.clone() });
        }
        warnings
    }
}
