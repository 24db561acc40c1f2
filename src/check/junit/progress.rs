//! Reads from a job's log how far its tests got. A runner that crashes or is stopped writes no
//! report, so this is what keeps the tests that finished, and names the one that was running.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::googletest::{Printout, Running};
use super::model::{CASE, Test, TestAddress, TestReport, check_name};
use crate::check::{Evidence, excuses};
use crate::outcome::Status;
use crate::store::FileKind;

#[derive(Default)]
pub struct Progress {
    /// Those that finished, and then those that were running, as failures.
    pub tests: Vec<Test>,
    /// The names of the latter, as their runner gives them.
    pub running: Vec<String>,
    /// GoogleTest ran its cases several times, and its report has only the last.
    is_repeated: bool,
}

impl Evidence<'_> {
    pub fn progress(&self) -> &Progress {
        self.progress.get_or_init(|| {
            let log = self.text(FileKind::Stdout).unwrap_or_default();
            let crash = self.step().map(|step| self.end_of(step, FileKind::Stderr));
            let progress = Progress::of_ctest(&log)
                .or_else(|| Progress::of_googletest(&log))
                .unwrap_or_else(|| Progress::of_pytest(&log, &crash.unwrap_or_default()));
            let mut report = TestReport { tests: progress.tests, ..TestReport::default() };
            super::several::number_repeated_names(&mut report.tests);
            excuses::mark(self, &mut report);
            Progress {
                tests: report.tests,
                is_repeated: log.contains("\nRepeating all tests (iteration 2)"),
                ..progress
            }
        })
    }
}

impl Progress {
    /// Adds what GoogleTest's reports lack: failures before the last repeat, and the cases of a
    /// program that died.
    pub fn add_missing_to(&self, reported: &mut Vec<Test>, reports: usize, failed_reports: usize) {
        // Under ctest, each program that failed must have a report that says so.
        let programs =
            self.tests.iter().filter(|it| it.address.ctest.is_some() && it.status == Status::Fail);
        let has_unreported = programs.clone().count() > failed_reports;
        reported.extend(
            programs
                .filter(|it| has_unreported || !it.message.starts_with("failure: Failed"))
                .cloned(),
        );
        // One that exits 0 in the middle of a case writes no report, and ctest calls it passed.
        let ran =
            self.tests.iter().filter(|it| it.address.ctest.is_some() && it.status != Status::Skip);
        for number in 1..=ran.count().saturating_sub(reports) {
            let name = check_name(&format!("(no report) {number}"));
            reported.push(Test::new(
                name,
                Status::Skip,
                "skipped: a test of ctest's wrote no report".into(),
            ));
        }
        if self.is_repeated {
            let failed = self.tests.iter().filter(|test| test.status == Status::Fail);
            let failed: HashMap<_, _> = failed.map(|test| (&test.name, test)).collect();
            for test in reported.iter_mut().filter(|test| test.status != Status::Fail) {
                if let Some(&failure) = failed.get(&test.name) {
                    test.clone_from(failure);
                }
            }
        }
        if self.running.is_empty() {
            return;
        }
        let known: HashSet<_> = reported.iter().map(|test| test.name.clone()).collect();
        let missing = self.tests.iter().filter(|test| {
            test.address.googletest().is_some()
                && (test.unfinished.is_some() || !known.contains(&test.name))
        });
        reported.extend(missing.cloned());
    }

    fn add_running(&mut self, name: &str, check: String, address: TestAddress, output: &str) {
        self.tests.retain(|test| test.name != check);
        let message = format!("failure: {name} was running when its runner stopped\n{output}");
        let test = Test::new(check, Status::Fail, message.trim_end().into());
        let address = TestAddress { was_running: true, ..address };
        self.tests.push(Test { unfinished: Some(excuses::CRASHED), address, ..test });
        self.running.push(name.into());
    }

    fn of_googletest(log: &str) -> Option<Self> {
        let mut printout = Printout::read(log)?;
        let running = printout.running.take();
        let named = |test: Test| Test { name: check_name(&test.name), ..test };
        let tests = printout.into_finished().into_iter().map(named).collect();
        let mut progress = Self { tests, ..Self::default() };
        if let Some(Running { name, output }) = running {
            let address = TestAddress::of_googletest(&name);
            progress.add_running(&name, check_name(&name), address, &output);
        }
        Some(progress)
    }

