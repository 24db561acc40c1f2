//! Extracts what the tests printed from their JUnit reports, for the `output` check. ctest and
//! pytest keep a passing test's output only there, and only if they are asked to.

use std::io::BufRead;
use std::path::Path;
use std::sync::LazyLock;

use quick_xml::Reader;
use quick_xml::events::Event;
use regex::Regex;

use super::parse::text_of;

/// ctest says this where it has cut a test's output.
pub const CUT_BY_CTEST: &str = "since it exceeds the threshold of";
/// pytest begins a test's stored output with this, even if there is none.
const STORED_BY_PYTEST: &str = "- Captured Out -";

#[derive(Default)]
pub struct Printed {
    /// The text of every `system-out` and `system-err`.
    pub text: String,
    pytest_reports: usize,
    /// How many tests passed in each run of pytest that had our plugin.
    pytest_sessions: Vec<String>,
    other_reports: usize,
}

impl Printed {
    /// Reads a report as far as it can be read. `junit` is red if that is not to its end.
    pub fn add(&mut self, xml: impl BufRead) {
        let mut reader = Reader::from_reader(xml);
        let mut buffer = Vec::new();
        let mut printed = String::new();
        let mut is_output = false;
        loop {
            buffer.clear();
            match reader.read_event_into(&mut buffer) {
                Ok(Event::Eof) | Err(_) => break,
                Ok(Event::Start(element)) => {
                    is_output =
                        matches!(element.local_name().as_ref(), "system-out" | "system-err");
                }
                Ok(Event::End(_)) if is_output => {
                    is_output = false;
                    printed.push('\n');
                }
                Ok(event) if is_output => printed += &text_of(&event),
                Ok(_) => {}
            }
        }
        if printed.contains(STORED_BY_PYTEST) {
            self.pytest_reports += 1;
        } else if !printed.is_empty() {
            self.other_reports += 1;
        }
        self.text += &crate::text::uncolour(printed.as_bytes());
    }

    /// Reads what our pytest plugin left in `folder`.
    pub fn add_from_plugin(&mut self, folder: &Path) {
        for file in folder.read_dir().into_iter().flatten().flatten() {
            let bytes = std::fs::read(file.path()).unwrap_or_default();
            if file.file_name() == "sessions" {
                self.pytest_sessions =
                    String::from_utf8_lossy(&bytes).lines().map(Into::into).collect();
            } else {
                self.text += &crate::text::uncolour(&bytes);
            }
        }
    }

    /// Says which runner kept its tests' output from both the job's `output` and the reports.
    pub fn what_is_hidden(&self, output: &str, run: &[String]) -> Option<String> {
        static SIGNS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
            [
                r"(?m)^(=+ )?(\d+ \w+, )*(?<passed>\d+) passed(, \d+ \w+( \w+)?)* in [\d.]+s",
                r"(?m)^=+ PASSES =+$",
                r"(^| )(-[qvx]*s[qvx]*|--capture[= ](no|tee-sys))( |$)",
                r"(?m)^\d+% tests passed",
                r"(?m)^\d+: Test command: ",
                r"(?m)^ +Test +#\d+: ",
            ]
            .map(|pattern| Regex::new(pattern).unwrap())
        });
        let [pytest_run, pytest_passes, uncaptured, ctest_run, ctest_verbose, ctest_repeat] =
            &*SIGNS;
        let count = |sign: &Regex| sign.find_iter(output).count();
        let mut sessions = self.pytest_sessions.clone();
        let with_plugin = pytest_run.captures_iter(output).filter_map(|run| {
            let at = sessions.iter().position(|passed| *passed == run["passed"])?;
            Some(sessions.swap_remove(at))
        });
        let shown_runs = with_plugin.count().max(count(pytest_passes) + self.pytest_reports);
        let ctest_runs = ctest_run.split(output).take(count(ctest_run));
        let quiet_runs = ctest_runs.filter(|run| !ctest_verbose.is_match(run)).count();
        let problem = if count(pytest_run) > shown_runs && !uncaptured.is_match(&run.join(" ")) {
            "pytest kept what its passing tests printed from `lacks`; pass it -rP, or add to PYTHONPATH instead of replacing it"
        } else if self.text.contains(CUT_BY_CTEST)
            && (quiet_runs > 0 || !ctest_verbose.is_match(output))
        {
            "ctest cut a test's output short in its report, so `lacks` did not see all of it; raise --test-output-size-passed"
        } else if quiet_runs > 0 && ctest_repeat.is_match(output) {
            "ctest's report has only the last repeat of each test, so `lacks` did not see the others; pass it --verbose"
        } else if quiet_runs > self.other_reports {
            "ctest kept what its passing tests printed from `lacks`; pass it --verbose, or name its report in `expect.junit`"
        } else {
            return None;
        };
        Some(problem.into())
    }
}

/// What the tests themselves printed, if this is the output of `ctest --verbose`. That shows each
/// test's command, and puts the test's number before each line.
pub fn without_verbose_ctest(output: &str) -> Option<String> {
    static OWN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^\d+: Test command: .*\n((\d+: (Working Directory: |Environment variable| \S+=).*\n)*\d+: Test timeout computed .*\n)?|^\d+: ").unwrap()
    });
    output.contains(": Test command: ").then(|| OWN.replace_all(output, "").into_owned())
}
