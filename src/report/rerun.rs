//! Words the quickest command that shows a failure again: one test if its runner can be asked for
//! it, else one job, on the state that this machine has stored.

use super::JobView;
use crate::check::{TestCommand, TestRunner};
use crate::id::{CheckKind, JobId};
use crate::outcome::{TestAddress, TestCase};
use crate::suite::Job;
use crate::text;

/// With more than this many tests to leave out by name, a few more tests are run instead.
const MAX_EXCLUDED: usize = 8;

/// The parts of the command that made a run which still apply to one of its jobs.
#[derive(Clone, Debug, Default)]
pub struct RunCommand {
    /// What follows `probegate run`.
    pub flags: Vec<String>,
    /// What follows `--`.
    pub arguments: Vec<String>,
}

/// How a job's command can be told which test to run.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    /// A job cannot be run without its baseline.
    baseline: Option<JobId>,
    runner: Runner,
    /// A share is taken of the tests that are selected, and one test may not be in it.
    has_googletest_shards: bool,
    has_ctest_range: bool,
}

#[derive(Clone, Copy, Debug, Default)]
enum Runner {
    Pytest,
    Ctest,
    /// It is given `--gtest_filter`, which overrides the variable.
    GoogleTestFlag,
    /// Only a variable reaches the tests.
    #[default]
    Environment,
}

impl Selector {
    pub fn of(job: &Job) -> Self {
        let run = &job.work.run;
        let has_flag = |flag| run.iter().any(|word| word.starts_with(flag));
        let runner = match TestCommand::named(run) {
            Some(TestRunner::Pytest) => Runner::Pytest,
            Some(TestRunner::Ctest) => Runner::Ctest,
            _ if has_flag("--gtest_filter") && text::shell_script(run).is_none() => {
                Runner::GoogleTestFlag
            }
            _ => Runner::Environment,
        };
        Self {
            baseline: job.baseline.as_ref().map(|baseline| baseline.id.clone()),
            runner,
            has_googletest_shards: job.work.env.contains_key("GTEST_TOTAL_SHARDS"),
            has_ctest_range: has_flag("-I") || has_flag("--tests-information"),
        }
    }
}

impl RunCommand {
    pub fn of_job(&self, job: &JobView) -> String {
        self.line(job, Vec::new(), Vec::new())
    }

    pub fn of_test(&self, job: &JobView, test: &TestAddress) -> String {
        let selector = job.detail.map(|detail| detail.selector.clone()).unwrap_or_default();
        let mut env = Vec::new();
        let mut arguments = Vec::new();
        if let Some(name) = test.googletest() {
            // A filter is cut at these, and `?` stands for any one character.
            let name = name.replace([':', '-', '*'], "?");
            match selector.runner {
                Runner::GoogleTestFlag => arguments.push(format!("--gtest_filter={name}")),
                _ => env.push(format!("GTEST_FILTER={name}")),
            }
            if selector.has_googletest_shards {
                env.extend(["GTEST_TOTAL_SHARDS=1".into(), "GTEST_SHARD_INDEX=0".into()]);
            }
        }
        match (selector.runner, &test.ctest, &test.case) {
            (Runner::Ctest, Some(name), _) => {
                arguments.extend(["-R".into(), format!("^{}$", ctest_regex(name))]);
                arguments.extend(
                    ["-I", "1,,1"].into_iter().filter(|_| selector.has_ctest_range).map(Into::into),
                );
            }
            (Runner::Pytest, _, Some(TestCase::Pytest { class, name })) => {
                arguments.extend(
                    pytest_keywords(job, class, name).into_iter().flat_map(|it| ["-k".into(), it]),
                );
            }
            _ => {}
        }
        self.line(job, env, arguments)
    }

    fn line(&self, job: &JobView, env: Vec<String>, arguments: Vec<String>) -> String {
        let mut words = vec!["probegate".to_owned(), "run".into()];
        words.extend(self.flags.iter().cloned());
        let baseline = job.detail.and_then(|detail| detail.selector.baseline.as_ref());
        for id in [job.id].into_iter().chain(baseline) {
            words.extend(["--only".into(), globset::escape(&id.to_string())]);
        }
        words.extend(env.into_iter().flat_map(|assignment| ["--env".into(), assignment]));
        let arguments = [self.arguments.clone(), arguments].concat();
        if !arguments.is_empty() {
            words.push("--".into());
            words.extend(arguments);
        }
        text::command(words)
    }
}

fn ctest_regex(name: &str) -> String {
    let escaped = |c: char| if r"\^$.[]|()?*+".contains(c) { format!(r"\{c}") } else { c.into() };
    name.chars().map(escaped).collect()
}

/// `-k` takes parts of names, so the longer names that have this one in them are left out. A path
/// would not do, since pytest adds it to those that the command has.
fn pytest_keywords(job: &JobView, class: &str, name: &str) -> Option<String> {
    // A module that could not be collected has no class.
    let (_, container) = class.rsplit_once('.').or((!class.is_empty()).then_some(("", class)))?;
    let own = words_of(name);
    let tests = job.checks.iter().filter(|check| check.kind() == CheckKind::TestCase);
    let whole = format!("{class}.{name}");
    let has_all = |other: &str| own.iter().all(|word| contains(other, word));
    let others = tests.map(|test| test.id.name.subject()).filter(|it| *it != whole && has_all(it));
    let (near, far): (Vec<_>, Vec<_>) = others.partition(|other| contains(other, container));
    let mut terms: Vec<_> = own.iter().map(ToString::to_string).collect();
    if !far.is_empty() {
        terms.insert(0, container.into());
    }
    let mut excluded: Vec<String> = Vec::new();
    for other in near {
        let (path, parameters) = other.split_at(other.find('[').unwrap_or(other.len()));
        let parts = path.rsplit('.').chain(words_of(parameters));
        let parts: Vec<_> = parts.filter(|part| !contains(&whole, part)).collect();
        if excluded.len() < MAX_EXCLUDED && !excluded.iter().any(|word| contains(other, word)) {
            excluded.extend(parts.first().map(ToString::to_string));
        }
    }
    terms.extend(excluded.iter().map(|word| format!("not {word}")));
    (!own.is_empty()).then(|| terms.join(" and "))
}

/// The pieces of a name that `-k` can take.
fn words_of(name: &str) -> Vec<&str> {
    let words = name.split(|c: char| !c.is_alphanumeric() && !"_:+-.[]/".contains(c));
    words.filter(|word| !["", "and", "or", "not"].contains(word)).collect()
}

fn contains(name: &str, word: &str) -> bool {
    name.to_lowercase().contains(&word.to_lowercase())
}
