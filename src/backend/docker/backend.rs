//! Readies a target's image and source in the engine, and makes a container for each step.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;

use super::client;
use super::container::{Container, VolumeMount};
use super::overlay::{CHANGES, Overlay, Volume};
use super::sandbox::{InContainer, in_workspace};
use super::spec::{Spec, VARIABLES, WORKSPACE};
use super::start::Start;
use crate::backend::keep::{below_top, cut};
use crate::backend::workspace::NAMES;
use crate::backend::{Backend, Destination, Pristine, Sandbox, Say, Shared, blocking};
use crate::machine::Gpu;
use crate::outcome::Fault;
use crate::plan::Step;
use crate::store::Image;
use crate::store::Role;
use crate::suite;
use crate::suite::{Job, Origin};
use crate::text;

/// Up to this, copying the source in and out for each step is as quick as an overlay.
const SMALL_FILES: usize = 50;
const SMALL_BYTES: u64 = 2 << 20;
/// How much of an image's own `/workspace` is looked through.
const SURVEY_BYTES: u64 = 256 << 20;

pub struct Containers {
    shared: Rc<Shared>,
    setup: Job,
    /// The target's settings, with a mount for each cache.
    settings: suite::Container,
    start: Rc<RefCell<Start>>,
}

/// What an image has at `/workspace`.
struct Survey {
    is_folder: bool,
    /// Its files that the source lacks.
    extra: Vec<PathBuf>,
}

impl Containers {
    pub fn new(shared: Rc<Shared>, setup: Job) -> Self {
        let pristine =
            Pristine::new(shared.snapshot.clone(), setup.work.mounted_in_workspace()).into();
        let (settings, start) =
            (shared.site.settings_of(&setup), Start { pristine, ..Start::default() });
        Self { shared, setup, settings, start: RefCell::new(start).into() }
    }

    fn image(&self) -> String {
        self.start.borrow().image.clone()
    }

    /// Makes the caches that are not there yet, and lets any user write them.
    async fn open_caches(&self) -> Result<(), Fault> {
        for (name, place) in self.shared.site.caches_of(&self.setup) {
            self.shared.engine().await?.create_cache(&name).await?;
            let target = place.to_string();
            let mount = VolumeMount {
                volume: name,
                target: target.clone(),
                read_only: false,
                from_image: true,
            };
            let open = async |it: &Container| {
                it.upload(move |tar| tar.add_folder(Path::new(&target[1..]))).await
            };
            self.with_idle_container(&[mount], open).await?;
        }
        Ok(())
    }

    /// What the image's own `/workspace` and the mounts do to the source.
    fn warnings(&self, survey: &Survey, volumes: &[String]) -> Vec<String> {
        let pristine = self.pristine();
        let extra = text::list(survey.extra.iter().map(|path| path.display()));
        let hidden = pristine.source.manifest.0.keys().filter(|path| pristine.is_mounted(path));
        let hidden = text::list(hidden.map(|path| path.display()));
        let lost = text::list(
            volumes.iter().filter(|path| self.setup.work.prepare.is_some() && *path != WORKSPACE),
        );
        let all = [
        (!extra.is_empty()).then(|| format!(
            "the image's own /workspace adds files that the source lacks, and jobs see them: {extra}; \
             build the image in another folder"
        )),
        (!hidden.is_empty()).then(|| format!("a mount hides these source files from jobs: {hidden}")),
        (!lost.is_empty()).then(|| format!("jobs do not get what `prepare` writes in the image's own volumes: {lost}")),
    ];
        all.into_iter().flatten().collect()
    }

    /// A container that is never started, and has none of the user's mounts.
    async fn with_idle_container<T>(
        &self,
        volumes: &[VolumeMount],
        work: impl AsyncFnOnce(&Container) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (engine, spec) = (self.shared.engine().await?, Spec::idle(&self.image()));
        let container = Container::create(&engine, &spec, volumes, &self.shared.secrets).await?;
        let result = self.shared.unless_interrupted(work(&container)).await;
        // If this fails, the run's last sweep tries again.
        let _ = container.remove().await;
        result
    }

