//! Counts the cases inside each program that ctest ran. To ctest a program is one test, which passes
//! even if all its cases skip.
//!
//! The cases are read from the program's output in ctest's report. Where ctest has cut that short,
//! they come from the report that `GTEST_OUTPUT` made the program write.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::googletest::{Printout, Running};
use super::model::{Test, TestAddress, TestReport, check_name};
use super::parse::Parsed;
use super::printed::CUT_BY_CTEST;
use super::{read, several};
use crate::check::Evidence;
use crate::check::excuses::CRASHED;
use crate::outcome::Status;
use crate::store::FileKind;
use crate::text;

/// What a program's output shows of its cases.
pub struct Inside {
    googletest: Option<Printout>,
    is_cut: bool,
    /// `gtest_discover_tests` runs each case as a test of its own, by a filter.
    is_filtered: bool,
    /// pytest or Catch2 says that it ran no test, or skipped them all.
    ran_nothing: bool,
}

impl Inside {
    pub fn of(output: &str) -> Self {
        // The lines on either side of a cut are partial.
        static CUT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&format!(r".*\n.*{CUT_BY_CTEST}.*\n?.*")).unwrap());
        static RAN_NOTHING: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"(?m)^(=+ )?(\d+ skipped(, \d+ (deselected|warnings?))*|no tests ran) in [\d.]+s|^No tests ran$|^test cases: +\d+ \| +\d+ skipped$",
            )
            .unwrap()
        });
        let output = text::uncolour(output.replace("[NON-XML-CHAR-0x1B]", "\x1b").as_bytes());
        let is_cut = output.contains(CUT_BY_CTEST);
        let output = if is_cut { CUT.replace_all(&output, "").into_owned() } else { output };
        let googletest = Printout::read(&output);
        Self {
            ran_nothing: googletest.is_none() && RAN_NOTHING.is_match(&output),
            is_filtered: output.contains("Note: Google Test filter = "),
            googletest,
            is_cut,
        }
    }
}

/// ctest ends with a line for each failed test, such as `2 - gemm (SEGFAULT)` or `3 - moe (Failed)`.
/// Some releases leave that word out of the report.
pub fn ctest_failures(evidence: &Evidence) -> HashMap<String, String> {
    static SUMMARY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^\s+\d+ - (.+) \(([\w ]+)\)").unwrap());
    let said = evidence.step().map(|step| evidence.end_of(step, FileKind::Stdout));
    let said = said.unwrap_or_default();
    let failures = SUMMARY.captures_iter(&said).map(|line| (line[1].into(), line[2].into()));
    failures.collect()
}

/// A report that a program wrote because we set `GTEST_OUTPUT`.
struct OwnReport {
    executable: String,
    tests: Vec<Test>,
}

impl OwnReport {
    fn started(&self) -> impl Iterator<Item = &str> {
        let enabled = self.tests.iter().filter_map(|test| test.address.googletest());
        enabled.filter(|name| !name.contains("DISABLED_"))
    }
}

/// The programs of one job.
pub struct Programs<'a> {
    evidence: &'a Evidence<'a>,
    own_reports: OnceCell<Vec<OwnReport>>,
    failures: OnceCell<HashMap<String, String>>,
    /// The first case of each program that is known to be GoogleTest's.
    first_cases: HashSet<String>,
    /// Programs whose output was cut before it showed what they are.
    unknown: Vec<String>,
    report: TestReport,
}

