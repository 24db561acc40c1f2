//! A [`Sandbox`] is a fresh place for one step: a slot of the target's state, filled with what the
//! step starts from, and the back end's process that sees it.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::{fs, io};

use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::keep::copy_failed;
use super::local::fault;
use super::sandboxes::Target;
use super::state::{Slot, State, first_root};
use super::workspace::layout::WORKSPACE;
use super::workspace::tree::tree_of;
use super::workspace::{
    Access, Bind, Differences, Files, Start, View, expected_in_shared_folders, source_tree,
};
use super::{Deadline, Ended, Launch, Logs, Paths, Process, Started, blocking};
use crate::machine::{Gpu, Holder};
use crate::outcome::Fault;
use crate::plan::{CacheUse, Step};
use crate::source::FileTime;
use crate::store::{Ending, Role};

pub struct Sandbox {
    pub(super) target: Rc<Target>,
    pub(super) process: Box<dyn Process>,
    pub(super) loan: Loan,
    start: Arc<Start>,
    view: View,
    /// What the step is expected to write in mounts and caches.
    expected: Vec<PathBuf>,
}

/// A slot that one step is using. Its methods block.
pub(super) struct Loan {
    state: Arc<State>,
    pub slot: Slot,
    has_source: bool,
    writes_caches: bool,
    /// When the step began to write in the caches, if it has since ended by itself.
    ended_by_itself: Option<FileTime>,
    /// The names of the caches of which the step has a copy.
    pub copies: Vec<String>,
    /// Each cache that was moved into the slot: its folder, and its path from the slot's root.
    moved: Vec<(PathBuf, PathBuf)>,
    /// Kept from when the step's files were collected, for as long as nothing has moved.
    pub differences: Option<Arc<Differences>>,
    _first_slot: Option<OwnedSemaphorePermit>,
}

/// How a step's folders are to be set up.
struct Filling {
    start: Arc<Start>,
    step: Step,
    /// For each of the state's caches, its path from the sandbox's root.
    points: Vec<PathBuf>,
    moves_caches: bool,
    uses_overlays: bool,
    cancel: CancellationToken,
}

impl Sandbox {
    /// With a `checkout`, the step is a shell's.
    pub(super) async fn new(
        target: Rc<Target>,
        step: &Step,
        gpus: &[Gpu],
        checkout: Option<Bind>,
    ) -> Result<Self, Fault> {
        let mut step = step.clone();
        let is_ad_hoc = target.shared.site.is_ad_hoc && step.role != Role::Prepare;
        if is_ad_hoc && step.inputs.caches == CacheUse::Shared {
            step.inputs.caches = CacheUse::Private;
        }
        let step = &step;
        let has_source = step.inputs.source;
        let has_fixed_paths = has_source && target.keeps_builds();
        let runs_alone = step.role == Role::Prepare || checkout.is_some();
        let paths = match target.abilities.paths {
            Paths::InContainer => Paths::InContainer,
            _ if !has_fixed_paths => Paths::Own,
            _ if runs_alone => Paths::InFirstSlot,
            paths => paths,
        };
        let start = if has_source {
            target.start.borrow().clone()
        } else {
            let tree = source_tree(&Default::default(), target.abilities.owner, |_| None);
            Start::new(tree, Default::default(), &[], Vec::new()).into()
        };
        let filling = Filling {
            start: start.clone(),
            step: step.clone(),
            points: target.caches.iter().map(|point| point.path.clone()).collect(),
            moves_caches: paths == Paths::InFirstSlot,
            // What is written in a shell must be found afterwards.
            uses_overlays: target.abilities.has_overlays && !runs_alone,
            cancel: target.shared.cancel.clone(),
        };
        let mut loan = Loan::take(&target, step, paths).await?;
        let (loan, caches) = blocking(move || {
            let caches = loan.fill(&filling);
            (loan, caches)
        })
        .await?;

        let create = async {
            target.shared.uninterrupted()?;
            let root = loan.slot.root.folder.clone();
            let seen_root = match paths {
                Paths::InContainer => "/".into(),
                Paths::InNamespace => first_root(target.state.folder()),
                Paths::InFirstSlot | Paths::Own => root.clone(),
            };
            let in_place = |bind: Bind| Bind { place: seen_root.join(&bind.place), ..bind };
            let launch = Launch {
                step: step.clone(),
                gpus: gpus.to_vec(),
                start: start.clone(),
                own: loan.slot.own(),
                caches: caches?.into_iter().map(in_place).collect(),
                paths,
                root,
                seen_root,
                checkout,
                next: target.after_prepare.borrow_mut().take_if(|_| step.role == Role::Prepare),
            };
            target.launcher.clone().create(launch).await
        };
        match create.await {
            Ok((process, view)) => {
                // Making a container takes longer than this, so only a host's step has to wait.
                let wait = loan.slot.time_to_settle();
                blocking(move || std::thread::sleep(wait)).await?;
                let expected = expected_in_shared_folders(&start, step);
                Ok(Self { target, process, loan, start, view, expected })
            }
            Err(fault) => {
                let _ = blocking(move || loan.end()).await;
                Err(fault)
            }
        }
    }

    /// What its workspace holds before the step.
    pub fn start(&self) -> Arc<Start> {
        self.start.clone()
    }

    /// Its files as they are now, before the step or after it.
    pub async fn files(&self) -> Result<Files, Fault> {
        self.process.refresh(&self.expected).await?;
        Ok(Files { root: self.loan.slot.root.folder.clone(), view: self.view.clone() })
    }

