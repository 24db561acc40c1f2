//! Does the work of `probegate bisect`, which finds the first of an ordered list of images, or of a
//! variable's values, on which a check fails.
//!
//! `search` chooses each candidate from the probabilities in `belief`, `execute` runs it,
//! `searched_check` reads the result, and `journal` records it.

mod belief;
mod conclusion;
mod journal;
mod search;
mod searched_check;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{bail, ensure};
pub use belief::Counts;
pub use conclusion::Conclusion;
use conclusion::{Places, progress};
pub use journal::trials_like;
use journal::{Journal, Question, Trial};
use search::{End, Next, Observation, Search};
use searched_check::{Reading, SearchedCheck};

use crate::backend::state::claim;
use crate::backend::{Backend, Backends};
use crate::execute::{self, Options, Request, Signals};
use crate::store::{Provenance, RunFolder, Runtime, Selection};
use crate::suite::{Job, SuiteFile, Values};
use crate::text;
use crate::warning::Warning;

pub struct Bisect {
    pub suite: PathBuf,
    /// `TARGET/JOB` or `TARGET/JOB/CHECK`.
    pub id: String,
    /// The oldest first.
    pub candidates: Vec<String>,
    /// The variable that the candidates are values of; with none, they are images.
    pub var: Option<String>,
    pub set: BTreeMap<String, String>,
    pub drop_images: bool,
    pub runtime: Runtime,
    /// Its `out` is the search's folder.
    pub options: Options,
}

/// The back end that the trials run on, and the suite's folder, from which it finds image files.
struct Images {
    backend: Rc<dyn Backend>,
    folder: PathBuf,
    /// The job has a GPU, so any trial may need the first image for a health check.
    needs_first: bool,
}

impl Bisect {
    fn load(&self, candidate: &str) -> anyhow::Result<SuiteFile> {
        let mut set = self.set.clone();
        if let Some(name) = &self.var {
            set.insert(name.clone(), candidate.to_owned());
        }
        let file = SuiteFile::load(
            &self.suite,
            &Values { set: set.clone(), ..Values::default() },
            crate::source::paths,
        )?;
        file.check_set(set.keys())?;
        crate::secrets::refuse_in_inputs(&file, &Selection::default())?;
        Ok(file)
    }

    fn request(&self, searched: &SearchedCheck, candidate: &str) -> anyhow::Result<Request> {
        let mut images = BTreeMap::new();
        if self.var.is_none() {
            images.insert(searched.job.target().to_owned(), candidate.to_owned());
        }
        let selection = Selection {
            jobs: Some([searched.to_run.clone()].into()),
            images,
            runtime: self.runtime,
            ..Selection::default()
        };
        Ok(Request::new(self.load(candidate)?, selection))
    }

    /// The `setup` job of the good end. A GPU that works there shows that another image is broken.
    fn first_setup(&self, searched: &SearchedCheck) -> anyhow::Result<Option<Job>> {
        let plan = self.request(searched, &self.candidates[0])?.plan(Provenance::Live)?;
        Ok(plan.setups.values().find(|it| it.id.target() == searched.job.target()).cloned())
    }

    /// Where the trials' images are kept.
    fn images(&self, searched: &SearchedCheck) -> anyhow::Result<Images> {
        let mut origins = Vec::new();
        let mut images = None;
        for candidate in [&self.candidates[0], &self.candidates[self.candidates.len() - 1]] {
            let request = self.request(searched, candidate)?;
            let plan = request.plan(Provenance::Live)?;
            let job = &plan.find(&searched.to_run)?.job;
            origins.push(job.work.origin.clone());
            images = Some(Images {
                needs_first: job.work.needs().next().is_some(),
                backend: request.backends.of(job),
                folder: request.file.folder,
            });
        }
        match images {
            Some(images) if images.backend.starts_images() || origins[0] == origins[1] => {
                Ok(images)
            }
            _ => bail!(
                "with --runtime host, every candidate would run in the same image; bisect with Docker or Apptainer"
            ),
        }
    }

