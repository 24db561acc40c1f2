//! Reads GoogleTest's cases from what a program printed. That is all there is of a program that
//! crashed, and all that ctest's report has of one that finished.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::model::{Test, TestAddress};
use crate::outcome::Status;
use crate::text;

const MAX_OUTPUT: usize = 16_000;
/// A summary may claim any number.
const MAX_UNNAMED: usize = 1_000_000;

/// A case that began and never ended.
pub struct Running {
    pub name: String,
    pub output: String,
}

#[derive(Default)]
pub struct Printout {
    /// By full name, which is also each one's name. A case that was repeated is here once.
    cases: IndexMap<String, Test>,
    /// What the summary counts and no line names, as under `--gtest_brief`.
    unnamed_passes: usize,
    unnamed_skips: usize,
    pub running: Option<Running>,
    /// How many cases the program said that it would run.
    pub announced: Option<usize>,
    pub first_case: Option<String>,
    /// It printed its summary.
    pub is_finished: bool,
    /// What failed in the set-up or teardown of a suite or of the whole program.
    pub failure_outside: Option<String>,
    /// What follows the last line that is GoogleTest's.
    pub last_words: String,
}

/// What one run of the cases has shown so far. `--gtest_repeat` makes several.
#[derive(Default)]
struct Round {
    has_begun_a_suite: bool,
    has_begun_the_environment: bool,
    /// Where its output begins.
    start: usize,
    ran_nothing: bool,
    passes: usize,
    skips: usize,
}

/// A case that has begun more often than it has ended. MPI ranks each begin every case.
struct Open {
    times: usize,
    /// Where its output begins, and where the next program's does.
    from: usize,
    to: Option<usize>,
}