    /// What the step, which must have ended, did to its own files.
    pub async fn differences(&mut self) -> Result<Arc<Differences>, Fault> {
        if let Some(known) = &self.loan.differences {
            return Ok(known.clone());
        }
        let root = self.loan.slot.root.clone();
        let skip: Vec<_> = self.loan.moved.iter().map(|(_, point)| point.clone()).collect();
        let found = blocking(move || root.differences(&skip)).await?.map_err(copy_failed)?;
        Ok(self.loan.differences.insert(found.into()).clone())
    }

    /// Whether the step's files come back with their times in whole seconds.
    pub fn has_coarse_times(&self) -> bool {
        self.target.abilities.has_coarse_times
    }

    /// Runs the step to its end, or stops it at the deadline.
    pub async fn run(
        &mut self,
        logs: &Logs,
        deadline: Deadline,
        started: Started<'_>,
    ) -> Result<Ended, Fault> {
        let mut writing = None;
        if self.loan.writes_caches {
            let state = self.target.state.clone();
            writing = Some(blocking(move || state.begin_writing()).await?.map_err(fault)?);
        }
        let slot = &self.loan.slot;
        let started = |holder: Holder| {
            // Without it, a later run still finds a host job by its mark.
            let _ = slot.set_holder(&holder);
            started(holder);
        };
        let ended = self.process.run(logs, deadline, &started).await?;
        if matches!(ended.ending, Ending::Code(_)) && ended.ending.signal().is_none() {
            self.loan.ended_by_itself = writing;
        }
        Ok(ended)
    }

    pub async fn remove(self) -> Result<(), Fault> {
        let Self { process, loan, .. } = self;
        let removed = process.remove().await;
        blocking(move || loan.end()).await?.map_err(fault).and(removed)
    }
}

impl Loan {
    async fn take(target: &Target, step: &Step, paths: Paths) -> Result<Self, Fault> {
        let mut first_slot = None;
        if paths == Paths::InFirstSlot {
            let wait =
                async { target.first_slot.clone().acquire_owned().await.map_err(Fault::internal) };
            first_slot = Some(target.shared.unless_interrupted(wait).await?);
        }
        let state = target.state.clone();
        let has_source = step.inputs.source;
        let slot =
            if has_source { state.take_slot() } else { state.take_empty_slot().map_err(fault)? };
        Ok(Self {
            writes_caches: step.inputs.caches == CacheUse::Shared && !state.caches.is_empty(),
            state,
            slot,
            has_source,
            ended_by_itself: None,
            copies: Vec::new(),
            moved: Vec::new(),
            differences: None,
            _first_slot: first_slot,
        })
    }

    /// Returns the binds of the step's caches, with their places from the sandbox's root.
    fn fill(&mut self, how: &Filling) -> Result<Vec<Bind>, Fault> {
        self.slot.root.fill(&how.start.tree, false, &how.cancel).map_err(fault)?;
        fs::create_dir_all(self.slot.own()).map_err(fault)?;
        how.start.plant_canary(&how.step, &self.slot.root.folder)?;
        let mut binds = Vec::new();
        for (cache, point) in self.state.clone().caches.iter().zip(&how.points) {
            let mut bind = Bind::new(&cache.folder, point);
            match how.step.inputs.caches {
                CacheUse::Empty => continue,
                CacheUse::Shared => {}
                CacheUse::Private if how.uses_overlays => bind.access = Access::Overlay,
                CacheUse::Private => {
                    self.copies.push(cache.name.clone());
                    let copy = self.slot.private_copy(&cache.name);
                    copy.fill(&tree_of(&cache.folder), true, &how.cancel).map_err(fault)?;
                    bind.source.clone_from(&copy.folder);
                }
            }
            if how.moves_caches {
                fs::rename(&bind.source, self.slot.root.folder.join(point)).map_err(fault)?;
                self.moved.push((bind.source, point.clone()));
            } else {
                binds.push(bind);
            }
        }
        Ok(binds)
    }

    /// Moves the caches out of the slot again. It returns the place of one that is no longer a folder.
    pub fn return_caches(&mut self) -> io::Result<Option<PathBuf>> {
        let root = &self.slot.root.folder;
        let mut replaced = None;
        for (folder, point) in self.moved.drain(..) {
            self.differences = None;
            let is_in_the_way =
                |path: &Path| root.join(path).symlink_metadata().is_ok_and(|it| !it.is_dir());
            if point.ancestors().any(is_in_the_way) {
                replaced = Some(point);
            } else if let Ok(metadata) = root.join(&point).symlink_metadata() {
                super::workspace::open_folder(&root.join(&point), &metadata)?;
                fs::rename(root.join(point), &folder)?;
            }
            fs::create_dir_all(folder)?;
        }
        Ok(replaced)
    }

    fn end(mut self) -> io::Result<()> {
        if !self.has_source {
            return self.state.remove_empty_slot(&self.slot);
        }
        let tidied = self.tidy();
        self.state.return_slot(self.slot);
        tidied
    }

    fn tidy(&mut self) -> io::Result<()> {
        self.return_caches()?;
        let written = self.slot.tidy(&self.copies, self.differences.as_deref())?;
        if self.writes_caches {
            let source = written.iter().filter_map(|path| path.strip_prefix(WORKSPACE).ok());
            self.state.distrust(source)?;
        }
        self.ended_by_itself.map_or(Ok(()), |began| self.state.end_writing(began))
    }
}
