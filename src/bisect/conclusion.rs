//! Says how far a search has got and how it ended, as text and as JSON. It reads the `journal`, and
//! has `compare` show what differs between a good run and a bad one.

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;

use super::belief::Counts;
use super::journal::{Journal, Trial};
use super::search::{CONFIDENCE, End, MAX_TRIALS, Observation, Observations, Search, Span};
use crate::compare::{ComparedRun, Comparison, PackageChange, compare};
use crate::id::JobId;
use crate::text;
use crate::warning::Warning;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Conclusion {
    /// The format's version.
    schema: u32,
    /// The check that was searched for.
    id: String,
    /// The result, as text.
    message: String,
    /// The last good candidate.
    last_good: Option<String>,
    /// The first bad candidate; `None` unless there is exactly one.
    pub first_bad: Option<String>,
    /// The probability that the first bad candidate is among the suspects.
    confidence: Option<f64>,
    /// The share of trials that failed, on the `good` side and on the `bad`.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    failure_rates: Option<FailureRates>,
    /// The counts of `good`, `bad` and `skipped` trials, for `last_good` and `first_bad`.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    trials: Option<PairTrials>,
    /// Every candidate that could be the first bad one.
    suspects: Vec<String>,
    /// The candidates that were skipped.
    skipped: Vec<String>,
    /// Each trial.
    steps: Vec<Trial>,
    /// The comparison of the last good run with the first bad one.
    compare: Option<Comparison>,
    /// What differs between those two runs' images and runners.
    packages: Vec<PackageChange>,
    /// The command that packs those two runs for a bug report.
    bundle: Option<String>,
    /// Warnings about the search.
    notes: Vec<String>,
    /// The source changed, and the pair was not seen to differ on any one source.
    #[serde(skip)]
    pub is_confounded: bool,
    /// A line for each candidate that was tried.
    #[serde(skip)]
    tried: Vec<String>,
}

/// The folders that the printed commands name.
#[derive(Clone, Copy)]
pub struct Places<'a> {
    pub search: &'a Path,
    pub source: &'a Path,
}

#[derive(Serialize)]
struct FailureRates {
    good: f64,
    bad: f64,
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
}

/// Rounded down, so that it never claims too much.
fn percent(probability: f64) -> String {
    format!("{:.1}%", (probability * 1000.0).floor().min(999.0) / 10.0)
}

fn failures(counts: Counts) -> String {
    let share = 100.0 * counts.failure_rate();
    format!("{} of {} ({share:.0}%)", counts.failed, text::count(counts.total(), "trial"))
}

/// Such as `one of the 4 from 0403 to 0406`.
fn suspects_in_words(journal: &Journal, span: Span) -> String {
    match &journal.question.candidates[span.suspects()] {
        all @ [first, .., last] => format!("one of the {} from {first} to {last}", all.len()),
        only => only.concat(),
    }
}

/// Where the search stands, once it has seen both a pass and a failure.
pub fn progress(journal: &Journal) -> Option<String> {
    let observations = journal.observations();
    let all: Counts = observations.iter().map(Observations::counts).sum();
    if all.passed == 0 || all.failed == 0 {
        return None;
    }
    let search = Search::new(&observations)?;
    let span = search.span(0.8);
    Some(format!(
        "after {} of at most {MAX_TRIALS} trials, the first bad one is {}, with {} confidence; one candidate must reach {}",
        journal.steps.len(),
        suspects_in_words(journal, span),
        percent(span.confidence),
        percent(CONFIDENCE)
    ))
}

fn is_confounded(journal: &Journal, end: End) -> bool {
    let End::Narrowed(span) = end else { return false };
    let sources = |place, verdict| -> HashSet<_> {
        let trials = journal.trials_of(place).filter(|trial| trial.verdict == verdict);
        trials.map(|trial| &trial.source_digest).collect()
    };
    let (good, bad) =
        (sources(span.last_good, Observation::Good), sources(span.known_bad, Observation::Bad));
    !good.is_empty() && !bad.is_empty() && good.is_disjoint(&bad)
}

fn notes(journal: &Journal, skipped: &[usize]) -> Vec<String> {
    let names = &journal.question.candidates;
    let why_skipped = |&place: &usize| {
        let trial = journal.trials_of(place).find(|trial| trial.verdict == Observation::Skipped)?;
        Some(format!("skipped {}: {}", names[place], trial.message))
    };
    let mut notes: Vec<_> = skipped.iter().filter_map(why_skipped).collect();
    let sources: HashSet<_> =
        journal.steps.iter().filter_map(|trial| trial.source_digest.as_ref()).collect();
    if sources.len() > 1 {
        notes.push(format!("warning: {}", Warning::SourceChangedInSearch));
    }
    let counts = journal.observations().into_iter().map(|it| it.counts());
    let flaky = names.iter().zip(counts).filter(|(_, it)| it.passed > 0 && it.failed > 0);
    let flaky = text::list(flaky.map(|(name, _)| name));
    if !flaky.is_empty() {
        notes.push(format!("warning: {}", Warning::FlakyInSearch { candidates: flaky }));
    }
    notes
}

fn tried(journal: &Journal) -> Vec<String> {
    let mut lines = vec!["good  bad  skipped  candidate".to_owned()];
    for (name, own) in journal.question.candidates.iter().zip(journal.observations()) {
        let Tally { good, bad, skipped } = Tally::of(&own);
        if !own.0.is_empty() {
            lines.push(format!("{good:4} {bad:4} {skipped:8}  {name}"));
        }
    }
    lines
}