    /// Refuses bad input before anything runs.
    fn prepare(&self) -> anyhow::Result<(SearchedCheck, Question)> {
        let [first, _, ..] = &self.candidates[..] else {
            bail!(
                "a search needs two candidates or more, from a good one to a bad one; there are {}",
                self.candidates.len()
            );
        };
        let mut seen = HashSet::new();
        for candidate in &self.candidates {
            ensure!(
                seen.insert(candidate),
                "the candidate `{candidate}` is there twice; list each once, oldest first"
            );
            let is_image = !candidate.is_empty() && !candidate.contains(char::is_whitespace);
            ensure!(
                self.var.is_some() || is_image,
                "`{candidate}` is no image's name; for a variable's values, add --var NAME"
            );
        }
        let file = self.load(first)?;
        let question = Question {
            id: self.id.clone(),
            var: self.var.clone(),
            candidates: self.candidates.clone(),
            suite_digest: file.digest.to_string(),
            vars: file.values.vars.clone(),
            no_cache: true,
        };
        let searched = SearchedCheck::new(
            &self.id,
            &Request::new(file, Selection::default()).plan(Provenance::Live)?,
        )?;
        Ok((searched, question))
    }

    /// `None` if a signal stopped it; the same command then goes on from there.
    pub async fn run(
        &self,
        signals: &Signals,
        say: impl Fn(String),
    ) -> anyhow::Result<Option<Conclusion>> {
        let (searched, question) = self.prepare()?;
        let images = self.images(&searched)?;
        let folder = RunFolder::lock(&self.options.out)?;
        let mut journal = Journal::open(&folder, question)?;
        if journal.steps.is_empty() {
            self.discard_builds(&folder.path.canonicalize()?, &say).await;
        } else {
            say(format!("going on after {}", text::count(journal.steps.len(), "run")));
        }
        let mut previous = None;
        loop {
            let next = search::next(&journal.observations());
            self.tidy(&images, &mut journal, next, &say).await;
            let place = match next {
                Next::Run(place) => place,
                Next::Stop(end) => {
                    journal.finished = true;
                    journal.save(&folder)?;
                    let source = self.load(&self.candidates[0])?.source();
                    let places = Places { search: &folder.path, source: &source };
                    return Ok(Some(Conclusion::new(&journal, end, &searched.job, places)));
                }
            };
            if let Some(progress) = progress(&journal) {
                say(progress);
            }
            let candidate = &self.candidates[place];
            let mut request = self.request(&searched, candidate)?;
            // Its own trials share what it built, but that must not be tested as another's.
            request.identity.path = self.identity_of(&journal, place)?;
            request.identity.is_of_trials = true;
            if previous.replace(place) != Some(place) && can_prepare_outside(&request)? {
                self.discard_builds(&request.identity.path, &say).await;
            }
            if place > 0 {
                request.trusted_targets.extend(self.first_setup(&searched)?);
            }
            let pulled = journal.pulled.entry(candidate.clone()).or_default();
            if let Some(image) = missing_image(&images, &request, &searched).await {
                pulled.insert(image);
            }
            journal.save(&folder)?;

            let name = folder_name(journal.steps.len() + 1, candidate);
            say(format!("trial {}: {candidate}", journal.steps.len() + 1));
            let options = Options { out: folder.path.join(&name), ..self.options.clone() };
            let run = execute::run(Ok(request), options, signals).await?;
            if signals.caught().is_some() {
                return Ok(None);
            }
            let Reading { observation, message, crashed } =
                unless_only_crashed(searched.read(&run, &folder.path.join(&name)), &journal);
            say(format!("{candidate} was {observation} this time: {message}"));
            let entry = run.jobs.iter().find(|entry| entry.id == searched.job);
            let image_id =
                entry.and_then(|entry| entry.image.as_ref()).map(|image| image.id.clone());
            let misspelling = searched.misspelling(&run);
            journal.steps.push(Trial {
                lacks_case: misspelling.is_some(),
                candidate: candidate.clone(),
                verdict: observation,
                message,
                crashed,
                image_id,
                source_digest: run.source_digest,
                run: name,
            });
            if let Some(hint) = misspelling
                && journal.ends_lack_case()
            {
                let stop = Next::Stop(End::TooManySkipped);
                self.tidy(&images, &mut journal, stop, &say).await;
                journal.finished = true;
                journal.save(&folder)?;
                bail!("neither the first candidate nor the last has the test {}; {hint}", self.id);
            }
            journal.save(&folder)?;
        }
    }

    /// Stands for one candidate's stored state. It is the folder of its first trial.
    fn identity_of(&self, journal: &Journal, place: usize) -> std::io::Result<PathBuf> {
        let next = folder_name(journal.steps.len() + 1, &self.candidates[place]);
        let first = journal.trials_of(place).next().map_or(&next, |trial| &trial.run);
        Ok(self.options.out.canonicalize()?.join(first))
    }