impl Printout {
    /// `None` if this is not a GoogleTest program's output.
    pub fn read(output: &str) -> Option<Self> {
        static LINE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"\[(==========|----------| RUN      |       OK |  SKIPPED |  FAILED  |  PASSED  | DISABLED )\] .*|YOU HAVE \d+ DISABLED TEST",
            )
            .unwrap()
        });
        // Under `--gtest_brief`, a failure may be all that a program prints before it dies.
        (output.contains("[==========] ") || output.contains("[  FAILED  ] ")).then_some(())?;
        let mut open: IndexMap<&str, Open> = IndexMap::new();
        let (mut banners, mut summaries) = (0, 0);
        let mut printout = Self::default();
        let mut round = Round::default();
        let mut last_line_end = 0;
        for line in LINE.find_iter(output) {
            let (tag, rest) = match line.as_str().strip_prefix("YOU HAVE ") {
                Some(count) => ("DISABLED", count),
                None => (line.as_str()[1..11].trim(), line.as_str()[13..].trim_end()),
            };
            let before = &output[last_line_end..line.start()];
            let ends_a_case =
                tag != "RUN" && !tag.starts_with(['=', '-']) && count_in(rest).is_none();
            if (open.is_empty() && !ends_a_case && before.contains(": Failure\n"))
                || rest.ends_with("or TearDownTestSuite")
            {
                let words = if before.trim().is_empty() { rest } else { before };
                printout.failure_outside.get_or_insert_with(|| own_words(words));
            }
            match (tag, count_in(rest)) {
                ("==========", None) => {
                    printout.announced = rest.strip_prefix("Running ").and_then(count_in);
                    banners += 1;
                    open.values_mut().for_each(|case| case.to = case.to.or(Some(line.start())));
                    // The environment is set up once for all the repeats.
                    round = Round {
                        start: line.start(),
                        has_begun_the_environment: round.ran_nothing,
                        ..Round::default()
                    };
                }
                ("==========", Some(_)) => {
                    summaries += 1;
                    // A listener of the project's own may print how a case begins, and not how it ends.
                    if summaries >= banners {
                        open.clear();
                    }
                    round.sum_up(&output[round.start..line.start()]);
                    round.start = line.end();
                }
                ("----------", Some(_)) => round.has_begun_a_suite = true,
                ("----------", None) => round.has_begun_the_environment = true,
                ("PASSED", Some(count)) => {
                    let skips_follow =
                        output[line.end()..].trim_start().starts_with("[  SKIPPED ]");
                    if round.ran_nothing && !skips_follow {
                        round.skips = count;
                    } else {
                        round.passes = count;
                    }
                }
                ("SKIPPED" | "DISABLED", Some(count)) => round.skips += count,
                ("RUN", _) => {
                    printout.first_case.get_or_insert_with(|| rest.into());
                    let case =
                        open.entry(rest).or_insert(Open { times: 0, from: line.end(), to: None });
                    case.times += 1;
                }
                (tag, None) => {
                    let name = case_name(rest);
                    let case = open.get_mut(name);
                    let from = case.as_ref().map_or(last_line_end, |case| case.from);
                    if case.is_some_and(|case| {
                        case.times -= 1;
                        case.times == 0
                    }) {
                        open.shift_remove(name);
                    }
                    printout.add(name, tag, &output[from..line.start()], seconds_in(rest));
                }
                _ => {}
            }
            if count_in(rest).is_some() {
                printout.count_unnamed(&round);
            }
            last_line_end = line.end();
        }
        printout.is_finished = summaries >= banners.max(1);
        printout.running = open.pop().map(|(name, Open { from, to, .. })| Running {
            name: name.into(),
            output: own_words(&output[from..to.unwrap_or(output.len())]),
        });
        printout.last_words = own_words(&output[last_line_end..]);
        Some(printout)
    }

    fn add(&mut self, name: &str, tag: &str, output: &str, seconds: Option<f64>) {
        let (status, message) = match tag {
            // The list of failed suites has lines such as `Sort: SetUpTestSuite or ...`.
            _ if !name.contains('.') => return,
            "OK" => (Status::Pass, String::new()),
            "FAILED" => (Status::Fail, format!("failure:\n{}", own_words(output))),
            "DISABLED" => (Status::Skip, "disabled or skipped".into()),
            _ => (Status::Skip, format!("skipped: {}", text::clip(&own_words(output), 500))),
        };
        if self.cases.get(name).is_none_or(|earlier| earlier.status < status) {
            let address = TestAddress::of_googletest(name);
            let test = Test { seconds, address, ..Test::new(name.into(), status, message) };
            self.cases.insert(name.into(), test);
        }
    }

    fn count_unnamed(&mut self, round: &Round) {
        self.unnamed_passes = self.unnamed_passes.max(round.passes);
        self.unnamed_skips = self.unnamed_skips.max(round.skips);
    }

    /// The cases that came to an end, by their full names.
    pub fn into_finished(self) -> Vec<Test> {
        let mut tests: Vec<_> = self.cases.into_values().collect();
        let kinds = [
            (Status::Pass, self.unnamed_passes, "passed", ""),
            (Status::Skip, self.unnamed_skips, "skipped", "skipped, by GoogleTest's summary"),
        ];
        for (status, in_summary, word, message) in kinds {
            let named = tests.iter().filter(|test| test.status == status).count();
            let numbers = 1..=in_summary.saturating_sub(named).min(MAX_UNNAMED);
            let unnamed = |n| Test::new(format!("(unnamed, {word}) {n}"), status, message.into());
            tests.extend(numbers.map(unnamed));
        }
        tests
    }
}

impl Round {
    /// `said` is all that the round printed.
    fn sum_up(&mut self, said: &str) {
        // When its global environment skips or fails, GoogleTest calls every case passed:
        // https://github.com/google/googletest/issues/4653
        let names_no_case = !said.contains("[ RUN      ]") && !said.contains("[  SKIPPED ]");
        self.ran_nothing = names_no_case
            && !self.has_begun_a_suite
            && (self.has_begun_the_environment || said.contains(": Skipped\n"));
        (self.passes, self.skips) = (0, 0);
    }
}

/// The 3 of `3 tests.` or of `3 DISABLED TESTS`.
fn count_in(words: &str) -> Option<usize> {
    let (number, rest) = words.split_once(' ')?;
    number.parse().ok().filter(|_| rest.starts_with("test") || rest.starts_with("DISABLED"))
}

fn case_name(rest: &str) -> &str {
    let rest = rest.split_once(", where ").map_or(rest, |(name, _)| name);
    rest.rsplit_once(" (").filter(|_| rest.ends_with(" ms)")).map_or(rest, |(name, _)| name)
}

fn seconds_in(rest: &str) -> Option<f64> {
    let (_, milliseconds) = rest.strip_suffix(" ms)")?.rsplit_once('(')?;
    Some(f64::from(milliseconds.parse::<u32>().ok()?) / 1000.0)
}

fn own_words(output: &str) -> String {
    text::clip_middle(output.trim(), MAX_OUTPUT)
}
