//! Counts the cases inside each program that ctest ran. To ctest a program is one test, which passes
//! even if all its cases skip.
//!
//! The cases are read from the program's output in ctest's report. Where ctest has cut that short,
//! they come from the report that `GTEST_OUTPUT` made the program write.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::googletest::{Printout, Running};
use super::model::{Test, TestAddress, TestReport, check_name};
use super::own_reports::OwnReports;
use super::parse::Parsed;
use super::printed::CUT_BY_CTEST;
use crate::check::Evidence;
use crate::check::diagnose::{CUT_SHORT, says_a_test_failed};
use crate::check::excuses::CRASHED;
use crate::outcome::Status;
use crate::store::FileKind;
use crate::text;

/// What a program's output shows of its cases.
pub struct Inside {
    googletest: Option<Printout>,
    is_cut: bool,
    is_pytest: bool,
    /// `gtest_discover_tests` runs each case as a test of its own, by a filter.
    is_filtered: bool,
    /// It is a test program that ran no test, or pytest or Catch2 says that it skipped them all.
    ran_nothing: bool,
}

impl Inside {
    pub fn of(output: &str) -> Self {
        // The lines on either side of a cut are partial.
        static CUT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&format!(r".*\n.*{CUT_BY_CTEST}.*\n?.*")).unwrap());
        static RAN_NOTHING: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"(?m)^(=+ )?(\d+ skipped(, \d+ (deselected|warnings?))*|no tests ran) in [\d.]+s|^No tests ran$|^Running main\(\) from |^This program contains tests written using Google Test|^test cases: +\d+ \| +\d+ skipped$",
            )
            .unwrap()
        });
        let output = text::uncolour(output.as_bytes());
        let is_cut = output.contains(CUT_BY_CTEST);
        let output = if is_cut { CUT.replace_all(&output, "").into_owned() } else { output };
        let googletest = Printout::read(&output);
        Self {
            ran_nothing: googletest.is_none() && !is_cut && RAN_NOTHING.is_match(&output),
            is_filtered: output.contains("Note: Google Test filter = "),
            is_pytest: output.contains("= test session starts ="),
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

/// The programs of one job.
pub struct Programs<'a> {
    evidence: &'a Evidence<'a>,
    own_reports: OwnReports<'a>,
    failures: OnceCell<HashMap<String, String>>,
    report: TestReport,
}