impl Conclusion {
    /// `job` is the one that was searched.
    pub fn new(journal: &Journal, end: End, job: &JobId, places: Places) -> Self {
        let names = &journal.question.candidates;
        let observations = journal.observations();
        let skipped: Vec<_> =
            (0..names.len()).filter(|&place| observations[place].is_skipped()).collect();
        let mut conclusion = Self {
            schema: 1,
            id: journal.question.id.clone(),
            message: "fewer than two candidates could be decided".into(),
            last_good: None,
            first_bad: None,
            confidence: None,
            failure_rates: None,
            trials: None,
            suspects: Vec::new(),
            skipped: skipped.iter().map(|&place| names[place].clone()).collect(),
            steps: journal.steps.clone(),
            compare: None,
            packages: Vec::new(),
            bundle: None,
            notes: notes(journal, &skipped),
            is_confounded: is_confounded(journal, end),
            tried: tried(journal),
        };
        match end {
            End::Narrowed(span) | End::OutOfTrials(span) => {
                conclusion.describe(journal, span, matches!(end, End::Narrowed(_)));
                if let Err(error) = conclusion.compare_sides(journal, span, job, places) {
                    conclusion.notes.push(format!("their runs cannot be compared: {error:#}"));
                }
            }
            End::EndsDoNotDiffer { first, last } => {
                let [then, now] = [first, last].map(|place| {
                    format!("{} failed in {}", names[place], failures(observations[place].counts()))
                });
                conclusion.message = format!(
                    "the ends do not differ as they must: {then}, and {now}; give candidates oldest first, from a good one to a bad one, and have the job repeat a test that fails less than one time in five"
                );
            }
            End::TooManySkipped => {}
        }
        conclusion
    }

    fn describe(&mut self, journal: &Journal, span: Span, is_decided: bool) {
        let names = &journal.question.candidates;
        self.last_good = Some(names[span.last_good].clone());
        self.suspects = names[span.suspects()].to_vec();
        self.confidence = Some(span.confidence);
        let first_bad = match &self.suspects[..] {
            _ if !is_decided => {
                format!("undecided after {MAX_TRIALS} trials; {}", suspects_in_words(journal, span))
            }
            [only] => self.first_bad.insert(only.clone()).clone(),
            several => format!("one of {}, as skips leave several", text::list(several)),
        };
        let observations = journal.observations();
        let [good, bad] = [&observations[..=span.last_good], &observations[span.known_bad..]]
            .map(|side| side.iter().filter(|it| !it.is_skipped()).map(Observations::counts).sum());
        self.message = format!(
            "last good: {}\nfirst bad: {first_bad}\n{} confidence; good candidates failed in {}, and bad ones in {}",
            names[span.last_good],
            percent(span.confidence),
            failures(good),
            failures(bad)
        );
        self.failure_rates =
            Some(FailureRates { good: good.failure_rate(), bad: bad.failure_rate() });
        self.trials = Some(PairTrials {
            last_good: Tally::of(&observations[span.last_good]),
            first_bad: Tally::of(&observations[span.known_bad]),
        });
    }

    /// Compares the nearest pass before the span with the nearest failure after it.
    fn compare_sides(
        &mut self,
        journal: &Journal,
        span: Span,
        job: &JobId,
        places: Places,
    ) -> anyhow::Result<()> {
        let run_of = |place, verdict| {
            let trial = journal.trials_of(place).rfind(|trial| trial.verdict == verdict)?;
            Some(path_word(&places.search.join(&trial.run)))
        };
        let count = journal.question.candidates.len();
        let good = (0..=span.last_good).rev().find_map(|at| run_of(at, Observation::Good));
        let bad = (span.known_bad..count).find_map(|at| run_of(at, Observation::Bad));
        let Some((good, bad)) = good.zip(bad) else { return Ok(()) };
        let comparison = compare(&ComparedRun::open(&good)?, &ComparedRun::open(&bad)?, None)?;
        self.packages.clone_from(&comparison.packages);
        self.compare = Some(comparison);

        let out = path_word(&places.search.join("bug-report.tar.gz"));
        let mut words =
            ["probegate", "bundle", &bad, &job.to_string(), "--good", &good, "--out", &out]
                .map(String::from)
                .to_vec();
        if places.source.canonicalize().ok() != Path::new(".").canonicalize().ok() {
            words.extend(["--source".into(), path_word(places.source)]);
        }
        self.bundle = Some(text::command(words));
        Ok(())
    }

    pub fn text(&self) -> String {
        let mut lines = [&self.tried[..], &self.notes, &[String::new()]].concat();
        lines.extend(self.message.lines().map(String::from));
        let mut out: String = lines.iter().map(|line| text::line(line) + "\n").collect();
        if let Some(comparison) = &self.compare {
            out += &format!("\n{}", comparison.text());
        }
        if let Some(command) = &self.bundle {
            out += &format!("\nTo pack this for a bug report:\n  {}\n", text::line(command));
        }
        out
    }
}

/// A path that no command takes for a flag.
fn path_word(path: &Path) -> String {
    let word = path.display().to_string();
    if word.starts_with('-') { format!("./{word}") } else { word }
}
