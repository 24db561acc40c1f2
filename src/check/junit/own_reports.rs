//! Reads the reports that GoogleTest programs wrote because we set `GTEST_OUTPUT`, and works out which
//! of ctest's tests wrote each. ctest does not say, so they are matched by their cases.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::googletest::Printout;
use super::model::Test;
use super::parse::Parsed;
use super::{read, several};
use crate::check::Evidence;
use crate::store::FileKind;

pub struct OwnReport {
    pub executable: String,
    /// By their full names.
    pub tests: Vec<Test>,
}

impl OwnReport {
    fn started(&self) -> impl Iterator<Item = &str> {
        self.tests.iter().map(|test| test.name.as_str()).filter(|name| !name.contains("DISABLED_"))
    }
}

/// The tests of ctest's that began with one case.
#[derive(Default)]
struct Runs {
    /// How many cases each announced.
    sizes: Vec<Option<usize>>,
    matched: usize,
}

pub struct OwnReports<'a> {
    evidence: &'a Evidence<'a>,
    reports: OnceCell<Vec<OwnReport>>,
    by_first_case: HashMap<String, Runs>,
    matched_by_name: HashSet<String>,
    /// A program named no case, so any report may be its own.
    has_nameless_program: bool,
}

impl<'a> OwnReports<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Self {
        Self {
            evidence,
            reports: OnceCell::new(),
            by_first_case: HashMap::new(),
            matched_by_name: HashSet::new(),
            has_nameless_program: false,
        }
    }

    /// Every program is announced here before any is matched.
    pub fn expect(&mut self, printout: &Printout) {
        match &printout.first_case {
            Some(case) => {
                self.by_first_case.entry(case.clone()).or_default().sizes.push(printout.announced);
            }
            None => self.has_nameless_program = true,
        }
    }

    /// The cases of the next program, if its output `is_cut` and its report can be found.
    pub fn claim(
        &mut self,
        program: &str,
        printout: Option<&Printout>,
        is_cut: bool,
    ) -> Option<Vec<Test>> {
        let Some((first, announced)) =
            printout.and_then(|it| Some((it.first_case.as_ref()?, it.announced)))
        else {
            is_cut.then_some(())?;
            let last = self.all().iter().rfind(|report| report.executable == program);
            let cases = last?.tests.clone();
            self.matched_by_name.insert(program.into());
            return Some(cases);
        };
        let runs = self.by_first_case.get_mut(first)?;
        runs.matched += 1;
        let (all, matched) = (runs.sizes.len(), runs.matched);
        is_cut.then_some(())?;
        let fits = |report: &&OwnReport| {
            report.started().any(|case| case == first)
                && announced.is_none_or(|count| report.started().count() == count)
        };
        let fitting: Vec<_> = self.all().iter().filter(fits).collect();
        // Under `--gtest_shuffle`, another test may have the same cases and begin with another.
        let begins_a_twin = |case: &str| {
            case != first
                && self.by_first_case.get(case).is_some_and(|it| it.sizes.contains(&announced))
        };
        if fitting.iter().any(|report| report.started().any(begins_a_twin)) {
            return None;
        }
        // ctest may have repeated each test, and then its report has the last repeat.
        let repeats = Some(fitting.len() / all).filter(|_| fitting.len() % all == 0)?;
        Some(fitting.get((matched * repeats).checked_sub(1)?)?.tests.clone())
    }

    /// The last report of each program that no output of ctest's has shown.
    pub fn unclaimed(&self) -> Vec<&OwnReport> {
        if self.has_nameless_program {
            return Vec::new();
        }
        let mut seen = HashSet::new();
        let reports = self.all().iter().rev().filter(|report| {
            !self.matched_by_name.contains(&report.executable)
                && !report.started().any(|case| self.by_first_case.contains_key(case))
                && seen.insert((&report.executable, report.started().next()))
        });
        reports.collect()
    }

    fn all(&self) -> &[OwnReport] {
        self.reports.get_or_init(|| {
            let Some(folder) = self.evidence.file(FileKind::TestReports) else { return Vec::new() };
            let files = self.evidence.folder.join(folder).join("googletest").read_dir();
            let mut paths: Vec<_> =
                files.into_iter().flatten().flatten().map(|it| it.path()).collect();
            // So that `sort_10.xml` comes after `sort_9.xml`.
            paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
            let all = paths.iter().map(PathBuf::as_path).collect();
            let by_full_name = |Parsed { test, .. }| Test {
                name: test.address.googletest().unwrap_or("(no name)").to_owned(),
                ..test
            };
            let reports = paths.iter().filter_map(|path| {
                let executable =
                    several::first_run_of(path, &all).file_stem()?.display().to_string();
                let tests = read::parse_file(path).ok()?.into_iter().map(by_full_name).collect();
                Some(OwnReport { executable, tests })
            });
            reports.collect()
        })
    }
}