impl<'a> Programs<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Self {
        Self {
            evidence,
            own_reports: OwnReports::new(evidence),
            failures: OnceCell::new(),
            report: TestReport::default(),
        }
    }

    /// Every report is shown here before any is expanded.
    pub fn expect(&mut self, parsed: &[Parsed]) {
        let printouts = parsed.iter().filter_map(|it| it.inside.as_ref()?.googletest.as_ref());
        printouts.for_each(|printout| self.own_reports.expect(printout));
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

    /// A program whose output shows nothing may have sent that elsewhere. Its own report still counts.
    pub fn into_report(self, mut tests: Vec<Test>) -> TestReport {
        let opaque = self.report.counted_by_ctest;
        let unclaimed = if opaque > 0 { self.own_reports.unclaimed() } else { Vec::new() };
        let cases = || {
            unclaimed
                .iter()
                .flat_map(|report| report.tests.iter().map(|case| (&report.executable, case)))
        };
        if unclaimed.len() >= opaque && cases().all(|(_, case)| case.status == Status::Skip) {
            let is_opaque = |test: &&mut Test| test.status == Status::Pass && test.is_whole_program;
            tests.iter_mut().filter(is_opaque).for_each(|test| *test = ran_no_test(test.clone()));
        }
        tests.extend(cases().map(|(program, case)| Test {
            name: check_name(&format!("{program}.{}", case.name)),
            ..case.clone()
        }));
        TestReport { tests, ..self.report }
    }

    fn cases_of(&mut self, mut program: Test, inside: Inside) -> Vec<Test> {
        let name = program.address.ctest.as_deref().unwrap_or_default().to_owned();
        self.say_how_it_failed(&name, &mut program);
        let printout = inside.googletest;
        let own_cases = self.own_reports.claim(&name, printout.as_ref(), inside.is_cut);
        let beyond_its_cases = printout
            .as_ref()
            .and_then(|it| self.failure_beyond_cases(&name, &program, it, inside.is_cut));
        let last_words = printout.as_ref().map(|it| it.last_words.clone()).unwrap_or_default();
        let mut cases = match (own_cases, printout) {
            (Some(cases), _) => cases,
            (None, Some(printout)) if printout.is_finished || !inside.is_cut => {
                self.with_running_case(&name, &program, printout)
            }
            (None, Some(printout)) if self.evidence.record.asked_for_full_evidence() => {
                self.report.partly_counted.push(name.clone());
                printout.into_finished()
            }
            (None, _) if inside.ran_nothing && program.status == Status::Pass => {
                return vec![ran_no_test(program)];
            }
            (None, _) => {
                // With its own GTEST_OUTPUT, the job leaves us no report to show what was cut.
                let may_hide_skips =
                    inside.is_pytest || self.evidence.job.work.env.contains_key("GTEST_OUTPUT");
                if inside.is_cut && may_hide_skips && self.evidence.record.asked_for_full_evidence()
                {
                    self.report.partly_counted.push(name);
                }
                self.report.counted_by_ctest += 1;
                return vec![Test { is_whole_program: true, ..program }];
            }
        };
        self.mark_fail_fast(&mut cases);
        let has_failed_case = cases.iter().any(|case| case.status == Status::Fail);
        let unexplained = || {
            let how = self.how_it_failed(&name).filter(|how| *how != "Failed");
            let has_died_in_a_case = cases.iter().any(|case| case.unfinished == Some(CRASHED));
            let is_explained = if how.is_some() { has_died_in_a_case } else { has_failed_case };
            let how = how.map_or("failed".into(), |how| format!("ended in {how}"));
            (program.status == Status::Fail && !is_explained)
                .then(|| format!("failure: the program {how} outside its cases\n{last_words}"))
        };
        let own_failure = beyond_its_cases.or_else(unexplained).map(|message| Test {
            status: Status::Fail,
            message,
            ..program.clone()
        });
        // A filter of the job's own, as in a rerun, must not change a case's name.
        let is_jobs_filter = |case: &Test| {
            self.evidence.job.work.env.contains_key("GTEST_FILTER")
                && !name.contains(case.name.split('/').next().unwrap_or_default())
        };
        let is_the_case_itself =
            inside.is_filtered && matches!(&cases[..], [case] if !is_jobs_filter(case));
        if cases.is_empty() || (is_the_case_itself && own_failure.is_some()) {
            return vec![own_failure.unwrap_or_else(|| ran_no_test(program))];
        }
        for case in &mut cases {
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
        }
        cases.extend(own_failure);
        cases
    }

    /// A failure that no failed case accounts for, so that a case's excuse cannot hide it.
    fn failure_beyond_cases(
        &self,
        name: &str,
        program: &Test,
        printout: &Printout,
        is_cut: bool,
    ) -> Option<String> {
        const FORBIDDEN: &str = "Error regular expression found";
        let has_forbidden_text = || {
            let said = self
                .evidence
                .step()
                .map(|step| self.evidence.end_of(step, FileKind::Stdout))
                .unwrap_or_default();
            let own = format!(": {name} ");
            text::first_line(&program.message).contains(FORBIDDEN)
                || said.lines().any(|line| line.contains(FORBIDDEN) && line.contains(&own))
        };
        if let Some(failure) = &printout.failure_outside {
            Some(format!("failure:\n{failure}"))
        } else if program.status != Status::Fail {
            let has_quit = !printout.is_finished && !is_cut && printout.running.is_none();
            has_quit.then(|| {
                format!("failure: {name} exited before its last case\n{}", printout.last_words)
            })
        } else if printout.is_finished && tells_of_another_failure(&printout.last_words) {
            Some(format!("failure:\n{}", printout.last_words))
        } else {
            has_forbidden_text().then(|| {
                format!("failure: ctest found its FAIL_REGULAR_EXPRESSION in the output of {name}")
            })
        }
    }

    /// `--gtest_fail_fast` skips every case after a failure, as if each had skipped itself and not said why.
    fn mark_fail_fast(&self, cases: &mut [Test]) {
        const UNLIKELY_BY_CHANCE: usize = 3;
        let Some(first) = cases.iter().position(|case| case.status == Status::Fail) else { return };
        let rest = &cases[first + 1..];
        let is_silent = |case: &Test| {
            case.status == Status::Skip
                && (case.is_unstarted || case.message.ends_with(": Skipped"))
        };
        let is_asked_for = self.evidence.job.work.env.contains_key("GTEST_FAIL_FAST");
        if rest.len() >= if is_asked_for { 1 } else { UNLIKELY_BY_CHANCE }
            && rest.iter().all(is_silent)
        {
            cases[first].unfinished = Some(CUT_SHORT);
        }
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
        let (head, output) = program.message.split_once('\n').unwrap_or((&program.message, ""));
        if head.trim() == "failure:"
            && let Some(how) = self.how_it_failed(name)
        {
            program.message = format!("failure: {how}\n{output}");
        }
    }
}

/// A sanitizer, or another runner in the same script, fails after GoogleTest's summary.
fn tells_of_another_failure(last_words: &str) -> bool {
    let mut others = last_words.lines().filter(|line| !line.contains(" FAILED TEST"));
    others.any(|line| line.contains("Sanitizer") || says_a_test_failed(line))
}

fn ran_no_test(program: Test) -> Test {
    Test { status: Status::Skip, message: "skipped: the program ran no test".into(), ..program }
}
