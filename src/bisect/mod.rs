//! Does the work of `probegate bisect`, which finds the first of an ordered list of images, or of a
//! variable's values, on which a check fails.
//!
//! `search` chooses each candidate, `execute` runs it, `searched_check` reads the result, and
//! `journal` records it.

mod conclusion;
mod journal;
mod search;
mod searched_check;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{bail, ensure};
pub use conclusion::Conclusion;
use journal::{Journal, Question, Trial};
use search::{Next, Observation, Standing};
use searched_check::{Reading, SearchedCheck};

use crate::backend::Backend;
use crate::execute::{self, Options, Request, Signals};
use crate::store::{Provenance, RunFolder, Runtime, Selection};
use crate::suite::{SuiteFile, Values};
use crate::text;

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
            // What one candidate built must not be tested as another's.
            no_cache: true,
            runtime: self.runtime,
            ..Selection::default()
        };
        Ok(Request::new(self.load(candidate)?, selection))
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
            images =
                Some(Images { backend: request.backends.of(job), folder: request.file.folder });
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
        if !journal.steps.is_empty() {
            say(format!("going on after {}", text::count(journal.steps.len(), "run")));
        }
        loop {
            let next = search::next(&journal.observations());
            self.drop_spent_images(&images, &mut journal, next, &say).await;
            let Next::Run(place) = next else {
                journal.finished = true;
                journal.save(&folder)?;
                return Ok(Some(Conclusion::new(&journal, next, &folder.path)));
            };
            let candidate = &self.candidates[place];
            let request = self.request(&searched, candidate)?;
            let pulled = journal.pulled.entry(candidate.clone()).or_default();
            if let Some(image) = missing_image(&images, &request, &searched).await {
                pulled.insert(image);
            }
            journal.save(&folder)?;

            let name = folder_name(journal.steps.len() + 1, candidate);
            say(format!("run {}: {candidate}", journal.steps.len() + 1));
            let options = Options { out: folder.path.join(&name), ..self.options.clone() };
            let run = execute::run(Ok(request), options, signals).await?;
            if signals.caught().is_some() {
                return Ok(None);
            }
            let Reading { observation, message, crashed } =
                unless_only_crashed(searched.read(&run), &journal);
            say(format!("{candidate} is {observation}: {message}"));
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
                self.drop_spent_images(&images, &mut journal, Next::TooManySkipped, &say).await;
                journal.finished = true;
                journal.save(&folder)?;
                bail!("neither the first candidate nor the last has the test {}; {hint}", self.id);
            }
            journal.save(&folder)?;
        }
    }

    /// Keeps only the images of the pair that may still have to be confirmed.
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
        let is = |standing| move |own: &search::Observations| own.standing() == standing;
        let mut kept = Vec::new();
        if let Next::Run(place) = next {
            kept.push(place);
            if let Some(last_good) = observations.iter().rposition(is(Standing::Good)) {
                kept.push(last_good);
            }
            if let Some(first_bad) = observations.iter().position(is(Standing::Bad)) {
                kept.push(first_bad);
            }
        }
        let needed: HashSet<_> = kept
            .iter()
            .filter_map(|&place| journal.pulled.get(&self.candidates[place]))
            .flatten()
            .cloned()
            .collect();
        let spent: Vec<_> = journal
            .pulled
            .values_mut()
            .flat_map(|images| images.extract_if(.., |image| !needed.contains(image)))
            .collect();
        for image in spent {
            if let Err(fault) = images.backend.remove_image(&images.folder, &image).await {
                say(format!("warning: {}", text::line(&fault.message)));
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