    async fn survey(&self) -> Result<Survey, Fault> {
        let pristine = self.pristine();
        let look = async |container: &Container| {
            let tar = container.download(WORKSPACE);
            blocking(move || survey(tar, &pristine)).await?
        };
        self.with_idle_container(&[], look).await
    }

    /// Sends the source into a volume, and tries an overlay of it. Some engines can mount none.
    async fn send_once(&self) -> Result<Option<Fault>, Fault> {
        let volume = Volume::create(&self.shared.engine().await?, &[]).await?;
        let (snapshot, mount) = (
            self.shared.snapshot.clone(),
            VolumeMount { from_image: true, ..volume.at(WORKSPACE) },
        );
        let send = async |container: &Container| {
            container.upload(move |tar| tar.add_source(&snapshot.listing, &[] as &[&Path])).await
        };
        self.with_idle_container(&[mount], send).await?;
        let engine = self.shared.engine().await?;
        let trial = async {
            let overlay = Overlay::create(&engine, std::slice::from_ref(&volume)).await?;
            let mounted = self
                .with_idle_container(&overlay.mounts(), async |it: &Container| {
                    it.upload(|tar| tar.add_job_folders()).await
                })
                .await;
            mounted.and(overlay.remove(&engine).await)
        };
        let refusal = trial.await.err();
        self.start.borrow_mut().layers.extend(refusal.is_none().then_some(volume));
        Ok(refusal)
    }

    /// `variables` is a script that sets them, for a step whose container must hold none.
    async fn fill(
        &self,
        sandbox: &mut InContainer,
        step: &Step,
        variables: Option<String>,
    ) -> Result<(), Fault> {
        let (pristine, has_overlay) = (self.pristine(), sandbox.overlay.is_some());
        let planted = step
            .inputs
            .planted
            .as_ref()
            .map(|(path, text)| Ok((pristine.place_of_canary(path)?, text.clone())));
        let needs_copy = step.inputs.source && !has_overlay && !self.start.borrow().has_workspace;
        let planted = planted.transpose()?;
        let upload = sandbox.container.upload(move |tar| {
            tar.add_job_folders()?;
            variables
                .iter()
                .try_for_each(|script| tar.add_file(Path::new(&VARIABLES[1..]), script))?;
            if has_overlay {
                // A prepared image has the list that `prepare` left.
                tar.add_file(&Path::new(&CHANGES[1..]).join(NAMES), "")?;
            } else if needs_copy {
                tar.add_source(&pristine.source.listing, &pristine.mounted)?;
            }
            planted.map_or(Ok(()), |(path, text)| {
                tar.add_file(Path::new(&in_workspace(&path)[1..]), &text)
            })
        });
        upload.await?;
        for file in step.outputs.files.iter().filter(|_| !self.settings.mounts.is_empty()) {
            let path = PathBuf::from(&file.0);
            let stamp = sandbox.container.stamp(&in_workspace(&path)).await?;
            sandbox.stamps.insert(path, stamp);
        }
        Ok(())
    }
}

fn survey(tar: impl Read, pristine: &Pristine) -> Result<Survey, Fault> {
    let (mut survey, mut bytes) = (Survey { is_folder: false, extra: Vec::new() }, 0);
    for entry in tar::Archive::new(tar).entries().map_err(cut)? {
        let entry = entry.map_err(cut)?;
        let (path, is_folder) =
            (below_top(&entry.path().map_err(cut)?)?, entry.header().entry_type().is_dir());
        if path == Path::new("") {
            survey.is_folder = is_folder;
        } else if !is_folder
            && !pristine.source.listing.entries.contains_key(&path)
            && !pristine.is_mounted(&path)
        {
            survey.extra.push(path);
        }
        bytes += entry.size().max(4096);
        if bytes > SURVEY_BYTES && !survey.extra.is_empty() {
            break;
        }
    }
    Ok(survey)
}

