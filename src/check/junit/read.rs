//! Opens the JUnit reports that a gate wrote, and makes one list of tests from them.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::sync::LazyLock;

use encoding_rs::Encoding;
use regex::bytes::Regex;

use super::ctest::Programs;
use super::model::{Test, TestAddress, TestReport, check_name};
use super::parse::{self, MAX_CASES, Parsed};
use super::printed::Printed;
use super::several;
use crate::check::diagnose::CUT_SHORT;
use crate::check::files_written::{WrittenFile, not_written, written_at};
use crate::check::{Evidence, excuses};
use crate::outcome::{Fault, Status};
use crate::store::{Ending, FileKind};
use crate::suite::JunitExpect;

const MAX_BYTES: u64 = 256 << 20;

impl Evidence<'_> {
    /// The gate's own test report, if it is expected to write one.
    pub(in crate::check) fn tests(&self) -> Option<Result<&TestReport, Fault>> {
        let expect = self.job.gate()?.expect.junit.as_ref()?;
        let report = self.tests.get_or_init(|| read(self, expect));
        Some(report.as_ref().map_err(Fault::clone))
    }
}

fn unread(expect: &JunitExpect, why: &str) -> Fault {
    Fault::workload(format!("expected a JUnit report at {}, but {why}", expect.path))
}

pub fn reports(evidence: &Evidence, expect: &JunitExpect) -> Result<Vec<WrittenFile>, Fault> {
    let files = written_at(evidence, &expect.path)?;
    if files.is_empty() {
        return Err(unread(expect, &not_written(evidence, &expect.path)));
    }
    Ok(files)
}

/// The encoding that an XML file declares. A byte-order mark overrides it.
fn declared_encoding(start: &[u8]) -> &'static Encoding {
    static DECLARATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^<\?xml[^>]*encoding=["']([\w-]+)"#).unwrap());
    let declared = DECLARATION.captures(start).and_then(|it| Encoding::for_label(&it[1]));
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    declared.map_or(encoding_rs::UTF_8, Encoding::output_encoding)
}

pub fn open(path: &Path) -> io::Result<impl BufRead + use<>> {
    let mut file = BufReader::new(File::open(path)?);
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(Some(declared_encoding(file.fill_buf()?)))
        .bom_override(true)
        .build(file);
    let mut text = BufReader::with_capacity(64 << 10, text);
    if text.fill_buf()?.iter().take(4).any(|&byte| byte == 0) {
        return Err(io::Error::other("it is not UTF-8; have the test runner write UTF-8"));
    }
    Ok(text)
}

pub fn parse_file(path: &Path) -> Result<Vec<Parsed>, String> {
    if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        return Err("it is over the limit of 256 MiB; log less into it".into());
    }
    parse::report(open(path).map_err(|error| error.to_string())?)
}

pub fn read(evidence: &Evidence, expect: &JunitExpect) -> Result<TestReport, Fault> {
    let files = reports(evidence, expect)?;
    let mut programs = Programs::new(evidence);
    let mut parsed_files = Vec::new();
    for file in &files {
        let parsed = parse_file(&file.copy).map_err(|why| {
            if file.name == expect.path.0 {
                unread(expect, &why)
            } else {
                unread(expect, &format!("{} cannot be read: {why}", file.name))
            }
        })?;
        programs.expect(&parsed);
        parsed_files.push(parsed);
    }
    let mut each = Vec::new();
    for (file, parsed) in files.iter().zip(parsed_files) {
        let mut tests = programs.expand(parsed);
        if tests.is_empty() && files.len() > 1 {
            tests.push(Test::new(
                check_name(&file.name),
                Status::Skip,
                "skipped: this report has no test".into(),
            ));
        }
        each.push(tests);
    }
    let failed_reports =
        each.iter().filter(|tests| tests.iter().any(|it| it.status == Status::Fail)).count();
    let mut report = programs.into_report(several::join(&files, each));
    // A GoogleTest program that dies writes no report, and a script may go on to the next one.
    let is_googletests = |test: &Test| test.address.googletest().is_some();
    if report.tests.iter().any(is_googletests)
        && report.tests.iter().all(|test| test.address.ctest.is_none())
    {
        evidence.progress().add_missing_to(&mut report.tests, files.len(), failed_reports);
    }
    // When pytest is interrupted at the job's timeout, its case for the running test has no name.
    if evidence.ended().is_ok_and(|it| it.ending == Ending::Timeout)
        && let Some(test) =
            report.tests.last_mut().filter(|test| test.unfinished == Some(CUT_SHORT))
    {
        test.address = TestAddress { was_running: true, ..TestAddress::default() };
        if let Some(running) = evidence.progress().tests.last().filter(|it| it.address.was_running)
        {
            *test = Test { unfinished: test.unfinished, ..running.clone() };
        }
    }
    if report.tests.len() > MAX_CASES {
        return Err(unread(
            expect,
            &format!("it is over the limit of {MAX_CASES} cases; split the gate"),
        ));
    }
    several::number_repeated_names(&mut report.tests);
    excuses::mark(evidence, &mut report);
    Ok(report)
}

/// What the job's tests printed into its own reports, and what our pytest plugin kept.
pub fn printed(evidence: &Evidence) -> Printed {
    let expect = evidence.job.gate().and_then(|gate| gate.expect.junit.as_ref());
    let own = expect.and_then(|expect| reports(evidence, expect).ok()).unwrap_or_default();
    let folder = evidence.file(FileKind::TestReports).map(|it| evidence.folder.join(it));

    let mut printed = Printed::default();
    if let Some(folder) = folder {
        printed.add_from_plugin(&folder.join("pytest"));
    }
    for xml in own.iter().flat_map(|file| open(&file.copy)) {
        printed.add(xml);
    }
    printed
}
