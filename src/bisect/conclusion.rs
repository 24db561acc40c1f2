//! Says how a search ended, as text and as JSON. It reads the `journal`, and has `compare` show
//! what differs between the last good run and the first bad one.

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;

use super::journal::{Journal, Trial};
use super::search::{Next, Observation, Observations, Standing};
use crate::compare::{ComparedRun, Comparison, PackageChange, compare};
use crate::text;

#[derive(Serialize)]
pub struct Conclusion {
    schema: u32,
    id: String,
    message: String,
    last_good: Option<String>,
    /// `None` unless exactly one candidate can be the first bad one.
    pub first_bad: Option<String>,
    /// How often each side of the pair was tried.
    trials: Option<PairTrials>,
    /// Every candidate that can be.
    suspects: Vec<String>,
    skipped: Vec<String>,
    steps: Vec<Trial>,
    /// Of the last good run and the first that is known to be bad.
    compare: Option<Comparison>,
    /// What differs between those two runs' images and runners.
    packages: Vec<PackageChange>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct PairTrials {
    last_good: Tally,
    first_bad: Tally,
}

/// How one candidate's trials came out.
#[derive(Serialize)]
struct Tally {
    good: usize,
    bad: usize,
    skipped: usize,
}

impl Tally {
    fn of(observations: &Observations) -> Self {
        Self {
            good: observations.count(Observation::Good),
            bad: observations.count(Observation::Bad),
            skipped: observations.count(Observation::Skipped),
        }
    }

    fn total(&self) -> usize {
        self.good + self.bad + self.skipped
    }
}

fn why_skipped(journal: &Journal, place: usize) -> String {
    match journal.trials_of(place).find(|trial| trial.verdict == Observation::Skipped) {
        Some(trial) => trial.message.clone(),
        None => "flaky: it was good about as often as it was bad".into(),
    }
}

impl Conclusion {
    /// `out` is the search's folder.
    pub fn new(journal: &Journal, end: Next, out: &Path) -> Self {
        let names = &journal.question.candidates;
        let observations = journal.observations();
        let skipped = || {
            (0..names.len()).filter(|&place| observations[place].standing() == Standing::Skipped)
        };
        let mut conclusion = Self {
            schema: 1,
            id: journal.question.id.clone(),
            message: "fewer than two candidates could be decided".into(),
            last_good: None,
            first_bad: None,
            trials: None,
            suspects: Vec::new(),
            skipped: skipped().map(|place| names[place].clone()).collect(),
            steps: journal.steps.clone(),
            compare: None,
            packages: Vec::new(),
            notes: skipped()
                .map(|place| format!("skipped {}: {}", names[place], why_skipped(journal, place)))
                .collect(),
        };
        let sources: HashSet<_> =
            journal.steps.iter().filter_map(|trial| trial.source_digest.as_ref()).collect();
        if sources.len() > 1 {
            conclusion.notes.push("warning: the source changed during the search, so its runs may differ for that reason".into());
        }
        let flaky = (0..names.len()).filter(|&place| observations[place].disagree());
        let flaky = text::list(flaky.map(|place| &names[place]));
        if !flaky.is_empty() {
            conclusion
                .notes
                .push(format!("warning: the check is flaky: it both passed and failed on {flaky}"));
        }
        match end {
            Next::Narrowed { last_good, first_bad } => {
                conclusion.describe_pair(journal, last_good, first_bad, out)
            }
            Next::EndsDoNotDiffer { first, last } => {
                let [then, now] = [first, last]
                    .map(|place| format!("{} is {}", names[place], observations[place].standing()));
                conclusion.message = format!(
                    "the ends do not differ as they must: {then} and {now}; give candidates oldest first, from a good one to a bad one"
                );
            }
            Next::TooManySkipped | Next::Run(_) => {}
        }
        conclusion
    }

    fn describe_pair(&mut self, journal: &Journal, last_good: usize, first_bad: usize, out: &Path) {
        let names = &journal.question.candidates;
        self.last_good = Some(names[last_good].clone());
        self.suspects = names[last_good + 1..=first_bad].to_vec();
        let bad = match &self.suspects[..] {
            [only] => {
                self.first_bad = Some(only.clone());
                only.clone()
            }
            several => format!("one of {}, as skips leave several", text::list(several)),
        };
        self.message = format!("last good: {}\nfirst bad: {bad}", names[last_good]);
        let observations = journal.observations();
        let good = Tally::of(&observations[last_good]);
        let bad = Tally::of(&observations[first_bad]);
        self.message += &format!(
            "\n{} was good in {} of {} trials, and {} was bad in {} of {}",
            names[last_good],
            good.good,
            good.total(),
            names[first_bad],
            bad.bad,
            bad.total()
        );
        self.trials = Some(PairTrials { last_good: good, first_bad: bad });
        let side = |place, observation| {
            let trial = journal.trials_of(place).rfind(|trial| trial.verdict == observation);
            let run = trial.map_or("", |trial| &trial.run);
            ComparedRun::open(&out.join(run).display().to_string())
        };
        let good = side(last_good, Observation::Good);
        match good.and_then(|good| compare(&good, &side(first_bad, Observation::Bad)?, None)) {
            Ok(comparison) => {
                self.packages.clone_from(&comparison.packages);
                self.compare = Some(comparison);
            }
            Err(error) => self.notes.push(format!("their runs cannot be compared: {error:#}")),
        }
    }

    pub fn text(&self) -> String {
        let steps = self.steps.iter().map(|trial| {
            let image = trial.image_id.as_ref().map(|id| format!(", {id:.19}")).unwrap_or_default();
            format!("{:8}{} ({}{image})", trial.verdict, trial.candidate, trial.run)
        });
        let lines = steps.chain(self.notes.clone()).map(|line| text::line(&line) + "\n");
        let comparison = self.compare.as_ref().map(Comparison::text).unwrap_or_default();
        format!("{}\n{}\n\n{comparison}", lines.collect::<String>(), self.message)
    }
}
