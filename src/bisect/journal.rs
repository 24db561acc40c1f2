//! Keeps `bisect.json`, which records what was asked and what each run found, so that an
//! interrupted search can go on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::belief::Counts;
use super::search::{Observation, Observations};
use crate::outcome::Fault;
use crate::store::{RunFolder, SEARCH};

/// A search goes on only with the same question.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub id: String,
    pub var: Option<String>,
    pub candidates: Vec<String>,
    pub suite_digest: String,
    pub vars: BTreeMap<String, String>,
    pub no_cache: bool,
}

/// One run of one candidate.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Trial {
    /// The candidate that ran.
    pub candidate: String,
    /// How it went.
    pub verdict: Observation,
    /// Why.
    pub message: String,
    /// Whether the job's command failed too.
    pub crashed: bool,
    /// The job's test report has no case of the searched name.
    #[serde(default)]
    #[cfg_attr(test, schemars(skip))]
    pub lacks_case: bool,
    /// The image's id.
    pub image_id: Option<String>,
    /// The digest of the source.
    pub source_digest: Option<String>,
    /// Its run folder, within the search's.
    pub run: String,
}

#[derive(Serialize, Deserialize)]
pub struct Journal {
    pub schema: u32,
    /// The release that wrote it. Near the top, where it marks the folder as ours.
    pub probegate: String,
    pub question: Question,
    pub steps: Vec<Trial>,
    /// The images that were not here before, by candidate.
    pub pulled: BTreeMap<String, BTreeSet<String>>,
    pub finished: bool,
}

/// If a run folder is one trial of a search: how the trials of its candidate and of all later ones
/// came out. That says how often its failure shows.
pub fn trials_like(run: &Path) -> Option<Counts> {
    let run = run.canonicalize().ok()?;
    let journal = Journal::read(run.parent()?)?;
    let trial = journal.steps.iter().find(|trial| run.ends_with(&trial.run))?;
    let place = journal.question.candidates.iter().position(|name| *name == trial.candidate)?;
    Some(journal.observations()[place..].iter().map(Observations::counts).sum())
}

impl Journal {
    fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(folder.join(SEARCH)).ok()?).ok()
    }

    /// The folder's own if it is of this question and unfinished. Or else a new one, and what the
    /// folder held is moved aside.
    pub fn open(folder: &RunFolder, question: Question) -> anyhow::Result<Self> {
        let earlier = Self::read(&folder.path);
        if let Some(earlier) =
            earlier.filter(|it| it.schema == 1 && it.question == question && !it.finished)
        {
            return Ok(earlier);
        }
        folder.clear()?;
        let probegate = env!("CARGO_PKG_VERSION").into();
        let journal = Self {
            schema: 1,
            probegate,
            question,
            steps: Vec::new(),
            pulled: BTreeMap::new(),
            finished: false,
        };
        journal.save(folder)?;
        Ok(journal)
    }

    pub fn save(&self, folder: &RunFolder) -> Result<(), Fault> {
        folder.write(SEARCH, |out| Ok(serde_json::to_writer_pretty(out, self)?))
    }

    pub fn trials_of(&self, place: usize) -> impl DoubleEndedIterator<Item = &Trial> {
        self.steps.iter().filter(move |trial| trial.candidate == self.question.candidates[place])
    }

    /// For each candidate, in order.
    pub fn observations(&self) -> Vec<Observations> {
        let of = |place| Observations(self.trials_of(place).map(|trial| trial.verdict).collect());
        (0..self.question.candidates.len()).map(of).collect()
    }

    /// Whether the searched test case is on neither end, as when its name is misspelt.
    pub fn ends_lack_case(&self) -> bool {
        let ends = [0, self.question.candidates.len() - 1];
        ends.into_iter().all(|place| self.trials_of(place).any(|trial| trial.lacks_case))
    }

    /// Whether the command fails on the latest candidate that is bad; `None` if none is yet.
    pub fn bad_end_crashed(&self) -> Option<bool> {
        let bad = |place| self.trials_of(place).find(|trial| trial.verdict == Observation::Bad);
        (0..self.question.candidates.len()).rev().find_map(bad).map(|trial| trial.crashed)
    }
}
