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
#[derive(Clone, Copy, Debug, Default)]
pub enum Selector {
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
        let has_filter = run.iter().any(|word| word.starts_with("--gtest_filter"));
        match TestCommand::named(run) {
            Some(TestRunner::Pytest) => Self::Pytest,
            Some(TestRunner::Ctest) => Self::Ctest,
            _ if has_filter && text::shell_script(run).is_none() => Self::GoogleTestFlag,
            _ => Self::Environment,
        }
    }
}

impl RunCommand {
    pub fn of_job(&self, job: &JobId) -> String {
        self.line(job, None, Vec::new())
    }

    pub fn of_test(&self, job: &JobView, test: &TestAddress) -> String {
        let selector = job.detail.map(|detail| detail.selector).unwrap_or_default();

        let mut filter = test.googletest();
        let arguments = match (selector, &test.ctest, &test.case) {
            (Selector::Ctest, Some(name), _) => {
                vec!["-R".into(), format!("^{}$", ctest_regex(name))]
            }
            (Selector::Pytest, _, Some(TestCase::Pytest { class, name })) => {
                pytest_keywords(job, class, name).map_or_else(Vec::new, |it| vec!["-k".into(), it])
            }
            (Selector::GoogleTestFlag, ..) => {
                filter.take().map(|name| format!("--gtest_filter={name}")).into_iter().collect()
            }
            _ => Vec::new(),
        };
        self.line(job.id, filter, arguments)
    }

    fn line(&self, job: &JobId, filter: Option<&str>, arguments: Vec<String>) -> String {
        let mut words = vec!["probegate".to_owned(), "run".into()];
        words.extend(self.flags.iter().cloned());
        words.extend(["--only".into(), globset::escape(&job.to_string())]);
        if let Some(name) = filter {
            // A filter is cut at these, and `?` stands for any one character.
            let name = name.replace([':', '-', '*'], "?");
            words.extend(["--env".into(), format!("GTEST_FILTER={name}")]);
        }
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