    /// Removes the stored states whose identities are at or beneath this path.
    async fn discard_builds(&self, path: &Path, say: &impl Fn(String)) {
        let backends = Backends::new(self.runtime).without_other_runtimes();
        if let Err(fault) = claim::remove_all_of(path, &backends).await {
            say(format!("warning: {}", Warning::StateNotRemoved { error: fault.message }));
        }
    }

    /// Once the search stops, no candidate's build is needed.
    async fn tidy(
        &self,
        images: &Images,
        journal: &mut Journal,
        next: Next,
        say: &impl Fn(String),
    ) {
        if let Next::Stop(_) = next
            && let Ok(folder) = self.options.out.canonicalize()
        {
            self.discard_builds(&folder, say).await;
        }
        self.drop_spent_images(images, journal, next, say).await;
    }

    /// Keeps only the next image, and the nearest on each side of where the regression seems to be.
    async fn drop_spent_images(
        &self,
        images: &Images,
        journal: &mut Journal,
        next: Next,
        say: &impl Fn(String),
    ) {
        if !self.drop_images {
            return;
        }
        let observations = journal.observations();
        let mut kept = Vec::new();
        if let Next::Run(place) = next
            && let Some(search) = Search::new(&observations)
        {
            let span = search.span(0.0);
            let is_tried = |&at: &usize| observations[at].counts().total() > 0;
            kept.push(place);
            if images.needs_first {
                kept.push(0);
            }
            kept.extend((0..=span.last_good).rfind(is_tried));
            kept.extend((span.known_bad..observations.len()).find(is_tried));
        }
        let needed: HashSet<_> = kept
            .iter()
            .filter_map(|&place| journal.pulled.get(&self.candidates[place]))
            .flatten()
            .cloned()
            .collect();
        // What `prepare` left would keep its image from being removed.
        for (place, candidate) in self.candidates.iter().enumerate() {
            if journal
                .pulled
                .get(candidate)
                .is_some_and(|own| own.iter().any(|it| !needed.contains(it)))
                && let Ok(identity) = self.identity_of(journal, place)
            {
                self.discard_builds(&identity, say).await;
            }
        }
        let spent: Vec<_> = journal
            .pulled
            .values_mut()
            .flat_map(|images| images.extract_if(.., |image| !needed.contains(image)))
            .collect();
        for image in spent {
            if let Err(fault) = images.backend.remove_image(&images.folder, &image).await {
                say(format!("warning: {}", Warning::ImageNotRemoved { error: fault.message }));
            }
        }
    }
}

/// The name of the nth trial's run folder, such as `03-rocm-7.2`.
fn folder_name(number: usize, candidate: &str) -> String {
    let last_part = candidate.rsplit('/').next().unwrap_or_default();
    let name = last_part.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    format!("{number:02}-{name:.60}")
}

/// Whether a `prepare` can install outside its sandbox, where another candidate's would replace that.
fn can_prepare_outside(request: &Request) -> anyhow::Result<bool> {
    let plan = request.plan(Provenance::Live)?;
    let mut preparing = plan.setups.values().map(|it| &it.work).filter(|it| it.prepare.is_some());
    Ok(preparing.any(|work| {
        !work.origin.has_image() || work.container.mounts.iter().any(|it| !it.is_read_only())
    }))
}

/// The image that this run will have to pull, if any.
async fn missing_image(
    images: &Images,
    request: &Request,
    searched: &SearchedCheck,
) -> Option<String> {
    let target = searched.job.target();
    let declared = request.file.targets.get(target)?.image.as_ref();
    let image = request.selection.images.get(target).or(declared)?;
    let found = images.backend.image_id(&images.folder, image).await.ok()?;
    if found.is_none() { Some(image.clone()) } else { None }
}

/// Many checks fail on a program that crashed. That is the regression only if it is on the bad end.
fn unless_only_crashed(reading: Reading, journal: &Journal) -> Reading {
    if reading.observation == Observation::Bad
        && reading.crashed
        && journal.bad_end_crashed() == Some(false)
    {
        let message =
            format!("its command failed, which the bad end's did not ({})", reading.message);
        return Reading { observation: Observation::Skipped, message, ..reading };
    }
    reading
}