#[async_trait(?Send)]
impl Backend for Containers {
    async fn fetch_image(
        &mut self,
        log: &Destination,
        say: Say<'_>,
    ) -> Result<Option<Image>, Fault> {
        let engine = self.shared.engine().await?;
        let image = match &self.setup.work.origin {
            Origin::Host => return Ok(None),
            Origin::Image(name) => Image {
                id: engine.pull(name, self.shared.site.pull, say).await?,
                name: name.clone(),
            },
            Origin::Build(build) => {
                let name = super::tag(self.setup.id.target(), build);
                Image { id: engine.build(&name, build, &self.shared.site, log, say).await?, name }
            }
        };
        self.start.borrow_mut().image.clone_from(&image.id);
        // Before any step, whose mounts would make them with no label.
        self.open_caches().await?;
        Ok(Some(image))
    }

    async fn send_source(&self) -> Result<Vec<String>, Fault> {
        let (survey, snapshot) = (self.survey().await?, &self.shared.snapshot);
        let volumes = self.shared.engine().await?.volumes_of(&self.image()).await?;
        let (mut warnings, prepares) =
            (self.warnings(&survey, &volumes), self.setup.work.prepare.is_some());
        let is_small =
            snapshot.listing.entries.len() <= SMALL_FILES && snapshot.bytes <= SMALL_BYTES;
        // An overlay sends nothing to a container that has the user's mounts, and reads none of them.
        let wanted = !is_small || prepares || !self.settings.mounts.is_empty();
        // The image's own volumes would hide parts of an overlay.
        let possible = survey.is_folder
            && !volumes.iter().any(|path| path.starts_with(&format!("{WORKSPACE}/")));
        if wanted
            && possible
            && let Some(refusal) = self.send_once().await?
        {
            tracing::warn!("no overlay: {refusal}");
            warnings.extend((!is_small).then(|| {
                format!(
                    "each job gets a whole copy of the source, which is slower, since {refusal}"
                )
            }));
        }
        if prepares
            && self.start.borrow().layers.is_empty()
            && volumes.iter().any(|path| path == WORKSPACE)
        {
            return Err(Fault::runner(
                "this engine cannot keep what `prepare` leaves in the image's VOLUME /workspace; remove that from the image",
            ));
        }
        Ok(warnings)
    }

    fn pristine(&self) -> Arc<Pristine> {
        self.start.borrow().pristine.clone()
    }

    async fn sandbox(&self, step: &Step, gpus: &[Gpu]) -> Result<Box<dyn Sandbox>, Fault> {
        let engine = self.shared.engine().await?;
        let Start { image, layers, pristine, .. } = self.start.borrow().clone();
        let has_overlay = step.inputs.source && !layers.is_empty();
        let overlay =
            if has_overlay { Some(Overlay::create(&engine, &layers).await?) } else { None };
        let mut spec =
            Spec::new(&self.shared.site, &self.settings, step, &image, gpus, &pristine.mounted);
        let variables = (step.role == Role::Prepare)
            .then(|| spec.take_variables(client::proxies(), &self.shared.secrets));
        let spec = spec.supervised(
            step,
            (has_overlay && step.outputs.reads_workspace()).then_some(&*pristine),
        );
        let volumes: Vec<_> = overlay.iter().flat_map(Overlay::mounts).collect();
        let container = Container::create(&engine, &spec, &volumes, &self.shared.secrets).await?;
        let mut sandbox = Box::new(InContainer {
            container,
            overlay,
            start: self.start.clone(),
            stamps: HashMap::new(),
        });
        match self.shared.unless_interrupted(self.fill(&mut sandbox, step, variables)).await {
            Ok(()) => Ok(sandbox),
            Err(fault) => {
                let _ = sandbox.remove().await;
                Err(fault)
            }
        }
    }
}