impl<'a> Programs<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Self {
        Self {
            evidence,
            own_reports: OnceCell::new(),
            failures: OnceCell::new(),
            first_cases: HashSet::new(),
            unknown: Vec::new(),
            report: TestReport::default(),
        }
    }

    /// The tests of one report, with each of ctest's programs replaced by its cases.
    pub fn expand(&mut self, parsed: Vec<Parsed>) -> Vec<Test> {
        let mut tests = Vec::with_capacity(parsed.len());
        for Parsed { test, inside } in parsed {
            match inside {
                Some(inside) => tests.extend(self.cases_of(test, *inside)),
                None => tests.push(test),
            }
        }
        tests
    }

    pub fn into_report(mut self, tests: Vec<Test>) -> TestReport {
        let is_unclaimed = |report: &OwnReport| {
            report.started().next().is_none_or(|first| !self.first_cases.contains(first))
        };
        if !self.unknown.is_empty() && self.own_reports().iter().any(is_unclaimed) {
            self.report.partly_counted.append(&mut self.unknown);
        }
        TestReport { tests, ..self.report }
    }

    fn cases_of(&mut self, mut program: Test, inside: Inside) -> Vec<Test> {
        let name = program.address.ctest.as_deref().unwrap_or_default().to_owned();
        let printout = inside.googletest;
        let own_report =
            if inside.is_cut { self.own_report(&name, printout.as_ref()) } else { None };
        let first_case = printout.as_ref().and_then(|it| it.first_case.as_deref());
        let first_case = first_case.or(own_report.and_then(|it| it.started().next()));
        let first_case = first_case.map(str::to_owned);
        let own_cases = own_report.map(|report| report.tests.clone());
        self.first_cases.extend(first_case);
        let asked_for_all = self.evidence.record.asked_for_full_evidence();
        let cases = match (own_cases, printout) {
            (Some(cases), _) => cases,
            (None, Some(printout)) if printout.is_finished || !inside.is_cut => {
                self.with_running_case(&name, &program, printout)
            }
            (None, Some(printout)) if asked_for_all => {
                self.report.partly_counted.push(name.clone());
                printout.into_finished()
            }
            (None, _) => {
                if inside.ran_nothing && program.status == Status::Pass {
                    return vec![ran_no_test(program)];
                }
                self.unknown.extend((inside.is_cut && asked_for_all).then(|| name.clone()));
                self.report.counted_by_ctest += 1;
                self.say_how_it_failed(&name, &mut program);
                return vec![program];
            }
        };
        let has_failed_case = cases.iter().any(|case| case.status == Status::Fail);
        let failed_outside_its_cases = program.status == Status::Fail && !has_failed_case;
        self.say_how_it_failed(&name, &mut program);
        match &cases[..] {
            [] if !failed_outside_its_cases => return vec![ran_no_test(program)],
            [_] if inside.is_filtered && failed_outside_its_cases => return vec![program],
            _ => {}
        }
        let is_the_case_itself = inside.is_filtered && cases.len() == 1;
        let mut tests = Vec::new();
        for mut case in cases {
            case.address.ctest.clone_from(&program.address.ctest);
            if is_the_case_itself {
                case.name.clone_from(&program.name);
                case.address.case = None;
            } else {
                case.name = check_name(&format!("{name}.{}", case.name));
            }
            if case.status == Status::Fail && program.status != Status::Fail {
                case.message += "\nctest did not fail its program; if it is meant to fail, list it under `xfail`";
            }
            tests.push(case);
        }
        tests.extend(failed_outside_its_cases.then_some(program));
        tests
    }

    fn with_running_case(&self, name: &str, program: &Test, mut printout: Printout) -> Vec<Test> {
        let running = printout.running.take().map(|Running { name: case, output }| {
            let how = match self.how_it_failed(name) {
                Some(how) if how != "Failed" => format!("ended in {how}"),
                _ if program.status == Status::Fail => "exited with a failure".into(),
                _ => "exited".into(),
            };
            let message = format!("failure: {case} was running when {name} {how}\n{output}");
            Test {
                unfinished: Some(CRASHED),
                address: TestAddress::of_googletest(&case),
                ..Test::new(case, Status::Fail, message)
            }
        });
        let mut cases = printout.into_finished();
        cases.retain(|case| running.as_ref().is_none_or(|running| running.name != case.name));
        cases.extend(running);
        cases
    }

    fn how_it_failed(&self, program: &str) -> Option<&String> {
        self.failures.get_or_init(|| ctest_failures(self.evidence)).get(program)
    }

    fn say_how_it_failed(&self, name: &str, program: &mut Test) {
        if program.status == Status::Fail
            && let Some(output) = program
                .message
                .strip_prefix("failure: \n")
                .or((program.message == "failure:").then_some(""))
            && let Some(how) = self.how_it_failed(name)
        {
            program.message = format!("failure: {how}\n{output}");
        }
    }

    /// The last report that fits what is left of the program's output, as ctest may have repeated it.
    fn own_report(&self, name: &str, printout: Option<&Printout>) -> Option<&OwnReport> {
        let is_named_alike = |report: &&OwnReport| report.executable == name;
        let reports = self.own_reports().iter().rev();
        let Some(Printout { first_case, announced, .. }) = printout else {
            return reports.into_iter().find(is_named_alike);
        };
        let fitting = reports.filter(|report| {
            first_case.as_ref().is_none_or(|first| report.started().any(|case| case == first))
                && announced.is_none_or(|count| report.started().count() == count)
        });
        let fitting: Vec<_> = fitting.collect();
        let is_one_program = fitting.iter().all(|it| it.executable == fitting[0].executable);
        let is_certain = is_one_program && first_case.is_some();
        fitting
            .iter()
            .copied()
            .find(is_named_alike)
            .or(fitting.first().copied().filter(|_| is_certain))
    }

    fn own_reports(&self) -> &[OwnReport] {
        self.own_reports.get_or_init(|| {
            let Some(folder) = self.evidence.file(FileKind::TestReports) else { return Vec::new() };
            let files = self.evidence.folder.join(folder).join("googletest").read_dir();
            let mut paths: Vec<_> =
                files.into_iter().flatten().flatten().map(|it| it.path()).collect();
            // So that `sort_10.xml` comes after `sort_9.xml`.
            paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
            let all = paths.iter().map(|path| path.as_path()).collect();
            let reports = paths.iter().filter_map(|path| {
                let cases =
                    read::parse_file(path).ok()?.into_iter().map(|Parsed { test, .. }| Test {
                        name: test.address.googletest().unwrap_or_default().to_owned(),
                        ..test
                    });
                let executable = several::first_run_of(path, &all);
                let executable = executable.file_stem()?.to_string_lossy().into_owned();
                Some(OwnReport { executable, tests: cases.collect() })
            });
            reports.collect()
        })
    }
}

fn ran_no_test(program: Test) -> Test {
    Test { status: Status::Skip, message: "skipped: the program ran no test".into(), ..program }
}