    fn of_ctest(log: &str) -> Option<Self> {
        static LINE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"(?m)^ *Start +\d+: (?<started>.+)$|^ *(\d+/\d+ +)?Test +#\d+: (?<ended>.+?) \.*(   |\*\*\*)?(?<how>[A-Z][\w :()]*?) +(?<seconds>[\d.]+) sec$",
            )
            .unwrap()
        });
        log.contains("Test project ").then_some(())?;
        let check = |name: &str| check_name(&format!("{name}.{name}"));
        let address = TestAddress::of_ctest;
        let mut tests: IndexMap<&str, Option<Test>> = IndexMap::new();
        let mut lines = LINE.captures_iter(log).peekable();
        while let Some(line) = lines.next() {
            if let Some(name) = line.name("started") {
                tests.insert(name.as_str(), None);
                continue;
            }
            let Some(name) = line.name("ended").map(|name| name.as_str()) else { continue };
            let next = lines.peek().map_or(log.len(), |next| next.get_match().start());
            let output = crate::text::clip_middle(&log[line.get_match().end()..next], 4000);
            let (status, message) = match &line["how"] {
                "Passed" => (Status::Pass, String::new()),
                "Skipped" | "Not Run (Disabled)" => (Status::Skip, "disabled or skipped".into()),
                how => (Status::Fail, format!("failure: {how}{}", output.trim_end())),
            };
            let seconds = line["seconds"].parse().ok();
            let test = Test::new(check(name), status, message);
            tests.insert(name, Some(Test { seconds, address: address(name), ..test }));
        }
        let running: Vec<_> = tests.iter().filter(|it| it.1.is_none()).map(|it| *it.0).collect();
        let mut progress =
            Self { tests: tests.into_values().flatten().collect(), ..Self::default() };
        for name in running {
            progress.add_running(name, check(name), address(name), "");
        }
        Some(progress)
    }

    /// pytest names its tests only under `-v`. Python's crash report names the running one anyway.
    fn of_pytest(log: &str, stderr: &str) -> Self {
        static LINE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^(\S+)\.py::(\S+?(?:\[.*\])?) (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS|RERUN|$|\++ Timeout)").unwrap()
        });
        static FRAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?m)^  File ".*?([^/"]+)\.py", line \d+,? in (test\w*)$"#).unwrap()
        });
        static SUMMARY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?m)^(=+ )?\d+ \w+.* in [\d.]+s").unwrap());
        let test_of = |file: &str, path: &str| {
            let (path, parameters) = path.split_at(path.find('[').unwrap_or(path.len()));
            let (classes, name) = path.rsplit_once("::").unwrap_or(("", path));
            let class = [file.replace('/', "."), classes.replace("::", ".")].join(".");
            let class = class.trim_end_matches('.').to_owned();
            let name = format!("{name}{parameters}");
            let check = check_name(&format!("{class}.{name}"));
            (check, TestAddress::of_pytest(class, name))
        };
        let mut progress = Self::default();
        let mut running = None;
        for line in LINE.captures_iter(log) {
            let (check, address) = test_of(&line[1], &line[2]);
            running = None;
            let (status, message) = match &line[3] {
                "PASSED" | "XPASS" => (Status::Pass, ""),
                "SKIPPED" | "XFAIL" => (Status::Skip, "disabled or skipped"),
                "FAILED" | "ERROR" => (Status::Fail, "failure: pytest stopped before it said why"),
                "RERUN" => continue,
                _ => {
                    running = Some((check, address));
                    continue;
                }
            };
            progress.tests.push(Test { address, ..Test::new(check, status, message.into()) });
        }
        let in_stack = || {
            let crash = stderr.find("Fatal Python error").map(|at| &stderr[at..]);
            let stack = crash.or(log.find("+ Timeout +").map(|at| &log[at..]))?;
            FRAME.captures(stack).map(|frame| test_of(&frame[1], &frame[2]))
        };
        if let Some((check, address)) = running
            .or_else(in_stack)
            .filter(|_| !SUMMARY.is_match(log) || log.contains("! KeyboardInterrupt !"))
        {
            let name = check.strip_prefix(CASE).unwrap_or_default().to_owned();
            progress.add_running(&name, check, address, "");
        }
        progress
    }
}
