//! Finds the first of an ordered list of images, or of a variable's values, on which a check fails.

mod conclusion;
mod journal;
mod search;
mod sought;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{bail, ensure};
pub use conclusion::Conclusion;
use journal::{Journal, Question, Trial};
use search::{Next, Observation, Standing};
use sought::{Reading, SearchedCheck};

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
        set.extend(self.var.clone().map(|name| (name, candidate.to_owned())));
        let file = SuiteFile::load(
            &self.suite,
            &Values { set: set.clone(), ..Values::default() },
            crate::source::paths,
        )?;
        file.check_set(set.keys())?;
        crate::secrets::refuse_in_vars(&file)?;
        Ok(file)
    }

    fn request(&self, sought: &SearchedCheck, candidate: &str) -> anyhow::Result<Request> {
        let image =
            self.var.is_none().then(|| (sought.job.target().to_owned(), candidate.to_owned()));
        let selection = Selection {
            jobs: Some([sought.to_run.clone()].into()),
            images: image.into_iter().collect(),
            // What one candidate built must not be tested as another's.
            no_cache: true,
            runtime: self.runtime,
            ..Selection::default()
        };
        Ok(Request::new(self.load(candidate)?, selection))
    }

    /// Where the trials' images are kept.
    fn images(&self, sought: &SearchedCheck) -> anyhow::Result<Images> {
        let mut origins = Vec::new();
        let mut images = None;
        for candidate in [&self.candidates[0], &self.candidates[self.candidates.len() - 1]] {
            let request = self.request(sought, candidate)?;
            let plan = request.plan(Provenance::Live)?;
            let job = &plan.find(&sought.to_run)?.job;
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
        let sought = SearchedCheck::new(
            &self.id,
            &Request::new(file, Selection::default()).plan(Provenance::Live)?,
        )?;
        Ok((sought, question))
    }

    /// `None` if a signal stopped it; the same command then goes on from there.
    pub async fn run(
        &self,
        signals: &Signals,
        say: impl Fn(String),
    ) -> anyhow::Result<Option<Conclusion>> {
        let (sought, question) = self.prepare()?;
        let images = self.images(&sought)?;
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
            let request = self.request(&sought, candidate)?;
            journal
                .pulled
                .entry(candidate.clone())
                .or_default()
                .extend(missing_image(&images, &request, &sought).await);
            journal.save(&folder)?;

            let name = candidate
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
            let name = format!("{:02}-{name:.60}", journal.steps.len() + 1);
            say(format!("run {}: {candidate}", journal.steps.len() + 1));
            let run = execute::run(
                Ok(request),
                Options { out: folder.path.join(&name), ..self.options.clone() },
                signals,
            )
            .await?;
            if signals.caught().is_some() {
                return Ok(None);
            }
            let Reading { observation, message, crashed } =
                unless_only_crashed(sought.read(&run), &journal);
            say(format!("{candidate} is {observation}: {message}"));
            let image = run
                .jobs
                .iter()
                .find(|entry| entry.id == sought.job)
                .and_then(|entry| entry.image.clone());
            let image_id = image.map(|image| image.id);
            let misspelling = sought.misspelling(&run);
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
            if let Some(hint) = misspelling.filter(|_| journal.ends_lack_case()) {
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
            kept.extend(
                [
                    Some(place),
                    observations.iter().rposition(is(Standing::Good)),
                    observations.iter().position(is(Standing::Bad)),
                ]
                .into_iter()
                .flatten(),
            );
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

/// The image that this run will have to pull, if any.
async fn missing_image(
    images: &Images,
    request: &Request,
    sought: &SearchedCheck,
) -> Option<String> {
    let target = sought.job.target();
    let image = request.selection.images.get(target).or(request
        .file
        .targets
        .get(target)?
        .image
        .as_ref())?;
    let found = images.backend.image_id(&images.folder, image).await.ok()?;
    found.is_none().then(|| image.clone())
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
